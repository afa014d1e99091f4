"""The model as meshes in viser's scene."""

from collections import defaultdict
from typing import Any

import mujoco
import numpy as np
import trimesh

from so101_envs.rendering.geoms import geom_mesh, geom_rgba, visible_geoms

_G = mujoco.mjtGeom
_SWELL_M = 0.0008
_SMOOTH = (_G.mjGEOM_SPHERE, _G.mjGEOM_ELLIPSOID)


def _local_mesh(model: mujoco.MjModel, geom: int, hull: bool) -> trimesh.Trimesh | None:
    kind, size = _G(model.geom_type[geom]), model.geom_size[geom]
    if kind in _SMOOTH:
        return trimesh.creation.icosphere(2).apply_scale(
            size if kind == _G.mjGEOM_ELLIPSOID else size[0]
        )
    if kind == _G.mjGEOM_CAPSULE:
        return trimesh.creation.capsule(2 * size[1], size[0], count=(16, 16))
    if kind == _G.mjGEOM_CYLINDER:
        return trimesh.creation.cylinder(size[0], 2 * size[1])
    if kind not in (_G.mjGEOM_BOX, _G.mjGEOM_MESH):
        return None
    found = geom_mesh(model, geom)
    mesh = trimesh.Trimesh(found.vertices, found.faces, process=False)
    return mesh.convex_hull if hull else mesh


class Figure:
    """Some geoms, in a frame for each body. With a `colour`, they are translucent."""

    def __init__(
        self,
        scene: Any,
        name: str,
        model: mujoco.MjModel,
        geoms: list[int],
        colour: Any = None,
        hull: bool = False,
    ) -> None:
        self.root = scene.add_frame(name, show_axes=False)
        groups: dict[tuple[int, Any], list[trimesh.Trimesh]] = defaultdict(list)
        for geom in geoms:
            if (mesh := _local_mesh(model, geom, hull)) is not None:
                if colour:  # or it would flicker wherever it lies on something solid
                    middle, size = mesh.bounds.mean(0), np.maximum(mesh.extents, 1e-6)
                    mesh.vertices = middle + (mesh.vertices - middle) * (1 + _SWELL_M / size)
                placed = trimesh.transformations.quaternion_matrix(model.geom_quat[geom])
                placed[:3, 3] = model.geom_pos[geom]
                own = tuple((255 * geom_rgba(model, geom)[:3]).astype(int).tolist())
                groups[int(model.geom_bodyid[geom]), colour or own].append(
                    mesh.apply_transform(placed)
                )
        self._meshes = defaultdict(list)
        self._frames = {
            body: scene.add_frame(f"{name}/{body}", show_axes=False) for body, _ in groups
        }
        for index, ((body, tint), meshes) in enumerate(groups.items()):
            whole = trimesh.util.concatenate(meshes)
            handle = scene.add_mesh_simple(
                f"{name}/{body}/{index}",
                whole.vertices,
                whole.faces,
                color=tint,
                opacity=0.35 if colour else None,
                flat_shading=True,
                cast_shadow=not colour,
                scale=1.0,
            )
            self._meshes[body].append(handle)

    def pose(self, data: mujoco.MjData, scales: dict[int, float]) -> None:
        self.root.visible = True
        for body, frame in self._frames.items():
            frame.position, frame.wxyz = data.xpos[body].copy(), data.xquat[body].copy()
        for body, scale in scales.items():
            for mesh in self._meshes[body]:
                mesh.scale = scale


def seen_geoms(model: mujoco.MjModel) -> list[int]:
    return visible_geoms(model, (0, 1, 2))


def colliding_geoms(model: mujoco.MjModel) -> list[int]:
    return np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
