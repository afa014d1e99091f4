"""Whether an object fits a container's opening, and the expert's way of putting it in."""

import math

import numpy as np
import warp as wp
from scipy.spatial.transform import Rotation

from so101_envs.scene.shapes import Shape
from so101_envs.tasks.grasps import large_func, turned_to, yawed
from so101_envs.tasks.motions import Command, carry
from so101_envs.tasks.world import (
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


@large_func
def put_in(world: World, item: int, container: int, landed: bool) -> Command:
    """Take a held object over a container, turn it to fit, lower it in and let go.

    It is dropped from the rim if the fingers would not fit. `landed` says that it can go no lower.
    """
    hollow, hand, fit = cavity(world, container), world.hand, _turn_to_fit(world, item, container)
    across = wp.abs(axes(world, container) @ hand.opening)
    wall_m = wp.min(hollow.half_m[0] / (across[0] + 1e-6), hollow.half_m[1] / (across[1] + 1e-6))
    reach_m = wp.abs(wp.dot(hand.pinch - position(world, item), hand.opening)) + 0.5 * hand.gap_m
    floor, low = float(hollow.floor[2]), bottom(world, item)
    if reach_m + _FINGER_M > wp.where(hollow.is_round, wp.min(hollow.half_m), wall_m):
        tips_over_rim = hand.pinch[2] - world.arm.tip_m - floor - hollow.depth_m
        floor = wp.max(floor, low - tips_over_rim + 0.002)
    goal = flat(hollow.floor) + UP * wp.where(landed, low, floor)
    return carry(world, item, goal, wp.clamp(0.5 * fit[1], 0.003, 0.01), fit[0])
