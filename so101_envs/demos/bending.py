"""Bending a demonstration's path to one world's objects, as the episode goes.

The path is moved round the base, outwards and upwards, by an offset that glides from what one
object needs to what the next does. Close to an object it is drawn into a funnel, and its
clock waits there until the hand has arrived.
"""

import warp as wp

from so101_envs.demos.segments import Frame, Segment
from so101_envs.tasks.arm import is_grasped
from so101_envs.tasks.grasps import grasp_along, large_func, ramp, yawed
from so101_envs.tasks.motions import highest_near, roll_towards
from so101_envs.tasks.world import UP, World, bottom, cavity, flat, position, radius

_AHEAD_S = 0.08
_FUNNEL_S = 0.4
_MOST_WAIT_S = 1.5
_OPEN_M = 0.018
_WIDEST_OPEN_M = 0.034
_PAD_CLEAR_M = 0.006
_OVERHEAD_M = 0.012
_HAND_M = 0.04
_PUSH_CLEAR_M = 0.02
_PUSH_LEAD_M = 0.007


@wp.struct
class Progress:
    """How far one world has come. An offset is a bearing, a distance, a height and a roll."""

    clock: float  # in frames
    segment: int
    last_segment: int
    step: int  # of the plan
    waited_s: float
    before: wp.vec4
    after: wp.vec4
    width_m: float
    way_m: float  # of a push
    nudge: wp.vec3  # of the grasp, on a later try
    turn_rad: float  # of the grasp that is looked for, likewise


@wp.struct
class Scenery:
    """What is the same in all worlds. `axis` is a point on the first joint's."""

    frames: wp.array[Frame]
    segments: wp.array[Segment]
    axis: wp.vec3
    period_s: float  # of a frame
    repeat: float  # frames for each action
    closed_rad: float
    rad_per_m: float  # of the jaws' gap


@wp.struct
class Aim:
    """Where the fixed pad and the hand's axes should be now, and the gripper."""

    pad: wp.vec3
    approach: wp.vec3
    opening: wp.vec3
    gripper: float
    stop: float  # the clock goes no further until it has arrived
    has_arrived: bool
    progress: Progress


@wp.func
def fixed_pad(world: World) -> wp.vec3:
    return world.hand.pinch - 0.5 * world.hand.gap_m * world.hand.opening


@wp.func
def _bearing(vector: wp.vec3) -> float:
    return wp.atan2(vector[1], vector[0])


@wp.func
def _angle(first: wp.vec3, second: wp.vec3) -> float:
    return wp.atan2(wp.cross(first, second)[2], wp.dot(flat(first), flat(second)))


@wp.func
def offset_between(scenery: Scenery, start: wp.vec3, end: wp.vec3, roll_rad: float) -> wp.vec4:
    first = start - scenery.axis
    second = end - scenery.axis
    outwards = wp.length(flat(second)) - wp.length(flat(first))
    return wp.vec4(_angle(first, second), outwards, second[2] - first[2], roll_rad)


@wp.func
def _moved(scenery: Scenery, point: wp.vec3, offset: wp.vec4) -> wp.vec3:
    turned = yawed(point - scenery.axis, offset[0])
    return scenery.axis + turned + wp.normalize(flat(turned)) * offset[1] + UP * offset[2]


@wp.func
def _frame_at(scenery: Scenery, clock: float) -> Frame:
    return scenery.frames[int(clock + 0.5)]


@wp.func
def _bent(scenery: Scenery, progress: Progress, clock: float, first: float, last: float) -> Aim:
    """Follow the path, with an offset that glides from one to the other between two frames."""
    frame = _frame_at(scenery, clock)
    aim = Aim()
    offset = wp.lerp(progress.before, progress.after, wp.smoothstep(first, last + 1e-3, clock))
    aim.pad = _moved(scenery, frame.pad, offset)
    aim.approach = yawed(frame.approach, offset[0])
    aim.opening = yawed(frame.opening, offset[0] + offset[3])
    aim.gripper = frame.gripper
    aim.progress = progress
    return aim


