"""The kinds of object, as plain data."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, GetPydanticSchema

from so101_envs._support.checked import checked, within

SMALLEST_M, LARGEST_M, THINNEST_M = 0.01, 1.0, 0.001
MESH_SUFFIXES, MJCF_SUFFIX = (".stl", ".obj", ".glb"), ".xml"
MASSES_KG, MAX_OPTIONS = (0.001, 20.0), 256
_INHERITED = ("friction", "fixed", "marker", "slides")
# What scanners and exporters call a mesh, or the folder just above it.
_NO_NAMES = re.compile(
    r"(non)?textured|mesh(es)?|models?|scan|visual|assets|google \d+k|tsdf|poisson"
)
_OF_ALL_FILES = ("", "desktop", "documents", "downloads", "tmp")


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


def _all(paths: Any) -> tuple[Any, ...]:
    return tuple(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else (paths,)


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
        mass_kg: From 0.001 to 20. The default is its volume times 600 kg/m³, and at least 5 g.
        friction: The coefficient of sliding friction, on the table and in the grasp, from 0.1 to 3.
            The default is 1, or the friction of the object that this one replaces.
        color: (red, green, blue) from 0 to 1, or a name such as "red" or "#ff8000". By default a
            mesh has its file's colours, and a replacement has those of the object it replaces.
        fixed: If true, it stays where the task's reset puts it, whatever pushes it.
        marker: If true, it is fixed and visible, and nothing collides with it.
        slides: If true, its contacts stiffen gradually over the first millimetre. It then glides
            when pushed, where it would otherwise hop, and rests about 0.2 mm into the table.
            Cylinders and meshes always have such contacts.
        label: What an instruction calls it. By default that is its colour and its kind or file.

    Raises:
        ValueError: A value is out of range. The longest side must be from 10 mm to 1 m, and no side
            may be under 1 mm.
    """

    _: KW_ONLY
    mass_kg: Annotated[float, within(*MASSES_KG)] | None = None
    friction: Annotated[float, within(0.1, 3)] | None = None
    color: _Color | None = None
    fixed: bool = False
    marker: bool = False
    slides: bool = False
    label: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "fixed", self.fixed or self.marker)
        if self.label is not None and not self.label.strip():
            raise ValueError(f"{self.label_of('label')} must have a word in it")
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
    def kind(self) -> str:
        """Its class's name in lower case, such as "box" or "mesh"."""
        return next((name for name, kind in KINDS.items() if isinstance(self, kind)), "object")

    @property
    def noun(self) -> str:
        """What an instruction calls it, less any word for its colour."""
        return self.label or self.kind

    def in_place_of(self, other: "Object") -> "Object":
        """Make a copy that has another's colour, friction and the like, where it has none."""
        kept = {key: getattr(self, key) or getattr(other, key) for key in _INHERITED}
        color = self.color or (None if self._has_colors else other.color)
        return dataclasses.replace(self, color=color, **kept)

    @property
    def _has_colors(self) -> bool:
        return False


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

    @property
    def noun(self) -> str:
        return self.label or "ball"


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
        path: An STL, OBJ or GLB file, whose colours and textures are used. It may also be the MJCF
            of one rigid object, which then collides as the MJCF's own geoms do.
        scale: The metres in one of the file's units, so 0.001 for a file in millimetres.
        up: The file's axis that points up, "y" or "z". The default is y in a GLB, and otherwise z.
        pieces: Mesh files of its convex pieces, in the same frame and units. Without them, a
            concave mesh is cut into pieces.

    Raises:
        ValueError: A file is missing or has another suffix. Its contents are checked later, when
            an environment is made.
    """

    path: Annotated[str | os.PathLike[str], _stored_as(Any)]
    scale: Annotated[float, within(1e-9, 1e6)] = 1.0
    _: KW_ONLY
    up: Literal["y", "z"] | None = None
    pieces: Annotated[Iterable[str | os.PathLike[str]], _stored_as(Any), BeforeValidator(_all)] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        path = _mesh_file("path", self.path, (*MESH_SUFFIXES, MJCF_SUFFIX))
        pieces = tuple(_mesh_file("pieces", each, MESH_SUFFIXES) for each in self.pieces)
        object.__setattr__(self, "path", path)
        object.__setattr__(self, "pieces", pieces)
        if self.up is None:
            object.__setattr__(self, "up", "y" if path.suffix.lower() == ".glb" else "z")

    @property
    def noun(self) -> str:
        path = Path(self.path)
        for name in (path.stem, path.parent.name, path.parent.parent.name):
            words = re.sub(r"^\d+ ", "", " ".join(name.replace("_", " ").split()))
            if not _NO_NAMES.fullmatch(words.casefold()):
                return self.label or ("object" if words.casefold() in _OF_ALL_FILES else words)
        return self.label or "object"

    @property
    def _has_colors(self) -> bool:
        return Path(self.path).suffix.lower() != ".stl"


def _mesh_file(field: str, value: Any, suffixes: Sequence[str]) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"Mesh.{field} must be the path of a file, not {value!r}")
    path = Path(value).expanduser().absolute()
    if path.suffix.lower() not in suffixes:
        or_mjcf = ", or an MJCF" * (MJCF_SUFFIX in suffixes)
        raise ValueError(f"the mesh {path} must be an STL, OBJ or GLB file{or_mjcf}")
    if not path.is_file():
        raise ValueError(f"there is no mesh file {path}")
    return path


@checked
class OneOf(Object):
    """Gives each episode one of several objects, all equally likely.

    It also takes the keywords of `Object`, for those of its options that do not set them.

    Args:
        options: From 1 to 256 objects of any other kinds. All or none must be fixed, or markers.
    """

    options: Annotated[Sequence[Object], _stored_as(Any)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.options, tuple) or not 0 < len(self.options) <= MAX_OPTIONS:
            raise ValueError(f"OneOf takes a list of from 1 to {MAX_OPTIONS} objects")
        for option in self.options:
            if not isinstance(option, Object) or isinstance(option, OneOf):
                raise ValueError(f"OneOf takes objects of the other kinds, not {option!r}")
        options = tuple(map(self._completed, self.options))
        object.__setattr__(self, "options", options)
        for flag in ("fixed", "marker"):
            if len({getattr(option, flag) for option in options}) > 1:
                raise ValueError(f"all of a OneOf's options must have {flag}=True, or none")
            object.__setattr__(self, flag, getattr(options[0], flag))

    def _completed(self, option: Object) -> Object:
        names = [field.name for field in dataclasses.fields(Object) if field.name != "label"]
        return dataclasses.replace(
            option, **{name: getattr(option, name) or getattr(self, name) for name in names}
        )

    @property
    def noun(self) -> str:
        nouns = {option.noun for option in self.options}
        return self.label or (nouns.pop() if len(nouns) == 1 else "object")

    def in_place_of(self, other: Object) -> Object:
        return dataclasses.replace(self, options=[o.in_place_of(other) for o in self.options])


KINDS: dict[str, type[Object]] = {
    kind.__name__.lower(): kind for kind in (Box, Cylinder, Sphere, Capsule, Bin, Mesh)
}
