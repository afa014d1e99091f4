"""The slips in a layout that a task's `reset` can make."""

import warp as wp

from so101_envs.tasks.grasps import large_func, yawed
from so101_envs.tasks.world import (
    PLACED,
    UP,
    Mistake,
    World,
    bottom,
    extent,
    flat,
    is_over_table,
    nearest_level_axis,
    position,
    radius,
    report,
    shape_of,
    size,
)

FARTHEST_M = 2.0  # from the base
_SUNK_M = 0.001
_DEEP_SHARE = 0.2  # of the thinner object; a few directions cannot tell a touch from less
_DIRECTIONS = 12


@wp.func
def _overlap_m(world: World, first: int, second: int, direction: wp.vec3) -> float:
    apart = wp.dot(position(world, second) - position(world, first), direction)
    return extent(world, first, direction) + extent(world, second, -direction) - apart


@large_func
def _are_inside(world: World, first: int, second: int) -> bool:
    """Tell whether two objects overlap deeply. One may stand in the other's hollow or bend."""
    between = position(world, second) - position(world, first)
    least = _overlap_m(world, first, second, wp.where(between[2] < 0.0, -UP, UP))
    for step in range(2 * _DIRECTIONS):
        start = wp.normalize(
            flat(nearest_level_axis(world, wp.where(step % 2 == 0, first, second)))
        )
        direction = yawed(start, float(step // 2) * wp.tau / float(_DIRECTIONS))
        least = wp.min(least, _overlap_m(world, first, second, direction))
    if wp.length(between) > 0.0:
        least = wp.min(least, _overlap_m(world, first, second, wp.normalize(between)))
    thinnest = wp.min(wp.min(size(world, first), size(world, second)))
    are_convex = shape_of(world, first).is_convex != 0 and shape_of(world, second).is_convex != 0
    return are_convex and least > wp.max(_DEEP_SHARE * thinnest, _SUNK_M)


@wp.func
def check_layout(world: World) -> None:
    for item in range(world.objects.shape[0]):
        slot, here = world.objects[item], position(world, item)
        if slot.clutter != 0:
            return
        is_free = slot.fixed == 0
        if (world.notes[PLACED] >> item) & 1 == 0:
            report(world.notes, wp.static(int(Mistake.NOT_PLACED)), item, 0)
        elif wp.length(here) > FARTHEST_M or (is_free and not is_over_table(world.arm, here, 0.0)):
            report(world.notes, wp.static(int(Mistake.OFF_TABLE)), item, 0)
        elif here[2] < 0.0 or (is_free and bottom(world, item) < -_SUNK_M):
            report(world.notes, wp.static(int(Mistake.UNDER_TABLE)), item, 0)
        for other in range(item):
            theirs, apart = world.objects[other], wp.length(flat(position(world, other) - here))
            collide = slot.marker + theirs.marker == 0 and (is_free or theirs.fixed == 0)
            is_near = apart < radius(world, item) + radius(world, other)
            if collide and is_near and _are_inside(world, other, item):
                report(world.notes, wp.static(int(Mistake.INSIDE)), other, item)
