"""Leaving the other objects alone. The memory has the most that any has moved, and their places."""

import warp as wp

from so101_envs.tasks.conditions import Condition, at_most
from so101_envs.tasks.world import World, position

MOST_MOVED_M = 0.025
_MOST = 0


def memory_for(objects: int) -> int:
    return 1 + 3 * objects


@wp.func
def note_places(world: World) -> None:
    """Call it at the end of `reset`."""
    for i in range(1, world.memory.shape[0]):
        world.memory[i] = position(world, (i - 1) // 3)[(i - 1) % 3]


@wp.func
def left_alone(world: World, but: int) -> Condition:
    """Require that no other object has ever been far from its place, even if it is back there."""
    most = float(world.memory[_MOST])
    for item in range(world.memory.shape[0] // 3):
        at = 1 + 3 * item
        place = wp.vec3(world.memory[at], world.memory[at + 1], world.memory[at + 2])
        if item != but:
            most = wp.max(most, wp.length(position(world, item) - place))
    return at_most(most, MOST_MOVED_M)


@wp.func
def watch(world: World, but: int) -> float:
    """Call it from `reward`. It gives the factor for the progress, which a disturbance halves."""
    world.memory[_MOST] = left_alone(world, but).value
    return wp.where(world.memory[_MOST] > MOST_MOVED_M, 0.5, 1.0)
