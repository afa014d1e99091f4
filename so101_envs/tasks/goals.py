"""Each episode's goal, and drawing objects that have names of their own."""

import itertools

import numpy as np
import warp as wp

from so101_envs.randomization import rng
from so101_envs.tasks.wording import Wording, answer_alike
from so101_envs.tasks.world import Mistake, Slot, World, option_of, report

WORDS, NO_OPTION = -1, -2  # in `World.goal_objects`, in place of an object
_MOST_REDRAWS = 2000


@wp.struct
class Names:
    """What a `Wording` says, as tables."""

    of_shapes: wp.array[int]  # the name of each row of the shapes
    are_alike: wp.array2d[bool]  # by two names
    rivals: wp.array[int]  # for each object, a bit for each earlier one whose name must differ
    columns: wp.array3d[int]  # of the observed `goal`: by the part, its option and the object's


def goal_objects(wording: Wording) -> wp.array:
    """Make the table of the object that each option of each part stands for."""
    most, objects = max(map(len, wording.goal.values()), default=0), list(wording.names)
    table = np.full((len(wording.goal), most + 1), NO_OPTION, np.int32)
    for row, options in zip(table, wording.goal.values(), strict=True):
        row[: len(options)] = [objects.index(x) if x in objects else WORDS for x in options]
    return wp.array(table, dtype=int, shape=table.shape)


def make_names(wording: Wording) -> Names:
    names, objects = Names(), list(wording.names)
    known, of_shapes = np.unique([*itertools.chain(*wording.names.values())], return_inverse=True)
    alike = np.reshape([answer_alike(a, b) for a in known for b in known], (len(known),) * 2)
    rivals = np.zeros(len(objects), np.int32)
    for (i, first), (j, second) in itertools.combinations(enumerate(objects), 2):
        if {first, second} & set(wording.named) and wording.can_differ(first, second):
            rivals[j] |= 1 << i
    widest = max(map(len, wording.names.values()), default=1)
    columns, start = np.zeros((*goal_objects(wording).shape, widest), np.int32), 0
    for rows, (part, choices) in zip(columns, wording.choices.items(), strict=True):
        for row, option in zip(rows, wording.goal[part], strict=False):
            called = wording.called(option)
            row[: len(called)] = [start + choices.index(name) for name in called]
        start += len(choices)
    names.of_shapes = wp.array(of_shapes, dtype=int)
    names.are_alike = wp.array(alike, dtype=bool, shape=alike.shape)
    names.rivals = wp.array(rivals, dtype=int)
    names.columns = wp.array(columns, dtype=int, shape=columns.shape)
    return names


@wp.func
def option_count(goal_objects: wp.array2d[int], part: int) -> int:
    count = int(0)
    while goal_objects[part, count] != NO_OPTION:
        count += 1
    return count


@wp.func
def _is_part(world: World, part: int) -> bool:
    if part < 0 or part >= world.goal_objects.shape[0]:
        report(world.notes, wp.static(int(Mistake.UNKNOWN_PART)), part, 0)
        return False
    return True


@wp.func
def goal(world: World, part: int) -> int:
    """Give which of its options a part of the goal has. Both count in the order of `Task.goal`."""
    if _is_part(world, part):
        return world.goal[part]
    return 0


@wp.func
def named(world: World, part: int) -> int:
    """Give the index of the object that a part of the goal names."""
    if _is_part(world, part):
        return world.goal_objects[part, world.goal[part]]
    return 0


@wp.func
def set_goal(world: World, part: int, option: int) -> None:
    """Choose a part's option, in place of the random one that it has. Call it from `reset`."""
    if _is_part(world, part):
        if option < 0 or option >= option_count(world.goal_objects, part):
            report(world.notes, wp.static(int(Mistake.UNKNOWN_OPTION)), part, option)
        else:
            world.goal[part] = option


@wp.func
def _below(stream: wp.uint64, index: int, count: int) -> int:
    return int(rng.uniform(stream, index, wp.float64(0.0), wp.float64(count)))


@wp.func
def draw_goal(goal_objects: wp.array2d[int], stream: wp.uint64, goal: wp.array[int]) -> None:
    for part in range(goal_objects.shape[0]):
        goal[part] = _below(stream, part, option_count(goal_objects, part))


@wp.func
def _first_clash(names: Names, objects: wp.array[Slot], physics: wp.array[wp.float64]) -> wp.vec2i:
    for item in range(objects.shape[0]):
        own = names.of_shapes[objects[item].first_shape + option_of(objects[item], physics)]
        for other in range(item):
            shape = objects[other].first_shape + option_of(objects[other], physics)
            if (names.rivals[item] >> other) & 1 != 0 and names.are_alike[
                own, names.of_shapes[shape]
            ]:
                return wp.vec2i(other, item)
    return wp.vec2i(-1, -1)


@wp.func
def tell_apart(
    names: Names,
    objects: wp.array[Slot],
    stream: wp.uint64,
    physics: wp.array[wp.float64],
    notes: wp.array[int],
) -> None:
    """While two objects answer to the same name, give either of them another of its options."""
    for attempt in range(_MOST_REDRAWS):
        pair = _first_clash(names, objects, physics)
        if pair[0] < 0:
            return
        slot = objects[pair[_below(stream, 2 * attempt, 2)]]
        if slot.choice_column >= 0:
            physics[slot.choice_column] = wp.float64(_below(stream, 2 * attempt + 1, slot.options))
    report(notes, wp.static(int(Mistake.TOO_FEW_NAMES)), 0, 0)
