"""Parts of an expert. None has any memory: each looks at the present state, and says where to go.

They steer by where the hand and the objects are, not by where they were sent, so an arm that sags
or lags still arrives.
"""

import warp as wp

from so101_envs.control.steering import capped
from so101_envs.tasks.world import (
    UP,
    World,
    axes,
    bottom,
    extent,
    flat,
    info_of,
    is_grasped,
    position,
    radius,
    top,
)

_CLEARANCE_M = 0.009  # between each open pad and the object
_DEPTH_M = 0.014  # of the pads below the top of a tall object
_OVERHEAD_M = 0.015  # above whatever the hand passes over
_HAND_RADIUS_M = 0.035  # at the fingertips, when open
# Inlined at every call, these would take CUDA's compiler a minute for each expert.
_large_func = wp.func(inline=False)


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
def ramp(value: float, start: float, end: float) -> float:
    """Rise from 0 at `start` to 1 at `end`."""
    return wp.clamp((value - start) / (end - start), 0.0, 1.0)


@wp.func
def nearest_axis(world: World, item: int, direction: wp.vec3) -> wp.vec3:
    """Give the normal of whichever of the object's six sides most nearly faces a direction."""
    own = axes(world, item)
    along = own @ direction
    best = int(wp.argmax(wp.abs(along)))
    return own[best] * wp.sign(along[best])


@wp.func
def turned_to(direction: wp.vec3, point: wp.vec3) -> wp.vec3:
    """Turn a direction that holds straight ahead of the base round to a point's bearing."""
    return wp.quat_rotate(wp.quat_from_axis_angle(UP, wp.atan2(point[1], point[0])), direction)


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


@_large_func
def _width(world: World, item: int, direction: wp.vec3) -> float:
    return extent(world, item, direction) + extent(world, item, -direction)


@wp.func
def _opening_about(world: World, width_m: float) -> float:
    return (width_m + 2.0 * _CLEARANCE_M) / world.arm.open_gap_m


@_large_func
def _highest_near(world: World, point: wp.vec3, within_m: float, first: int, second: int) -> float:
    """The top of the objects that come that near to a point, but for two. It fades out smoothly."""
    highest = float(0.0)
    for other in range(world.objects.shape[0]):
        if other != first and other != second and world.objects[other].marker == 0:
            apart = wp.length(flat(position(world, other) - point)) - radius(world, other)
            highest = wp.max(highest, top(world, other) * ramp(apart, within_m + 0.03, within_m))
    return highest


@_large_func
def _grasp_direction(world: World, item: int) -> wp.vec3:
    """The level direction along which to open the jaws: across a narrow side, clear of others."""
    hand, middle, own = world.hand, position(world, item), axes(world, item)
    wanted, nearest = wp.normalize(flat(turned_to(world.arm.home_opening, middle))), float(0.025)
    for other in range(world.objects.shape[0]):
        apart = flat(position(world, other) - middle)
        room = wp.length(apart) - radius(world, other) - radius(world, item)
        beside = wp.length(apart) > 0.5 * radius(world, other)
        if other != item and world.objects[other].marker == 0 and beside and room < nearest:
            wanted, nearest = wp.normalize(wp.cross(UP, apart)), room
    best, best_score = wp.vec3(wanted), float(-1e9)
    for i in range(3):
        if wp.length(flat(own[i])) > 0.6:
            side = wp.normalize(flat(own[i]))
            # The present direction breaks ties, so that the choice does not flicker.
            score = wp.abs(wp.dot(side, wanted)) + 0.3 * wp.abs(wp.dot(side, hand.opening))
            score -= 100.0 * _width(world, item, side)
            if score > best_score:
                best, best_score = side, score
    if _width(world, item, wanted) < 1.02 * _width(world, item, best):  # it is round
        best = wanted
    return best * wp.sign(wp.dot(best, turned_to(world.arm.middle_opening, middle)))


@wp.func
def _is_round_on_top(world: World, item: int) -> bool:
    info = info_of(world, item)
    return info.ball_m > 0.0 or (info.disc_m > 0.0 and wp.abs(axes(world, item)[2, 2]) < 0.7)


@wp.func
def _grasp_height(world: World, item: int) -> float:
    """Near the top of what has upright sides, at the middle of what is round, and off the table."""
    height = position(world, item)[2]
    if not _is_round_on_top(world, item):
        height = wp.max(height, top(world, item) - _DEPTH_M)
    return wp.max(height, bottom(world, item) + world.arm.tip_m + 0.001)


@wp.func
def is_held(world: World, item: int) -> bool:
    """Tell whether the object is grasped and the gripper is squeezing it."""
    return is_grasped(world, item) and world.stalled


