"""Each object's geoms, and the measurements by which a task follows its size."""

import functools
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from so101_envs.objects import Bin, Box, Capsule, Cylinder, Mesh, Object, Sphere
from so101_envs.scene.meshes import MAX_HULL_VERTICES, Surface, load_mesh

_G = mujoco.mjtGeom
_DENSITY_KG_M3, _LIGHTEST_KG = 600.0, 0.005
_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_GRID, _SHALLOWEST_M = 41, 0.004


@dataclass(frozen=True, eq=False)
class Collider:
    """One convex geom. `attributes` are MuJoCo's, and `corners` are a mesh's."""

    volume_m3: float
    attributes: dict[str, Any]
    corners: np.ndarray | None = None


@dataclass(frozen=True)
class Cavity:
    """Where things go, in the object's frame. With no hollow, that is on its top."""

    floor: tuple[float, ...]  # the middle of the floor
    half_m: tuple[float, ...]  # of the opening, along x and y
    depth_m: float


@dataclass(frozen=True, eq=False)
class Shape:
    """An object with its measurements, as `Task.check` is given it.

    Its convex outline is the hull of `points`, swept by a level disc and then by a ball.

    Attributes:
        size_m: (3,) the bounding box's length, width and height.
        cavity: The hollow's `floor` (x, y, z), half of its opening as `half_m` (x, y), and its
            `depth_m`.
    """

    object: Object
    size_m: np.ndarray
    colliders: list[Collider]
    points: np.ndarray
    cavity: Cavity
    disc_m: float = 0.0
    ball_m: float = 0.0
    surfaces: list[Surface] = field(default_factory=list)

    @property
    def mass_kg(self) -> float:
        volume = sum(collider.volume_m3 for collider in self.colliders)
        return self.object.mass_kg or max(_DENSITY_KG_M3 * volume, _LIGHTEST_KG)

    @property
    def friction(self) -> float:
        return self.object.friction or 1.0

    @property
    def radius_m(self) -> float:
        """The radius of the circle that it takes up on the table."""
        return float(np.hypot(*self.points[:, :2].T).max()) + self.disc_m + self.ball_m

    @property
    def rolls(self) -> bool:
        return bool(self.disc_m or self.ball_m)

    @property
    def needs_convex_collider(self) -> bool:
        return isinstance(self.object, Mesh | Cylinder) and not self.object.marker


def _box(size_m: Any, pos: Any = (0, 0, 0)) -> Collider:
    half = np.divide(size_m, 2)
    return Collider(math.prod(size_m), {"type": _G.mjGEOM_BOX, "size": half, "pos": pos})


def _top_of(size_m: np.ndarray) -> Cavity:
    return Cavity((0.0, 0.0, size_m[2] / 2), tuple(size_m[:2] / 2), 0.0)


@functools.singledispatch
def measure(item: Object) -> Shape:
    """Work out an object's shape. Raises ValueError for a mesh that cannot be used."""
    raise ValueError(f"{item!r} is not one of the kinds in so101_envs.objects")


@measure.register
def _measure_box(item: Box) -> Shape:
    size = np.array(item.size_m)
    return Shape(item, size, [_box(size)], _SIGNS * size / 2, _top_of(size))


@measure.register
def _measure_cylinder(item: Cylinder) -> Shape:
    radius, half = item.diameter_m / 2, item.height_m / 2
    geom = {"type": _G.mjGEOM_CYLINDER, "size": (radius, half, 0)}
    size, ends = 2 * np.array([radius, radius, half]), np.array([[0, 0, -half], [0, 0, half]])
    collider = Collider(2 * math.pi * radius**2 * half, geom)
    return Shape(item, size, [collider], ends, _top_of(size), disc_m=radius)


@measure.register
def _measure_sphere(item: Sphere) -> Shape:
    radius, size = item.diameter_m / 2, np.full(3, item.diameter_m)
    collider = Collider(4 / 3 * math.pi * radius**3, {"type": _G.mjGEOM_SPHERE, "size": size / 2})
    return Shape(item, size, [collider], np.zeros((1, 3)), _top_of(size), ball_m=radius)


