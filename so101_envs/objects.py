"""The objects that a task puts on the table. docs/objects.md shows how to use them.

Sizes are full lengths in metres, where MuJoCo takes half lengths. An object's origin is the middle
of its bounding box.
"""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, GetPydanticSchema

from so101_envs._support.checked import checked, within
from so101_envs._support.messages import one_of

__all__ = ["Bin", "Box", "Capsule", "Cylinder", "Mesh", "Object", "Sphere"]

SMALLEST_M, LARGEST_M, THINNEST_M = 0.01, 1.0, 0.001
MESH_SUFFIXES = (".stl", ".obj", ".glb")


def _three_sides(value: Any) -> Any:
    sides = value if isinstance(value, tuple) else (value,)
    if len(sides) not in (1, 3):
        raise ValueError(f"must be one number or three, not {value!r}")
    return sides * (3 // len(sides))


def _rgb(value: Any) -> Any:
    if isinstance(value, str):
        from PIL import ImageColor

        return tuple(channel / 255 for channel in ImageColor.getrgb(value)[:3])
    if not isinstance(value, tuple) or len(value) < 3 or value[3:] not in ((), (1,)):
        raise ValueError(f"must be a name, or an opaque (red, green, blue), not {value!r}")
    return value[:3]


def _stored_as(kind: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda _, handler: handler(kind))


_Length = Annotated[float, within(THINNEST_M, LARGEST_M)]
_Sides = Annotated[Any, _stored_as(tuple[_Length, ...]), BeforeValidator(_three_sides)]
_Channels = _stored_as(tuple[Annotated[float, within(0, 1)], ...])
_Color = Annotated[Sequence[float] | str, _Channels, BeforeValidator(_rgb)]


def check_longest_side(what: str, longest_m: float) -> None:
    if longest_m < SMALLEST_M * (1 - 1e-6):
        raise ValueError(
            f"{what} is {1000 * longest_m:.3g} mm long, and the least is {1000 * SMALLEST_M:g} mm"
        )


@checked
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

    _: KW_ONLY
    mass_kg: Annotated[float, within(0.001, 20)] | None = None
    friction: Annotated[float, within(0.1, 3)] | None = None
    color: _Color | None = None
    fixed: bool = False
    marker: bool = False
    slides: bool = False
    label: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "fixed", self.fixed or self.marker)
        if self._lengths_m:
            check_longest_side(f"that {type(self).__name__}", max(self._lengths_m))

    @classmethod
    def label_of(cls, field: str) -> str:
        return f"{cls.__name__}.{field}"

    @property
    def _lengths_m(self) -> list[float]:
        sizes = [value for name, value in vars(self).items() if name.endswith("_m")]
        return [side for size in sizes for side in _three_sides(size)]

    @property
    def noun(self) -> str:
        """What the task's instruction calls it."""
        return self.label or type(self).__name__.lower()


@checked
class Box(Object):
    """A box. It also takes the keywords of `Object`.

    Args:
        size_m: Its length, width and height, or one number for a cube.
    """

    size_m: _Sides

    @property
    def is_cube(self) -> bool:
        """Whether all three sides are equal."""
        return len(set(self.size_m)) == 1

    @property
    def noun(self) -> str:
        return self.label or ("cube" if self.is_cube else "box")


@checked
class Cylinder(Object):
    """A cylinder that starts upright, as a can does. It also takes the keywords of `Object`.

    Args:
        diameter_m: The width of its flat ends.
        height_m: The distance between them.
    """

    diameter_m: _Length
    height_m: _Length


@checked
class Sphere(Object):
    """A ball. It also takes the keywords of `Object`.

    Args:
        diameter_m: Its full width.
    """

    diameter_m: _Length


@checked
class Capsule(Object):
    """A cylinder with round ends, lying along its x axis. It also takes the keywords of `Object`.

    Args:
        diameter_m: Its thickness.
        length_m: Its length, including both ends, which must be more than the diameter.
    """

    diameter_m: _Length = 0.02
    length_m: _Length = 0.06

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.length_m <= self.diameter_m:
            raise ValueError(
                f"Capsule.length_m includes both ends, so it must exceed diameter_m, "
                f"{self.diameter_m:g}, and it is {self.length_m:g}"
            )


@checked
class Bin(Object):
    """A box that is open at the top. It also takes the keywords of `Object`.

    Args:
        size_m: Its length, width and height, measured outside.
        wall_m: The thickness of its walls and floor, which must be under half of its least side.
    """

    size_m: _Sides = (0.11, 0.11, 0.03)
    wall_m: _Length = 0.004

    def __post_init__(self) -> None:
        super().__post_init__()
        if 2 * self.wall_m >= min(self.size_m):
            raise ValueError(f"walls of {self.wall_m:g} m leave no room in a Bin of {self.size_m}")


@checked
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

    path: Annotated[str | os.PathLike[str], _stored_as(Any)]
    scale: Annotated[float, within(1e-9, 1e6)] = 1.0
    _: KW_ONLY
    up: Literal["y", "z"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.path, str | os.PathLike):
            raise ValueError(f"Mesh.path must be the path of a file, not {self.path!r}")
        path = Path(self.path).expanduser().absolute()
        object.__setattr__(self, "path", path)
        if path.suffix.lower() not in MESH_SUFFIXES:
            raise ValueError(f"the mesh {path} must be an STL, OBJ or GLB file")
        if not path.is_file():
            raise ValueError(f"there is no mesh file {path}")
        if self.up is None:
            object.__setattr__(self, "up", "y" if path.suffix.lower() == ".glb" else "z")

    @property
    def noun(self) -> str:
        return self.label or Path(self.path).stem.replace("_", " ")


KINDS = {kind.__name__.lower(): kind for kind in (Box, Cylinder, Sphere, Capsule, Bin, Mesh)}


def from_entries(entries: Any) -> Object:
    """Make the object that a table describes by its `type` and its keywords."""
    if isinstance(entries, Object):
        return entries
    if not isinstance(entries, dict) or "type" not in entries:
        raise ValueError(
            f"an object must be from so101_envs.objects, or a table whose type is one of "
            f"{', '.join(KINDS)}, not {entries!r}"
        )
    keywords = dict(entries)
    kind = str(keywords.pop("type")).lower()
    one_of("type of object", kind, KINDS)
    return KINDS[kind](**keywords)
