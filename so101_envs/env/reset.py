"""The start of an episode."""

import math

import warp as wp

from so101_envs.control.params import Cube, EnvParams
from so101_envs.control.worlds import Worlds
from so101_envs.physics.backend import copy_row
from so101_envs.randomization.parameters import EDGE
from so101_envs.randomization.rng import LAYOUT, drawn_value, episode_stream, substream, uniform
from so101_envs.scene.constants import CUBE_MIN_APART_M

_MAX_TRIES = 1000  # about one draw in three is too close


@wp.func
def _draw_spot(params: EnvParams, stream: wp.uint64) -> wp.vec2d:
    radius = uniform(stream, 0, params.reach_m[0], params.reach_m[1])
    bearing = uniform(stream, 1, -params.bearing_rad, params.bearing_rad)
    return radius * wp.vec2d(wp.cos(bearing), wp.sin(bearing))


@wp.func
def _place(cube: Cube, spot: wp.vec2d, stream: wp.uint64, qpos: wp.array[wp.float64]) -> None:
    half_yaw = uniform(stream, 2, wp.float64(0.0), wp.float64(math.pi))
    qpos[cube.qposadr] = spot[0]
    qpos[cube.qposadr + 1] = spot[1]
    qpos[cube.qposadr + 3] = wp.cos(half_yaw)
    qpos[cube.qposadr + 6] = wp.sin(half_yaw)


@wp.func
def draw_physics(params: EnvParams, worlds: Worlds, world: int, new_episode: bool) -> None:
    key, episode, step = worlds.key[world], worlds.episode[world], worlds.steps[world]
    for i in range(params.draws.shape[0]):
        if new_episode or params.draws[i].every_frame != 0:
            worlds.physics[world, i] = drawn_value(params.draws[i], key, episode, step)


@wp.func
def reset_world(params: EnvParams, worlds: Worlds, world: int) -> None:
    """Begin the next episode. Only the key and the episode count survive."""
    motion = worlds.motion
    copy_row(params.home_qpos, motion.qpos[world])
    copy_row(params.home_ctrl, motion.ctrl[world])
    for age in range(worlds.earlier_ctrl.shape[1]):
        copy_row(params.home_ctrl, worlds.earlier_ctrl[world, age])
    for i in range(motion.qvel.shape[1]):
        motion.qvel[world, i] = wp.float64(0.0)
        motion.warmstart[world, i] = wp.float64(0.0)
    episode = worlds.episode[world] + 1
    worlds.episode[world] = episode
    worlds.steps[world] = 0
    worlds.settled[world] = 0
    worlds.finished[world] = False
    if params.randomized:
        draw_physics(params, worlds, world, True)
        half = wp.float64(0.5)
        motion.qpos[world, params.red.qposadr + 2] = half * worlds.physics[world, EDGE]
        motion.qpos[world, params.blue.qposadr + 2] = half * worlds.physics[world, EDGE + 1]

    layout = episode_stream(worlds.key[world], episode, LAYOUT)
    for attempt in range(_MAX_TRIES):
        red_stream, blue_stream = substream(layout, 2 * attempt), substream(layout, 2 * attempt + 1)
        red, blue = _draw_spot(params, red_stream), _draw_spot(params, blue_stream)
        if wp.length(red - blue) >= wp.float64(CUBE_MIN_APART_M):
            _place(params.red, red, red_stream, motion.qpos[world])
            _place(params.blue, blue, blue_stream, motion.qpos[world])
            break
