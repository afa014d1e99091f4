"""PickAndPlace: put an object into a container, and leave it there."""

import warnings
from collections.abc import Mapping

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World

ITEM, CONTAINER = range(2)
ON_TABLE_M = 0.003
UPRIGHT_RAD = 0.25


@wp.struct
class Observation:
    item: ObjectState
    container: ObjectState
    grasp_to_item: wp.vec3
    item_to_goal: wp.vec3


@wp.struct
class Success:
    off_centre: Condition  # 1 at the container's wall
    height_over_floor_m: Condition
    item_off_table: Condition
    container_tilt_rad: Condition
    container_height_m: Condition
    item_speed_m_s: Condition
    container_speed_m_s: Condition
    arm_clear: Condition


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    item, container = shapes["item"], shapes["container"]
    if not container.cavity.depth_m or tasks.fits_upright(item, container):
        return
    sides, opening = (
        " by ".join(f"{1000 * side:.0f}" for side in lengths)
        for lengths in (item.size_m, [2 * half for half in container.cavity.half_m])
    )
    said = f"the {item.object.noun} measures {sides} mm and the opening of the "
    said += f"{container.object.noun} {opening} mm"
    if not tasks.fits_somehow(item, container):
        raise ValueError(f"{said}, so it would not go in")
    warnings.warn(f"{said}, so it goes in only on end, which the expert cannot do", stacklevel=2)


@wp.func
def reset(world: World) -> None:
    tasks.spawn(world, 0.02)


@wp.func
def observe(world: World) -> Observation:
    item, container = tasks.object_state(world, ITEM), tasks.object_state(world, CONTAINER)
    to_goal = tasks.cavity(world, CONTAINER).floor - item.pos
    return Observation(item, container, item.pos - world.hand.point, to_goal)


@wp.func
def success(world: World) -> Success:
    """The item lies in the lower half of the container, which stands upright on the table."""
    cavity, axes = tasks.cavity(world, CONTAINER), tasks.axes(world, CONTAINER)
    height = tasks.bottom(world, ITEM) - cavity.floor[2]
    touched = tasks.touching(world, tasks.ARM, ITEM) or tasks.touching(world, tasks.ARM, CONTAINER)
    return Success(
        tasks.at_most(tasks.off_centre(world, ITEM, CONTAINER), 1.0),
        tasks.at_most(height, wp.max(0.5 * cavity.depth_m, ON_TABLE_M)),
        tasks.is_true(not tasks.touching(world, tasks.TABLE, ITEM) and height > -ON_TABLE_M),
        tasks.at_most(wp.acos(axes[2, 2]), UPRIGHT_RAD),
        tasks.at_most(tasks.bottom(world, CONTAINER), ON_TABLE_M),
        tasks.at_rest(world, ITEM),
        tasks.at_rest(world, CONTAINER),
        tasks.is_true(not touched),
    )


@wp.func
def _is_in_place(rule: Success) -> bool:
    inside = tasks.holds(rule.off_centre) and tasks.holds(rule.height_over_floor_m)
    upright = tasks.holds(rule.container_tilt_rad) and tasks.holds(rule.container_height_m)
    return inside and upright and tasks.holds(rule.item_off_table)


@wp.func
def reward(world: World) -> float:
    rule, cavity = success(world), tasks.cavity(world, CONTAINER)
    height = rule.height_over_floor_m.value
    # From outside, the way that is left goes up over the rim and down again.
    over_rim = wp.abs(cavity.depth_m - height) + cavity.depth_m
    descent = wp.where(tasks.holds(rule.off_centre), wp.abs(height), over_rim)
    remaining = wp.length(tasks.flat(cavity.floor - tasks.position(world, ITEM))) + descent
    progress = tasks.placing_progress(world, ITEM, CONTAINER, remaining, _is_in_place(rule))
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: World) -> Command:
    rule = success(world)
    is_over = tasks.holds(rule.off_centre) and tasks.holds(rule.item_off_table)
    if tasks.is_held(world, ITEM):
        # In a bowl, a wide item comes to rest above the middle of the floor.
        landed = tasks.touching(world, ITEM, CONTAINER) and _is_in_place(rule)
        is_stopped = is_over and tasks.touching(world, tasks.ARM, CONTAINER)
        return tasks.put_in(world, ITEM, CONTAINER, landed or is_stopped)
    is_falling = is_over and world.squeeze == 0.0 and not tasks.touching(world, ITEM, CONTAINER)
    if _is_in_place(rule) or is_falling:
        return tasks.release(world, ITEM)
    return tasks.pick(world, ITEM)


TASK = tasks.Task(
    name="PickAndPlace-v1",
    instruction="Put the {item} in the {container}.",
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
    stages=tasks.PLACING_STAGES,
    check=check,
)
