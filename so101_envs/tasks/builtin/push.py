"""Push: slide an object along the table onto a marker, and leave it there."""

import math

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World

ITEM, GOAL = range(2)
HIGHEST = 0  # in the memory: the most that the item has been off the table
WITHIN_M = 0.02
TRAVEL_M = wp.vec2(0.06, 0.12)
LIFTED_M = 0.01
ON_TABLE_M = 0.003
_FINGERS_M = 0.012  # the radius of the closed fingertips


@wp.struct
class Observation:
    item: ObjectState
    goal_pos: wp.vec3
    grasp_to_item: wp.vec3
    item_to_goal: wp.vec3
    highest_lift: float


@wp.struct
class Success:
    distance_m: Condition
    item_height_m: Condition
    highest_lift_m: Condition
    item_speed_m_s: Condition
    arm_clear: Condition


@wp.func
def _is_in_reach(world: World, point: wp.vec3, margin_m: float) -> bool:
    near, far = float(world.arm.reach_m[0]) - margin_m, float(world.arm.reach_m[1]) + margin_m
    within_bearing = wp.abs(wp.atan2(point[1], point[0])) < float(world.arm.bearing_rad) + 0.2
    return within_bearing and near < wp.length(point) and wp.length(point) < far


@wp.func
def reset(world: World) -> None:
    """The goal is in reach, and so is the place from which to push."""
    tasks.spawn(world)
    item = tasks.flat(tasks.position(world, ITEM))
    for attempt in range(100):
        angle = tasks.uniform(world, 2 * attempt, 0.0, math.tau)
        heading = wp.vec3(wp.cos(angle), wp.sin(angle), 0.0)
        goal = item + heading * tasks.uniform(world, 2 * attempt + 1, TRAVEL_M[0], TRAVEL_M[1])
        tasks.place(world, GOAL, goal, 0.0)
        behind = item - heading * (tasks.radius(world, ITEM) + _FINGERS_M)
        if _is_in_reach(world, goal, -0.015) and _is_in_reach(world, behind, 0.015):
            break


@wp.func
def _to_goal(world: World) -> wp.vec3:
    return tasks.flat(tasks.position(world, GOAL) - tasks.position(world, ITEM))


@wp.func
def observe(world: World) -> Observation:
    item, goal = tasks.object_state(world, ITEM), tasks.position(world, GOAL)
    return Observation(
        item, goal, item.pos - world.hand.point, _to_goal(world), world.memory[HIGHEST]
    )


@wp.func
def success(world: World) -> Success:
    return Success(
        tasks.at_most(wp.length(_to_goal(world)), WITHIN_M),
        tasks.at_most(tasks.bottom(world, ITEM), ON_TABLE_M),
        tasks.at_most(world.memory[HIGHEST], LIFTED_M),
        tasks.at_rest(world, ITEM),
        tasks.is_true(not tasks.touching(world, tasks.ARM, ITEM)),
    )


@wp.func
def reward(world: World) -> float:
    world.memory[HIGHEST] = wp.max(world.memory[HIGHEST], tasks.bottom(world, ITEM))
    rule, heading = success(world), wp.normalize(_to_goal(world))
    if not tasks.holds(rule.highest_lift_m):
        return tasks.reward_for(world, 0.0)
    if tasks.holds(rule.distance_m):
        return tasks.reward_for(world, 0.8 + 0.1 * rule.arm_clear.value + 0.05 * world.settled)
    behind = tasks.position(world, ITEM) - heading * (
        tasks.extent(world, ITEM, -heading) + _FINGERS_M
    )
    nearness = 1.0 - wp.tanh((rule.distance_m.value - WITHIN_M) / TRAVEL_M[1])
    progress = 0.25 * tasks.closeness(wp.length(behind - world.hand.pinch)) + 0.5 * nearness
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: World) -> Command:
    """Come down behind the item with closed jaws, and push through its middle."""
    hand, to_goal = world.hand, _to_goal(world)
    distance, heading = wp.length(to_goal), wp.normalize(to_goal)
    offset = tasks.flat(hand.pinch - tasks.position(world, ITEM))
    low = world.arm.tip_m + wp.clamp(0.2 * tasks.top(world, ITEM), 0.002, 0.006)
    high = tasks.top(world, ITEM) + world.arm.tip_m + 0.015
    command = tasks.move_to(world, hand.point, 0.05)
    above = hand.pinch[2] - low
    if distance < 0.6 * WITHIN_M or (distance < 0.9 * WITHIN_M and above > 0.006):
        command.shift = 0.008 * wp.normalize(offset) * tasks.ramp(above, 0.02, 0.0)
        command.shift += tasks.UP * (high - hand.pinch[2])
        return command

    along = wp.dot(offset, heading)
    sideways = offset - heading * along
    behind = -along > 0.6 * tasks.extent(world, ITEM, -heading)
    off_line = wp.length(sideways) / wp.max(-along, 0.001)
    if behind and above < 0.008 and off_line < 0.8:
        # Off the line it backs away a little, or it would drag the item sideways with it.
        advance = wp.lerp(wp.min(0.7 * distance, 0.012), -0.003, tasks.ramp(off_line, 0.1, 0.4))
        command.shift = heading * advance - sideways - tasks.UP * above
        return command

    to_start = -heading * (tasks.radius(world, ITEM) + _FINGERS_M + 0.004) - offset
    aside = wp.length(to_start)
    free = wp.max(tasks.ramp(high - hand.pinch[2], 0.014, 0.006), tasks.ramp(aside, 0.016, 0.01))
    height = (high - low) * tasks.ramp(aside, 0.006, 0.016)
    command.shift = to_start * free + tasks.UP * (height - above)
    return command


TASK = tasks.Task(
    name="Push-v1",
    instruction="Push the {item} onto the {goal}.",
    objects={
        "item": objects.Box((0.04, 0.04, 0.025), friction=0.5, color=(0.85, 0.1, 0.1)),
        "goal": objects.Cylinder(
            0.07, 0.001, color=(0.1, 0.25, 0.9), marker=True, label="blue spot"
        ),
    },
    contacts=[("arm", "item")],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("distance_m",),
    memory=1,
    stages={"push": 0.0, "leave": 0.8, "settle": 0.9},
)
