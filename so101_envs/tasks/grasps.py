"""Choosing among an object's grasps, as it lies now."""

import warp as wp

from so101_envs.tasks.world import (
    UP,
    Grasp,
    Rest,
    World,
    axes,
    bottom,
    flat,
    pose,
    position,
    radius,
    scale_of,
    shape_of,
    width,
)

# Inlined at every call, such functions would take CUDA's compiler a minute for each expert.
large_func = wp.func(inline=False)

_BEYOND_SPAWN_M = 0.025  # the hand stays upright this far to either side of the spawn area
_CROWDED_M = 0.025  # between two objects


@wp.func
def ramp(value: float, start: float, end: float) -> float:
    """Rise from 0 at `start` to 1 at `end`."""
    return wp.clamp((value - start) / (end - start), 0.0, 1.0)


@wp.func
def yawed(vector: wp.vec3, angle: float) -> wp.vec3:
    return wp.quat_rotate(wp.quat_from_axis_angle(UP, angle), vector)


@wp.func
def turned_to(direction: wp.vec3, point: wp.vec3) -> wp.vec3:
    """Turn a direction that holds straight ahead of the base round to a point's bearing."""
    return yawed(direction, wp.atan2(point[1], point[0]))


@wp.func
def rest_of(world: World, item: int) -> Rest:
    """Give the rest that is nearest to how the object lies. With no grasps, it has an empty one."""
    shape, up = shape_of(world, item), axes(world, item) @ UP
    if shape.rests == 0:
        return Rest()
    best, best_cosine = int(0), float(-2.0)
    for i in range(shape.first_rest, shape.first_rest + shape.rests):
        cosine = wp.dot(world.rests[i].up, up)
        if cosine > best_cosine:
            best, best_cosine = i, cosine
    return world.rests[best]


@wp.func
def _placed(world: World, item: int, rest: Rest, grasp: Grasp) -> Grasp:
    """Put a grasp in the world's frame, and add to its cost if the arm can hardly make it."""
    frame, scale = pose(world, item), scale_of(world, item)
    middle, gap = wp.transform_point(frame, grasp.middle * scale), grasp.width_m * scale
    if rest.is_flat == 0:  # it may have rolled a little, and the grasp should not roll with it
        rise = wp.dot(grasp.middle - shape_of(world, item).centre_of_mass, rest.up) * scale
        middle += rise * (UP - wp.transform_vector(frame, rest.up))
    axis, distance = flat(wp.transform_vector(frame, grasp.axis)), wp.length(flat(middle))
    beyond = wp.max(float(world.arm.reach_m[0]) - distance, distance - float(world.arm.reach_m[1]))
    excess_m = wp.max(beyond - _BEYOND_SPAWN_M, 0.0) + wp.max(gap - world.arm.widest_m, 0.0)
    cost = grasp.cost + 50.0 * excess_m + 5.0 * (1.0 - wp.length(axis))
    return Grasp(middle, wp.normalize(axis), gap, cost)


@wp.func
def distance_to_grasp(world: World, item: int) -> float:
    """Give how far the pads are from the nearest of the object's grasps that the arm can reach."""
    rest, pinch = rest_of(world, item), world.hand.pinch
    nearest, least = wp.length(position(world, item) - pinch), float(wp.inf)
    for i in range(rest.first_grasp, rest.first_grasp + rest.grasps):
        grasp = _placed(world, item, rest, world.grasps[i])
        distance = wp.length(grasp.middle - pinch)
        if distance + 0.02 * grasp.cost < least:
            nearest, least = distance, distance + 0.02 * grasp.cost
    return nearest


@wp.func
def _clear_axis(world: World, item: int, otherwise: wp.vec3) -> wp.vec3:
    """Give the direction across the jaws that keeps clear of the nearest neighbour, if any."""
    middle, wanted = position(world, item), wp.vec3(otherwise)
    nearest = float(_CROWDED_M)
    for other in range(world.objects.shape[0]):
        apart = flat(position(world, other) - middle)
        room = wp.length(apart) - radius(world, other) - radius(world, item)
        beside = wp.length(apart) > 0.5 * radius(world, other)
        if other != item and world.objects[other].marker == 0 and beside and room < nearest:
            wanted, nearest = wp.normalize(wp.cross(UP, apart)), room
    return wanted


@wp.func
def _ready(world: World, item: int, grasp: Grasp, facing: wp.vec3) -> Grasp:
    """Keep the fingertips off the table, and point the axis to one side."""
    height = wp.max(grasp.middle[2], bottom(world, item) + world.arm.tip_m + 0.001)
    axis = grasp.axis * wp.sign(wp.dot(grasp.axis, facing))
    return Grasp(flat(grasp.middle) + UP * height, axis, grasp.width_m, grasp.cost)


@large_func
def choose_grasp(world: World, item: int) -> Grasp:
    """Give the best grasp of an object from where the hand is, in the world's frame.

    Returns:
        A struct. `middle` is where `hand.pinch` should go, `axis` is the level direction for
            `hand.opening`, and `width_m` is the gap at which the pads will touch.
    """
    unrolled = wp.normalize(flat(turned_to(world.arm.home_opening, position(world, item))))
    hand, rest, wanted = world.hand, rest_of(world, item), _clear_axis(world, item, unrolled)
    best = Grasp(position(world, item), wanted, width(world, item, wanted), wp.inf)
    for i in range(rest.first_grasp, rest.first_grasp + rest.grasps):
        grasp = _placed(world, item, rest, world.grasps[i])
        along = wp.abs(wp.dot(grasp.axis, hand.opening))
        aside = wp.length(flat(grasp.middle - hand.pinch))
        # Whichever the hand has nearly reached wins, so that the choice does not flicker.
        grasp.cost -= wp.abs(wp.dot(grasp.axis, wanted)) + 0.3 * along - 2.0 * aside
        grasp.cost -= ramp(aside, 0.02, 0.0) * ramp(along, 0.9, 1.0)
        if grasp.cost < best.cost:
            best = grasp
    return _ready(world, item, best, turned_to(world.arm.middle_opening, best.middle))


@large_func
def grasp_along(world: World, item: int, wanted: wp.vec3) -> Grasp:
    """Give the grasp whose axis is nearest to a direction, unless a neighbour is in its way."""
    rest, handy = rest_of(world, item), _clear_axis(world, item, wanted)
    best = Grasp(position(world, item), wanted, width(world, item, wanted), wp.inf)
    for i in range(rest.first_grasp, rest.first_grasp + rest.grasps):
        grasp = _placed(world, item, rest, world.grasps[i])
        grasp.cost -= wp.abs(wp.dot(grasp.axis, wanted)) + wp.abs(wp.dot(grasp.axis, handy))
        if grasp.cost < best.cost:
            best = grasp
    return _ready(world, item, best, wanted)
