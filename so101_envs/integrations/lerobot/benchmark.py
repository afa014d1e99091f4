"""The benchmark: each task as it is trained, and with unseen objects, wordings or looks."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

from so101_envs import objects
from so101_envs import randomization as looks
from so101_envs._support.messages import one_of
from so101_envs.keywords import Keywords
from so101_envs.randomization.looks import OBJECTS
from so101_envs.randomization.presets import PRESETS

SPLITS = ("seen", "objects", "wordings", "looks")
# Each task's unseen wordings. Its seen ones are its own.
WORDINGS = {
    "Reach-v1": ("Go to the {goal}.", "Hold the gripper at the {goal}."),
    "Lift-v1": ("Raise the {item}.", "Grab the {item} and hold it up."),
    "Push-v1": ("Nudge the {item} over to the {goal}.", "Shove the {item} as far as the {goal}."),
    "PickAndPlace-v1": (
        "Drop the {item} into the {container}.",
        "The {container} needs the {item}.",
    ),
    "PickAndStack-v1": (
        "Stand the {red_cube} on the {blue_cube}.",
        "The {blue_cube} goes under the {red_cube}.",
    ),
    "StackThree-v1": (
        "Pile the {red_cube} and then the {green_cube} on the {blue_cube}.",
        "Make a stack: the {green_cube} on the {red_cube} on the {blue_cube}.",
    ),
    "PickNamed-v1": ("Raise the {item}.", "Grab the {item} and hold it up."),
    "PlaceNamed-v1": (
        "Set the {item} down {relation} the {anchor}.",
        "The {item} belongs {relation} the {anchor}.",
    ),
    "Tidy-v1": (
        "Collect {first, second, third, fourth} in the {container}.",
        "Fill the {container} with {first, second, third, fourth}.",
    ),
}
TASKS = tuple(WORDINGS)

_COLORS = {
    "red": (0.85, 0.1, 0.1),
    "green": (0.1, 0.7, 0.15),
    "blue": (0.1, 0.25, 0.9),
    "yellow": (0.95, 0.85, 0.1),
    "purple": (0.55, 0.15, 0.75),
}
_UNSEEN_COLOR = "purple"


def _things(shapes: Sequence[objects.Object], is_seen: bool) -> objects.OneOf:
    """Each shape is never seen in one of the usual colours, nor in the unseen one."""
    pairs = itertools.product(enumerate(shapes), enumerate(_COLORS))
    return objects.OneOf(
        [
            dataclasses.replace(shape, color=_COLORS[color])
            for (row, shape), (column, color) in pairs
            if (row != column and color != _UNSEEN_COLOR) == is_seen
        ]
    )


def _objects(task: str, is_seen: bool) -> dict[str, objects.Object]:
    flat_topped = [objects.Box(0.03), objects.Cylinder(0.034, 0.03)]
    items = _things([*flat_topped, objects.Box((0.045, 0.022, 0.022))], is_seen)
    if not is_seen:
        capsules = [objects.Capsule(0.022, 0.05, color=_COLORS[c]) for c in ("red", "blue")]
        items = objects.OneOf([*items.options, *capsules])
    stacked = _things(flat_topped, is_seen)
    bins = _things([objects.Bin((0.11, 0.11, 0.03))], is_seen)
    three = dict.fromkeys(("first", "second", "third"), items)
    pushed = [objects.Box((0.04, 0.04, 0.025)), objects.Cylinder(0.045, 0.025)]
    by_task: dict[str, dict[str, Any]] = {
        "Reach-v1": {"goal": _things([objects.Sphere(0.02)], is_seen)},
        "Lift-v1": {"item": items},
        "Push-v1": {"item": _things(pushed, is_seen)},
        "PickAndPlace-v1": {"item": items, "container": bins},
        "PickAndStack-v1": dict.fromkeys(("red_cube", "blue_cube"), stacked),
        "StackThree-v1": dict.fromkeys(("red_cube", "blue_cube", "green_cube"), stacked),
        "PickNamed-v1": three,
        "PlaceNamed-v1": three | dict.fromkeys(("container", "other_container"), bins),
        "Tidy-v1": three | {"fourth": items},
    }
    return by_task[task]


def _looks(is_seen: bool) -> looks.Randomization:
    """Unseen looks have the other half of the hues, and patterns, tinted light and distractors."""
    only_unseen = (looks.Texture, looks.LightHue, looks.Distractors)
    shared = looks.Randomization(PRESETS["visual"]).without(looks.Color, *only_unseen)
    hue = (0.0, 0.45) if is_seen else (0.5, 0.95)
    color = looks.Color(exclude=OBJECTS, hue=hue, saturation=(0.0, 0.45), value=(0.25, 1.0))
    more = [
        looks.Texture(exclude=OBJECTS, probability=1.0),
        looks.LightHue(saturation=(0.1, 0.25)),
        looks.Distractors(count=(2, 6)),
    ]
    return shared + looks.Randomization([color, *([] if is_seen else more)])


def suite(task: str, split: str = "seen") -> Keywords:
    """Give the environment's keywords for one task and one split."""
    one_of("task of the benchmark", task, TASKS)
    one_of("split", split, SPLITS)
    return {
        "task": task,
        "control_hz": 30,
        "resolution": (480, 640),
        "objects": _objects(task, split != "objects"),
        "instruction": WORDINGS[task] if split == "wordings" else (),
        "randomization": _looks(split != "looks"),
    }
