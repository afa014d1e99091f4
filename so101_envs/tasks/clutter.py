"""Standing the clutter about, once a task has laid its own objects out."""

import math

import warp as wp

from so101_envs.randomization import rng
from so101_envs.tasks.layouts import MAX_TRIES, has_room, put, report_no_room
from so101_envs.tasks.world import CLEAR, World, flat, position, radius

_GAP_M = 0.035
_CROWDED_AFTER = 50  # tries, after which the area grows with each
_GROWTH_M, _GROWTH_RAD = 0.0005, 0.002
_BEHIND_M = 0.04  # the room for a hand that pushes


@wp.func
def keep_clear(world: World, spot: wp.vec3, radius_m: float) -> None:
    """Keep the clutter off a place where something is to be put. Call it from `reset`."""
    circle = wp.vec3(spot[0], spot[1], radius_m + _GAP_M)
    for i in range(3):
        world.notes[CLEAR + i] = int(1000.0 * circle[i])


@wp.func
def _blocks_the_place(world: World, item: int) -> bool:
    spot = 0.001 * wp.vec3(float(world.notes[CLEAR]), float(world.notes[CLEAR + 1]), 0.0)
    least = 0.001 * float(world.notes[CLEAR + 2]) + radius(world, item)
    return wp.length(flat(position(world, item)) - spot) < least


@wp.func
def _blocks_a_marker(world: World, item: int) -> bool:
    """Tell whether it stands on the straight way from one of the task's objects to a marker."""
    for marker in range(world.objects.shape[0]):
        for other in range(wp.where(world.objects[marker].marker != 0, item, 0)):
            if world.objects[other].fixed == 0 and world.objects[other].clutter == 0:
                goal = flat(position(world, marker))
                way, offset = (
                    flat(position(world, other)) - goal,
                    flat(position(world, item)) - goal,
                )
                heading = wp.normalize(way)
                along = wp.clamp(wp.dot(offset, heading), 0.0, wp.length(way) + _BEHIND_M)
                least = radius(world, item) + radius(world, other) + _GAP_M
                if wp.length(offset - along * heading) < least:
                    return True
    return False


@wp.func
def _stand(world: World, item: int) -> None:
    streams = rng.substream(rng.episode_stream(world.key, world.episode, rng.CLUTTER), item)
    near, far = world.arm.reach_m[0], world.arm.reach_m[1]
    for attempt in range(MAX_TRIES):
        stream, growth = rng.substream(streams, attempt), float(wp.max(attempt - _CROWDED_AFTER, 0))
        wider = wp.float64(wp.min(_GROWTH_RAD * growth, 1.0))
        distance = rng.uniform(stream, 0, near, far + wp.float64(wp.min(_GROWTH_M * growth, 0.2)))
        ends = world.arm.bearing_rad
        bearing = rng.uniform(stream, 1, ends[0] - wider, ends[1] + wider)
        spot = distance * wp.vec3d(wp.cos(bearing), wp.sin(bearing), wp.float64(0.0))
        put(world, item, spot, rng.uniform(stream, 2, wp.float64(0.0), wp.float64(math.pi)))
        earlier = (1 << item) - 1
        is_in_the_way = _blocks_the_place(world, item) or _blocks_a_marker(world, item)
        if has_room(world, item, earlier, _GAP_M, 0.0) and not is_in_the_way:
            return
    report_no_room(world)


@wp.func
def scatter(world: World) -> None:
    """Stand each in the spawn area if there is room, and otherwise just beyond it."""
    for item in range(world.objects.shape[0]):
        if world.objects[item].clutter != 0:
            _stand(world, item)
