"""Geoms whose surfaces coincide, where rounding alone would decide which is seen.

MuJoCo shows the later one, or the translucent one. So that one is grown by a margin that is far
below a pixel and far above the rounding, which costs nothing when a frame is rendered.
"""

from collections.abc import Callable, Collection, Sequence

import mujoco
import numpy as np

from so101_envs.scene.naming import option_of
from so101_renderers import Mesh

_G = mujoco.mjtGeom
_ROUND = (_G.mjGEOM_SPHERE, _G.mjGEOM_ELLIPSOID, _G.mjGEOM_CAPSULE, _G.mjGEOM_CYLINDER)
_MARGIN_M = 2e-5  # ten times the rounding of a depth of 20 m
_MOST_MARGINS = 8  # after which a pile of geoms starts again from none
_SMALL_MESH = 1000  # triangles; a larger one is simplified, which moves its faces anyway


def margins_m(
    model: mujoco.MjModel, geoms: Sequence[int], translucent: Collection[int]
) -> dict[int, float]:
    """Return how far to grow each geom, for those that coincide with another at `qpos0`."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    order = sorted(geoms, key=lambda geom: (geom in translucent, geom))
    faces = [_flat_faces(model, data, geom) for geom in order]
    radii = np.array([model.geom_size[g, 0] * (_G(model.geom_type[g]) in _ROUND) for g in order])
    lower, upper = _bounds(model, data, order)
    bodies, options = (
        model.geom_bodyid[order],
        np.array([option_of(model.geom(g).name) for g in order]),
    )
    steps, tolerance = np.zeros(len(order), int), _MARGIN_M / 4
    for at, geom in enumerate(order):
        overlap = np.minimum(upper[:at], upper[at]) - np.maximum(lower[:at], lower[at])
        # Tiles that only meet along an edge do not count.
        near = (overlap > -tolerance).all(axis=1) & ((overlap > tolerance).sum(axis=1) >= 2)
        near &= (bodies[:at] != bodies[at]) | (options[:at] == options[at])
        below = [
            steps[other]
            for other in np.flatnonzero(near)
            if (radii[at] and abs(radii[at] - radii[other]) < tolerance)
            or _share_a_plane(faces[at], faces[other], tolerance)
        ]
        # A translucent marker may come to lie flush with anything.
        steps[at] = max((max(below, default=-1) + 1) % _MOST_MARGINS, geom in translucent)
    return {geom: _MARGIN_M * step for geom, step in zip(order, steps.tolist(), strict=True)}


def uncovered(
    model: mujoco.MjModel, geoms: Sequence[int], kind_of: Callable[[int], object]
) -> list[int]:
    """Leave out each mesh or height field that a later one of the same kind repeats exactly."""
    last = {}
    for geom in geoms:
        place = (model.geom_bodyid[geom], *model.geom_pos[geom], *model.geom_quat[geom])
        shape = (model.geom_type[geom], model.geom_dataid[geom])
        is_mesh = _G(shape[0]) in (_G.mjGEOM_MESH, _G.mjGEOM_HFIELD)
        last[(shape, place, kind_of(geom)) if is_mesh else geom] = geom
    return sorted(last.values())


def grown(mesh: Mesh, margin_m: float) -> Mesh:
    """Move each face outwards by the margin, as nearly as its corners allow."""
    if not margin_m:
        return mesh
    normals = _unit_normals(mesh.vertices[mesh.faces])[:, None]
    squares, sums = np.zeros((len(mesh.vertices), 3, 3)), np.zeros((len(mesh.vertices), 3))
    np.add.at(squares, mesh.faces, normals[..., None] * normals[..., None, :])
    np.add.at(sums, mesh.faces, normals)
    moves = np.linalg.solve(squares + 0.01 * np.eye(3), sums[..., None])[..., 0]
    return Mesh(mesh.vertices + margin_m * moves, mesh.faces, mesh.normals, mesh.uvs)


def _unit_normals(corners: np.ndarray) -> np.ndarray:
    normals = np.cross(*np.diff(corners.astype(float), axis=1).swapaxes(0, 1))
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)


def _flat_faces(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Return (2, faces, 3): a point on each, and its outward normal, in the world's frame."""
    size, mesh, axes = model.geom_size[geom], model.geom_dataid[geom], np.r_[np.eye(3), -np.eye(3)]
    match _G(model.geom_type[geom]):
        case _G.mjGEOM_PLANE:
            points, normals = np.zeros((1, 3)), axes[2:3]
        case _G.mjGEOM_BOX:
            points, normals = axes * size, axes
        case _G.mjGEOM_CYLINDER:
            points, normals = axes[2::3] * size[1], axes[2::3]
        case _G.mjGEOM_MESH if model.mesh_facenum[mesh] <= _SMALL_MESH:
            faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
            corners = model.mesh_vert[model.mesh_vertadr[mesh] + faces]
            points, normals = corners.mean(axis=1), _unit_normals(corners)
        case _:
            return np.zeros((2, 0, 3))
    turn = data.geom_xmat[geom].reshape(3, 3)
    return np.array([points @ turn.T + data.geom_xpos[geom], normals @ turn.T])


def _share_a_plane(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    a, b = np.nonzero(first[1] @ second[1].T > 1 - 1e-8)
    apart = np.einsum("ij,ij->i", first[0, a] - second[0, b], first[1, a])
    return bool((np.abs(apart) < tolerance).any())


def _bounds(
    model: mujoco.MjModel, data: mujoco.MjData, geoms: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    centres, halves = model.geom_aabb[geoms, :3], model.geom_aabb[geoms, 3:]
    planes = model.geom_type[geoms] == _G.mjGEOM_PLANE
    sizes = model.geom_size[geoms][planes]
    centres[planes], halves[planes] = 0.0, np.where(sizes > 0, sizes, 1e3) * (1, 1, 0)
    turns = data.geom_xmat[geoms].reshape(-1, 3, 3)
    middles = data.geom_xpos[geoms] + np.einsum("gij,gj->gi", turns, centres)
    reach = np.einsum("gij,gj->gi", np.abs(turns), halves)
    return middles - reach, middles + reach
