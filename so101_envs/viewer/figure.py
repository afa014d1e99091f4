"""The model as meshes in viser's scene."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
import trimesh

from so101_envs.rendering.geoms import geom_mesh, geom_texture, visible_geoms
from so101_envs.scene.build import Scene
from so101_envs.scene.colors import geom_rgba
from so101_envs.scene.hulls import hull_of
from so101_envs.scene.naming import option_of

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


@dataclass(frozen=True)
class Part:
    """A mesh in a body's frame. It is shown with one option of a `OneOf`, or with -1 always."""

    body: int
    option: int
    colour: tuple[int, ...]
    mesh: trimesh.Trimesh


def _mean_texel(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """The page shows no textures, so a scan has the mean colour of its vertices."""
    texture = geom_texture(model, geom)
    is_mapped = texture >= 0 and model.geom_type[geom] == _G.mjGEOM_MESH
    if not is_mapped or (uvs := geom_mesh(model, geom).uvs) is None:
        return np.full(3, 255)
    image = model.tex(texture).data
    columns, rows = (uvs.reshape(-1, 2) % 1 * (np.array(image.shape[1::-1]) - 1)).astype(int).T
    return np.resize(image[rows, columns].mean(axis=0), 3)


def _part(model: mujoco.MjModel, geom: int, hull: bool) -> Part | None:
    if (mesh := _local_mesh(model, geom, hull)) is None:
        return None
    placed = trimesh.transformations.quaternion_matrix(model.geom_quat[geom])
    placed[:3, 3] = model.geom_pos[geom]
    colour = tuple((geom_rgba(model, geom)[:3] * _mean_texel(model, geom)).astype(int).tolist())
    body, option = int(model.geom_bodyid[geom]), option_of(model.geom(geom).name)
    return Part(body, option, colour, mesh.apply_transform(placed))


def seen_parts(model: mujoco.MjModel) -> list[Part]:
    geoms = visible_geoms(model, (0, 1, 2), all_options=True)
    return [part for geom in geoms if (part := _part(model, geom, hull=False))]


def colliding_parts(scene: Scene) -> list[Part]:
    model, parts = scene.model, []
    varied = {model.body(name).id: slot for name, slot in scene.shapes.items() if slot.options}
    for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist():
        if model.geom_bodyid[geom] not in varied and (part := _part(model, geom, hull=True)):
            parts.append(part)
    for body, slot in varied.items():
        for option, shape in enumerate(() if slot.object.marker else slot.options):
            hulls = (hull_of(collider.points()) for collider in shape.colliders)
            parts += [Part(body, option, (), trimesh.Trimesh(*hull)) for hull in hulls]
    return parts


def _swollen(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """Grow a translucent mesh, which would flicker wherever it lay on something solid."""
    middle, size = mesh.bounds.mean(0), np.maximum(mesh.extents, 1e-6)
    vertices = middle + (mesh.vertices - middle) * (1 + _SWELL_M / size)
    return trimesh.Trimesh(vertices, mesh.faces, process=False)


class Figure:
    """Some parts, in a frame for each body. With a `colour`, they are translucent."""

    def __init__(self, scene: Any, name: str, parts: list[Part], colour: Any = None) -> None:
        self.root = scene.add_frame(name, show_axes=False)
        groups: dict[tuple[int, int, Any], list[trimesh.Trimesh]] = defaultdict(list)
        for part in parts:
            mesh = _swollen(part.mesh) if colour else part.mesh
            groups[part.body, part.option, colour or part.colour].append(mesh)
        self._meshes = defaultdict(list)
        bodies = {part.body for part in parts}
        self._frames = {body: scene.add_frame(f"{name}/{body}", show_axes=False) for body in bodies}
        for index, ((body, option, tint), meshes) in enumerate(groups.items()):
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
                visible=option <= 0,
            )
            self._meshes[body].append((option, handle))

    def pose(self, data: mujoco.MjData, objects: dict[int, tuple[int, float]]) -> None:
        """`objects` has the option and the scale of each object's body."""
        self.root.visible = True
        for body, frame in self._frames.items():
            frame.position, frame.wxyz = data.xpos[body].copy(), data.xquat[body].copy()
        for body, (chosen, scale) in objects.items():
            for option, mesh in self._meshes[body]:
                mesh.scale, mesh.visible = scale, option in (-1, chosen)
