"""Each object's colliders, and the measurements by which a task follows its shape."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from so101_envs.objects import Bin, Box, Capsule, Cylinder, Mesh, Object, OneOf, Sphere
from so101_envs.scene.cavities import Cavity, find_cavity, top_of
from so101_envs.scene.hulls import MAX_HULL_VERTICES, SIGNS, hull_of, primitive_points, simplified
from so101_envs.scene.meshes.decompose import MOST_PIECES, convex_pieces
from so101_envs.scene.meshes.loading import load_mesh
from so101_envs.scene.meshes.solids import Solid, cone_volumes
from so101_envs.scene.meshes.surfaces import Surface

_G = mujoco.mjtGeom
_DENSITY_KG_M3, _LIGHTEST_KG = 600.0, 0.005
_CONVEX_SHARE = 0.95  # a mesh that fills this much of its hull collides as that hull
_SMOOTH_VERTICES = 1024  # of a hull that is measured, and does not collide


@dataclass(frozen=True, eq=False)
class Collider:
    """One convex geom. `attributes` are MuJoCo's, and `corners` are a mesh's."""

    volume_m3: float
    attributes: dict[str, Any]
    corners: np.ndarray | None = None

    def points(self, most: int = MAX_HULL_VERTICES) -> np.ndarray:
        """Give points in the object's frame, whose hull stands for it."""
        if self.corners is not None:
            return self.corners
        geom = self.attributes
        turn = Rotation.from_quat(geom.get("quat", (1, 0, 0, 0)), scalar_first=True)
        own = primitive_points(geom["type"], np.asarray(geom["size"]), most)
        return turn.apply(own) + geom.get("pos", 0)


@dataclass(frozen=True, eq=False)
class Shape:
    """An object with its measurements, as `Task.check` is given it.

    Its convex outline is the hull of `points`, swept by a level disc and then by a ball.

    Attributes:
        size_m: (3,) the bounding box's length, width and height.
        cavity: The hollow's `floor` (x, y, z), half of its opening as `half_m` (x, y), its
            `depth_m`, and whether it `is_round`.
    """

    object: Object
    size_m: np.ndarray
    colliders: list[Collider]
    points: np.ndarray
    cavity: Cavity
    disc_m: float = 0.0
    ball_m: float = 0.0
    surfaces: list[Surface] = field(default_factory=list)
    own_mass_kg: float | None = None  # a mesh's, since its colliders hold more than it does
    uncut: Solid | None = None  # a concave mesh, until it has colliders
    drawn_as: "Shape | None" = None  # the primitive that these hulls stand for
    options: tuple["Shape", ...] = ()  # of a OneOf, whose other measurements are its first's

    @property
    def choices(self) -> tuple["Shape", ...]:
        """The shapes that an episode may have."""
        return self.options or (self,)

    @property
    def mass_kg(self) -> float:
        volume = sum(collider.volume_m3 for collider in self.colliders)
        return self.object.mass_kg or self.own_mass_kg or _usual_mass_kg(volume)

    @property
    def friction(self) -> float:
        return self.object.friction or 1.0

    @property
    def radius_m(self) -> float:
        """The radius of the circle that it takes up on the table."""
        return float(np.hypot(*self.points[:, :2].T).max()) + self.disc_m + self.ball_m

    def extents_m(self, directions: np.ndarray) -> np.ndarray:
        """Give how far it reaches from its middle along (..., 3) unit directions."""
        swept = self.disc_m * np.linalg.norm(directions[..., :2], axis=-1) + self.ball_m
        return (directions @ self.points.T).max(axis=-1) + swept

    @functools.cached_property
    def triangles(self) -> np.ndarray:
        """(n, 3, 3) the surface of what collides, facing outwards."""
        if self.uncut is not None:
            return self.uncut.triangles
        hulls = [hull_of(collider.points(_SMOOTH_VERTICES)) for collider in self.colliders]
        return np.concatenate([vertices[faces] for vertices, faces in hulls])

    @functools.cached_property
    def centre_of_mass(self) -> np.ndarray:
        volumes = cone_volumes(self.triangles)
        return np.round(volumes @ self.triangles.sum(axis=1) / (4 * volumes.sum()), 5)

    @property
    def rolls(self) -> bool:
        return bool(self.disc_m or self.ball_m)

    @property
    def has_own_looks(self) -> bool:
        """Whether other geoms are seen in place of its colliders."""
        return bool(self.options or self.surfaces)

    @property
    def has_hulls(self) -> bool:
        return any(collider.corners is not None for collider in self.colliders)

    @property
    def needs_convex_collider(self) -> bool:
        return (self.has_hulls or isinstance(self.object, Cylinder)) and not self.object.marker


def measure(item: Object) -> Shape:
    """Work out an object's shape. Raises ValueError for a mesh that cannot be used."""
    return with_colliders(survey(item))


def with_colliders(shape: Shape) -> Shape:
    """Finish a surveyed shape. This is the slow part, for a concave mesh that is not cached."""
    if shape.options:
        return _one_of(_made_alike([*map(with_colliders, shape.options)]))
    if shape.uncut is None:
        return shape
    pieces = convex_pieces(shape.object.noun, shape.uncut, shape.cavity.depth_m)
    return _with_hollow_of(dataclasses.replace(shape, colliders=_hulls(pieces), uncut=None))


def _usual_mass_kg(volume_m3: float) -> float:
    return max(_DENSITY_KG_M3 * volume_m3, _LIGHTEST_KG)


def _box(size_m: Any, pos: Any = (0, 0, 0)) -> Collider:
    half = np.divide(size_m, 2)
    return Collider(math.prod(size_m), {"type": _G.mjGEOM_BOX, "size": half, "pos": pos})


