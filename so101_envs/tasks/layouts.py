"""What a task's `reset` lays an episode out with."""

import math

import warp as wp

from so101_envs.randomization import rng
from so101_envs.tasks.world import (
    PLACED,
    Mistake,
    World,
    extent,
    flat,
    is_over_table,
    position,
    radius,
    report,
    resting_height,
    size,
    slot_of,
)

MAX_TRIES = 2000
ARM_CLEARANCE_M = 0.02  # around the arm at home, which may sag
_LONG_M = 0.11  # the circle of an object with a greater radius would hardly fit beside the arm
_END_RAD, _STEP_RAD = 0.1, 0.15  # how near to an end a container stands, and how far that moves
_TRIES_AT_AN_END, _OUTWARD_STEPS, _INWARD_STEPS = 20, 5, 4
SPOT_ROOM_M = wp.vec2(0.025, 0.05)  # the radius and the height that a random spot has free


@wp.func
def _layout_stream(world: World) -> wp.uint64:
    return rng.episode_stream(world.key, world.episode, rng.LAYOUT)


@wp.func
def uniform(world: World, index: int, low: float, high: float) -> float:
    """Sample a number from `low` to `high`. Each `index` gives another.

    The number depends only on the seed, the world, the episode and `index`.
    """
    stream = rng.episode_stream(world.key, world.episode, rng.TASK)
    return float(rng.uniform(stream, index, wp.float64(low), wp.float64(high)))


@wp.func
def _spot(world: World, stream: wp.uint64) -> wp.vec3d:
    distance = rng.uniform(stream, 0, world.arm.reach_m[0], world.arm.reach_m[1])
    bearing = rng.uniform(stream, 1, world.arm.bearing_rad[0], world.arm.bearing_rad[1])
    return distance * wp.vec3d(wp.cos(bearing), wp.sin(bearing), wp.float64(0.0))


@wp.func
def is_free(world: World, spot: wp.vec3, radius_m: float, height_m: float) -> bool:
    """Tell whether something of that size would stand on the table, clear of the arm at home."""
    for i in range(world.arm_outline.shape[0]):
        offset = world.arm_outline[i] - flat(spot)
        beside = wp.length(flat(offset)) < radius_m + ARM_CLEARANCE_M
        if beside and offset[2] < height_m + ARM_CLEARANCE_M:
            return False
    is_clear_of_base = wp.length(flat(spot)) >= world.arm.base_radius_m + radius_m
    return is_clear_of_base and is_over_table(world.arm, spot, radius_m)


@wp.func
def report_no_room(world: World) -> None:
    report(world.notes, wp.static(int(Mistake.NO_ROOM)), 0, 0)


@wp.func
def random_spot(world: World, index: int) -> wp.vec3:
    """Sample a point of the spawn area that is on the table and not under a low arm.

    Each `index` gives another.
    """
    stream = rng.substream(_layout_stream(world), -1 - index)
    for drawn in range(MAX_TRIES):
        spot = wp.vec3(_spot(world, stream))
        if is_free(world, spot, SPOT_ROOM_M[0], SPOT_ROOM_M[1]):
            return spot
        stream = rng.substream(stream, drawn)
    report_no_room(world)
    return wp.vec3()


@wp.func
def put(world: World, item: int, base: wp.vec3d, half_yaw: wp.float64) -> None:
    slot, cos, sin = slot_of(world, item), wp.cos(half_yaw), wp.sin(half_yaw)
    if slot.body == 0:
        return
    middle = wp.vec3d(base[0], base[1], base[2] + resting_height(slot, world.shapes, world.physics))
    for i in range(3):
        world.qpos[slot.qposadr + i] = middle[i]
    world.qpos[slot.qposadr + 3] = cos
    world.qpos[slot.qposadr + 6] = sin
    turn = wp.quat(0.0, 0.0, float(sin), float(cos))
    world.poses[slot.body] = wp.transform(wp.vec3(middle), turn)


@wp.func
def place(world: World, item: int, base: wp.vec3, yaw_rad: float) -> None:
    """Stand an object upright. Call it from `reset`.

    Args:
        world: The world that is being reset.
        item: The object's index.
        base: Where the middle of its base goes. A z of 0 is on the table.
        yaw_rad: Its turn about the vertical.
    """
    if wp.isfinite(base) and wp.isfinite(yaw_rad):
        put(world, item, wp.vec3d(base), wp.float64(0.5 * yaw_rad))
        world.notes[PLACED] = world.notes[PLACED] | (1 << item)
    else:
        report(world.notes, wp.static(int(Mistake.BAD_PLACE)), item, 0)


@wp.func
def _outline_is_free(world: World, item: int) -> bool:
    """Do as `is_free` does, with the object's outline in place of its circle."""
    here, height_m = flat(position(world, item)), size(world, item)[2]
    if wp.length(here) - extent(world, item, -wp.normalize(here)) < world.arm.base_radius_m:
        return False
    for i in range(world.arm_outline.shape[0]):
        offset = world.arm_outline[i] - here
        if offset[2] < height_m + ARM_CLEARANCE_M:
            reach = extent(world, item, wp.normalize(flat(offset)))
            if wp.length(flat(offset)) < reach + ARM_CLEARANCE_M:
                return False
    return is_over_table(world.arm, here, radius(world, item))


