"""Tidy: put all four objects in the box, as in LeRobot's own SO-101 scene.

The box is fixed at one end of the spawn area, and the objects start anywhere else in it. It is a
success when all four rest below its rim with the arm clear, and no clutter is in there with them.
"""

import itertools
from collections.abc import Mapping

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World, containers, layouts

ITEMS = ("first", "second", "third", "fourth")
COUNT = CONTAINER = len(ITEMS)
DEPTH_SHARE = 0.9  # up to which an object's lowest point is inside, so one may lie on another
_GAP_M = 0.025  # room for a finger
_CORNER_SHARE = 0.45  # of the way from the middle to each wall


@wp.struct
class Observation:
    first: ObjectState
    second: ObjectState
    third: ObjectState
    fourth: ObjectState
    container: ObjectState
    grasp_to_item: wp.vec3  # the one in the hand, or else the nearest that is still outside
    item_to_goal: wp.vec3


@wp.struct
class Success:
    items_inside: Condition
    clutter_inside: Condition
    item_speed_m_s: Condition
    arm_clear: Condition


@wp.func
def reset(world: World) -> None:
    layouts.spawn_between(world, CONTAINER, 1, _GAP_M)


@wp.func
def _is_done(world: World, item: int) -> bool:
    is_inside = containers.is_inside(world, item, CONTAINER, DEPTH_SHARE)
    return is_inside and not tasks.is_grasped(world, item)


@wp.func
def _next_item(world: World) -> int:
    """Give the nearest that is not done, or else the nearest of all."""
    best = int(0)
    least = float(wp.inf)
    for item in range(world.objects.shape[0]):
        if item < COUNT:
            distance = wp.length(tasks.position(world, item) - world.hand.point)
            distance += wp.where(_is_done(world, item), 10.0, 0.0)
            if distance < least:
                best = item
                least = distance
    return best


@wp.func
def observe(world: World) -> Observation:
    here = tasks.position(world, _next_item(world))
    return Observation(
        first=tasks.object_state(world, 0),
        second=tasks.object_state(world, 1),
        third=tasks.object_state(world, 2),
        fourth=tasks.object_state(world, 3),
        container=tasks.object_state(world, CONTAINER),
        grasp_to_item=here - world.hand.point,
        item_to_goal=tasks.cavity(world, CONTAINER).floor - here,
    )


@wp.func
def success(world: World) -> Success:
    items = float(0.0)
    clutter = float(0.0)
    speed_m_s = float(0.0)
    is_touched = bool(False)
    for item in range(world.objects.shape[0]):
        if item < COUNT:
            items += float(containers.is_inside(world, item, CONTAINER, DEPTH_SHARE))
            speed_m_s = wp.max(speed_m_s, tasks.at_rest(world, item).value)
            is_touched = is_touched or tasks.touching(world, tasks.ARM, item)
        elif item > CONTAINER:
            clutter += float(tasks.off_centre(world, item, CONTAINER) <= 1.0)
    return Success(
        items_inside=tasks.at_least(items, float(COUNT)),
        clutter_inside=tasks.at_most(clutter, 0.0),
        item_speed_m_s=tasks.at_most(speed_m_s, tasks.at_rest(world, 0).high),
        arm_clear=tasks.is_true(not is_touched),
    )


@wp.func
def reward(world: World) -> float:
    """A quarter of the progress is for each object, in any order."""
    item = _next_item(world)
    is_inside = containers.is_inside(world, item, CONTAINER, DEPTH_SHARE)
    remaining_m = containers.way_in_m(world, item, CONTAINER)
    others = success(world).items_inside.value - float(is_inside)
    own = tasks.placing_progress(world, item, item, remaining_m, is_inside)
    return tasks.reward_for(world, (others + own) / float(COUNT))


@wp.func
def expert(world: World) -> Command:
    """Give each object a corner of its own, and rise clear of one before going for the next."""
    chosen = _next_item(world)
    for item in range(world.objects.shape[0]):
        is_over = item < COUNT and tasks.off_centre(world, item, CONTAINER) <= 1.0
        if is_over and tasks.is_between_jaws(world, item) and not tasks.is_held(world, chosen):
            chosen = item
    half_m = tasks.cavity(world, CONTAINER).half_m * _CORNER_SHARE
    corner = wp.vec3(
        half_m[0] * float(chosen % 2 * 2 - 1), half_m[1] * float(chosen // 2 * 2 - 1), 0.0
    )
    aside = corner @ tasks.axes(world, CONTAINER)
    return containers.fill(world, chosen, CONTAINER, DEPTH_SHARE, aside)


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    containers.check_hollow(shapes["container"])
    for item in ITEMS:
        containers.check_fit(shapes[item], shapes["container"])


TASK = tasks.Task(
    name="Tidy-v1",
    instruction=(
        "Put {first, second, third, fourth} in the {container}.",
        "Place {first, second, third, fourth} inside the {container}.",
        "Tidy {first, second, third, fourth} into the {container}.",
    ),
    time_limit_s=30,
    objects={
        "first": objects.Box(0.03, color=(0.85, 0.1, 0.1)),
        "second": objects.Box(0.03, color=(0.1, 0.25, 0.9)),
        "third": objects.Box(0.03, color=(0.95, 0.85, 0.1)),
        "fourth": objects.Box(0.03, color=(0.55, 0.15, 0.75)),
        "container": objects.Bin(
            (0.15, 0.15, 0.045), color=(0.1, 0.7, 0.15), fixed=True, label="green box"
        ),
    },
    contacts=[
        *itertools.product(("pads", "arm", "table", "container"), ITEMS),
        ("arm", "container"),
    ],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("items_inside",),
    stages={"first": 0.0, "second": 0.25, "third": 0.5, "fourth": 0.75},
    check=check,
)
