"""What a task's objects are called, and the sentence for each goal.

A wording names things in braces: an object, a part of the goal, or several objects with commas
between them.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from so101_envs.objects import Mesh, Object, OneOf
from so101_envs.randomization import Randomization, looks
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.visual.selection import geom_groups
from so101_envs.scene.colors import COLOR_SLACK, COLOR_WORDS, DEFAULT_COLOR, color_word

BRACES = re.compile(r"\{([^{}]*)\}")
Goal = Mapping[str, Sequence[str]]
_PLURALS = {"box": "boxes"} | {
    noun: f"{noun}s" for noun in ("cube", "ball", "cylinder", "capsule", "brick", "block", "cup")
}


def names_in(braced: str) -> list[str]:
    return [name.strip() for name in braced.split(",")]


def recolored(model: mujoco.MjModel, randomization: Randomization) -> set[str]:
    """Name the bodies to which a randomization can give a colour with another word."""
    shifts: dict[int, np.ndarray] = {}
    for label, item in labelled(randomization, physical=False).items():
        if isinstance(item, looks.FixedHue):
            most = np.abs([item.hue_shift, item.saturation_shift, item.value_shift]).max(axis=1)
        elif isinstance(item, looks.Color | looks.Texture):
            most = np.ones(3)
        else:
            continue
        for geom in itertools.chain(*geom_groups(model, range(model.ngeom), label, item).values()):
            shifts[geom] = shifts.get(geom, 0) + most
    changed = [geom for geom, most in shifts.items() if (most > COLOR_SLACK).any()]
    return {model.body(body).name for body in model.geom_bodyid[changed]}


def answer_alike(first: str, second: str) -> bool:
    """Tell whether one name would do for the other's object, as "box" does for a "sugar box"."""
    ours, theirs = first.casefold().split(), second.casefold().split()
    return ours[-1:] == theirs[-1:] and (set(ours) <= set(theirs) or set(theirs) <= set(ours))


def _options(item: Object) -> Sequence[Object]:
    return item.options if isinstance(item, OneOf) else (item,)


def _name(option: Object, label: str | None, keeps_color: bool, is_shared: bool) -> str:
    """A label stands as it is, unless it needs a colour to be told apart or has a false one."""
    *adjectives, noun = (label or option.noun).split()
    if not keeps_color:
        return " ".join([*(a for a in adjectives if a.casefold() not in COLOR_WORDS), noun])
    rgb: Any = option.color or (None if isinstance(option, Mesh) else DEFAULT_COLOR)
    has_word = any(each.casefold() in COLOR_WORDS for each in adjectives)
    word = color_word(rgb) if rgb and (is_shared or not label) and not has_word else None
    return " ".join([word, *adjectives, noun] if word else [*adjectives, noun])