@wp.func
def _ahead(scenery: Scenery, progress: Progress, stop: float) -> float:
    return wp.min(progress.clock + _AHEAD_S / scenery.period_s + 0.5 * (scenery.repeat - 1.0), stop)


@wp.func
def _gripper_at(scenery: Scenery, gap_m: float) -> float:
    return scenery.closed_rad + scenery.rad_per_m * gap_m


@wp.func
def _about(scenery: Scenery, gripper: float, width_m: float) -> float:
    least = width_m + _OPEN_M
    most = width_m + _WIDEST_OPEN_M
    return wp.clamp(gripper, _gripper_at(scenery, least), _gripper_at(scenery, most))


@wp.func
def _funnelled(
    scenery: Scenery, aimed: wp.vec3, target: wp.vec3, clock: float, first: float, last: float
) -> wp.vec3:
    """Draw the path onto a target as it gets low, from the first frame, and wholly by the last."""
    soon = ramp(clock, last - _FUNNEL_S / scenery.period_s, last)
    low = ramp(aimed[2] - target[2], 0.05, 0.015) * wp.where(clock >= first, 1.0, 0.0)
    return aimed + flat(target - aimed) * wp.max(low, soon) + UP * (target - aimed)[2] * soon


@wp.func
def _over_things(pad: wp.vec3, aimed: wp.vec3, room_m: float, miss: float) -> wp.vec3:
    """While it misses its place, rise until there is room below, and only then move across."""
    height = wp.max(aimed[2], wp.lerp(aimed[2], pad[2] + _OVERHEAD_M - room_m, miss))
    free = wp.max(ramp(room_m, -0.002, 0.006), 1.0 - miss)
    return flat(wp.lerp(pad, aimed, free)) + UP * height


@wp.func
def _room_below_fingers(world: World) -> float:
    highest = highest_near(world, world.hand.pinch, _HAND_M, -1)
    return world.hand.pinch[2] - world.arm.tip_m - highest + wp.where(highest < 1e-3, 0.01, 0.0)


@large_func
def _reaching(world: World, scenery: Scenery, given: Progress, segment: Segment, item: int) -> Aim:
    progress = given
    key = _frame_at(scenery, segment.held)
    pad = fixed_pad(world)
    is_closing = progress.clock > segment.close
    if not is_closing:
        bearing = _angle(key.pad - scenery.axis, position(world, item) - scenery.axis)
        wanted = wp.normalize(flat(yawed(key.opening, bearing + progress.turn_rad)))
        grasp = grasp_along(world, item, wanted)
        beside = grasp.middle - grasp.axis * (0.5 * grasp.width_m + _PAD_CLEAR_M) + progress.nudge
        progress.after = offset_between(scenery, key.pad, beside, 0.0)
        progress.after[3] = _angle(yawed(key.opening, progress.after[0]), grasp.axis)
        progress.width_m = grasp.width_m
    stop = wp.where(is_closing, segment.held, segment.close)
    clock = _ahead(scenery, progress, stop)
    target = _moved(scenery, key.pad, progress.after)
    aim = _bent(scenery, progress, clock, segment.start, segment.high)
    aim.stop = stop
    opened = _about(scenery, aim.gripper, progress.width_m)
    if is_closing:
        closed = ramp(clock, segment.close, segment.held)
        aim.pad = target + flat(aim.opening) * (_PAD_CLEAR_M - 0.002) * closed
        aim.gripper = wp.lerp(opened, scenery.closed_rad, closed)
        aim.has_arrived = is_grasped(world, item) and world.stalled
        return aim
    soon = ramp(clock, segment.high - _FUNNEL_S / scenery.period_s, segment.high)
    aim.gripper = wp.lerp(aim.gripper, opened, soon)
    narrow = wp.max(progress.width_m + 0.6 * _OPEN_M - world.hand.gap_m, 0.0)
    miss_m = (
        wp.length(flat(target - pad)) + 0.02 * wp.abs(roll_towards(world, aim.opening)) + narrow
    )
    aimed = _funnelled(scenery, aim.pad, target, clock, segment.high, segment.close)
    aim.pad = _over_things(pad, aimed, _room_below_fingers(world), ramp(miss_m, 0.006, 0.016))
    aim.has_arrived = miss_m < 0.006 and pad[2] - target[2] < 0.003
    return aim