@measure.register
def _measure_capsule(item: Capsule) -> Shape:
    radius, half = item.diameter_m / 2, (item.length_m - item.diameter_m) / 2
    geom = {"type": _G.mjGEOM_CAPSULE, "size": (radius, half, 0), "quat": (1, 0, 1, 0)}
    collider = Collider(math.pi * radius**2 * (2 * half + 4 / 3 * radius), geom)
    size = np.array([item.length_m, item.diameter_m, item.diameter_m])
    ends = np.array([[-half, 0, 0], [half, 0, 0]])
    return Shape(item, size, [collider], ends, _top_of(size), ball_m=radius)


@measure.register
def _measure_bin(item: Bin) -> Shape:
    size, wall = np.array(item.size_m), item.wall_m
    (length, width, height), (x, y, z) = size, (size - wall) / 2
    # The walls stand on the floor, so that only the floor meets the table.
    colliders = [_box((length, width, wall), (0, 0, -z))]
    for side in (-1, 1):
        colliders.append(_box((wall, width, height - wall), (side * x, 0, wall / 2)))
        colliders.append(_box((length - 2 * wall, wall, height - wall), (0, side * y, wall / 2)))
    cavity = Cavity((0.0, 0.0, wall - height / 2), tuple(size[:2] / 2 - wall), height - wall)
    return Shape(item, size, colliders, _SIGNS * size / 2, cavity)


@measure.register
def _measure_mesh(item: Mesh) -> Shape:
    surfaces, hulls = load_mesh(item)
    solids = [ConvexHull(corners) for corners in hulls]
    colliders = [Collider(s.volume, {"type": _G.mjGEOM_MESH}, s.points) for s in solids]
    size = np.ptp(np.concatenate([surface.vertices for surface in surfaces]), axis=0)
    outline = _extreme_points(np.concatenate(hulls))
    return Shape(item, size, colliders, outline, _find_cavity(solids, size), surfaces=surfaces)


def _extreme_points(points: np.ndarray) -> np.ndarray:
    """Keep those that lie farthest along some directions, which include the three axes."""
    spread = np.random.default_rng(0).normal(size=(MAX_HULL_VERTICES - 26, 3))
    lattice = [d for d in itertools.product((-1, 0, 1), repeat=3) if any(d)]
    return points[np.unique((points @ np.vstack([lattice, spread]).T).argmax(0))]


def _find_cavity(solids: list[ConvexHull], size: np.ndarray) -> Cavity:
    """Look down on the hulls through a grid, for cells that have higher ones on all four sides."""
    cells = np.stack(np.meshgrid(*np.linspace(-size[:2], size[:2], _GRID).T / 2, indexing="ij"), -1)
    heights = np.full((_GRID, _GRID), -np.inf)
    for solid in solids:
        upwards = np.where(np.abs(solid.equations[:, 2]) < 1e-9, 1e-9, solid.equations[:, 2])
        crossings = -(cells @ solid.equations[:, :2].T + solid.equations[:, 3]) / upwards
        top, bottom = crossings[..., upwards > 0].min(-1), crossings[..., upwards < 0].max(-1)
        heights = np.maximum(heights, np.where(top >= bottom, top, -np.inf))
    walls = [
        np.flip(np.maximum.accumulate(np.flip(heights, flipped), axis), flipped)
        for axis in (0, 1)
        for flipped in ((), axis)
    ]
    rims = np.min(walls, axis=0)
    hollow = np.isfinite(heights) & (rims > heights + _SHALLOWEST_M / 2)
    if not (rims[hollow] - heights[hollow] > _SHALLOWEST_M).any():
        return _top_of(size)
    low, high = cells[hollow].min(0), cells[hollow].max(0)
    middle = np.linalg.norm(cells[hollow] - (low + high) / 2, axis=1).argmin()
    floor = (*cells[hollow][middle], heights[hollow][middle])
    return Cavity(floor, tuple((high - low) / 2), float(rims[hollow].max() - floor[2]))
