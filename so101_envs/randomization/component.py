"""What all components share: fields that check themselves, and a name in TOML."""

import dataclasses
import math
import numbers
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from so101_envs._support.messages import one_of

Range = Any  # (low, high), or one number for both; it is stored as a pair
Names = Any  # one name or pattern, or a list of them; it is stored as a tuple
T = TypeVar("T")

KINDS: dict[str, type["Component"]] = {}


def _field(default: Any, check: Callable[[str, Any], Any], **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"check": check, **more})


def _numbers(value: Any) -> list[float] | None:
    items = value.tolist() if isinstance(value, np.ndarray) else value
    items = list(items) if isinstance(items, list | tuple) else [items]
    if all(isinstance(x, numbers.Real) and not isinstance(x, bool) and x == x for x in items):
        return [float(min(max(x, -1e300), 1e300)) for x in items]
    return None


def _show(values: Sequence[float]) -> str:
    text = ", ".join(f"{value:g}" for value in values)
    return text if len(values) == 1 else f"[{text}]"


def _within(what: str, given: list[float], low: float, high: float, whole: bool) -> list[Any]:
    nearest = sorted(min(max(round(x) if whole else x, low), high) for x in given)
    if nearest != given:
        rules = f"{'whole numbers ' if whole else ''}from {low:g} to {high:g}"
        rules += ", the lower first" if len(given) > 1 else ""
        raise ValueError(
            f"{what} = {_show(given)} is impossible: it takes {rules}; "
            f"the nearest valid one is {_show(nearest)}"
        )
    return [int(x) for x in given] if whole else given


def span(default: Range, low: float, high: float, whole: bool = False) -> Any:
    """A field for a range from which a value is sampled, within these limits."""

    def check(what: str, value: Any) -> tuple[float, float] | None:
        if value is None and default is None:
            return None
        given = _numbers(value)
        if given is None or len(given) not in (1, 2):
            raise ValueError(f"{what} must be [low, high] or one number, not {value!r}")
        valid = _within(what, given, low, high, whole)
        return valid[0], valid[-1]

    return _field(default, check, limits=(low, high), whole=whole)


def number(default: float, low: float, high: float, whole: bool = False) -> Any:
    def check(what: str, value: Any) -> float:
        given = _numbers(value)
        if given is None or not isinstance(value, numbers.Real):
            raise ValueError(f"{what} must be one number, not {value!r}")
        return _within(what, given, low, high, whole)[0]

    return _field(default, check)


def chance(default: float) -> Any:
    return number(default, 0.0, 1.0)


def point() -> Any:
    """A field for a place in the world, or None for the middle of the scene."""

    def check(what: str, value: Any) -> tuple[float, ...] | None:
        given = _numbers(value)
        if value is not None and not (given and len(given) == 3 and math.hypot(*given) < 1e6):
            raise ValueError(f"{what} must be [x, y, z] in metres, not {value!r}")
        return tuple(given) if given else None

    return _field(None, check)


def choice(*choices: str) -> Any:
    def check(what: str, value: Any) -> str:
        one_of(what, value, choices)
        return str(value)

    return _field(choices[0], check)


def patterns(default: Names, may_be_empty: bool = False) -> Any:
    def check(what: str, value: Any) -> tuple[str, ...] | None:
        if value is None and default is None:
            return None
        items = (value,) if isinstance(value, str) else value
        if not isinstance(items, list | tuple) or not all(x and isinstance(x, str) for x in items):
            raise ValueError(f"{what} must be a name or a list of names, not {value!r}")
        if not items and default != () and not may_be_empty:
            raise ValueError(f"{what} is empty; give at least one name")
        return tuple(items)

    return _field(default, check)


def one_name() -> Any:
    def check(what: str, value: Any) -> str | None:
        if not isinstance(value, str | None) or value == "":
            raise ValueError(f"{what} must be one name, not {value!r}")
        return value

    return _field(None, check)


def directory() -> Any:
    def check(what: str, value: Any) -> str | None:
        if not isinstance(value, str | os.PathLike | None) or value == "":
            raise ValueError(f"{what} must be the path of a folder or a picture, not {value!r}")
        return None if value is None else os.path.abspath(os.path.expanduser(value))

    return _field(None, check)


@dataclass(frozen=True, kw_only=True)
class Component:
    """One thing to vary, in each world by itself.

    Attributes:
        every: "episode" or "frame": how often its values are sampled again.
    """

    every: str = choice("episode", "frame")
    # Two fields of which only one may be given, and the first's range if neither is.
    either: ClassVar[tuple[str, str, Range] | None] = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            what = f"{kind_of(self)}.{field.name}"
            value = field.metadata["check"](what, getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        if self.either is not None:
            first, second, default = self.either
            left_out = [getattr(self, name) is None for name in (first, second)]
            if not any(left_out):
                raise ValueError(f"{kind_of(self)} takes {first} or {second}, and not both")
            if all(left_out):
                object.__setattr__(self, first, default)


def kind_of(item: Component | type[Component]) -> str:
    """Its `type` in TOML: the class's name in snake case."""
    name = item.__name__ if isinstance(item, type) else type(item).__name__
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def from_entries(entries: dict[str, Any]) -> Component:
    """The component that a TOML table describes."""
    if "type" not in entries:
        raise ValueError(f"it has no type; choose from {', '.join(KINDS)}")
    one_of("type", entries["type"], KINDS)
    return KINDS[entries["type"]](**{k: v for k, v in entries.items() if k != "type"})


@dataclass_transform(frozen_default=True, kw_only_default=True)
def component(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that answers a misspelt keyword with the nearest one, and list it."""
    made: Any = dataclass(frozen=True, kw_only=True)(cls)
    initialise, keys = made.__init__, [field.name for field in dataclasses.fields(made)]

    def checked(self: Any, /, **keywords: Any) -> None:
        for keyword in keywords:
            one_of(f"key of {kind_of(made)}:", keyword, keys)
        initialise(self, **keywords)

    checked.__wrapped__ = initialise  # type: ignore[attr-defined]
    made.__init__ = checked
    KINDS[kind_of(made)] = made
    return made
