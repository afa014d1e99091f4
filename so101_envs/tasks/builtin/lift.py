"""Lift: pick an object up, and hold it still above the table.

It starts anywhere in the spawn area. It is a success when it is between the pads, at rest, and
50 mm or more above the table.
"""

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
    return Observation(item=item, grasp_to_item=item.pos - world.hand.point)


@wp.func
def success(world: World) -> Success:
    return Success(
        height_m=tasks.at_least(tasks.bottom(world, ITEM), HEIGHT_M),
        item_grasped=tasks.is_true(tasks.is_grasped(world, ITEM)),
        item_speed_m_s=tasks.at_rest(world, ITEM),
    )


@wp.func
def reward(world: World) -> float:
    return tasks.reward_for(world, tasks.lifting_progress(world, ITEM, HEIGHT_M))


@wp.func
def expert(world: World) -> Command:
    if tasks.is_held(world, ITEM):
        return tasks.lift(world, ITEM, HEIGHT_M + 0.015)
    return tasks.pick(world, ITEM)


TASK = tasks.Task(
    name="Lift-v1",
    instruction=("Pick up the {item}.", "Lift the {item}.", "Take the {item} off the table."),
    time_limit_s=6,
    objects={"item": objects.Box(0.03, color=(0.85, 0.1, 0.1))},
    contacts=[("pads", "item")],
    reset=tasks.spawn,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("height_m",),
    labels={"height_m": "Item above the table, m"},
    stages=tasks.LIFTING_STAGES,
)
