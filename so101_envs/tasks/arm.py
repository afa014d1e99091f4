"""The questions that a task can ask of the arm: its joints, and what touches or is held."""

import warp as wp

from so101_envs.scene.contacts import PARTS
from so101_envs.tasks.world import (
    FIRST_PAD,
    SECOND_PAD,
    Mistake,
    World,
    bottom,
    extent,
    position,
    report,
    side_along,
    size,
)

_LEAST_OVERLAP_M = 0.003  # of the fingers with an object that they hold
_WIDTH_ERROR_M = 0.006  # a leaning wall is this much thinner than it looks from above
_HOP_M = 0.002  # how far a squeezing pad may hop off an object that it still holds
_PARTS = len(PARTS)


@wp.func
def touching(world: World, first: int, second: int) -> bool:
    """Tell whether two things touched at the end of the last control step.

    Each is an object, or ARM, FIRST_PAD, SECOND_PAD or TABLE. `Task.contacts` must list the pair.
    """
    low, high, bit = wp.min(first, second), wp.max(first, second), 0
    if low >= -_PARTS and high < world.objects.shape[0]:
        bit = world.contact_bits[low + _PARTS, high + _PARTS]
    if bit == 0:
        report(world.notes, wp.static(int(Mistake.UNLISTED_CONTACT)), low, high)
    return (world.touches & bit) != 0


@wp.func
def is_wide_enough(world: World, width_m: float) -> bool:
    """Tell whether the jaws could still be about something of that width."""
    least = wp.min(0.75 * width_m, width_m - _WIDTH_ERROR_M)
    return world.hand.gap_m > wp.max(least, world.arm.closed_gap_m + 0.0005)


@wp.func
def is_grasped(world: World, item: int) -> bool:
    """Tell whether both pads touch the object from either side. Fingertips on top are no grasp."""
    hand = world.hand
    first, second = touching(world, FIRST_PAD, item), touching(world, SECOND_PAD, item)
    if not (first or second):
        return False
    to_object = wp.dot(position(world, item) - hand.between_pads, hand.approach)
    beside = to_object - extent(world, item, -hand.approach) < world.arm.tip_m - _LEAST_OVERLAP_M
    # A stiff pad that slips hops off for a few substeps, and rounding decides when it lands.
    at_width = wp.abs(hand.gap_m - side_along(world, item, hand.opening)) < _HOP_M
    is_raised = bottom(world, item) > _HOP_M
    hopping = (at_width or world.stalled) and world.squeeze > 0.0 and is_raised
    # Fingertips that press on a cup's floor are as near together as those that hold its wall.
    least = wp.where(world.stalled or is_raised, 0.0, wp.min(size(world, item)))
    return ((first and second) or hopping) and beside and is_wide_enough(world, least)


@wp.func
def joint_position(world: World, servo: int) -> float:
    """Give a joint's true position. The servos count from the base, and the gripper is last."""
    return float(world.qpos[world.servos[wp.clamp(servo, 0, len(world.servos) - 1)].qposadr])


@wp.func
def joint_velocity(world: World, servo: int) -> float:
    """Give a joint's velocity."""
    return float(world.qvel[world.servos[wp.clamp(servo, 0, len(world.servos) - 1)].dofadr])


@wp.func
def arm_speed(world: World) -> float:
    """Give the speed of the arm's fastest joint, in rad/s. The gripper does not count."""
    fastest = float(0.0)
    for i in range(world.servos.shape[0] - 1):
        fastest = wp.max(fastest, wp.abs(float(world.qvel[world.servos[i].dofadr])))
    return fastest
