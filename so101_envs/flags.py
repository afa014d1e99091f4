"""The flags that every command shares, and those that derive from a class such as `Config`."""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar

import yaml
from tyro.conf import FlagCreatePairsOff, arg
from tyro.constructors import PrimitiveConstructorSpec

from so101_envs._support.checked import checked, field_names
from so101_envs.config import Config
from so101_envs.scene.config import SceneConfig

SCENE_KEYWORDS = ("task", "objects", "clutter", *field_names(SceneConfig))
# A command makes its worlds, resets them and films them in its own way.
_OF_COMMANDS = ("num_envs", "autoreset_mode", "render_mode", "render_worlds", "render_resolution")

T = TypeVar("T")
Switch = Annotated[bool, FlagCreatePairsOff, arg(help_behavior_hint="")]
Maybe = Annotated[T | None, arg(help_behavior_hint="")]  # its help says what None stands for


def words(metavar: str, read: Callable[[list[str]], Any], count: Any = 1) -> Any:
    """Mark a flag whose value `read` makes from that many words."""
    return PrimitiveConstructorSpec(
        nargs=count,
        metavar=metavar,
        instance_from_str=read,
        is_instance=lambda value: True,
        str_from_instance=lambda value: [str(value)],
    )


def _yaml(text: list[str]) -> Any:
    try:
        return yaml.safe_load(" ".join(text) or "true")
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {error}") from error


def _in_pairs(text: list[str]) -> list[list[float]]:
    return [[float(word) for word in text[at : at + 2]] for at in range(0, len(text), 2)]


_INTERVAL = Annotated[tuple[float, float], arg(metavar="LOW HIGH")]
# The keywords that take several forms in Python. Every other flag has its field's own type.
_AS_TEXT: dict[str, Any] = {
    "servo": Annotated[str, arg(metavar="NAME|FILE")],
    "model": Annotated[str, arg(metavar="NAME|FILE")],
    "randomization": Annotated[str, arg(metavar="NAME|FILE")],
    "resolution": Annotated[str, arg(metavar="SIDE|WxH")],
    "cameras": Annotated[Any, words("[NAME|FILE ...]", list, "*")],
    **dict.fromkeys(("objects", "clutter"), Annotated[Any, words("YAML", _yaml)]),
    "instruction": tuple[str, ...],
    "shadows": Annotated[Any, words("[soft|false]", _yaml, "*")],
    "joint_limits_rad": Annotated[Any, words("LOW HIGH ...", _in_pairs, "*")],
    **dict.fromkeys(
        ("home_rad", "joint_step_rad", "joint_lead_rad", "history_s"), tuple[float, ...]
    ),
    **dict.fromkeys(("table_x_m", "table_y_m"), _INTERVAL),
    **dict.fromkeys(("spawn_distance_m", "spawn_bearing_rad"), _INTERVAL),
}


def _hint(name: str, default: Any) -> str:
    if isinstance(default, tuple):
        default = ("x" if name == "resolution" else " ").join(map(str, default)) or None
    return f"(default: {default})" if isinstance(default, str | int | float) else ""


def flags_of(
    cls: Any = Config,
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = ("output",),
    defaults: dict[str, Any] | None = None,
) -> Any:
    """Mark a dict as holding those of a class's fields that were given as flags, and no others.

    `defaults` are a command's own, for its help.
    """
    types: dict[str, Any] = {}
    if cls is Config:
        text = "A TOML file of these keywords. Flags win over it."
        types["setup"] = Annotated[Path, arg(help=text, help_behavior_hint="")]
    for name, field in cls.__pydantic_fields__.items():
        if name not in (*without, *_OF_COMMANDS) and name in (only or [name]):
            hint = _hint(name, (defaults or {}).get(name, field.default))
            owner: Any = next(each for each in cls.__mro__ if name in each.__annotations__)
            about = arg(help=owner.__pydantic_fields__[name].description, help_behavior_hint=hint)
            types[name] = Annotated[_AS_TEXT.get(name, field.annotation), about]
    given: Any = TypedDict("Given", types, total=False)  # type: ignore[misc]
    return arg(name="", constructor=given)


def no_flags() -> Any:
    return dataclasses.field(default_factory=dict)


@checked
class Command:
    _: KW_ONLY
    json: Switch = False
    """Print one JSON object, and send all else to stderr."""

    @classmethod
    def label_of(cls, field: str) -> str:
        return "--" + field.replace("_", "-")
