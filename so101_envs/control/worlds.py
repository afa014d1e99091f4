"""Everything that a world needs to carry on exactly."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from so101_envs.control.params import EnvParams
from so101_envs.physics.backend import Motion, copy_motion, copy_row, make_motion, zeroed
from so101_envs.randomization.parameters import Parameters, as_matrix
from so101_envs.randomization.physical import MAX_DELAY_STEPS
from so101_envs.robots.servos import MAX_LATENCY_S
from so101_envs.scene.build import Scene

# Room for a task that strays past its memory: numbers after each row, and rows after the last.
_GUARD, _SPARE_ROWS = 16, 64


@wp.struct
class Worlds:
    motion: Motion  # its ctrl holds the latest servo targets
    earlier_ctrl: wp.array3d[wp.float64]  # those of one control step before, of two, and so on
    earlier_qpos: wp.array3d[float]  # likewise, if late cameras or `history_s` need them
    setpoint_offset: wp.array2d[float]  # a real servo's setpoint, less its latest target
    setpoint_vel: wp.array2d[float]
    physics: wp.array2d[wp.float64]  # the columns of `Parameters`
    memory: wp.array2d[float]  # the task's own
    guard: wp.array2d[float]  # NaN, just after each row of that
    goal: wp.array2d[int]  # each part's option
    key: wp.array[wp.uint64]  # from the seed and the world's index
    episode: wp.array[int]  # episodes begun since seeding, less one
    steps: wp.array[int]  # calls to step in this episode
    settled: wp.array[int]  # control steps running for which the task's conditions have held
    touches: wp.array[int]  # a bit for each of the task's contacts, after the last control step
    finished: wp.array[bool]  # the last step ended the episode


def make_worlds(
    scene: Scene, table: Parameters, memory: int, parts: int, past: int, count: int
) -> Worlds:
    worlds = zeroed(Worlds, count)
    worlds.motion = make_motion(scene.model, count)
    ages = MAX_DELAY_STEPS + (int(MAX_LATENCY_S * scene.control_hz + 1.001) if scene.servo else 0)
    worlds.earlier_ctrl = wp.zeros((count, ages, scene.model.nu), dtype=wp.float64)
    worlds.earlier_qpos = wp.zeros((count, past, scene.model.nq), dtype=float)
    worlds.setpoint_offset = wp.zeros((count, scene.model.nu), dtype=float)
    worlds.setpoint_vel = wp.zeros_like(worlds.setpoint_offset)
    worlds.physics = wp.array(as_matrix(table.nominal(count)))
    worlds.goal = wp.zeros((count, parts), dtype=int)
    worlds.memory = worlds.guard = wp.zeros((count, 0), dtype=float)
    if memory:
        rows = wp.full((count + _SPARE_ROWS, memory + _GUARD), np.nan, dtype=float)
        worlds.memory, worlds.guard = rows[:count, :memory], rows[:count, memory:]
        worlds.memory.zero_()
    return worlds


def columns(worlds: Worlds) -> dict[str, wp.array]:
    """Every array of `worlds` by name, each with a row for each world."""
    motion = {name: getattr(worlds.motion, name) for name in Motion.vars}
    return motion | {
        name: getattr(worlds, name) for name in Worlds.vars if name not in ("motion", "guard")
    }


def write_rows(array: wp.array, rows: Sequence[int] | np.ndarray, values: object) -> None:
    if array.size:
        host = array.numpy().copy()
        host[rows] = values
        array.assign(host)


@wp.func
def keeps_history(params: EnvParams) -> bool:
    """Tell whether anything reads `earlier_ctrl`."""
    return params.randomized or params.real_servo


@wp.func
def remember_qpos(worlds: Worlds, world: int, lane: int, lanes: int) -> None:
    """Age one lane's share of the positions by a control step, before they are replaced."""
    past = worlds.earlier_qpos
    for i in range(lane, wp.where(past.shape[1] > 0, past.shape[2], 0), lanes):
        for age in range(past.shape[1] - 1, 0, -1):
            past[world, age, i] = past[world, age - 1, i]
        past[world, 0, i] = float(worlds.motion.qpos[world, i])


@wp.func
def copy_world(
    source: Worlds, target: Worlds, world: int, params: EnvParams, lane: int, lanes: int
) -> None:
    """Copy one lane's share of all that can change under those parameters."""
    copy_motion(source.motion, target.motion, world, lane, lanes)
    copy_row(source.motion.ctrl[world], target.motion.ctrl[world], lane, lanes)
    copy_row(source.memory[world], target.memory[world], lane, lanes)
    copy_row(source.goal[world], target.goal[world], lane, lanes)
    if params.randomized:
        copy_row(source.physics[world], target.physics[world], lane, lanes)
    if params.real_servo:
        copy_row(source.setpoint_offset[world], target.setpoint_offset[world], lane, lanes)
        copy_row(source.setpoint_vel[world], target.setpoint_vel[world], lane, lanes)
    if keeps_history(params):
        width = source.earlier_ctrl.shape[2]
        for i in range(lane, source.earlier_ctrl.shape[1] * width, lanes):
            age, servo = i // width, i % width
            target.earlier_ctrl[world, age, servo] = source.earlier_ctrl[world, age, servo]
    for age in range(source.earlier_qpos.shape[1]):
        copy_row(source.earlier_qpos[world, age], target.earlier_qpos[world, age], lane, lanes)
    if lane != 0:
        return
    target.touches[world] = source.touches[world]
    target.key[world] = source.key[world]
    target.episode[world] = source.episode[world]
    target.steps[world] = source.steps[world]
    target.settled[world] = source.settled[world]
    target.finished[world] = source.finished[world]
