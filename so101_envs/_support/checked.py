"""Frozen dataclasses whose fields pydantic checks, with errors that read as sentences."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, dataclass_transform

import pydantic
from pydantic import AfterValidator, BeforeValidator, ValidationError, ValidationInfo

from so101_envs._support.messages import one_of

T = TypeVar("T")

_SETTINGS = pydantic.ConfigDict(
    strict=True,
    extra="forbid",
    allow_inf_nan=False,
    arbitrary_types_allowed=True,
    defer_build=True,
)
_KINDS = {
    "bool_type": "True or False",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
    "tuple_type": "a list",
    "sequence_str": "a list",
}
_UNIT_HINTS = {"_m": "metres, not millimetres", "_rad": "radians, not degrees"}


@dataclass_transform(frozen_default=True)
def checked(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that raises ValueError for a bad or unknown argument.

    Lists, arrays and tensors become tuples. A class's `label_of`, if it has one, turns a field's
    name into what an error calls it.
    """
    # Reading the fields' docstrings is slow, so a class asks for it, if flags are to show them.
    config = _SETTINGS | {"use_attribute_docstrings": getattr(cls, "has_flags", False)}
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    validate = made.__init__

    @functools.wraps(validate)
    def initialise(self: Any, /, *values: Any, **keywords: Any) -> None:
        for keyword in keywords:
            one_of("keyword", keyword, field_names(made))
        try:
            validate(self, *map(_plain, values), **_plain(keywords))
        except ValidationError as error:
            raise ValueError(_sentence(made, error.errors()[0])) from None
        finally:
            made.__init__ = initialise  # pydantic puts its own back when it first validates

    made.__init__ = initialise
    return made


def field_names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def check_field(cls: Any, name: str, value: Any) -> Any:
    """Give a value as one of a class's fields holds it, whatever the others would be."""
    field = cls.__pydantic_fields__[name]
    kind: Any = Annotated[field.annotation, None, *field.metadata]
    try:
        return pydantic.TypeAdapter(kind, config=_SETTINGS).validate_python(_plain(value))
    except ValidationError as error:
        raise ValueError(_sentence(cls, error.errors()[0] | {"loc": (name,)})) from None


def within(low: float, high: float = math.inf, *, ends: bool = True) -> AfterValidator:
    """Bound a number. Without `ends`, it may not equal either bound."""
    bounds = f"from {low:.10g} to {high:.10g}" if ends else f"between {low:g} and {high:g}"
    if high == math.inf:
        bounds = f"at least {low:g}" if ends else f"above {low:g}"

    def check(value: float, info: ValidationInfo) -> float:
        if low < value < high or (ends and value in (low, high)):
            return value
        unit = _UNIT_HINTS.get("_" + str(info.field_name).rpartition("_")[2])
        hint = f"; it is in {unit}" if unit and abs(value) > max(-low, high) else ""
        raise ValueError(f"must be {bounds}, not {value:.10g}{hint}")

    return AfterValidator(check)


def length(count: int) -> AfterValidator:
    def check(values: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(values) != count:
            raise ValueError(f"must be {count} numbers, not {values!r}")
        return values

    return AfterValidator(check)


def _ordered(ends: tuple[float, ...]) -> tuple[float, ...]:
    if ends[0] >= ends[1]:
        raise ValueError(f"must be two numbers with the lower first, not {ends!r}")
    return ends


ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, tuple) else (value,))
Interval = Annotated[tuple[T, ...], length(2), AfterValidator(_ordered)]
Count = Annotated[int, within(1)]
Index = Annotated[int, within(0)]


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _sentence(cls: Any, error: Mapping[str, Any]) -> str:
    field, kind, given = next(iter(error["loc"]), ""), error["type"], error["input"]
    if kind == "unexpected_positional_argument":
        return f"{cls.__name__} takes {given!r} only as a keyword, or in a list with the others"
    if isinstance(field, int):  # it was given by position
        field = cls.__match_args__[field]
    what = getattr(cls, "label_of", str)(field)
    if kind == "value_error":
        cause = str(error["ctx"]["error"])
        return f"{what} {cause}" if cause.startswith("must ") else cause
    if kind == "missing":
        return f"{what} is missing"
    if kind == "literal_error":
        one_of(what, given, error["ctx"]["expected"].replace(" or ", ", ")[1:-1].split("', '"))
    wanted = _KINDS.get(kind) or error["msg"].removeprefix("Input should be ")
    return f"{what} must be {wanted}, not {given!r}"