@wp.func
def has_room(world: World, item: int, placed: int, gap_m: float, apart_m: float) -> bool:
    here, own = flat(position(world, item)), radius(world, item)
    for other in range(world.objects.shape[0]):
        if (placed >> other) & 1 != 0:
            least = wp.max(own + radius(world, other) + gap_m, apart_m)
            if wp.length(here - flat(position(world, other))) < least:
                return False
    if own > _LONG_M:
        return _outline_is_free(world, item)
    return is_free(world, here, own, size(world, item)[2])


@wp.func
def _try_spawn(world: World, gap_m: float, apart_m: float, tries: int) -> bool:
    layout, drawn = _layout_stream(world), int(0)
    while drawn < tries:
        placed, rank, fits = int(world.notes[PLACED]), int(0), bool(True)
        for item in range(world.objects.shape[0]):
            is_own = world.objects[item].marker == 0 and world.objects[item].clutter == 0
            if fits and is_own and (placed >> item) & 1 == 0:
                # Later objects have less room, so they get more tries before all start over.
                for _ in range(wp.max(rank * rank, 1)):
                    stream = rng.substream(layout, drawn)
                    half_yaw = rng.uniform(stream, 2, wp.float64(0.0), wp.float64(math.pi))
                    put(world, item, _spot(world, stream), half_yaw)
                    fits = has_room(world, item, placed, gap_m, apart_m)
                    drawn += 1
                    if fits:
                        break
                placed, rank = placed | (1 << item), rank + 1
        if fits:
            world.notes[PLACED] = placed
            return True
    return False


@wp.func
def spawn(world: World, gap_m: float = 0.035, apart_m: float = 0.0) -> None:
    """Stand each object that is not yet placed at a random spot and yaw. Call it from `reset`.

    Markers and clutter are left alone. If the objects do not fit the spawn area, the reset raises
    `TaskError`.

    Args:
        world: The world that is being reset.
        gap_m: The least gap between the circles that two objects take up on the table.
        apart_m: The least distance between two objects' middles.
    """
    if not _try_spawn(world, gap_m, apart_m, MAX_TRIES):
        report_no_room(world)


@wp.func
def is_in_spawn_area(world: World, spot: wp.vec3) -> bool:
    distance, bearing = wp.float64(wp.length(flat(spot))), wp.float64(wp.atan2(spot[1], spot[0]))
    is_within_reach = world.arm.reach_m[0] <= distance and distance <= world.arm.reach_m[1]
    is_ahead = world.arm.bearing_rad[0] <= bearing and bearing <= world.arm.bearing_rad[1]
    return is_within_reach and is_ahead and is_over_table(world.arm, spot, SPOT_ROOM_M[0])


@wp.func
def _stand_at(world: World, item: int, bearing_rad: float, stream: wp.uint64) -> bool:
    """Stand an object near that bearing, at any distance that the spawn area has."""
    for attempt in range(_TRIES_AT_AN_END):
        own = rng.substream(stream, attempt)
        aside_rad = float(rng.uniform(own, 3, wp.float64(-_END_RAD), wp.float64(_END_RAD)))
        heading = wp.vec3(wp.cos(bearing_rad + aside_rad), wp.sin(bearing_rad + aside_rad), 0.0)
        spot = wp.length(_spot(world, own)) * wp.vec3d(heading)
        put(world, item, spot, rng.uniform(own, 2, wp.float64(0.0), wp.float64(math.pi)))
        if has_room(world, item, world.notes[PLACED], ARM_CLEARANCE_M, 0.0):
            world.notes[PLACED] = world.notes[PLACED] | (1 << item)
            return True
    return False


@wp.func
def spawn_between(world: World, first: int, count: int, gap_m: float) -> None:
    """Stand one or two containers at the spawn area's ends, and spawn the rest.

    If those do not fit, the containers go further out, and at last further in.
    """
    streams = rng.substream(_layout_stream(world), MAX_TRIES * MAX_TRIES)
    is_swapped = int(rng.uniform(streams, 0, wp.float64(0.0), wp.float64(2.0)))
    for attempt in range(_OUTWARD_STEPS + _INWARD_STEPS):
        steps = wp.where(attempt < _OUTWARD_STEPS, attempt, _OUTWARD_STEPS - 1 - attempt)
        world.notes[PLACED] = 0
        fits = bool(True)
        for rank in range(count):
            end = (rank + is_swapped) % 2
            outwards_rad = float((2 * end - 1) * steps) * _STEP_RAD
            stream = rng.substream(streams, 1 + 2 * attempt + rank)
            bearing_rad = float(world.arm.bearing_rad[end]) + outwards_rad
            fits = fits and _stand_at(world, first + rank, bearing_rad, stream)
        tries = wp.where(attempt < _OUTWARD_STEPS - 1, MAX_TRIES // 8, MAX_TRIES)
        if fits and _try_spawn(world, gap_m, 0.0, tries):
            return
    report_no_room(world)
