"""PickAndPlace: put an object into a container, and leave it there.

Both start anywhere in the spawn area. It is a success when the object rests in the lower half of
the container, which stands upright on the table, and the arm touches neither.
"""

from collections.abc import Mapping

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World, containers
from so101_envs.tasks.conditions import ON_TABLE_M

ITEM, CONTAINER = range(2)
DEPTH_SHARE = 0.5
UPRIGHT_RAD = 0.25


@wp.struct
class Observation:
    item: ObjectState
    container: ObjectState
    grasp_to_item: wp.vec3
    item_to_goal: wp.vec3


@wp.struct
class Success:
    off_centre: Condition
    height_over_floor_m: Condition
    item_off_table: Condition
    container_tilt_rad: Condition
    container_height_m: Condition
    item_speed_m_s: Condition
    container_speed_m_s: Condition
    arm_clear: Condition


@wp.func
def reset(world: World) -> None:
    tasks.spawn(world, 0.02)


@wp.func
def observe(world: World) -> Observation:
    return Observation(
        item=tasks.object_state(world, ITEM),
        container=tasks.object_state(world, CONTAINER),
        grasp_to_item=tasks.position(world, ITEM) - world.hand.point,
        item_to_goal=tasks.cavity(world, CONTAINER).floor - tasks.position(world, ITEM),
    )


@wp.func
def success(world: World) -> Success:
    highest_m = wp.max(DEPTH_SHARE * tasks.cavity(world, CONTAINER).depth_m, ON_TABLE_M)
    touched = tasks.touching(world, tasks.ARM, ITEM) or tasks.touching(world, tasks.ARM, CONTAINER)
    return Success(
        off_centre=tasks.at_most(tasks.off_centre(world, ITEM, CONTAINER), 1.0),
        height_over_floor_m=tasks.at_most(
            containers.height_over_floor(world, ITEM, CONTAINER), highest_m
        ),
        item_off_table=tasks.is_true(containers.is_off_table(world, ITEM, CONTAINER)),
        container_tilt_rad=tasks.at_most(wp.acos(tasks.axes(world, CONTAINER)[2, 2]), UPRIGHT_RAD),
        container_height_m=tasks.at_most(tasks.bottom(world, CONTAINER), ON_TABLE_M),
        item_speed_m_s=tasks.at_rest(world, ITEM),
        container_speed_m_s=tasks.at_rest(world, CONTAINER),
        arm_clear=tasks.is_true(not touched),
    )


@wp.func
def reward(world: World) -> float:
    rule = success(world)
    is_upright = tasks.holds(rule.container_tilt_rad) and tasks.holds(rule.container_height_m)
    in_place = is_upright and containers.is_inside(world, ITEM, CONTAINER, DEPTH_SHARE)
    remaining_m = containers.way_in_m(world, ITEM, CONTAINER)
    progress = tasks.placing_progress(world, ITEM, CONTAINER, remaining_m, in_place)
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: World) -> Command:
    return containers.fill(world, ITEM, CONTAINER, DEPTH_SHARE, wp.vec3())


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    containers.check_fit(shapes["item"], shapes["container"])


TASK = tasks.Task(
    name="PickAndPlace-v1",
    instruction=(
        "Put the {item} in the {container}.",
        "Place the {item} inside the {container}.",
        "Pick up the {item} and leave it in the {container}.",
    ),
    time_limit_s=8,
    objects={
        "item": objects.Box(0.03, color=(0.85, 0.1, 0.1)),
        "container": objects.Bin(mass_kg=0.1, color=(0.1, 0.25, 0.9)),
    },
    contacts=[
        ("pads", "item"),
        ("arm", "item"),
        ("arm", "container"),
        ("table", "item"),
        ("item", "container"),
    ],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("off_centre",),
    labels={
        "off_centre": "Item off the container's middle (1 is its wall)",
        "height_over_floor_m": "Item above the container's floor, m",
    },
    stages=tasks.PLACING_STAGES,
    check=check,
)
