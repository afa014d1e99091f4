"""The definition of a task."""

import dataclasses
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import warp as wp

from so101_envs._support.messages import one_of, whole_number
from so101_envs.errors import TaskError
from so101_envs.objects import Object
from so101_envs.scene import contacts as pairs
from so101_envs.scene.desk import RISER
from so101_envs.scene.naming import is_clutter
from so101_envs.scene.shapes import Shape
from so101_envs.tasks.memory_check import check_memory
from so101_envs.tasks.wording import BRACES, Wording, names_in

MAX_OBJECTS, MAX_MEMORY = 16, 256
FUNCTIONS = ("reset", "observe", "success", "reward")
NAMESPACE = "so101_envs/"

_NAME = re.compile(r"([\w-]+/)?[\w.-]+")
_TAKEN = (*pairs.PARTS, pairs.PADS, pairs.TABLE_GEOM, RISER, "world")


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """The whole definition of a task. docs/tasks.md shows how to write one.

    `reset`, `observe`, `success` and `reward` are either all Warp functions of one `World`, or all
    plain functions of a `Batch` of torch tensors.

    Args:
        name: Its Gymnasium ID, such as "me/Tidy-v0". With no namespace it gets "so101_envs/".
        instruction: A sentence, or several wordings of it. In braces it may have an object, a part
            of the goal, or several objects with commas between them. They become their names.
        goal: The options of each part of the goal, as in {"item": ["cup", "ball"]}. An option is
            an object, or else any words. Each episode has one of each at random, unless `reset`
            calls `set_goal`. Every wording must have every part.
        time_limit_s: How long an episode may last.
        objects: Up to 16 objects by name, which is also their body's name in `mj_model`.
        contacts: Up to 31 pairs that the functions ask about. Each side is an object, "arm",
            "table", "first_pad", "second_pad", or "pads" for both. An object that is paired with
            the pads counts as one to be grasped.
        reset: Lays an episode out, with `spawn` and `place`. The default is `spawn`.
        observe: Returns the task's parts of the observation: a struct of floats and vectors, or in
            torch a dict of tensors. The default has each object's state, and the ways to it from
            the hand and from the others.
        success: Returns the conditions that must all hold: a struct of `Condition` fields, or in
            torch a dict of boolean tensors or of (value, low, high).
        reward: Returns the dense reward for one control step. With none, the reward is sparse.
        expert: Returns a `Command`. It may be in Warp or in torch, whichever the others are in.
        hold_s: How long the conditions must hold for a success.
        info: The names of the conditions whose values go into `info`.
        memory: How many numbers of its own the task keeps for each world, up to 256.
        worst_reward: The reward of a control step whose physics fails. No other should be less.
        labels: The viewer's name for any condition. It may end in a unit, as in ", m".
        stages: For the viewer's chart, the progress at which each stage of the reward begins.
        check: Takes each object's `Shape` by name, and raises ValueError if they do not suit.
            It is called for each option of a `OneOf`.

    Raises:
        TaskError: Anything is wrong with the definition.
    """

    name: str
    instruction: str | Sequence[str] = "Do the task."
    goal: Mapping[str, Sequence[str]] = field(default_factory=dict)
    time_limit_s: float = 8.0
    objects: Mapping[str, Object]
    contacts: Sequence[tuple[str, str]] = ()
    reset: Any = None
    observe: Any = None
    success: Any
    reward: Any = None
    expert: Any = None
    hold_s: float = 0.2
    info: Sequence[str] = ()
    memory: int = 0
    worst_reward: float = -1.0
    labels: Mapping[str, str] = field(default_factory=dict)
    stages: Mapping[str, float] = field(default_factory=dict)
    check: Callable[[Mapping[str, Shape]], None] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise TaskError(self.name, 'its name must be a Gymnasium ID, such as "me/Tidy-v0"')
        object.__setattr__(self, "name", full_name(self.name))
        object.__setattr__(self, "info", (self.info,) if isinstance(self.info, str) else self.info)
        try:
            self._check_objects()
            self._check_words()
            self._check_contacts()
            self._check_functions()
            self._check_numbers()
            check_memory([getattr(self, name) for name in (*FUNCTIONS, "expert")], self.memory)
        except ValueError as error:
            raise TaskError(self.name, str(error)) from None

    @property
    def uses_torch(self) -> bool:
        """Whether its functions are written in torch, and not in Warp."""
        return not isinstance(self.success, wp.Function)

    @property
    def grasps(self) -> int:
        """How many objects an episode grasps. Those that the goal chooses among count as one."""
        grasped = {name for side, name in pairs.expand(self.contacts) if side == pairs.FIRST_PAD}
        chosen = grasped & {option for options in self.goal.values() for option in options}
        return len(grasped - chosen) + bool(chosen)

    def is_dense(self, reward: str) -> bool:
        """Tell whether it pays its own reward, under that value of the keyword `reward`."""
        return reward == "dense" and self.reward is not None

    @property
    def wordings(self) -> tuple[str, ...]:
        """The instruction's wordings, even if there is only one."""
        return (self.instruction,) if isinstance(self.instruction, str) else tuple(self.instruction)

    @property
    def sentence(self) -> str:
        """The first wording, with the names that all episodes share.

        What depends on the episode stays in braces. The environment's `instructions` fills it in.
        """
        return Wording(self.wordings, self.goal, self.objects).outline()

    def replace(self, **fields: Any) -> "Task":
        """Make a copy with other fields. `objects` need name only those that it replaces or adds.

        Added objects come after the task's own, which keep their indices.
        """
        if (given := fields.get("objects")) is not None:
            try:
                _check_kinds(given)
                fields["objects"] = dict(self.objects) | {
                    name: new.in_place_of(self.objects[name]) if name in self.objects else new
                    for name, new in given.items()
                }
            except ValueError as error:
                raise TaskError(self.name, str(error)) from None
        return dataclasses.replace(self, **fields)

    def _check_objects(self) -> None:
        _check_kinds(self.objects)
        if len(self.objects) > MAX_OBJECTS:
            raise ValueError(f"it has {len(self.objects)} objects, and the most is {MAX_OBJECTS}")
        for name in self.objects:
            if not isinstance(name, str) or not name.isidentifier() or name in _TAKEN:
                raise ValueError(
                    f"an object cannot be called {name!r}: use letters, digits and underscores, "
                    f"and none of {', '.join(_TAKEN)}"
                )
            if is_clutter(name):
                raise ValueError(f"an object cannot be called {name!r}, which is kept for clutter")

    def _check_words(self) -> None:
        if not isinstance(self.goal, Mapping):
            raise ValueError(f"goal must be a dict from parts to their options, not {self.goal!r}")
        for part, options in self.goal.items():
            if not isinstance(part, str) or not part.isidentifier() or part in self.objects:
                raise ValueError(
                    f"a part of the goal needs a name that no object has, not {part!r}"
                )
            if not _are_texts(options) or len(set(options)) < len(options):
                raise ValueError(f"the goal's {part!r} must list different texts, not {options!r}")
        if not isinstance(self.instruction, str) and not _are_texts(self.instruction):
            raise ValueError(f"instruction must be text or a list of it, not {self.instruction!r}")
        for text in self.wordings:
            braced = [names_in(each) for each in BRACES.findall(text)]
            for names in braced:
                known = [*self.objects, *(self.goal if len(names) == 1 else ())]
                for name in names:
                    one_of("object in the instruction:", name, known)
            if missing := [part for part in self.goal if [part] not in braced]:
                raise ValueError(f"the wording {text!r} leaves out the goal's {{{missing[0]}}}")

    def _check_contacts(self) -> None:
        solid = [name for name, item in self.objects.items() if not item.marker]
        for pair in self.contacts:
            if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[0] == pair[1]:
                raise ValueError(f"each of its contacts must be a pair of names, not {pair!r}")
            for side in pair:
                if side in self.objects and side not in solid:
                    raise ValueError(f"contacts names {side!r}, a marker, which touches nothing")
                one_of("object in contacts:", side, [*solid, *pairs.PARTS, pairs.PADS])
        if (count := len(pairs.expand(self.contacts))) > pairs.MAX_CONTACTS:
            raise ValueError(f"it lists {count} contacts, and the most is {pairs.MAX_CONTACTS}")

    def _check_functions(self) -> None:
        for name in FUNCTIONS:
            if (function := getattr(self, name)) is None and name != "success":
                continue
            if not callable(function):
                raise ValueError(f"{name} must be a function, not {function!r}")
            if isinstance(function, wp.Function) == self.uses_torch:
                raise ValueError(
                    f"one of success and {name} has @wp.func and the other has not; write all of "
                    f"{', '.join(FUNCTIONS)} in Warp, or all in torch"
                )
        markers = [name for name, item in self.objects.items() if item.marker]
        if markers and self.reset is None:
            raise ValueError(f"it needs a reset, to place the marker {markers[0]!r}")
        if not self.objects and self.observe is None:
            raise ValueError("it has no objects, so it needs an observe")
        if not (self.expert is None or callable(self.expert)):
            raise ValueError(f"expert must be a function, not {self.expert!r}")

    def _check_numbers(self) -> None:
        whole_number("memory", self.memory, 0, MAX_MEMORY)
        for name, low in (("hold_s", 0.0), ("time_limit_s", 0.001), ("worst_reward", -1e6)):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real | float) or not low <= float(value) <= 1e6:
                raise ValueError(f"{name} cannot be {value!r}")


def full_name(name: str) -> str:
    return name if "/" in name else NAMESPACE + name


def _are_texts(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(each, str) and each.strip() for each in value)


def _check_kinds(objects: Any) -> None:
    if not isinstance(objects, Mapping):
        raise ValueError(f"objects must be a dict from names to objects, not {objects!r}")
    for name, item in objects.items():
        if not isinstance(item, Object):
            raise ValueError(f"the object {name!r} must be from so101_envs.objects, not {item!r}")
