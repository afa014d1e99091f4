"""PickNamed: lift the one of three objects that the sentence names.

They start anywhere in the spawn area, and each is as likely to be named. It is a success when that
one is held still 50 mm above the table, and neither other has ever moved by 25 mm.
"""

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World, bystanders

ITEMS = ("first", "second", "third")
ITEM = 0  # the goal's one part
HEIGHT_M = 0.05


@wp.struct
class Observation:
    item: ObjectState
    grasp_to_item: wp.vec3
    grasp_to_next: wp.vec3
    grasp_to_last: wp.vec3
    others_moved_m: float


@wp.struct
class Success:
    item_height_m: Condition
    item_grasped: Condition
    item_speed_m_s: Condition
    others_moved_m: Condition


@wp.func
def reset(world: World) -> None:
    tasks.spawn(world)
    bystanders.note_places(world)


@wp.func
def observe(world: World) -> Observation:
    item = tasks.named(world, ITEM)
    return Observation(
        item=tasks.object_state(world, item),
        grasp_to_item=tasks.position(world, item) - world.hand.point,
        grasp_to_next=tasks.position(world, (item + 1) % 3) - world.hand.point,
        grasp_to_last=tasks.position(world, (item + 2) % 3) - world.hand.point,
        others_moved_m=bystanders.left_alone(world, item).value,
    )


@wp.func
def success(world: World) -> Success:
    item = tasks.named(world, ITEM)
    return Success(
        item_height_m=tasks.at_least(tasks.bottom(world, item), HEIGHT_M),
        item_grasped=tasks.is_true(tasks.is_grasped(world, item)),
        item_speed_m_s=tasks.at_rest(world, item),
        others_moved_m=bystanders.left_alone(world, item),
    )


@wp.func
def reward(world: World) -> float:
    item = tasks.named(world, ITEM)
    progress = tasks.lifting_progress(world, item, HEIGHT_M)
    return tasks.reward_for(world, progress * bystanders.watch(world, item))


@wp.func
def expert(world: World) -> Command:
    item = tasks.named(world, ITEM)
    if tasks.is_held(world, item):
        return tasks.lift(world, item, HEIGHT_M + 0.015)
    return tasks.pick(world, item)


TASK = tasks.Task(
    name="PickNamed-v1",
    instruction=("Pick up the {item}.", "Lift the {item}.", "Take the {item} off the table."),
    goal={"item": ITEMS},
    time_limit_s=6,
    objects={
        "first": objects.Box(0.03, color=(0.85, 0.1, 0.1)),
        "second": objects.Box(0.03, color=(0.1, 0.7, 0.15)),
        "third": objects.Box(0.03, color=(0.1, 0.25, 0.9)),
    },
    contacts=[("pads", name) for name in ITEMS],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("item_height_m", "others_moved_m"),
    memory=bystanders.memory_for(len(ITEMS)),
    stages=tasks.LIFTING_STAGES,
)
