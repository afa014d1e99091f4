"""PlaceNamed: put the named object into the named container, or to a named side of another object.

Two containers are fixed at the ends of the spawn area, and three objects start between them. Two
goals in five name a side, as it is seen from the arm's base. It is a success when the object
rests there with the arm clear, and no other has ever moved by 25 mm.
"""

import itertools
from collections.abc import Mapping

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World, bystanders, containers, layouts
from so101_envs.tasks.clutter import keep_clear

ITEMS = ("first", "second", "third")
CONTAINERS = ("container", "other_container")
RELATIONS = ("in", "to the left of", "to the right of", "in front of", "behind")
ITEM, RELATION, ANCHOR = range(3)  # the goal's parts
IN, LEFT, RIGHT, FRONT, BEHIND = range(5)
FIRST_CONTAINER, OBJECTS = 3, 5
BESIDE_M = 0.06  # the widest gap between the circles that two objects take up
_GAP_M = 0.025  # room for a finger
_SIDE_TRIES = 8
_NEAR_ENOUGH_M = 0.022  # an expert that asked for more would teach a camera policy to hover


@wp.struct
class Observation:
    item: ObjectState
    anchor_pos: wp.vec3
    grasp_to_item: wp.vec3
    item_to_goal: wp.vec3
    grasp_to_next: wp.vec3
    grasp_to_last: wp.vec3
    others_moved_m: float


@wp.struct
class Success:
    item_in_place: Condition
    item_speed_m_s: Condition
    arm_clear: Condition
    others_moved_m: Condition


@wp.func
def _direction(side: int) -> wp.vec3:
    """The arm looks along x, so what is in front of an object is nearer to the arm."""
    if side == LEFT or side == RIGHT:
        return wp.vec3(0.0, wp.where(side == LEFT, 1.0, -1.0), 0.0)
    return wp.vec3(wp.where(side == BEHIND, 1.0, -1.0), 0.0, 0.0)


@wp.func
def _spot(world: World, item: int, side: int, anchor: int) -> wp.vec3:
    apart_m = tasks.radius(world, item) + tasks.radius(world, anchor) + _GAP_M
    return tasks.flat(tasks.position(world, anchor)) + _direction(side) * apart_m


@wp.func
def _is_to_side(world: World, item: int, side: int, anchor: int) -> bool:
    """It is near the anchor, and within 45 degrees of that direction."""
    offset = tasks.flat(tasks.position(world, item) - tasks.position(world, anchor))
    gap_m = wp.length(offset) - tasks.radius(world, item) - tasks.radius(world, anchor)
    along_m = wp.dot(offset, _direction(side))
    return gap_m < BESIDE_M and along_m > wp.length(offset - _direction(side) * along_m)


@wp.func
def _is_fair(world: World, item: int, side: int, anchor: int) -> bool:
    """The place is free and within reach, and the item has a way to go."""
    spot = _spot(world, item, side, anchor)
    for other in range(OBJECTS):
        apart_m = wp.length(spot - tasks.flat(tasks.position(world, other)))
        least_m = tasks.radius(world, item) + tasks.radius(world, other) + _GAP_M
        if other != anchor and apart_m < least_m:
            return False
    return layouts.is_in_spawn_area(world, spot) and not _is_to_side(world, item, side, anchor)


@wp.func
def reset(world: World) -> None:
    layouts.spawn_between(world, FIRST_CONTAINER, 2, _GAP_M)
    bystanders.note_places(world)
    item = tasks.named(world, ITEM)
    tasks.set_goal(world, RELATION, IN)
    tasks.set_goal(world, ANCHOR, FIRST_CONTAINER + int(tasks.uniform(world, 1, 0.0, 1.999)))
    for attempt in range(wp.where(tasks.uniform(world, 2, 0.0, 1.0) < 0.7, _SIDE_TRIES, 0)):
        side = LEFT + int(tasks.uniform(world, 3 + 2 * attempt, 0.0, 3.999))
        anchor = (item + 1 + int(tasks.uniform(world, 4 + 2 * attempt, 0.0, 3.999))) % OBJECTS
        if _is_fair(world, item, side, anchor):
            tasks.set_goal(world, RELATION, side)
            tasks.set_goal(world, ANCHOR, anchor)
            keep_clear(world, _spot(world, item, side, anchor), tasks.radius(world, item))
            return