def _hulls(pieces: Sequence[np.ndarray]) -> list[Collider]:
    return [Collider(ConvexHull(each).volume, {"type": _G.mjGEOM_MESH}, each) for each in pieces]


def _with_hollow_of(shape: Shape) -> Shape:
    return dataclasses.replace(shape, cavity=find_cavity(shape.triangles, shape.size_m))


@functools.singledispatch
def survey(item: Object) -> Shape:
    """Measure an object quickly. A concave mesh is left `uncut`, with no colliders."""
    raise ValueError(f"{item!r} is not one of the kinds in so101_envs.objects")


@survey.register
def _survey_box(item: Box) -> Shape:
    size = np.array(item.size_m)
    return Shape(item, size, [_box(size)], SIGNS * size / 2, top_of(size))


@survey.register
def _survey_cylinder(item: Cylinder) -> Shape:
    radius, half = item.diameter_m / 2, item.height_m / 2
    geom = {"type": _G.mjGEOM_CYLINDER, "size": (radius, half, 0)}
    size, ends = 2 * np.array([radius, radius, half]), np.array([[0, 0, -half], [0, 0, half]])
    collider = Collider(2 * math.pi * radius**2 * half, geom)
    return Shape(item, size, [collider], ends, top_of(size), disc_m=radius)


@survey.register
def _survey_sphere(item: Sphere) -> Shape:
    radius, size = item.diameter_m / 2, np.full(3, item.diameter_m)
    collider = Collider(4 / 3 * math.pi * radius**3, {"type": _G.mjGEOM_SPHERE, "size": size / 2})
    return Shape(item, size, [collider], np.zeros((1, 3)), top_of(size), ball_m=radius)


@survey.register
def _survey_capsule(item: Capsule) -> Shape:
    radius, half = item.diameter_m / 2, (item.length_m - item.diameter_m) / 2
    geom = {"type": _G.mjGEOM_CAPSULE, "size": (radius, half, 0), "quat": (1, 0, 1, 0)}
    collider = Collider(math.pi * radius**2 * (2 * half + 4 / 3 * radius), geom)
    size = np.array([item.length_m, item.diameter_m, item.diameter_m])
    ends = np.array([[-half, 0, 0], [half, 0, 0]])
    return Shape(item, size, [collider], ends, top_of(size), ball_m=radius)


@survey.register
def _survey_bin(item: Bin) -> Shape:
    size, wall = np.array(item.size_m), item.wall_m
    (length, width, height), (x, y, z) = size, (size - wall) / 2
    # The walls stand on the floor, so that only the floor meets the table.
    colliders = [_box((length, width, wall), (0, 0, -z))]
    for side in (-1, 1):
        colliders.append(_box((wall, width, height - wall), (side * x, 0, wall / 2)))
        colliders.append(_box((length - 2 * wall, wall, height - wall), (0, side * y, wall / 2)))
    cavity = Cavity((0.0, 0.0, wall - height / 2), tuple(size[:2] / 2 - wall), height - wall)
    return Shape(item, size, colliders, SIGNS * size / 2, cavity)


@survey.register
def _survey_mesh(item: Mesh) -> Shape:
    loaded = load_mesh(item)
    solid, pieces = loaded.solid, loaded.pieces
    size = 2 * np.abs(solid.vertices).max(axis=0)
    hull = simplified(solid.vertices, _SMOOTH_VERTICES)
    cavity = find_cavity(solid.triangles, size)
    is_convex = solid.volume_m3 > _CONVEX_SHARE * ConvexHull(hull).volume and not cavity.depth_m
    if not pieces and (is_convex or item.marker):
        pieces = [simplified(hull)]
    shape = Shape(
        item,
        size,
        _hulls(pieces),
        _extreme_points(np.concatenate(pieces) if pieces else hull),
        cavity,
        surfaces=loaded.surfaces,
        own_mass_kg=loaded.mass_kg or _usual_mass_kg(solid.volume_m3),
        uncut=None if pieces else solid,
    )
    return _with_hollow_of(shape) if loaded.pieces else shape


def _extreme_points(points: np.ndarray) -> np.ndarray:
    """Keep a few that outline the rest, and those that lie farthest along the axes."""
    lattice = np.array([d for d in itertools.product((-1, 0, 1), repeat=3) if any(d)])
    return np.unique(
        np.vstack([simplified(points), points[(points @ lattice.T).argmax(0)]]), axis=0
    )


@survey.register
def _survey_one_of(item: OneOf) -> Shape:
    return _one_of([survey(option) for option in item.options])


def _one_of(options: Sequence[Shape]) -> Shape:
    return dataclasses.replace(options[0], options=tuple(options))


def _made_alike(options: list[Shape]) -> list[Shape]:
    """A geom has one type in all worlds, so options of several kinds all collide as hulls."""
    for option in options:
        if len(option.colliders) > MOST_PIECES:
            raise ValueError(
                f"the {option.object.noun} has {len(option.colliders)} pieces, and an option of a "
                f"OneOf may have {MOST_PIECES}"
            )
    if len({option.object.kind for option in options}) == 1:
        return options
    return [option if option.has_hulls else _as_hulls(option) for option in options]


def _as_hulls(shape: Shape) -> Shape:
    pieces = [collider.points() for collider in shape.colliders]
    return dataclasses.replace(
        shape,
        colliders=_hulls(pieces),
        points=simplified(np.concatenate(pieces)),
        disc_m=0.0,
        ball_m=0.0,
        own_mass_kg=shape.mass_kg,
        drawn_as=shape,
    )