@_large_func
def pick(world: World, item: int) -> Command:
    """Come down on an object through a funnel that narrows as the hand lines up, and close."""
    hand, across = world.hand, _grasp_direction(world, item)
    width, roll = _width(world, item, across), roll_towards(world, across)
    target = flat(position(world, item)) + across * (extent(world, item, across) - 0.5 * width)
    offset = target + UP * _grasp_height(world, item) - hand.pinch
    aside, above, tips = wp.length(flat(offset)), -offset[2], hand.pinch[2] - world.arm.tip_m
    turn = wp.cross(hand.approach, -UP) + hand.approach * roll
    # Once the jaws are closing, the hand may stray further before they open again.
    slack = wp.where(world.squeeze > 0.1, 0.003, 0.0)
    if above < 0.002 + slack and aside < 0.006 + 2.0 * slack and hand.gap_m > 0.75 * width:
        # A fixed finger comes up to the object, or the closing one would sweep it along the table.
        lead = 0.6 * world.arm.drift * wp.max(hand.gap_m - width, 0.0)
        lead *= ramp(top(world, item), 0.012, 0.018)  # the move dips the hand, so it needs room
        return Command(offset + across * lead, turn, True, 0.0, False)

    too_narrow = wp.max(width + _CLEARANCE_M - hand.gap_m, 0.0)
    miss = aside + 0.02 * wp.abs(roll) + too_narrow
    own = top(world, item) * ramp(aside, 0.1, 0.07)
    near = wp.max(own, _highest_near(world, hand.pinch, _HAND_RADIUS_M, item, item))
    ahead = wp.max(
        top(world, item), _highest_near(world, hand.pinch, 2.0 * _HAND_RADIUS_M, item, item)
    )
    hover = ahead + _OVERHEAD_M + world.arm.tip_m - (hand.pinch[2] - above)
    # Beside something and below its top, it rises before it moves across.
    free = wp.max(ramp(tips - near, -0.002, 0.008), ramp(aside, 0.016, 0.01))
    shift = flat(offset) * free + UP * (hover * ramp(miss, 0.005, 0.016) - above)
    return Command(shift, turn, True, _opening_about(world, width), False)


@wp.func
def _levelling(world: World, item: int) -> wp.vec3:
    """The turn that keeps a held object level, or the hand upright if the object is round."""
    if _is_round_on_top(world, item):
        return wp.cross(world.hand.approach, -UP)
    return wp.cross(nearest_axis(world, item, UP), UP)


@wp.func
def lift(world: World, item: int, height_m: float) -> Command:
    """Raise a held object straight up, until its lowest point is at a height."""
    return Command(UP * (height_m - bottom(world, item)), _levelling(world, item), False, 0.0, True)


@_large_func
def carry(world: World, item: int, goal: wp.vec3, within_m: float) -> Command:
    """Take a held object over the others, stand it on `goal` to within a distance, and let go."""
    middle, low = position(world, item), bottom(world, item)
    to_goal, above = flat(goal - middle), low - goal[2]
    aside = wp.length(to_goal)
    slack = wp.where(world.squeeze < 0.1, 0.003, 0.0)
    if aside < within_m + slack and above < 0.002 + slack:
        return release(world, item)
    own = wp.max(radius(world, item), _HAND_RADIUS_M)
    near = _highest_near(world, middle, own, item, item)
    hover = wp.max(goal[2], _highest_near(world, middle, own + 0.1, item, item)) + _OVERHEAD_M
    free = wp.max(
        ramp(low - near, 0.001, 0.008), ramp(aside, 2.0 * within_m + 0.006, 2.0 * within_m)
    )
    height = (hover - goal[2]) * ramp(aside, 0.6 * within_m, 0.6 * within_m + 0.015)
    # It aims a little low, so that friction in the joints cannot stop it short.
    shift = capped(to_goal, 0.06) * free + UP * (height - above - 0.001)
    return Command(shift, _levelling(world, item), False, 0.0, True)


@_large_func
def release(world: World, item: int) -> Command:
    """Open about an object, so that both pads leave it, and then rise clear of it."""
    hand = world.hand
    width = _width(world, item, hand.opening)
    clear = top(world, item) + _OVERHEAD_M + world.arm.tip_m + 0.01
    opened = ramp(hand.gap_m, width + 0.6 * _CLEARANCE_M, width + 1.3 * _CLEARANCE_M)
    rise = wp.max(clear - hand.pinch[2], 0.0) * opened
    aside = wp.dot(position(world, item) - hand.point, hand.opening)
    # A fixed finger must back off as the other opens, or it would brush the object on its way up.
    if not world.stalled:
        aside -= world.arm.drift * wp.max(width + 2.0 * _CLEARANCE_M - hand.gap_m, 0.0)
    shift = capped(flat(hand.opening * aside), 0.005) + UP * rise
    return Command(shift, wp.vec3(), False, _opening_about(world, width), False)


@wp.func
def is_between_jaws(world: World, item: int) -> bool:
    """Tell whether the fingers are about the object, so that they must rise before moving off."""
    hand = world.hand
    aside = wp.length(flat(position(world, item) - hand.pinch))
    return (
        aside < radius(world, item) + 0.01
        and hand.pinch[2] - world.arm.tip_m < top(world, item) + 0.004
    )
