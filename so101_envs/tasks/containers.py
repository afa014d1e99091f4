"""Whether an object fits a container's opening, and the expert's way of putting it in."""

import math
import warnings

import numpy as np
import warp as wp
from scipy.spatial.transform import Rotation

from so101_envs.control.steering import capped
from so101_envs.scene.shapes import Shape
from so101_envs.tasks.arm import touching
from so101_envs.tasks.conditions import ON_TABLE_M
from so101_envs.tasks.grasps import large_func, turned_to, yawed
from so101_envs.tasks.motions import Command, carry, is_held, pick, release
from so101_envs.tasks.world import (
    ARM,
    TABLE,
    UP,
    Cavity,
    World,
    axes,
    bottom,
    cavity,
    flat,
    nearest_level_axis,
    position,
    radius,
    top,
    width,
)

_YAWS = 24  # in half a turn
_SIDES = 8  # directions in half a turn, along which a round opening is measured
_AMPLE_M = 0.006  # of room to each side
_FINGER_M = 0.026  # what an open finger takes beside what it held
_ROLL_RANGE_RAD = 1.6  # to either side of the middle of the expert's posture


def fits_upright(item: Shape, container: Shape) -> bool:
    """Tell whether an object would go through the opening as it stands, if it is turned to suit."""
    return _fits(item, container, Rotation.identity(1))


def fits_somehow(item: Shape, container: Shape) -> bool:
    """Tell whether it would go through in any orientation."""
    on_end = Rotation.from_rotvec(np.eye(3) * math.pi / 2)
    return _fits(item, container, Rotation.concatenate([on_end, Rotation.random(200, rng=0)]))


def check_fit(item: Shape, container: Shape) -> None:
    """Raise ValueError if an object cannot go in, and warn if the expert cannot put it in."""
    if not container.cavity.depth_m or fits_upright(item, container):
        return
    sides, opening = (
        " by ".join(f"{1000 * side:.0f}" for side in lengths)
        for lengths in (item.size_m, [2 * half for half in container.cavity.half_m])
    )
    said = f"the {item.object.noun} measures {sides} mm and the opening of the "
    said += f"{container.object.noun} {opening} mm"
    if not fits_somehow(item, container):
        raise ValueError(f"{said}, so it would not go in")
    warnings.warn(f"{said}, so it goes in only on end, which the expert cannot do", stacklevel=2)


def check_hollow(container: Shape) -> None:
    if not container.cavity.depth_m:
        raise ValueError(f"the {container.object.noun} has no hollow, so nothing can be put in it")


def _fits(item: Shape, container: Shape, tilts: Rotation) -> bool:
    hollow, yaws = container.cavity, np.arange(_YAWS)[:, None] * math.pi / _YAWS
    sides = np.arange(_SIDES) * math.pi / _SIDES if hollow.is_round else np.array([0, math.pi / 2])
    half = np.hypot(hollow.half_m[0] * np.cos(sides), hollow.half_m[1] * np.sin(sides))
    level = np.stack([np.cos(yaws + sides), np.sin(yaws + sides), 0 * (yaws + sides)], axis=-1)
    directions = level @ tilts.as_matrix()[:, None]
    widths = item.extents_m(directions) + item.extents_m(-directions)
    return bool((widths <= 2 * half + 1e-9).all(axis=-1).any())


@wp.func
def off_centre(world: World, item: int, container: int) -> float:
    """Give how far out in a container's opening an object's middle is. It is 1 at the wall."""
    hollow = cavity(world, container)
    local = wp.abs(axes(world, container) @ (position(world, item) - hollow.floor))
    shares = wp.cw_div(wp.vec2(local[0], local[1]), hollow.half_m)
    return wp.where(hollow.is_round, wp.length(shares), wp.max(shares))


@wp.func
def height_over_floor(world: World, item: int, container: int) -> float:
    return bottom(world, item) - cavity(world, container).floor[2]


@wp.func
def is_off_table(world: World, item: int, container: int) -> bool:
    is_under = height_over_floor(world, item, container) <= -ON_TABLE_M
    return not (touching(world, TABLE, item) or is_under)


@wp.func
def is_inside(world: World, item: int, container: int, depth_share: float) -> bool:
    """Tell whether an object's lowest point is in that share of the hollow, from its floor up."""
    highest_m = wp.max(depth_share * cavity(world, container).depth_m, ON_TABLE_M)
    is_low = height_over_floor(world, item, container) <= highest_m
    return (
        off_centre(world, item, container) <= 1.0
        and is_low
        and is_off_table(world, item, container)
    )


@wp.func
def way_in_m(world: World, item: int, container: int) -> float:
    """Give how far an object has to go. From outside, that is up over the rim and down again."""
    hollow, height_m = cavity(world, container), height_over_floor(world, item, container)
    over_rim_m = wp.abs(hollow.depth_m - height_m) + hollow.depth_m
    descent_m = wp.where(off_centre(world, item, container) <= 1.0, wp.abs(height_m), over_rim_m)
    return wp.length(flat(hollow.floor - position(world, item))) + descent_m


