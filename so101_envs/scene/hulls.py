"""Convex hulls of points, and points on MuJoCo's primitives and on triangles."""

import itertools

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

MAX_HULL_VERTICES = 64
SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))

_G = mujoco.mjtGeom


def hull_of(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the hull's vertices, and its triangles, which face outwards."""
    hull = ConvexHull(points)
    used, faces = np.unique(hull.simplices, return_inverse=True)
    vertices, faces = points[used], faces.reshape(-1, 3)
    normals = np.cross(*np.diff(vertices[faces], axis=1).swapaxes(0, 1))
    is_outward = np.einsum("ij,ij->i", normals, hull.equations[:, :3]) >= 0
    return vertices, np.where(is_outward[:, None], faces, faces[:, ::-1])


def simplified(points: np.ndarray, most: int = MAX_HULL_VERTICES) -> np.ndarray:
    """Give that many of the hull's vertices or fewer, by adding the farthest that is left out."""
    return points[ConvexHull(points, qhull_options=f"Qt Q9 TA{most - 4}").vertices]


def is_solid(points: np.ndarray) -> bool:
    return bool(np.linalg.matrix_rank(points - points[0], 1e-5) == 3)


def primitive_points(
    kind: mujoco.mjtGeom, size: np.ndarray, most: int = MAX_HULL_VERTICES
) -> np.ndarray:
    """Give up to that many points on a geom of MuJoCo's `size`, whose hull stands for it."""
    if kind == _G.mjGEOM_BOX:
        return SIGNS * size
    if kind == _G.mjGEOM_CYLINDER:
        return np.vstack([_ring(most // 2, size[0], z) for z in (-size[1], size[1])])
    if kind == _G.mjGEOM_CAPSULE:
        count = 4 * (most // 20)
        rings = [_ring(count, 1.0, 0.0), _ring(count, 0.6, 0.8), np.eye(3)[2:]]
        cap = np.vstack(rings) * size[0] + (0, 0, size[1])
        return np.vstack([cap, cap * (1, 1, -1)])
    places = np.arange(most)
    z, angles = 1 - (2 * places + 1) / most, np.pi * (3 - 5**0.5) * places
    ball = np.column_stack([*np.sqrt(1 - z**2) * [np.cos(angles), np.sin(angles)], z])
    return ball * (size if kind == _G.mjGEOM_ELLIPSOID else size[0])


def _ring(count: int, radius: float, z: float) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(count, z)])


def points_on(triangles: np.ndarray, count: int) -> np.ndarray:
    """Spread points evenly over (n, 3, 3) triangles, the same ones at every call."""
    sides = triangles[:, 1:] - triangles[:, :1]
    areas = np.cumsum(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1))
    chosen = np.searchsorted(areas, (np.arange(count) + 0.5) * areas[-1] / count)
    shares = np.arange(count)[:, None] * (0.7548776662, 0.5698402910) % 1  # Roberts's sequence
    shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
    return triangles[chosen, 0] + np.einsum("ij,ijk->ik", shares, sides[chosen])
