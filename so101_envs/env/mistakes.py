"""Turning what a task's functions did wrong on the device into an error that says so."""

import numpy as np

from so101_envs._support.messages import name_worlds
from so101_envs.env.observation import Layout
from so101_envs.errors import TaskError
from so101_envs.scene.build import Scene
from so101_envs.scene.contacts import FIRST_PAD, PADS, PARTS, SECOND_PAD
from so101_envs.tasks.layouts import MAX_TRIES
from so101_envs.tasks.task import Task
from so101_envs.tasks.world import MISTAKE, Mistake

_OF_LAYOUTS = {
    Mistake.BAD_PLACE: "reset places {0!r} at NaN or infinity in {worlds}",
    Mistake.NOT_PLACED: "reset does not place {0!r} in {worlds}; call place or spawn",
    Mistake.OFF_TABLE: "reset places {0!r} beyond the table in {worlds}; lengths are in metres",
    Mistake.UNDER_TABLE: "reset places {0!r} below the table's top, which is at z = 0, in {worlds}",
    Mistake.INSIDE: "reset places {0!r} and {1!r} inside each other in {worlds}",
    Mistake.TOO_FEW_NAMES: (
        "its objects cannot all have names of their own; give each OneOf more options, or other "
        "labels or colors"
    ),
}


def explain(task: Task, scene: Scene, layout: Layout, notes: np.ndarray) -> TaskError | None:
    """Make the error for the first world that has a mistake in its row of `notes`, if any has."""
    if not notes[:, MISTAKE].any():
        return None
    mistake, first, second = notes[notes[:, MISTAKE].nonzero()[0][0], MISTAKE:][:3].tolist()
    worlds = name_worlds(np.flatnonzero(notes[:, MISTAKE] == mistake).tolist())
    names = dict(enumerate([*PARTS, *scene.shapes], -len(PARTS)))
    unknown = [side for side in (first, second) if side not in names]
    if mistake == Mistake.UNKNOWN_OBJECT or (mistake == Mistake.UNLISTED_CONTACT and unknown):
        known = ", ".join(f"{index} ({name})" for index, name in enumerate(scene.shapes))
        cause = f"it asks about an unknown object, {[*unknown, first][0]}; it has {known or 'none'}"
    elif mistake == Mistake.UNLISTED_CONTACT:
        part = PADS if names[first] in (FIRST_PAD, SECOND_PAD) else names[first]
        pair: tuple[str | None, ...] = (part, names[second])
        cause = f"it asks about a contact that it does not list; add {pair} to contacts"
    elif mistake == Mistake.NO_ROOM:
        cause = _no_room(scene)
    elif mistake in _OF_LAYOUTS:
        pair = (names.get(first), names.get(second))
        cause = _OF_LAYOUTS[Mistake(mistake)].format(*pair, worlds=worlds)
    elif mistake == Mistake.UNKNOWN_PART:
        cause = f"it asks about part {first} of its goal, which has {len(task.goal)} part(s)"
    elif mistake == Mistake.UNKNOWN_OPTION:
        part, options = list(task.goal.items())[first]
        cause = f"reset gives {part!r} the option {second}, and it has {len(options)}"
    elif mistake == Mistake.UNDECLARED_MEMORY:
        cause = f"it writes memory[{task.memory + first}], and it declares memory={task.memory}"
    elif mistake == Mistake.SWAPPED_LIMITS:
        name = layout.conditions[first]
        cause = f"its condition {name!r} has its lower limit above its upper one in {worlds}"
    else:
        hint = "; so is any memory past what it declares" * bool(task.memory)
        cause = f"{_not_finite(layout, mistake, first)} in {worlds}{hint}"
    return TaskError(task.name, cause)


def _not_finite(layout: Layout, mistake: int, index: int) -> str:
    if mistake == Mistake.BAD_REWARD:
        return "its reward is NaN or infinite"
    if mistake == Mistake.BAD_CONDITION:
        return f"its condition {layout.conditions[index]!r} is NaN"
    part = next(name for name, at in layout.state.items() if at.start <= index < at.stop)
    return f"its observation's {part!r} is NaN or infinite"


def _no_room(scene: Scene) -> str:
    desk, solid = scene.desk, {n: s for n, s in scene.shapes.items() if not s.object.marker}
    radii = {name: max(shape.radius_m for shape in slot.choices) for name, slot in solid.items()}
    sizes = ", ".join(f"{name} {2000 * radius:.0f} mm" for name, radius in radii.items())
    return (
        f"its objects do not fit in the spawn area in {MAX_TRIES} tries. That area is from "
        f"{desk.spawn_distance_m[0]:g} to {desk.spawn_distance_m[1]:g} m from the base, at "
        f"{desk.spawn_bearing_rad[0]:.2f} to {desk.spawn_bearing_rad[1]:.2f} rad, where it is on "
        f"the table and clear of the arm, and they measure {sizes or 'nothing'} across. Use "
        "smaller or fewer objects, a smaller gap or a larger area"
    )