@wp.func
def _yaw_between(start: wp.vec3, end: wp.vec3) -> float:
    return wp.atan2(wp.cross(start, end)[2], wp.dot(flat(start), flat(end)))


@wp.func
def _room(world: World, item: int, hollow: Cavity, own: wp.mat33, turn: float) -> float:
    """Give the least room to a side that the object would have, in the middle and so turned."""
    along_x = hollow.half_m[0] - 0.5 * width(world, item, yawed(own[0], -turn))
    return wp.min(along_x, hollow.half_m[1] - 0.5 * width(world, item, yawed(own[1], -turn)))


@large_func
def _turn_to_fit(world: World, item: int, container: int) -> wp.vec2:
    """Give the least turn that leaves a held object ample room, or else the most; and the room."""
    hollow, own, hand = cavity(world, container), axes(world, container), world.hand
    always = wp.min(hollow.half_m) - radius(world, item)
    is_circle = hollow.is_round and wp.max(hollow.half_m) < 1.1 * wp.min(hollow.half_m)
    if always > _AMPLE_M or is_circle or hollow.depth_m == 0.0:
        return wp.vec2(0.0, always)
    # The wrist's roll as it is, and as it would be over the container if the object did not turn.
    roll = _yaw_between(turned_to(world.arm.middle_opening, hand.point), hand.opening)
    unturned = roll + _yaw_between(hollow.floor, hand.point)
    square = _yaw_between(nearest_level_axis(world, item), own[0])
    best, best_score = wp.vec2(0.0, always), float(-wp.inf)
    for step in range(-2 * _YAWS, 2 * _YAWS):
        turn = square + float(step) * wp.pi / float(_YAWS)
        if wp.abs(unturned + turn) < _ROLL_RANGE_RAD:
            room = _room(world, item, hollow, own, turn)
            score = wp.min(room, 2.0 * _AMPLE_M) - 0.001 * wp.abs(turn)
            if score > best_score:
                best, best_score = wp.vec2(turn, room), score
    return best


@wp.func
def _top_of_contents(world: World, item: int, container: int, spot: wp.vec3) -> float:
    """Give the top of whatever else in a container the item or the fingers would come down on."""
    highest = float(0.0)
    for other in range(world.objects.shape[0]):
        if world.objects[other].fixed == 0 and other != item and other != container:
            gap_m = wp.length(flat(position(world, other) - spot)) - radius(world, other)
            if (
                gap_m < radius(world, item) + _AMPLE_M
                and off_centre(world, other, container) <= 1.0
            ):
                highest = wp.max(highest, top(world, other))
    return highest


@large_func
def _lower_in(world: World, item: int, container: int, landed: bool, aside: wp.vec3) -> Command:
    hollow, hand, fit = cavity(world, container), world.hand, _turn_to_fit(world, item, container)
    spare_m = wp.max(wp.min(hollow.half_m) - radius(world, item) - _AMPLE_M, 0.0)
    shift = capped(aside, spare_m)
    across = wp.abs(axes(world, container) @ hand.opening)
    wall_m = wp.min(hollow.half_m[0] / (across[0] + 1e-6), hollow.half_m[1] / (across[1] + 1e-6))
    reach_m = wp.abs(wp.dot(hand.pinch - position(world, item), hand.opening)) + 0.5 * hand.gap_m
    floor, low = float(hollow.floor[2]), bottom(world, item)
    if reach_m + _FINGER_M + wp.length(shift) > wp.where(
        hollow.is_round, wp.min(hollow.half_m), wall_m
    ):
        tips_over_rim = hand.pinch[2] - world.arm.tip_m - floor - hollow.depth_m
        floor = wp.max(floor, low - tips_over_rim + 0.002)
    floor = wp.max(floor, _top_of_contents(world, item, container, hollow.floor + shift))
    goal = flat(hollow.floor) + shift + UP * wp.where(landed, low, floor)
    return carry(world, item, goal, wp.clamp(0.5 * fit[1], 0.003, 0.01), fit[0])


@wp.func
def put_in(world: World, item: int, container: int, landed: bool) -> Command:
    """Take a held object over a container, turn it to fit, lower it in and let go.

    It is dropped from the rim if the fingers would not fit. `landed` says that it can go no lower.
    """
    return _lower_in(world, item, container, landed, wp.vec3())


@large_func
def fill(world: World, item: int, container: int, depth_share: float, aside: wp.vec3) -> Command:
    """Get an object into a container from any state, `aside` of its middle if there is room."""
    is_in = is_inside(world, item, container, depth_share)
    is_over = off_centre(world, item, container) <= 1.0 and is_off_table(world, item, container)
    if is_held(world, item):
        # In a bowl, a wide item comes to rest above the middle of the floor.
        landed = touching(world, item, container) and is_in
        is_stopped = is_over and touching(world, ARM, container)
        return _lower_in(world, item, container, landed or is_stopped, aside)
    is_falling = is_over and world.squeeze == 0.0 and not touching(world, item, container)
    if is_in or is_falling:
        return release(world, item)
    return pick(world, item)
