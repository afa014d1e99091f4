"""Materials and lights: as the user describes them, and as rows that kernels read and may write."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import warp as wp

Vec3 = tuple[float, float, float]

DIRECTIONAL, POINT, SPOT, HEADLIGHT = range(4)
_LIGHT_KINDS = ("directional", "point", "spot", "headlight")


@dataclass(frozen=True, kw_only=True)
class Material:
    """A Blinn-Phong surface.

    Attributes:
        color: Red, green and blue, from 0 to 1.
        specular: The strength of highlights.
        shininess: Their exponent.
        metallic: From 0 to 1: it tints its highlights, and mirrors a bright ceiling and dark floor.
        emission: How much of its colour it shows with no light.
        texture: An index into the scene's textures, which multiplies the colour; -1 for none.
        repeat: How often a flat texture repeats, across the shape or its coordinates.
        offset: Added to a flat texture's coordinates, in repeats.
        per_metre: Repeat that often in two metres, not across the shape.
        stretch: A cube map is looked up by direction, with x and y multiplied by these.
        alpha: Below 1 it is translucent, as in MuJoCo: (1 - alpha)**2 of what lies behind it
            shows. It then casts a full shadow and receives none.
    """

    color: Vec3 = (0.8, 0.8, 0.8)
    specular: float = 0.3
    shininess: float = 64.0
    metallic: float = 0.0
    emission: float = 0.0
    texture: int = -1
    repeat: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)
    per_metre: bool = False
    stretch: tuple[float, float] = (1.0, 1.0)
    alpha: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Light:
    """A light, in the world's frame.

    Attributes:
        kind: "directional", "point", "spot", or "headlight", which shines along each view.
        direction: The way in which the light travels.
        attenuation: It is divided by a + b * distance + c * distance**2.
        cutoff_deg: A spot's half angle.
        exponent: A spot dims by the cosine from its axis, to this power.
        casts_shadow: Whether it does, where shadows are rendered. A headlight never does.
    """

    kind: str = "directional"
    position: Vec3 = (0.0, 0.0, 0.0)
    direction: Vec3 = (0.0, 0.0, -1.0)
    ambient: Vec3 = (0.0, 0.0, 0.0)
    diffuse: Vec3 = (0.7, 0.7, 0.7)
    specular: Vec3 = (0.3, 0.3, 0.3)
    attenuation: Vec3 = (1.0, 0.0, 0.0)
    cutoff_deg: float = 45.0
    exponent: float = 0.0
    casts_shadow: bool = True

    def __post_init__(self) -> None:
        if self.kind not in _LIGHT_KINDS:
            raise ValueError(f"unknown light {self.kind!r}; choose from {', '.join(_LIGHT_KINDS)}")
        if not 0 < math.hypot(*self.direction) < math.inf:
            raise ValueError(f"a light's direction must be finite and not zero: {self.direction}")


@wp.struct
class MaterialRow:
    color: wp.vec3
    specular: float
    shininess: float
    metallic: float
    emission: float
    texture: int
    repeat: wp.vec2  # with a cube map, its stretch
    offset: wp.vec2
    per_metre: int


@wp.struct
class LightRow:
    kind: int
    position: wp.vec3
    direction: wp.vec3  # of length 1
    ambient: wp.vec3
    diffuse: wp.vec3
    specular: wp.vec3
    attenuation: wp.vec3
    cos_cutoff: float
    exponent: float
    casts_shadow: int


def material_rows(materials: Sequence[Material], cubes: Collection[int]) -> np.ndarray:
    """`cubes` are the textures that are cube maps."""
    rows = np.zeros(len(materials), dtype=MaterialRow.numpy_dtype())
    for row, material in zip(rows, materials, strict=True):
        for name in MaterialRow.vars:
            row[name] = getattr(material, name)
        if material.texture in cubes:
            row["repeat"] = material.stretch
    return rows


def light_rows(lights: Sequence[Light]) -> np.ndarray:
    rows = np.zeros(len(lights), dtype=LightRow.numpy_dtype())
    for row, light in zip(rows, lights, strict=True):
        derived = {
            "kind": _LIGHT_KINDS.index(light.kind),
            "direction": np.divide(light.direction, math.hypot(*light.direction)),
            "cos_cutoff": math.cos(math.radians(light.cutoff_deg)),
        }
        for name in LightRow.vars:
            row[name] = derived[name] if name in derived else getattr(light, name)
    return rows
