"""What the task asks of a physics engine: one control step, as a function of the state."""

import enum
from dataclasses import dataclass
from typing import Any, Protocol

import mujoco
import numpy as np
import warp as wp

wp.set_module_options({"enable_backward": False})


class Fault(enum.IntFlag):
    """Why a world's control step cannot be trusted."""

    CONTACTS = 1  # it had more than nconmax contacts
    POOL = 2  # all worlds together had more than nconmax each, so any of them may have lost some
    ROWS = 4  # it had more than njmax constraint rows
    INTERNAL = 8  # one of the engine's other buffers overflowed
    DIVERGED = 16


@wp.struct
class Motion:
    """All that physics carries from step to step, a row for each world.

    It is float64 so that it holds either back end's state exactly. Its columns are the scene's,
    so `qpos` ends with the fixed objects, which a back end reads and leaves as they are.
    """

    qpos: wp.array2d[wp.float64]
    qvel: wp.array2d[wp.float64]
    warmstart: wp.array2d[wp.float64]
    ctrl: wp.array2d[wp.float64]


@wp.struct
class Report:
    """What happened to each world during a control step."""

    touches: wp.array[int]  # a bit for each of the scene's contacts, in the last substep
    faults: wp.array[int]  # Fault bits
    contacts: wp.array[int]  # most in any substep; where pooled, the pool's use for each world
    rows: wp.array[int]  # most in any substep
    unconverged: wp.array[int]  # 1 if the solver reached its iteration limit


@dataclass(frozen=True)
class Inputs:
    """What a back end reads afresh at every step, besides the `Motion`.

    Attributes:
        physics: (worlds, columns) each world's `Parameters`.
        randomized: Whether those can differ from the model's.
        setpoints: (worlds, substeps, servos) what a real servo obeys in place of `ctrl`.
        resized: Whether an object's size can be other than its own.
    """

    physics: wp.array
    randomized: bool
    setpoints: wp.array
    resized: bool = False


class Backend(Protocol):
    """Keeps nothing between steps, so that writing a `Motion` is a whole reset."""

    capturable: bool
    result: Motion
    report: Report

    def advance(self, start: Motion) -> None:
        """Run one control step from `start`, into `result` and `report`."""

    def internal_buffers(self) -> list[str]:
        """The names of the buffers behind the last step's `Fault.INTERNAL`."""

    def differing_fields(self) -> list[str]:
        """List the fields of the model that it holds wrongly, which a trajectory may not show."""


def make_motion(model: mujoco.MjModel, worlds: int) -> Motion:
    motion = Motion()
    widths = {"qpos": model.nq, "qvel": model.nv, "warmstart": model.nv, "ctrl": model.nu}
    for name, width in widths.items():
        setattr(motion, name, wp.zeros((worlds, width), dtype=wp.float64))
    return motion


def copy_with_own_ctrl(motion: Motion) -> Motion:
    """It shares every other array with `motion`."""
    other = Motion()
    other.qpos, other.qvel, other.warmstart = motion.qpos, motion.qvel, motion.warmstart
    other.ctrl = wp.clone(motion.ctrl)
    return other


def zeroed(struct: Any, worlds: int) -> Any:
    """An instance of a Warp struct, with a zero for each world in each of its flat arrays."""
    instance = struct()
    for name, variable in struct.vars.items():
        if getattr(variable.type, "ndim", None) == 1:
            setattr(instance, name, wp.zeros(worlds, dtype=variable.type.dtype))
    return instance


def lanes_on(device: wp.Device) -> int:
    """Give how many threads should share the copying of one world. One alone waits on each load."""
    return 32 if device.is_cuda else 1


@wp.func
def copy_row(source: wp.array[Any], target: wp.array[Any], lane: int = 0, lanes: int = 1) -> None:
    for i in range(lane, source.shape[0], lanes):
        target[i] = source[i]


@wp.func
def copy_motion(source: Motion, target: Motion, world: int, lane: int, lanes: int) -> None:
    """Copy one lane's share of all but the controls."""
    copy_row(source.qpos[world], target.qpos[world], lane, lanes)
    copy_row(source.qvel[world], target.qvel[world], lane, lanes)
    copy_row(source.warmstart[world], target.warmstart[world], lane, lanes)


def agree(host: Any, device: np.ndarray) -> bool:
    """Tell whether a field's numbers are the same, to float32's precision."""
    host, device = np.ravel(host), device.ravel()
    return host.shape == device.shape and np.allclose(host, device, rtol=1e-5, atol=0)
