"""A batch of worlds as NumPy arrays, and its file format."""

import dataclasses
import os
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs._support.files import write_atomically
from so101_envs.config import ENV_ID
from so101_envs.randomization import parameters
from so101_envs.randomization.physical import MAX_DELAY_STEPS

FORMAT = "so101_envs.State"
VERSION = 3
_ADDED_IN = {"earlier_ctrl": 2, "physics": 2, "task": 3, "touches": 3, "memory": 3}
_SETPOINTS = ("setpoint_offset", "setpoint_vel")
_ADDED_IN |= dict.fromkeys(_SETPOINTS, 3)

_DIMENSIONS = dict.fromkeys(("qpos", "qvel", "warmstart", "ctrl", "memory", *_SETPOINTS), 2)
_DIMENSIONS["earlier_ctrl"] = 3
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(_DIMENSIONS, np.float64),
    **dict.fromkeys(("memory", *_SETPOINTS), np.float32),
    "physics": None,
    "task": np.str_,
    "key": np.uint64,
    **dict.fromkeys(("episode", "steps", "settled", "touches"), np.int32),
    "finished": np.bool_,
}


@dataclass(kw_only=True, eq=False)
class State:
    """Everything that N worlds need to carry on exactly, with a row for each world.

    Get one from `get_state`. Indexing picks worlds: `state[3]` holds one, and `state[[3, 3, 3]]`
    holds it three times. Units are metres, radians and seconds.

    Attributes:
        robot: The robot's name.
        task: (N,) the task's ID.
        qpos: (N, nq) positions, laid out as in `mj_model`.
        qvel: (N, nv) velocities.
        warmstart: (N, nv) the accelerations from which the solver starts.
        ctrl: (N, nu) the servos' latest targets.
        earlier_ctrl: (N, 5 or more, nu) the targets of earlier control steps, for delays.
        setpoint_offset: (N, nu) each real servo's setpoint, minus `ctrl`.
        setpoint_vel: (N, nu) the velocity of that setpoint.
        physics: (N,) a structured array of the values that physical components have sampled.
        key: (N,) the key from which each world's random values are sampled.
        episode: (N,) the number of the episode since seeding, from 0.
        steps: (N,) the calls to `step` in this episode.
        settled: (N,) the consecutive control steps for which the task's conditions have held.
        touches: (N,) a bit for each contact that the task lists, after the last control step.
        memory: (N, memory) the task's own numbers.
        finished: (N,) whether the last step ended the episode.
    """

    robot: str
    qpos: np.ndarray
    qvel: np.ndarray
    warmstart: np.ndarray
    ctrl: np.ndarray
    key: np.ndarray
    episode: np.ndarray
    steps: np.ndarray
    settled: np.ndarray
    finished: np.ndarray
    earlier_ctrl: Any = None
    physics: Any = None
    task: Any = None
    touches: Any = None
    memory: Any = None
    setpoint_offset: Any = None
    setpoint_vel: Any = None

    def __post_init__(self) -> None:
        # Older files are of PickAndStack-v0, and version 1 has no randomization.
        if np.ndim(self.ctrl) == 2:
            worlds, servos = np.shape(self.ctrl)
            if self.earlier_ctrl is None:
                self.earlier_ctrl = np.repeat(np.asarray(self.ctrl)[:, None], MAX_DELAY_STEPS, 1)
            if self.physics is None:
                self.physics = parameters.of_two_cubes(servos).nominal(worlds)
            if self.task is None:
                self.task = np.full(worlds, ENV_ID)
            if self.touches is None:
                self.touches = np.zeros(worlds, np.int32)
            if self.memory is None:
                self.memory = np.zeros((worlds, 0), np.float32)
            for name in _SETPOINTS:
                if getattr(self, name) is None:
                    setattr(self, name, np.zeros((worlds, servos), np.float32))

    def __len__(self) -> int:
        return len(self.qpos)

    def __getitem__(self, worlds: Any) -> "State":
        rows = np.atleast_1d(np.arange(len(self))[worlds])
        picked: dict[str, Any] = {name: array[rows] for name, array in arrays_of(self).items()}
        return dataclasses.replace(self, **picked)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive at exactly `path`, atomically."""
        entries: dict[str, Any] = arrays_of(self)
        with write_atomically(path) as file:
            np.savez_compressed(file, format=FORMAT, version=VERSION, robot=self.robot, **entries)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "State":
        """Read what `save` wrote. Raises ValueError for any other file, or a damaged one."""
        with open(path, "rb") as file:
            try:
                if not zipfile.is_zipfile(file):
                    raise ValueError("it is not a whole .npz archive")
                if damaged := zipfile.ZipFile(file).testzip():
                    raise ValueError(f"its {damaged} is damaged")
                file.seek(0)
                with np.load(file, allow_pickle=False) as archive:
                    entries = dict(archive)
                if str(entries.get("format")) != FORMAT:
                    raise ValueError("it was not written by State.save")
                if (version := int(entries["version"])) not in range(1, VERSION + 1):
                    raise ValueError(
                        f"it has format version {version} and this release reads up to "
                        f"{VERSION}; upgrade so101-envs"
                    )
                names = [n for n in _DTYPES if version >= _ADDED_IN.get(n, 1)]
                state = cls(robot=str(entries["robot"]), **{n: entries[n] for n in names})
                arrays_of(state)
            except KeyError as error:
                raise ValueError(f"cannot load a State from {path}: it lacks {error}") from error
            except Exception as error:  # zipfile and NumPy raise a dozen kinds for damaged bytes
                raise ValueError(f"cannot load a State from {path}: {error}") from error
        return state


def arrays_of(state: State) -> dict[str, np.ndarray]:
    """The state's arrays by name, in their proper types. Raises ValueError if they disagree."""
    arrays = {}
    for name, dtype in _DTYPES.items():
        try:
            arrays[name] = array = np.asarray(getattr(state, name), dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"state.{name} has the wrong type: {error}") from error
        dimensions = _DIMENSIONS.get(name, 1)
        if array.ndim != dimensions or len(array) != len(arrays["qpos"]):
            raise ValueError(
                f"state.{name} has shape {array.shape}; it should have {dimensions} "
                "dimension(s) and, like every other field, one row for each world"
            )
    if arrays["physics"].dtype.names is None:
        raise ValueError("state.physics must keep the fields that get_state gave it")
    return arrays