@wp.func
def _way_left(world: World, segment: Segment, item: int, anchor: int) -> wp.vec3:
    """Give the way from a held object to its place on or in another, or at a marker."""
    to_middle = position(world, anchor) - position(world, item)
    if world.objects[anchor].marker != 0:
        return wp.where(segment.is_left != 0, flat(to_middle) - UP * bottom(world, item), to_middle)
    hollow = cavity(world, anchor)
    height = hollow.floor[2] + 0.4 * hollow.depth_m - bottom(world, item)
    return flat(hollow.floor - position(world, item)) + UP * height


@large_func
def _carrying(
    world: World, scenery: Scenery, given: Progress, segment: Segment, item: int, anchor: int
) -> Aim:
    progress = given
    key = _frame_at(scenery, segment.open)
    pad = fixed_pad(world)
    way = wp.vec3()
    if anchor >= 0:
        way = _way_left(world, segment, item, anchor)
        progress.after = offset_between(scenery, key.pad, pad + way, progress.before[3])
    clock = _ahead(scenery, progress, segment.open)
    aim = _bent(scenery, progress, clock, segment.lifted, segment.over)
    aim.stop = segment.open
    aim.gripper = scenery.closed_rad
    aim.has_arrived = anchor < 0
    if anchor >= 0 and clock > segment.lifted:
        within_m = 0.003 + wp.min(0.3 * cavity(world, anchor).depth_m, 0.007)
        miss_m = wp.length(flat(way))
        reach_m = wp.max(radius(world, item), _HAND_M)
        aimed = _funnelled(scenery, aim.pad, pad + way - UP * 0.001, clock, segment.over, aim.stop)
        room_m = bottom(world, item) - highest_near(world, position(world, item), reach_m, item)
        aim.pad = _over_things(pad, aimed, room_m, ramp(miss_m, within_m, within_m + 0.012))
        aim.has_arrived = miss_m < within_m + 0.001 and way[2] > 0.5 * (0.001 - within_m) - 0.001
    return aim


@large_func
def _leaving(world: World, scenery: Scenery, progress: Progress, segment: Segment) -> Aim:
    clock = _ahead(scenery, progress, segment.end)
    pad = fixed_pad(world)
    aim = _bent(scenery, progress, clock, segment.start, segment.start)
    aim.stop = segment.end
    aim.has_arrived = True
    if segment.is_left == 0:
        aim.gripper = scenery.closed_rad
        return aim
    room_m = _room_below_fingers(world)
    key = _frame_at(scenery, segment.open)
    if room_m < 4.0 * _OVERHEAD_M:  # the fingers back off, and then rise, before they move away
        place = _moved(scenery, key.pad, progress.after) - flat(aim.opening) * 0.004
        is_open = ramp(world.hand.gap_m - progress.width_m, 0.006, 0.012)
        if segment.width_m == 0.0:
            is_open = 1.0
        must_rise = wp.length(flat(aim.pad - place)) > 0.01 or clock >= segment.end
        height = wp.max(aim.pad[2], wp.where(must_rise, pad[2] + 1.3 * _OVERHEAD_M - room_m, 0.0))
        across = wp.lerp(place, aim.pad, ramp(room_m, 0.002, _OVERHEAD_M))
        aim.pad = flat(across) + UP * wp.lerp(place[2], wp.max(height, place[2]), is_open)
        aim.has_arrived = room_m > 0.005
    if room_m < 0.002 and segment.width_m > 0.0:
        aim.gripper = _about(scenery, aim.gripper, progress.width_m)
    return aim


