"""The objects that a task puts on the table. docs/objects.md shows how to use them.

Sizes are full lengths in metres, where MuJoCo takes half lengths. An object's origin is the middle
of its bounding box.
"""

import numbers
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.messages import one_of

__all__ = ["Bin", "Box", "Capsule", "Cylinder", "Mesh", "Object", "Sphere"]

SMALLEST_M, LARGEST_M, THINNEST_M = 0.01, 1.0, 0.001
MESH_SUFFIXES = (".stl", ".obj", ".glb")


def _number(what: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | float):
        raise ValueError(f"{what} must be a number, not {value!r}")
    if not low <= (value := float(value)) <= high:
        hint = "; it is in metres, not millimetres" if what.endswith("_m") and value > high else ""
        raise ValueError(f"{what} must be from {low:g} to {high:g}, not {value:g}{hint}")
    return value


def _items(value: Any) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _sides(what: str, value: Any) -> tuple[float, ...]:
    sides = _items(value)
    if len(sides) not in (1, 3):
        raise ValueError(f"{what} must be one number or three, not {value!r}")
    return tuple(_number(what, side, THINNEST_M, LARGEST_M) for side in sides * (3 // len(sides)))


def _rgb(what: str, value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        from PIL import ImageColor

        return tuple(channel / 255 for channel in ImageColor.getrgb(value)[:3])
    channels = _items(value)
    if len(channels) not in (3, 4) or channels[3:] not in ([], [1]):
        raise ValueError(f"{what} must be a name, or an opaque (red, green, blue), not {value!r}")
    return tuple(_number(f"each channel of {what}", channel, 0, 1) for channel in channels[:3])


def check_longest_side(what: str, longest_m: float) -> None:
    if longest_m < SMALLEST_M * (1 - 1e-6):
        raise ValueError(
            f"{what} is {1000 * longest_m:.3g} mm long, and the least is {1000 * SMALLEST_M:g} mm"
        )


@dataclass(frozen=True, kw_only=True)
class Object:
    """The base class, whose keywords every kind of object takes.

    Args:
        mass_kg: From 0.001 to 20. The default is the volume times 600 kg/m³, and at least 5 g.
        friction: The coefficient of sliding friction, on the table and in the grasp, from 0.1 to 3.
            The default is 1, or the friction of the object that this one replaces.
        color: (red, green, blue) from 0 to 1, or a name such as "red" or "#ff8000". By default a
            mesh has its file's colours, and a replacement has those of the object it replaces.
        fixed: If true, it stays where the task's reset puts it, whatever pushes it.
        marker: If true, it is fixed and visible, and nothing collides with it.
        slides: If true, its contacts stiffen gradually over the first millimetre. It then glides
            when pushed, where it would otherwise hop, and rests about 0.2 mm into the table.
            Cylinders and meshes always have such contacts.
        label: What the task's instruction calls it. The default is its kind or its file's name.

    Raises:
        ValueError: A value is out of range. The longest side must be from 10 mm to 1 m, and no side
            may be under 1 mm.
    """

    mass_kg: float | None = None
    friction: float | None = None
    color: Sequence[float] | str | None = None
    fixed: bool = False
    marker: bool = False
    slides: bool = False
    label: str | None = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if self.mass_kg is not None:
            self._set("mass_kg", _number(f"{kind}.mass_kg", self.mass_kg, 0.001, 20))
        if self.friction is not None:
            self._set("friction", _number(f"{kind}.friction", self.friction, 0.1, 3))
        if self.color is not None:
            self._set("color", _rgb(f"{kind}.color", self.color))
        for flag in ("fixed", "marker", "slides"):
            if not isinstance(getattr(self, flag), bool | np.bool_):
                raise ValueError(f"{kind}.{flag} must be True or False")
        if not isinstance(self.label, str | None):
            raise ValueError(f"{kind}.label must be text, not {self.label!r}")
        self._set("fixed", self.fixed or self.marker)

    def _set(self, field: str, value: Any) -> None:
        object.__setattr__(self, field, value)

    def _check_lengths(self, *fields: str) -> None:
        kind = type(self).__name__
        for name in fields:
            self._set(name, _number(f"{kind}.{name}", getattr(self, name), THINNEST_M, LARGEST_M))
        check_longest_side(f"that {kind}", max(getattr(self, name) for name in fields))

    @property
    def noun(self) -> str:
        """What the task's instruction calls it."""
        return self.label or type(self).__name__.lower()


@dataclass(frozen=True)
class Box(Object):
    """A box. It also takes the keywords of `Object`.

    Args:
        size_m: Its length, width and height, or one number for a cube.
    """

    size_m: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("size_m", _sides("Box.size_m", self.size_m))
        check_longest_side("that Box", max(self.size_m))

    @property
    def is_cube(self) -> bool:
        """Whether all three sides are equal."""
        return len(set(self.size_m)) == 1

    @property
    def noun(self) -> str:
        return self.label or ("cube" if self.is_cube else "box")


@dataclass(frozen=True)
class Cylinder(Object):
    """A cylinder that starts upright, as a can does. It also takes the keywords of `Object`.

    Args:
        diameter_m: The width of its flat ends.
        height_m: The distance between them.
    """

    diameter_m: float
    height_m: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_lengths("diameter_m", "height_m")


@dataclass(frozen=True)
class Sphere(Object):
    """A ball. It also takes the keywords of `Object`.

    Args:
        diameter_m: Its full width.
    """

    diameter_m: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_lengths("diameter_m")


@dataclass(frozen=True)
class Capsule(Object):
    """A cylinder with round ends, lying along its x axis. It also takes the keywords of `Object`.

    Args:
        diameter_m: Its thickness.
        length_m: Its length, including both ends, which must be more than the diameter.
    """

    diameter_m: float = 0.02
    length_m: float = 0.06

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_lengths("diameter_m", "length_m")
        if self.length_m <= self.diameter_m:
            raise ValueError(
                f"Capsule.length_m includes both ends, so it must exceed diameter_m, "
                f"{self.diameter_m:g}, and it is {self.length_m:g}"
            )


@dataclass(frozen=True)
class Bin(Object):
    """A box that is open at the top. It also takes the keywords of `Object`.

    Args:
        size_m: Its length, width and height, measured outside.
        wall_m: The thickness of its walls and floor, which must be under half of its least side.
    """

    size_m: Any = (0.11, 0.11, 0.03)
    wall_m: float = 0.004

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("size_m", _sides("Bin.size_m", self.size_m))
        check_longest_side("that Bin", max(self.size_m))
        self._set("wall_m", _number("Bin.wall_m", self.wall_m, THINNEST_M, LARGEST_M))
        if 2 * self.wall_m >= min(self.size_m):
            raise ValueError(f"walls of {self.wall_m:g} m leave no room in a Bin of {self.size_m}")


@dataclass(frozen=True)
class Mesh(Object):
    """An object from a mesh file, which may be concave. It also takes the keywords of `Object`.

    Args:
        path: An STL, OBJ or GLB file. Its colours and textures are used.
        scale: The metres in one of the file's units, so 0.001 for a file in millimetres.
        up: The file's axis that points up, "y" or "z". The default is y in a GLB, and otherwise z.

    Raises:
        ValueError: The file is missing or has another suffix. Its contents are checked later, when
            an environment is made.
    """

    path: str | os.PathLike[str]
    scale: float = 1.0
    _: KW_ONLY
    up: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.path, str | os.PathLike):
            raise ValueError(f"Mesh.path must be the path of a file, not {self.path!r}")
        self._set("path", path := Path(self.path).expanduser().absolute())
        if path.suffix.lower() not in MESH_SUFFIXES:
            raise ValueError(f"the mesh {path} must be an STL, OBJ or GLB file")
        if not path.is_file():
            raise ValueError(f"there is no mesh file {path}")
        self._set("scale", _number("Mesh.scale", self.scale, 1e-9, 1e6))
        if self.up is None:
            self._set("up", "y" if path.suffix.lower() == ".glb" else "z")
        one_of("Mesh.up", self.up, ("y", "z"))

    @property
    def noun(self) -> str:
        return self.label or Path(self.path).stem.replace("_", " ")
