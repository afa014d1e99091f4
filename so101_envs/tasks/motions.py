"""Parts of an expert. None has any memory: each looks at the present state, and says where to go.

They steer by where the hand and the objects are, not by where they were sent, so an arm that sags
or lags still arrives.
"""

import warp as wp

from so101_envs.control.steering import capped
from so101_envs.tasks.arm import is_grasped, is_wide_enough
from so101_envs.tasks.grasps import choose_grasp, large_func, ramp, rest_of
from so101_envs.tasks.world import (
    UP,
    Grasp,
    World,
    axes,
    bottom,
    extent,
    flat,
    position,
    radius,
    top,
    width,
)

_CLEARANCE_M = 0.009  # between each open pad and the object
_OVERHEAD_M = 0.015  # above whatever the hand passes over
_NEAR_M, _ABOUT_M = 0.002, 0.006  # of a grasp, in height and across, for the jaws to close
_LOW_M, _WIDE_M = 0.02, 0.04  # a hinged finger that is open so wide can pass over a thing so low
_HAND_RADIUS_M = 0.035  # at the fingertips, when open


@wp.struct
class Command:
    """What an expert wants. The environment turns it into an action, in any action mode.

    Attributes:
        shift: All of the way that the hand has left to go.
        turn: All that it has left to turn, as a rotation vector. Where five joints cannot do both,
            the shift comes first.
        steer_roll: Whether the part of `turn` about the hand's own axis matters.
        opening: 0 closes the gripper and squeezes, and 1 opens it for a 44 mm cube.
        holding: It holds something, and must not let go if it first has to untangle its joints.
    """

    shift: wp.vec3
    turn: wp.vec3
    steer_roll: bool
    opening: float
    holding: bool


@wp.func
def nearest_axis(world: World, item: int, direction: wp.vec3) -> wp.vec3:
    """Give the normal of whichever of the object's six sides most nearly faces a direction."""
    own = axes(world, item)
    along = own @ direction
    best = int(wp.argmax(wp.abs(along)))
    return own[best] * wp.sign(along[best])


@wp.func
def roll_towards(world: World, direction: wp.vec3) -> float:
    """Give the angle about the hand's own axis that would open its jaws along a direction."""
    hand = world.hand
    return wp.atan2(
        wp.dot(wp.cross(hand.opening, direction), hand.approach), wp.dot(hand.opening, direction)
    )


@wp.func
def move_to(world: World, point: wp.vec3, opening: float) -> Command:
    """Take the grasp point straight to a point, with the jaws pointing down as far as they can."""
    hand = world.hand
    return Command(point - hand.point, wp.cross(hand.approach, -UP), False, opening, False)


@wp.func
def _opening_about(world: World, width_m: float) -> float:
    return (width_m + 2.0 * _CLEARANCE_M) / world.arm.open_gap_m


@large_func
def highest_near(world: World, point: wp.vec3, within_m: float, but: int) -> float:
    """The top of the objects that come that near to a point, but for one. It fades out smoothly."""
    highest = float(0.0)
    for other in range(world.objects.shape[0]):
        if other != but and world.objects[other].marker == 0:
            apart = wp.length(flat(position(world, other) - point)) - radius(world, other)
            highest = wp.max(highest, top(world, other) * ramp(apart, within_m + 0.015, within_m))
    return highest


@wp.func
def is_held(world: World, item: int) -> bool:
    """Tell whether the object is grasped and the gripper is squeezing it."""
    return is_grasped(world, item) and world.stalled


@wp.func
def _fixed_finger_gap(world: World, grasp: Grasp) -> float:
    """Give how far a fixed finger is from its side, along the grasp, if the jaws are centred."""
    return world.arm.drift * wp.max(world.hand.gap_m - grasp.width_m, 0.0)


@wp.func
def _is_low_and_wide(world: World, item: int, grasp: Grasp) -> bool:
    return grasp.width_m > _WIDE_M and width(world, item, UP) < _LOW_M


@wp.func
def _closing(world: World, item: int, grasp: Grasp, turn: wp.vec3, slack_m: float) -> Command:
    """A fixed finger comes up to the object, or the closing one would sweep it along the table."""
    offset, opening = grasp.middle - world.hand.pinch, 0.0
    lead = _fixed_finger_gap(world, grasp)
    if not _is_low_and_wide(world, item, grasp):
        lead *= 0.6 * ramp(top(world, item), 0.012, 0.018)  # the move dips the hand
    elif wp.dot(offset, grasp.axis) + lead > _NEAR_M + slack_m:
        opening = _opening_about(world, grasp.width_m)  # the other would pass over it, so it waits
    return Command(offset + grasp.axis * lead, turn, True, opening, False)


