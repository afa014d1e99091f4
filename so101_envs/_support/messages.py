"""Argument checks, and the wording that errors share."""

import difflib
import fnmatch
import numbers
from collections.abc import Collection, Sequence
from typing import Any

_MOST_LISTED = 40


def one_of(what: str, value: Any, choices: Collection[str]) -> None:
    """Raise ValueError, naming the nearest choice, unless `value` is among `choices`."""
    if isinstance(value, str) and value in choices:
        return
    near = [choice for choice in choices if choice.casefold() == str(value).casefold()]
    near = near or difflib.get_close_matches(str(value), list(choices), n=1)
    hint = f" (did you mean {near[0]!r}?)" if near else ""
    listed = [*list(choices)[:_MOST_LISTED], *(["..."] if len(choices) > _MOST_LISTED else [])]
    raise ValueError(f"unknown {what} {value!r}{hint}; choose from {', '.join(listed)}")


def matching(what: str, patterns: Sequence[str], names: Collection[str]) -> set[str]:
    """The names that fit any pattern. One that fits none raises ValueError, with the nearest."""
    found = set()
    for pattern in patterns:
        fits = {name for name in names if name == pattern or fnmatch.fnmatchcase(name, pattern)}
        if not fits:
            one_of(what, pattern, [name for name in names if name])
        found |= fits
    return found


def whole_number(what: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """`value` as an int, or ValueError if it is not a whole number within the bounds."""
    is_int = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_int or int(value) < low or (high is not None and int(value) > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{what} must be a whole number {bounds}, not {value!r}")
    return int(value)


def as_list(values: Any) -> list[Any]:
    """Of plain numbers, if it is a NumPy array or a torch tensor."""
    return values.tolist() if hasattr(values, "tolist") else list(values)


def name_worlds(worlds: Sequence[int], most: int = 8) -> str:
    """'world 3', 'worlds 3, 7' or 'worlds 0, 1, 2 and 40 more'."""
    shown = ", ".join(str(world) for world in worlds[:most])
    rest = f" and {len(worlds) - most} more" if len(worlds) > most else ""
    return f"world{'s' if len(worlds) != 1 else ''} {shown}{rest}"
