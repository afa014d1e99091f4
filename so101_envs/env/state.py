"""A batch of worlds as NumPy arrays, and its file format."""

import dataclasses
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import rename_fields

from so101_envs._support.documents import check_version
from so101_envs._support.files import write_atomically
from so101_envs.keywords import check_task_id
from so101_envs.randomization.physical import MAX_DELAY_STEPS
from so101_envs.registration import DEFAULT_TASK, FIRST_TASK

FORMAT = "so101_envs.State"
VERSION = 4
_SETPOINTS = ("setpoint_offset", "setpoint_vel")
_RENAMED_IN_4 = {
    "cube_edge_m": "object_size_m",
    "cube_mass_kg": "object_mass_kg",
    "cube_friction": "object_friction",
}
# What every world of version 1 had: two cubes, and no randomization.
_CUBES_IN_1 = {"cube_edge_m": 0.044, "cube_mass_kg": 0.08, "cube_friction": 1.2}
_ZERO_IN_1 = ("payload_kg", "delay_steps", "encoder_step_rad", "encoder_noise_rad")
_SERVOS_IN_1 = {"offset_rad": 0, "gain_scale": 1, "damping_scale": 1, "joint_friction_scale": 1}

_DIMENSIONS = dict.fromkeys(("qpos", "qvel", "warmstart", "ctrl", "memory", "goal", *_SETPOINTS), 2)
_DIMENSIONS |= {"earlier_ctrl": 3, "earlier_qpos": 3}
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(_DIMENSIONS, np.float64),
    **dict.fromkeys(("memory", "earlier_qpos", *_SETPOINTS), np.float32),
    "physics": None,
    "task": np.str_,
    "key": np.uint64,
    **dict.fromkeys(("episode", "steps", "settled", "touches", "goal"), np.int32),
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
        earlier_qpos: (N, 0 or more, nq) the positions of earlier control steps, for late cameras.
        setpoint_offset: (N, nu) each real servo's setpoint, minus `ctrl`.
        setpoint_vel: (N, nu) the velocity of that setpoint.
        physics: (N,) a structured array of the values that physical components have sampled.
        key: (N,) the key from which each world's random values are sampled.
        episode: (N,) the number of the episode since seeding, from 0.
        steps: (N,) the calls to `step` in this episode.
        settled: (N,) the consecutive control steps for which the task's conditions have held.
        touches: (N,) a bit for each contact that the task lists, after the last control step.
        memory: (N, memory) the task's own numbers.
        goal: (N, parts) the index of the option that each part of the task's goal has.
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
    earlier_ctrl: np.ndarray
    earlier_qpos: np.ndarray
    physics: np.ndarray
    task: np.ndarray
    touches: np.ndarray
    memory: np.ndarray
    goal: np.ndarray
    setpoint_offset: np.ndarray
    setpoint_vel: np.ndarray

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
                entries = _migrated(entries, check_version(int(entries["version"]), VERSION))
                state = cls(robot=str(entries["robot"]), **{n: entries[n] for n in _DTYPES})
                for task in np.unique(arrays_of(state)["task"]).tolist():
                    check_task_id(task)
            except KeyError as error:
                raise ValueError(f"cannot load a State from {path}: it lacks {error}") from error
            except Exception as error:  # zipfile and NumPy raise a dozen kinds for damaged bytes
                raise ValueError(f"cannot load a State from {path}: {error}") from error
        return state


def concatenate(states: Sequence[State]) -> State:
    """Join states of one environment, row after row."""
    arrays: Any = {name: np.concatenate([getattr(s, name) for s in states]) for name in _DTYPES}
    return State(robot=states[0].robot, **arrays)


def _migrated(entries: dict[str, Any], version: int) -> dict[str, Any]:
    worlds, servos = entries["ctrl"].shape
    if version < 2:
        values = {name: np.full(2, value) for name, value in _CUBES_IN_1.items()}
        values |= dict.fromkeys(_ZERO_IN_1, np.zeros(()))
        values |= {name: np.full(servos, value) for name, value in _SERVOS_IN_1.items()}
        fields = [(name, np.float64, value.shape) for name, value in values.items()]
        entries["physics"] = np.array([tuple(values.values())] * worlds, fields)
        entries["earlier_ctrl"] = np.repeat(entries["ctrl"][:, None], MAX_DELAY_STEPS, 1)
    if version < 3:
        entries |= {name: np.zeros((worlds, servos), np.float32) for name in _SETPOINTS}
        entries["task"] = np.full(worlds, FIRST_TASK)
        entries["touches"] = np.zeros(worlds, np.int32)
        entries["memory"] = np.zeros((worlds, 0), np.float32)
    if version < 4:
        entries["earlier_qpos"] = np.zeros((worlds, 0, entries["qpos"].shape[1]), np.float32)
        entries["goal"] = np.zeros((worlds, 0), np.int32)
        entries["task"] = np.where(entries["task"] == FIRST_TASK, DEFAULT_TASK, entries["task"])
        entries["physics"] = rename_fields(entries["physics"], _RENAMED_IN_4)
    return entries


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
