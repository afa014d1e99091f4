"""Reach: bring the grasp point to a marker in the air, and stay there.

The marker is 30 to 120 mm above the spawn area. It is a success when the grasp point is within
15 mm of it, and no joint of the arm turns faster than 0.3 rad/s.
"""

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, World

GOAL = 0
WITHIN_M = 0.015
HEIGHTS_M = wp.vec2(0.03, 0.12)
STILL_RAD_S = 0.3


@wp.struct
class Observation:
    goal_pos: wp.vec3
    grasp_to_goal: wp.vec3


@wp.struct
class Success:
    distance_m: Condition
    arm_speed_rad_s: Condition


@wp.func
def reset(world: World) -> None:
    # The marker is never so near to the hand that standing still would do.
    for attempt in range(20):
        height = tasks.uniform(world, attempt, HEIGHTS_M[0], HEIGHTS_M[1])
        base = tasks.UP * (height - 0.5 * tasks.size(world, GOAL)[2])
        tasks.place(world, GOAL, tasks.random_spot(world, attempt) + base, 0.0)
        if wp.length(tasks.position(world, GOAL) - world.hand.point) > 3.0 * WITHIN_M:
            break


@wp.func
def observe(world: World) -> Observation:
    goal = tasks.position(world, GOAL)
    return Observation(goal_pos=goal, grasp_to_goal=goal - world.hand.point)


@wp.func
def success(world: World) -> Success:
    distance = wp.length(tasks.position(world, GOAL) - world.hand.point)
    return Success(
        distance_m=tasks.at_most(distance, WITHIN_M),
        arm_speed_rad_s=tasks.at_most(tasks.arm_speed(world), STILL_RAD_S),
    )


@wp.func
def reward(world: World) -> float:
    distance = success(world).distance_m
    progress = 0.7 * tasks.closeness(distance.value)
    if tasks.holds(distance):
        progress += 0.2 * (1.0 - wp.tanh(tasks.arm_speed(world))) + 0.05 * world.settled
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: World) -> Command:
    return tasks.move_to(world, tasks.position(world, GOAL), 0.8)


TASK = tasks.Task(
    name="Reach-v1",
    instruction=(
        "Move the gripper to the {goal}.",
        "Reach for the {goal}.",
        "Bring your hand to the {goal}.",
    ),
    time_limit_s=4,
    objects={"goal": objects.Sphere(0.02, color=(0.1, 0.25, 0.9), marker=True)},
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("distance_m",),
    labels={"distance_m": "Grasp point from the goal, m"},
)
