"""Everything that a world needs to carry on exactly."""

import mujoco
import warp as wp

from so101_envs.physics.backend import Motion, copy_motion, make_motion, zeroed


@wp.struct
class Worlds:
    motion: Motion  # its ctrl holds the servo targets
    key: wp.array[wp.uint64]  # from the seed and the world's index
    episode: wp.array[int]  # episodes begun since seeding, less one
    steps: wp.array[int]  # calls to step in this episode
    settled: wp.array[int]  # control steps running for which the stack has stood
    finished: wp.array[bool]  # the last step ended the episode


def make_worlds(model: mujoco.MjModel, count: int) -> Worlds:
    worlds = zeroed(Worlds, count)
    worlds.motion = make_motion(model, count)
    return worlds


def columns(worlds: Worlds) -> dict[str, wp.array]:
    """Every array of `worlds` by name, each with a row for each world."""
    motion = {name: getattr(worlds.motion, name) for name in Motion.vars}
    return motion | {name: getattr(worlds, name) for name in Worlds.vars if name != "motion"}


@wp.func
def copy_world(source: Worlds, target: Worlds, world: int) -> None:
    copy_motion(source.motion, target.motion, world)
    target.key[world] = source.key[world]
    target.episode[world] = source.episode[world]
    target.steps[world] = source.steps[world]
    target.settled[world] = source.settled[world]
    target.finished[world] = source.finished[world]
