"""Push: slide an object along the table onto a marker, and leave it there.

They start 60 to 120 mm apart in the spawn area. It is a success when the object rests within 20 mm
of the marker with the arm clear, and has never been more than 10 mm off the table.
"""

import math
from collections.abc import Mapping

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World, layouts

ITEM, GOAL = range(2)
HIGHEST = 0  # in the memory: the most that the item has been off the table
WITHIN_M = 0.02
TRAVEL_M = wp.vec2(0.06, 0.12)
LARGEST_M = 0.08
LIFTED_M = 0.01
ON_TABLE_M = 0.003
_INNER_MARGIN_M = 0.03
_STRIDE_M = 0.005  # any faster, and the fingers would bat the item away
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
def _is_pushable(world: World, point: wp.vec3) -> bool:
    """With room for the item, and far enough from the base for the hand to get behind it."""
    is_far_enough = wp.length(point) > float(world.arm.reach_m[0]) + _INNER_MARGIN_M
    radius, height = tasks.radius(world, ITEM), tasks.size(world, ITEM)[2]
    return is_far_enough and layouts.is_free(world, point, radius, height)


@wp.func
def reset(world: World) -> None:
    for attempt in range(layouts.MAX_TRIES):
        item, goal = (
            tasks.random_spot(world, 2 * attempt),
            tasks.random_spot(world, 2 * attempt + 1),
        )
        tasks.place(world, ITEM, item, tasks.uniform(world, attempt, 0.0, math.tau))
        tasks.place(world, GOAL, goal, 0.0)
        travel = wp.length(goal - item)
        is_fair = TRAVEL_M[0] < travel and travel < TRAVEL_M[1]
        if is_fair and _is_pushable(world, item) and _is_pushable(world, goal):
            return
    layouts.report_no_room(world)


@wp.func
def _to_goal(world: World) -> wp.vec3:
    return tasks.flat(tasks.position(world, GOAL) - tasks.position(world, ITEM))


@wp.func
def observe(world: World) -> Observation:
    item, goal = tasks.object_state(world, ITEM), tasks.position(world, GOAL)
    return Observation(
        item=item,
        goal_pos=goal,
        grasp_to_item=item.pos - world.hand.point,
        item_to_goal=_to_goal(world),
        highest_lift=world.memory[HIGHEST],
    )


@wp.func
def success(world: World) -> Success:
    return Success(
        distance_m=tasks.at_most(wp.length(_to_goal(world)), WITHIN_M),
        item_height_m=tasks.at_most(tasks.bottom(world, ITEM), ON_TABLE_M),
        highest_lift_m=tasks.at_most(world.memory[HIGHEST], LIFTED_M),
        item_speed_m_s=tasks.at_rest(world, ITEM),
        arm_clear=tasks.is_true(not tasks.touching(world, tasks.ARM, ITEM)),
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
    low = world.arm.tip_m + 0.003
    high = tasks.top(world, ITEM) + world.arm.tip_m + 0.015
    command = tasks.move_to(world, hand.point, 0.05)
    above = hand.pinch[2] - low
    if distance < 0.6 * WITHIN_M or (distance < 0.9 * WITHIN_M and above > 0.006):
        command.shift = 0.008 * wp.normalize(offset) * tasks.ramp(above, 0.02, 0.0)
        command.shift += tasks.UP * (high - hand.pinch[2])
        return command

    along = wp.dot(offset, heading)
    sideways = offset - heading * along
    if above < 0.008 and wp.length(sideways) < -0.55 * along:
        # Fingers that stepped aside while touching would drag the item with them.
        room = -along - tasks.extent(world, ITEM, -heading) - _FINGERS_M
        step_aside = tasks.capped(-sideways, _STRIDE_M) * (0.1 + 0.9 * tasks.ramp(room, 0.0, 0.004))
        command.shift = heading * wp.min(0.5 * distance, _STRIDE_M) + step_aside - tasks.UP * above
        return command

    # The fingers widen above their tips, so they keep further from a taller item.
    standoff = tasks.radius(world, ITEM) + 1.5 * _FINGERS_M + 0.2 * tasks.top(world, ITEM)
    to_start = -heading * standoff - offset
    aside = wp.length(to_start)
    free = wp.max(tasks.ramp(high - hand.pinch[2], 0.014, 0.006), tasks.ramp(aside, 0.016, 0.01))
    height = (high - low) * tasks.ramp(aside, 0.006, 0.016)
    command.shift = tasks.capped(to_start, 0.03) * free + tasks.UP * wp.max(height - above, -0.015)
    return command


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    length, width, height = 1000 * shapes["item"].size_m
    if shapes["item"].object.fixed or max(length, width, height) > 1000 * LARGEST_M:
        raise ValueError(
            f"the item must be free and at most {1000 * LARGEST_M:g} mm each way, to fit the "
            f"spawn area, and it measures {length:.0f} by {width:.0f} by {height:.0f} mm"
        )


TASK = tasks.Task(
    name="Push-v1",
    instruction=(
        "Push the {item} onto the {goal}.",
        "Slide the {item} onto the {goal}.",
        "Move the {item} to the {goal} without lifting it.",
    ),
    time_limit_s=12,
    objects={
        "item": objects.Box((0.04, 0.04, 0.025), friction=0.5, slides=True, color=(0.85, 0.1, 0.1)),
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
    labels={
        "distance_m": "Item from the goal, m",
        "highest_lift_m": "Item's highest lift so far, m",
    },
    memory=1,
    check=check,
    stages={"push": 0.0, "leave": 0.8, "settle": 0.9},
)
