"""Parts of a dense reward in which finishing beats every way of stalling.

Progress runs from 0 to under 1, and the reward is progress less one: negative until success, and 0
from then on. An episode that ends on success and one that stays in success then have the same
return, at every discount, and no unfinished state is worth lingering in.
"""

import warp as wp

from so101_envs.tasks.arm import is_grasped, touching
from so101_envs.tasks.grasps import distance_to_grasp
from so101_envs.tasks.world import ARM, World, bottom, position, side_along, speed

# The progress at which each stage of `placing_progress` begins.
PLACING_STAGES = {"reach": 0.0, "carry": 0.35, "release": 0.75, "settle": 0.9}
LIFTING_STAGES = {"reach": 0.0, "lift": 0.35, "hold": 0.75}
_, _CARRY, _RELEASE, _SETTLE = PLACING_STAGES.values()
_RELEASE_M = 0.03  # opening this much wider than the object, and backing off as far, is letting go


@wp.func
def closeness(distance_m: float) -> float:
    """Turn a distance into a score that is 1 at no distance, and falls towards 0.

    It has a useful slope both across the table and over the last centimetre.
    """
    return 1.0 - 0.5 * (wp.tanh(distance_m / 0.2) + wp.tanh(distance_m / 0.03))


@wp.func
def reward_for(world: World, progress: float) -> float:
    """Turn progress into a reward: progress less one, and 0 on success."""
    return wp.where(world.settled >= 1.0, 0.0, progress - 1.0)


@wp.func
def carrying_progress(world: World, item: int, remaining_m: float) -> float:
    """Give up to 0.25 for nearing a grasp, and 0.35 to 0.7 for holding the object near its goal."""
    if is_grasped(world, item):
        return _CARRY + 0.35 * closeness(remaining_m)
    return 0.25 * closeness(distance_to_grasp(world, item))


@wp.func
def lifting_progress(world: World, item: int, height_m: float) -> float:
    """Give the progress, from 0 to 0.95, of holding an object still at that height or above."""
    remaining_m = wp.max(height_m - bottom(world, item), 0.0)
    if remaining_m == 0.0 and is_grasped(world, item):
        stillness = 1.0 - wp.tanh(speed(world, item) / 0.2)
        return _RELEASE + 0.15 * stillness + 0.05 * world.settled
    return carrying_progress(world, item, remaining_m)


@wp.func
def _letting_go(world: World, item: int) -> float:
    """Up to 0.1. An object deep in the jaws also widens them, so backing off counts for more."""
    hand = world.hand
    held_m = side_along(world, item, hand.opening)
    if held_m > world.arm.widest_m:  # then the jaws are about a part of it
        held_m = 0.0
    opening = wp.clamp((hand.gap_m - held_m) / _RELEASE_M, 0.0, 1.0)
    retreat = wp.dot(position(world, item) - hand.point, hand.approach) / _RELEASE_M
    return 0.05 + 0.025 * (opening + wp.clamp(retreat, -1.0, 1.0))


@wp.func
def placing_progress(
    world: World, item: int, support: int, remaining_m: float, in_place: bool
) -> float:
    """Give the progress, from 0 to 0.95, of putting an object on or in another.

    It goes through the four `PLACING_STAGES`, and each starts above the most that the one before
    can give. `Task.contacts` must pair the pads with `item`, and the arm with both objects.

    Args:
        world: The world.
        item: The index of the object that is carried.
        support: The index of the object that it goes on or in.
        remaining_m: How far the item has left to go.
        in_place: Whether it has arrived.
    """
    if not in_place:
        return carrying_progress(world, item, remaining_m)
    if touching(world, ARM, item) or touching(world, ARM, support):
        return _RELEASE + (1.0 - world.squeeze) * _letting_go(world, item)
    return _SETTLE + 0.05 * world.settled
