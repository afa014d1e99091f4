"""The start of an episode."""

import math

import warp as wp

from so101_envs.scene.constants import CUBE_MIN_APART_M
from so101_envs.task.definition import Cube, Task
from so101_envs.task.draws import substream, uniform
from so101_envs.task.worlds import Worlds

_LAYOUT_STREAM = 0
_MAX_TRIES = 1000  # about one draw in three is too close


@wp.func
def _draw_spot(task: Task, stream: wp.uint64) -> wp.vec2d:
    radius = uniform(stream, 0, task.reach_m[0], task.reach_m[1])
    bearing = uniform(stream, 1, -task.bearing_rad, task.bearing_rad)
    return radius * wp.vec2d(wp.cos(bearing), wp.sin(bearing))


@wp.func
def _place(cube: Cube, spot: wp.vec2d, stream: wp.uint64, qpos: wp.array[wp.float64]) -> None:
    half_yaw = uniform(stream, 2, wp.float64(0.0), wp.float64(math.pi))
    qpos[cube.qposadr] = spot[0]
    qpos[cube.qposadr + 1] = spot[1]
    qpos[cube.qposadr + 3] = wp.cos(half_yaw)
    qpos[cube.qposadr + 6] = wp.sin(half_yaw)


@wp.func
def reset_world(task: Task, worlds: Worlds, world: int) -> None:
    """Begin the next episode. Only the key and the episode count survive."""
    motion = worlds.motion
    for i in range(task.home_qpos.shape[0]):
        motion.qpos[world, i] = task.home_qpos[i]
    for i in range(motion.qvel.shape[1]):
        motion.qvel[world, i] = wp.float64(0.0)
        motion.warmstart[world, i] = wp.float64(0.0)
    for i in range(task.home_ctrl.shape[0]):
        motion.ctrl[world, i] = task.home_ctrl[i]
    episode = worlds.episode[world] + 1
    worlds.episode[world] = episode
    worlds.steps[world] = 0
    worlds.settled[world] = 0
    worlds.finished[world] = False

    layout = substream(substream(worlds.key[world], episode), _LAYOUT_STREAM)
    for attempt in range(_MAX_TRIES):
        red_stream, blue_stream = substream(layout, 2 * attempt), substream(layout, 2 * attempt + 1)
        red, blue = _draw_spot(task, red_stream), _draw_spot(task, blue_stream)
        if wp.length(red - blue) >= wp.float64(CUBE_MIN_APART_M):
            _place(task.red, red, red_stream, motion.qpos[world])
            _place(task.blue, blue, blue_stream, motion.qpos[world])
            break
