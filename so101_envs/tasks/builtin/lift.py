"""Lift: pick an object up, and hold it still above the table."""

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World

ITEM = 0
HEIGHT_M = 0.05


@wp.struct
class Observation:
    item: ObjectState
    grasp_to_item: wp.vec3


@wp.struct
class Success:
    height_m: Condition
    item_grasped: Condition
    item_speed_m_s: Condition


@wp.func
def observe(world: World) -> Observation:
    item = tasks.object_state(world, ITEM)
    return Observation(item, item.pos - world.hand.point)


@wp.func
def success(world: World) -> Success:
    return Success(
        tasks.at_least(tasks.bottom(world, ITEM), HEIGHT_M),
        tasks.is_true(tasks.is_grasped(world, ITEM)),
        tasks.at_rest(world, ITEM),
    )


@wp.func
def reward(world: World) -> float:
    remaining = wp.max(HEIGHT_M - tasks.bottom(world, ITEM), 0.0)
    progress = tasks.carrying_progress(world, ITEM, remaining)
    if remaining == 0.0 and tasks.is_grasped(world, ITEM):
        stillness = 1.0 - wp.tanh(tasks.speed(world, ITEM) / 0.2)
        progress = 0.75 + 0.15 * stillness + 0.05 * world.settled
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: World) -> Command:
    if tasks.is_held(world, ITEM):
        return tasks.lift(world, ITEM, HEIGHT_M + 0.015)
    return tasks.pick(world, ITEM)


TASK = tasks.Task(
    name="Lift-v1",
    instruction="Pick up the {item}.",
    objects={"item": objects.Box(0.03, color=(0.85, 0.1, 0.1))},
    contacts=[("pads", "item")],
    reset=tasks.spawn,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("height_m",),
    stages={"reach": 0.0, "lift": 0.35, "hold": 0.75},
)
