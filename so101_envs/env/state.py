"""A batch of worlds as NumPy arrays, and its file format."""

import dataclasses
import os
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs._support.files import write_atomically
from so101_envs.randomization import parameters
from so101_envs.randomization.physical import MAX_DELAY_STEPS

FORMAT = "so101_envs.State"
VERSION = 2

_DIMENSIONS = dict.fromkeys(("qpos", "qvel", "warmstart", "ctrl"), 2) | {"earlier_ctrl": 3}
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(_DIMENSIONS, np.float64),
    "physics": None,
    "key": np.uint64,
    **dict.fromkeys(("episode", "steps", "settled"), np.int32),
    "finished": np.bool_,
}


@dataclass(kw_only=True, eq=False)
class State:
    """All that some worlds need to carry on exactly, a row for each. Get one from `get_state`.

    Indexing picks worlds: `state[3]` holds one, and `state[[3, 3, 3]]` holds it three times.

    Attributes:
        robot: The robot's name.
        qpos: (N, nq) positions, as in `mj_model`.
        qvel: (N, nv) velocities.
        warmstart: (N, nv) the solver's starting point.
        ctrl: (N, nu) the latest servo targets.
        earlier_ctrl: (N, 5, nu) those of the control steps before, for `ActionDelay`.
        physics: (N,) a structured array of what physical components have drawn.
        key: (N,) the source of each world's random draws.
        episode: (N,) episodes since seeding, from 0.
        steps: (N,) calls to `step` in this episode.
        settled: (N,) control steps running for which the stack has stood.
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

    def __post_init__(self) -> None:
        # Those of a world without randomization, as is every world of a version 1 file.
        if np.ndim(self.ctrl) == 2:
            worlds, servos = np.shape(self.ctrl)
            if self.earlier_ctrl is None:
                self.earlier_ctrl = np.repeat(np.asarray(self.ctrl)[:, None], MAX_DELAY_STEPS, 1)
            if self.physics is None:
                self.physics = parameters.nominal(servos, worlds)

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
                file.seek(0)
                with np.load(file, allow_pickle=False) as archive:
                    entries = dict(archive)
                if str(entries.get("format")) != FORMAT:
                    raise ValueError("it was not written by State.save")
                if (version := int(entries["version"])) not in (1, VERSION):
                    raise ValueError(
                        f"it has format version {version} and this release reads up to "
                        f"{VERSION}; upgrade so101-envs"
                    )
                names = [n for n in _DTYPES if version > 1 or n not in ("earlier_ctrl", "physics")]
                state = cls(robot=str(entries["robot"]), **{n: entries[n] for n in names})
                arrays_of(state)
            except KeyError as error:
                raise ValueError(f"cannot load a State from {path}: it lacks {error}") from error
            except (ValueError, zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise ValueError(f"cannot load a State from {path}: {error}") from error
        return state


def arrays_of(state: State) -> dict[str, np.ndarray]:
    """The state's arrays by name, in their proper types. Raises ValueError if they disagree."""
    arrays = {name: np.asarray(getattr(state, name), dtype) for name, dtype in _DTYPES.items()}
    for name, array in arrays.items():
        dimensions = _DIMENSIONS.get(name, 1)
        if array.ndim != dimensions or len(array) != len(arrays["qpos"]):
            raise ValueError(
                f"state.{name} has shape {array.shape}; it should have {dimensions} "
                "dimension(s) and, like every other field, one row for each world"
            )
    if arrays["physics"].dtype != parameters.record(arrays["ctrl"].shape[1]):
        raise ValueError("state.physics must keep the fields that get_state gave it")
    return arrays