class Wording:
    """The sentences of one task, with its objects and any clutter.

    Attributes:
        names: What each object is called, for each of its options if it is a `OneOf`.
        named: The objects that a sentence can name.
        choices: All that each part of the goal can be called, in the order of the observed `goal`.
    """

    def __init__(
        self,
        wordings: Sequence[str],
        goal: Goal,
        objects: Mapping[str, Object],
        recolored: Collection[str] = (),
    ) -> None:
        self.wordings, self.goal, self._objects = tuple(wordings), goal, objects
        owners = Counter(
            noun
            for item in objects.values()
            for noun in {(item.label or each.noun).casefold() for each in _options(item)}
        )
        self.names = {
            name: [
                _name(
                    each,
                    item.label or each.label,
                    name not in recolored,
                    owners[(item.label or each.noun).casefold()] > 1,
                )
                for each in _options(item)
            ]
            for name, item in objects.items()
        }
        braced = {name for text in wordings for x in BRACES.findall(text) for name in names_in(x)}
        self.named = [n for n in objects if n in braced or any(n in x for x in goal.values())]
        self.choices = {
            part: list(dict.fromkeys(x for each in options for x in self.called(each)))
            for part, options in goal.items()
        }

    def called(self, option: str) -> list[str]:
        """List what an option of the goal can be called. One that is no object is its own words."""
        return self.names.get(option, [option])

    def can_differ(self, first: str, second: str) -> bool:
        pairs = itertools.product(set(self.names[first]), set(self.names[second]))
        return not all(itertools.starmap(answer_alike, pairs))

    @property
    def varies(self) -> bool:
        """Whether one episode's sentence can be false in another."""
        return bool(self.goal) or any(len(set(self.names[name])) > 1 for name in self.named)

    def check_goal(self) -> None:
        """Raise ValueError if an object that the goal can choose has no name of its own."""
        for first in (each for options in self.goal.values() for each in options):
            for second in self.names if first in self.names else ():
                if first != second and not self.can_differ(first, second):
                    raise ValueError(_clash(first, second, self.names[first][0]))

    def outline(self) -> str:
        """Give the first wording, with only those names that are the same in every episode."""

        def filled(braced: re.Match[str]) -> str:
            names = set(self.names.get(braced[1].strip(), ()))
            return names.pop() if len(names) == 1 else braced[0]

        return BRACES.sub(filled, self.wordings[0])

    def sentence(self, wording: int, goal: Sequence[int], options: Sequence[int]) -> str:
        """Give one world's, from each part's option and each object's.

        Raises:
            ValueError: Another object answers to one of its names.
        """
        called = {name: self.names[name][i] for name, i in zip(self.names, options, strict=True)}
        chosen = {part: self.goal[part][i] for part, i in zip(self.goal, goal, strict=True)}

        def single(name: str) -> str:
            for other in called if name in called else ():
                if other != name and answer_alike(called[name], called[other]):
                    raise ValueError(_clash(name, other, called[name]))
            return called.get(name, name)

        def filled(braced: re.Match[str]) -> str:
            *others, last = names = [chosen.get(name, name) for name in names_in(braced[1])]
            if not others:
                return single(last)
            noun = called[last].split()[-1]
            is_all = {name for name in called if called[name].split()[-1] == noun} == set(names)
            if is_all and noun in _PLURALS:
                return f"all the {_PLURALS[noun]}"
            return f"the {', the '.join(map(single, others))} and the {single(last)}"

        return BRACES.sub(filled, self.wordings[wording])


def _clash(first: str, second: str, name: str) -> str:
    return (
        f"{first!r} and {second!r} both answer to {name!r}, so no sentence could tell them apart; "
        "give one another label or another color, and do not randomize that color"
    )


def plain(sentence: str) -> str:
    """Drop the differences of case, spacing and a full stop."""
    return " ".join(sentence.split()).rstrip(".").casefold()


def goal_said(sentence: str, wordings: Sequence[str], choices: Goal) -> np.ndarray:
    """Give the observed `goal` for a sentence.

    Raises:
        ValueError: It is not one of the wordings, with one of each part's choices.
    """
    said = plain(sentence)
    for text in wordings:
        pieces = BRACES.split(" ".join(text.split()).rstrip("."))
        parts = [piece.strip() for piece in pieces[1::2]]
        pattern = [re.escape(piece.casefold()) for piece in pieces]
        pattern[1::2] = [
            f"({'|'.join(re.escape(x.casefold()) for x in choices[part])})"
            if part in choices
            else "(.+)"
            for part in parts
        ]
        if found := re.fullmatch("".join(pattern), said):
            words = dict(zip(parts, found.groups(), strict=True))
            return np.array([x.casefold() == words[p] for p in choices for x in choices[p]], "f")
    known = "; ".join(f"{{{part}}} is {' or '.join(each)}" for part, each in choices.items())
    raise ValueError(
        f"{sentence!r} is not one of its sentences. Say {wordings[0]!r}, where {known}"
    )
