"""A `Mesh` in its object's frame: its surfaces, its solid, and any pieces that came with it."""

import dataclasses
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import QhullError

from so101_envs.objects.kinds import LARGEST_M, MASSES_KG, MJCF_SUFFIX, SMALLEST_M, THINNEST_M, Mesh
from so101_envs.scene.hulls import is_solid, simplified
from so101_envs.scene.meshes.files import read_surfaces
from so101_envs.scene.meshes.mjcf import read_mjcf
from so101_envs.scene.meshes.solids import SHELL_M, Solid, bodies_of, solid_of, welded
from so101_envs.scene.meshes.surfaces import Surface

MAX_PIECES = 128
_Z_UP_FROM_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_MOST_MISFIT = 0.15  # between the bounds of a mesh and of its pieces, as a share of its length


@dataclass(frozen=True, eq=False)
class Loaded:
    """`pieces` has each one's corners, and `mass_kg` is what an MJCF states."""

    surfaces: list[Surface]
    solid: Solid
    pieces: list[np.ndarray]
    mass_kg: float | None


def load_mesh(mesh: Mesh) -> Loaded:
    """Raises ValueError for a file that cannot be read, or whose size cannot be meant."""
    path, mass_kg = Path(mesh.path), None
    pieces: list[np.ndarray] = []
    if path.suffix.lower() == MJCF_SUFFIX:
        surfaces, pieces, mass_kg = read_mjcf(path)
    else:
        surfaces = read_surfaces(path)
    if mass_kg and not mesh.mass_kg and not MASSES_KG[0] <= mass_kg <= MASSES_KG[1]:
        raise ValueError(
            f"the MJCF {path} states a mass of {mass_kg:g} kg, and an object's must be from "
            f"{MASSES_KG[0]:g} to {MASSES_KG[1]:g}; pass mass_kg"
        )
    if mesh.pieces:
        pieces = [body for file in mesh.pieces for body in _bodies_in(Path(file))]
    points = np.concatenate([surface.vertices for surface in surfaces]) * mesh.scale
    _check_size(mesh, np.ptp(points, axis=0))
    _check_pieces(mesh, points, pieces)
    turn = _Z_UP_FROM_Y_UP if mesh.up == "y" else np.eye(3)
    try:
        turn = _squaring_turn(simplified(points @ turn.T, most=256)) @ turn
    except QhullError as error:
        raise ValueError(f"the mesh {path} is flat, so it has no volume") from error
    points = points @ turn.T
    middle = (points.min(0) + points.max(0)) / 2

    def placed(vertices: np.ndarray) -> np.ndarray:
        return vertices * mesh.scale @ turn.T - middle

    surfaces = [dataclasses.replace(each, vertices=placed(each.vertices)) for each in surfaces]
    solid = solid_of(surfaces)
    if solid.is_shell:
        warnings.warn(
            f"the mesh {path} is a surface with no inside, so it is given walls "
            f"{1000 * SHELL_M:g} mm thick. If it should be solid, close its holes",
            stacklevel=2,
        )
    pieces = [simplified(corners) for corners in map(placed, pieces) if is_solid(corners)]
    return Loaded(surfaces, solid, pieces, mass_kg)


def _bodies_in(path: Path) -> list[np.ndarray]:
    """Each connected body of each of a file's objects is a piece."""
    found = []
    for surface in read_surfaces(path, by_object=True):
        vertices, faces = welded([surface])
        labels = bodies_of(vertices, faces)
        found += np.split(vertices[np.argsort(labels)], np.cumsum(np.bincount(labels))[:-1])
    return found


def _check_size(mesh: Mesh, extents: np.ndarray) -> None:
    longest = extents.max()
    measures = f"the mesh {mesh.path} measures {' by '.join(f'{x:.4g}' for x in extents)} m"
    if longest > LARGEST_M:
        raise ValueError(
            f"{measures}, and the most is {LARGEST_M:g} m. It is probably in millimetres: pass "
            "scale=0.001 (or 0.01 for centimetres, 0.0254 for inches)"
        )
    if longest < SMALLEST_M * (1 - 1e-6) or extents.min() < THINNEST_M:
        raise ValueError(
            f"{measures} at scale={mesh.scale:g}, and an object must be {SMALLEST_M:g} m long "
            f"and {THINNEST_M:g} m thick"
        )


def _check_pieces(mesh: Mesh, points: np.ndarray, pieces: list[np.ndarray]) -> None:
    if len(pieces) > MAX_PIECES:
        raise ValueError(
            f"the mesh {mesh.path} has {len(pieces)} pieces, and the most is {MAX_PIECES}"
        )
    theirs = np.concatenate(pieces) * mesh.scale if pieces else points
    misfit = max(np.abs(end(theirs, 0) - end(points, 0)).max() for end in (np.min, np.max))
    if misfit > _MOST_MISFIT * np.ptp(points, axis=0).max():
        raise ValueError(
            f"the bounds of the mesh {mesh.path} and of its pieces are {1000 * misfit:.0f} mm "
            "apart. Give all of its pieces, in its own frame and units"
        )


def _squaring_turn(corners: np.ndarray) -> np.ndarray:
    """Find the turn about z that squares a mesh with its axes."""
    import trimesh

    planar, sides = trimesh.bounds.oriented_bounds_2D(corners[:, :2])
    turn = np.eye(3)
    if np.prod(sides) < 0.95 * np.prod(np.ptp(corners[:, :2], axis=0)):
        turn[:2, :2] = planar[:2, :2]
    return turn