@wp.func
def _goal_point(world: World) -> wp.vec3:
    anchor = tasks.named(world, ANCHOR)
    if tasks.goal(world, RELATION) == IN:
        return tasks.cavity(world, anchor).floor
    return _spot(world, tasks.named(world, ITEM), tasks.goal(world, RELATION), anchor)


@wp.func
def _is_in_place(world: World) -> bool:
    item = tasks.named(world, ITEM)
    anchor = tasks.named(world, ANCHOR)
    if tasks.goal(world, RELATION) == IN:
        return containers.is_inside(world, item, anchor, 0.5)
    is_outside = anchor < FIRST_CONTAINER or tasks.off_centre(world, item, anchor) > 1.0
    is_down = tasks.holds(tasks.on_table(world, item))
    return is_down and is_outside and _is_to_side(world, item, tasks.goal(world, RELATION), anchor)


@wp.func
def observe(world: World) -> Observation:
    item = tasks.named(world, ITEM)
    return Observation(
        item=tasks.object_state(world, item),
        anchor_pos=tasks.position(world, tasks.named(world, ANCHOR)),
        grasp_to_item=tasks.position(world, item) - world.hand.point,
        item_to_goal=_goal_point(world) - tasks.position(world, item),
        grasp_to_next=tasks.position(world, (item + 1) % 3) - world.hand.point,
        grasp_to_last=tasks.position(world, (item + 2) % 3) - world.hand.point,
        others_moved_m=bystanders.left_alone(world, item).value,
    )


@wp.func
def success(world: World) -> Success:
    item = tasks.named(world, ITEM)
    return Success(
        item_in_place=tasks.is_true(_is_in_place(world)),
        item_speed_m_s=tasks.at_rest(world, item),
        arm_clear=tasks.is_true(not tasks.touching(world, tasks.ARM, item)),
        others_moved_m=bystanders.left_alone(world, item),
    )


@wp.func
def reward(world: World) -> float:
    item = tasks.named(world, ITEM)
    anchor = tasks.named(world, ANCHOR)
    to_goal = tasks.flat(_goal_point(world) - tasks.position(world, item))
    remaining_m = wp.length(to_goal) + wp.abs(tasks.bottom(world, item))
    if tasks.goal(world, RELATION) == IN:
        remaining_m = containers.way_in_m(world, item, anchor)
    progress = tasks.placing_progress(world, item, item, remaining_m, _is_in_place(world))
    return tasks.reward_for(world, progress * bystanders.watch(world, item))


@wp.func
def expert(world: World) -> Command:
    item = tasks.named(world, ITEM)
    if tasks.goal(world, RELATION) == IN:
        return containers.fill(world, item, tasks.named(world, ANCHOR), 0.5, wp.vec3())
    if tasks.is_held(world, item):
        return tasks.carry(world, item, _goal_point(world), _NEAR_ENOUGH_M)
    if _is_in_place(world):
        return tasks.release(world, item)
    return tasks.pick(world, item)


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    for item, container in itertools.product(ITEMS, CONTAINERS):
        containers.check_hollow(shapes[container])
        containers.check_fit(shapes[item], shapes[container])


TASK = tasks.Task(
    name="PlaceNamed-v1",
    instruction=(
        "Put the {item} {relation} the {anchor}.",
        "Place the {item} {relation} the {anchor}.",
        "Pick up the {item} and leave it {relation} the {anchor}.",
    ),
    goal={"item": ITEMS, "relation": RELATIONS, "anchor": (*ITEMS, *CONTAINERS)},
    time_limit_s=8,
    objects={
        "first": objects.Box(0.03, color=(0.85, 0.1, 0.1)),
        "second": objects.Box(0.03, color=(0.1, 0.7, 0.15)),
        "third": objects.Box(0.03, color=(0.1, 0.25, 0.9)),
        "container": objects.Bin((0.1, 0.1, 0.03), color=(0.1, 0.8, 0.8), fixed=True),
        "other_container": objects.Bin((0.1, 0.1, 0.03), color=(0.55, 0.15, 0.75), fixed=True),
    },
    contacts=[
        *itertools.product(("pads", "arm", "table", *CONTAINERS), ITEMS),
        *itertools.product(("arm",), CONTAINERS),
    ],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("others_moved_m",),
    memory=bystanders.memory_for(len(ITEMS)),
    stages=tasks.PLACING_STAGES,
    check=check,
)