@large_func
def _pushing(
    world: World, scenery: Scenery, given: Progress, segment: Segment, item: int, anchor: int
) -> Aim:
    """Come down behind the object, and keep it as far along its way as the demonstration did."""
    progress = given
    pad = fixed_pad(world)
    key = _frame_at(scenery, segment.close)
    way = flat(position(world, anchor) - position(world, item))
    heading = wp.normalize(way)
    to_item = flat(position(world, item) - world.hand.pinch)
    stop = wp.where(progress.clock > segment.close, segment.open, segment.close)
    clock = _ahead(scenery, progress, stop)
    if progress.clock <= segment.close:
        behind = to_item - heading * (radius(world, item) + _PUSH_CLEAR_M)
        target = flat(pad + behind) + UP * key.pad[2]
        progress.after = offset_between(scenery, key.pad, target, 0.0)
        progress.way_m = wp.length(way)
        aim = _bent(scenery, progress, clock, segment.start, segment.high)
        aimed = _funnelled(scenery, aim.pad, target, clock, segment.high, stop)
        miss = ramp(wp.length(behind), 0.006, 0.016)
        aim.pad = _over_things(pad, aimed, _room_below_fingers(world), miss)
        aim.has_arrived = wp.length(target - pad) < 0.006
    else:
        final = _frame_at(scenery, segment.open).item
        share = wp.length(final - _frame_at(scenery, clock).item) / wp.length(final - key.item)
        most_m = wp.min(_PUSH_LEAD_M, 0.35 * wp.length(way))  # or it would slide past
        late_m = wp.clamp(wp.length(way) - share * progress.way_m, 0.0, most_m)
        aside = to_item - heading * wp.dot(to_item, heading)
        target = flat(pad + heading * late_m + 0.05 * aside) + UP * key.pad[2]
        progress.after = offset_between(scenery, _frame_at(scenery, clock).pad, target, 0.0)
        aim = _bent(scenery, progress, clock, segment.start, segment.start)
        aim.has_arrived = wp.length(way) < 0.012
        if aim.has_arrived:
            aim.progress.after = offset_between(scenery, _frame_at(scenery, stop).pad, pad, 0.0)
            aim.progress.clock = stop
    aim.stop = stop
    return aim


@wp.func
def aim_now(world: World, scenery: Scenery, progress: Progress, item: int, anchor: int) -> Aim:
    """Give the aim for this control step, with the progress for the next."""
    segment = scenery.segments[progress.segment]
    aim = Aim()
    if progress.clock > segment.open:
        aim = _leaving(world, scenery, progress, segment)
    elif segment.width_m == 0.0:
        aim = _pushing(world, scenery, progress, segment, item, anchor)
    elif progress.clock > segment.held:
        aim = _carrying(world, scenery, progress, segment, item, anchor)
    else:
        aim = _reaching(world, scenery, progress, segment, item)
    aim.pad[2] = wp.max(aim.pad[2], world.arm.tip_m + 0.002)
    after = aim.progress
    behind_m = wp.length(aim.pad - fixed_pad(world))
    if after.clock < aim.stop:
        rate = 1.0 - 0.8 * ramp(behind_m, 0.035, 0.07)
        after.clock = wp.min(after.clock + scenery.repeat * rate, aim.stop)
    elif not aim.has_arrived and after.waited_s < _MOST_WAIT_S:
        after.waited_s += scenery.repeat * scenery.period_s
    else:
        is_done = aim.stop == segment.end and (
            progress.clock > segment.open or segment.is_left == 0
        )
        after.waited_s = 0.0
        if aim.stop == segment.held or is_done:
            after.before = after.after
        if not is_done:
            after.clock += 0.01
        elif after.segment < after.last_segment:
            after.segment += 1
            after.step += 1
    aim.progress = after
    return aim