@large_func
def pick(world: World, item: int) -> Command:
    """Come down on an object's best grasp through a funnel that narrows, and close."""
    hand, grasp = world.hand, choose_grasp(world, item)
    gap, offset, roll = grasp.width_m, grasp.middle - hand.pinch, roll_towards(world, grasp.axis)
    aside, above, tips = wp.length(flat(offset)), -offset[2], hand.pinch[2] - world.arm.tip_m
    turn = wp.cross(hand.approach, -UP) + hand.approach * roll
    # Once the jaws are closing, the hand may stray further before they open again.
    slack = wp.where(world.squeeze > 0.1, 0.003, 0.0)
    is_about = aside < _ABOUT_M + 2.0 * slack
    if _is_low_and_wide(world, item, grasp):
        halfway = flat(offset) + grasp.axis * 0.5 * _fixed_finger_gap(world, grasp)
        is_about = wp.length(halfway) < _ABOUT_M + _NEAR_M + 2.0 * slack
    if above < _NEAR_M + slack and is_about and is_wide_enough(world, gap):
        return _closing(world, item, grasp, turn, slack)

    too_narrow = wp.max(gap + _CLEARANCE_M - hand.gap_m, 0.0)
    miss = aside + 0.02 * wp.abs(roll) + too_narrow
    near = highest_near(world, hand.pinch, _HAND_RADIUS_M, -1)
    # It looks no further ahead than it has to go, or a tall neighbour would make it bounce.
    sight_m = _HAND_RADIUS_M + wp.min(aside, _HAND_RADIUS_M)
    ahead = wp.max(top(world, item), highest_near(world, hand.pinch, sight_m, item))
    hover = ahead + _OVERHEAD_M + world.arm.tip_m - grasp.middle[2]
    # Beside something and below its top, it rises before it moves across.
    free = wp.max(ramp(tips - near, -0.002, 0.008), ramp(aside, 0.016, 0.01))
    shift = flat(offset) * free + UP * (hover * ramp(miss, 0.005, 0.016) - above)
    return Command(shift, turn, True, _opening_about(world, gap), False)


@wp.func
def _levelling(world: World, item: int) -> wp.vec3:
    """The turn that keeps a held object as it lay; or the hand upright, if it rolls or dangles."""
    rest = rest_of(world, item)
    up, hand_up = rest.up @ axes(world, item), -world.hand.approach
    share = float(rest.is_flat) * ramp(wp.dot(up, hand_up), 0.9, 0.95)
    return wp.cross(wp.lerp(hand_up, up, share), UP)


@wp.func
def lift(world: World, item: int, height_m: float) -> Command:
    """Raise a held object straight up, until its lowest point is at a height."""
    return Command(UP * (height_m - bottom(world, item)), _levelling(world, item), False, 0.0, True)


@large_func
def carry(
    world: World, item: int, goal: wp.vec3, within_m: float, turn_rad: float = 0.0
) -> Command:
    """Take a held object over the others, stand it on `goal` to within a distance, and let go.

    On the way, it turns the object about the vertical by `turn_rad`, unless that is 0.
    """
    middle, low = position(world, item), bottom(world, item)
    to_goal, above = flat(goal - middle), low - goal[2]
    aside = wp.length(to_goal) + 0.5 * wp.abs(turn_rad) * radius(world, item)
    slack = wp.where(world.squeeze < 0.1, 0.003, 0.0)
    if aside < within_m + slack and above < 0.002 + slack:
        return release(world, item)
    own = wp.max(radius(world, item), _HAND_RADIUS_M)
    near = highest_near(world, middle, own, item)
    ahead = highest_near(world, middle, own + wp.min(aside, 0.1), item)
    hover = wp.max(goal[2], ahead) + _OVERHEAD_M
    free = wp.max(
        ramp(low - near, 0.001, 0.008), ramp(aside, 2.0 * within_m + 0.006, 2.0 * within_m)
    )
    height = (hover - goal[2]) * ramp(aside, 0.6 * within_m, 0.6 * within_m + 0.015)
    # It aims a little low, so that friction in the joints cannot stop it short.
    shift = capped(to_goal, 0.06) * free + UP * (height - above - 0.001)
    turn = _levelling(world, item) + UP * turn_rad * free
    return Command(shift, turn, turn_rad != 0.0, 0.0, True)


@large_func
def release(world: World, item: int) -> Command:
    """Open about an object, so that both pads leave it, and then rise clear of it."""
    hand = world.hand
    gap = width(world, item, hand.opening)
    middle = position(world, item) + hand.opening * (extent(world, item, hand.opening) - 0.5 * gap)
    if gap > world.arm.widest_m + _CLEARANCE_M:  # then the jaws are about a part of it
        grasp = choose_grasp(world, item)
        gap, middle = float(grasp.width_m), wp.vec3(grasp.middle)
    clear = top(world, item) + _OVERHEAD_M + world.arm.tip_m + 0.01
    opened = ramp(hand.gap_m, gap + 0.6 * _CLEARANCE_M, gap + 1.3 * _CLEARANCE_M)
    rise = wp.max(clear - hand.pinch[2], 0.0) * opened
    aside = wp.dot(middle - hand.point, hand.opening)
    # A fixed finger must back off as the other opens, or it would brush the object on its way up.
    if not world.stalled:
        aside -= world.arm.drift * wp.max(gap + 2.0 * _CLEARANCE_M - hand.gap_m, 0.0)
    shift = capped(flat(hand.opening * aside), 0.005) + UP * rise
    return Command(shift, wp.vec3(), False, _opening_about(world, gap), False)


@wp.func
def is_between_jaws(world: World, item: int) -> bool:
    """Tell whether the fingers are about the object, so that they must rise before moving off."""
    hand = world.hand
    aside = wp.length(flat(position(world, item) - hand.pinch))
    return (
        aside < radius(world, item) + 0.01
        and hand.pinch[2] - world.arm.tip_m < top(world, item) + 0.004
    )
