"""A MuJoCo model's visible geoms as the renderer's shapes and instances."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from so101_envs.rendering import coincidence
from so101_envs.rendering.height_fields import height_field_mesh
from so101_envs.scene.colors import geom_rgba
from so101_envs.scene.naming import option_of
from so101_renderers import Mesh, Primitive
from so101_renderers.geometry.shapes import Shape, box_mesh, merge

_G = mujoco.mjtGeom
MESHES = (_G.mjGEOM_MESH, _G.mjGEOM_SDF)
ENDLESS_PLANE_M = 1000.0
_OPAQUE = 0.995  # MuJoCo blends below this alpha


@dataclass(frozen=True)
class Piece:
    """One instance in every world. A triangle's part is its geom's id less `geom`."""

    shape: int
    geom: int
    body: int
    pos: np.ndarray  # in the body's frame
    quat: np.ndarray
    scale: np.ndarray
    others: tuple["Piece", ...] = ()  # in its place, for each later option of a OneOf


def geom_texture(model: mujoco.MjModel, geom: int) -> int:
    material = model.geom_matid[geom]
    if material < 0:
        return -1
    roles = (mujoco.mjtTextureRole.mjTEXROLE_RGB, mujoco.mjtTextureRole.mjTEXROLE_RGBA)
    return next((int(t) for role in roles if (t := model.mat_texid[material, role]) >= 0), -1)


def visible_geoms(
    model: mujoco.MjModel, groups: Collection[int], all_options: bool = False
) -> list[int]:
    """The model's own groups show only the first option of a `OneOf`."""
    return [
        g
        for g in range(model.ngeom)
        if model.geom_group[g] in groups or (all_options and option_of(model.geom(g).name) > 0)
        if geom_rgba(model, g)[3] > 0
    ]


def translucent_geoms(model: mujoco.MjModel, geoms: list[int]) -> set[int]:
    return {geom for geom in geoms if geom_rgba(model, geom)[3] < _OPAQUE}


def make_pieces(
    model: mujoco.MjModel,
    geoms: list[int],
    translucent: Collection[int],
    apart: Sequence[Collection[int]],
) -> tuple[list[Shape], list[Piece]]:
    """The untextured meshes and boxes of a moving or static body become one mesh, with one tree.

    A mesh that several bodies share, each as its only one, is stored once. No piece has geoms
    from both inside and outside any of the sets in `apart`.
    """
    sets = {g: (option_of(model.geom(g).name), *(g in each for each in apart)) for g in geoms}
    geoms = coincidence.uncovered(model, geoms, lambda g: g if g in translucent else sets[g])
    margins = coincidence.margins_m(model, geoms, translucent)
    mergeable, alone = defaultdict(list), []
    for geom in geoms:
        flat_sided = _G(model.geom_type[geom]) in (*MESHES, _G.mjGEOM_BOX)
        if flat_sided and geom_texture(model, geom) < 0:
            mergeable[int(model.geom_bodyid[geom]), sets[geom]].append(geom)
        else:
            alone.append(geom)
    shapes: list[Shape] = []
    pieces = []
    for (body, _), members in mergeable.items():
        if len(members) == 1:
            alone += members
            continue
        parts = [
            (
                geom_mesh(model, g, margins[g]),
                _matrix(model.geom_quat[g]),
                model.geom_pos[g],
                g - members[0],
            )
            for g in members
        ]
        pieces.append(Piece(len(shapes), members[0], body, np.zeros(3), np.eye(4)[0], np.ones(3)))
        shapes.append(merge(parts))
    known: dict[object, int] = {}
    for geom in sorted(alone):
        key, scale = _shape_key(model, geom, margins[geom])
        if key not in known:
            known[key] = len(shapes)
            shapes.append(
                key if isinstance(key, Primitive) else geom_mesh(model, geom, margins[geom])
            )
        body, pos, quat = int(model.geom_bodyid[geom]), model.geom_pos[geom], model.geom_quat[geom]
        if key == Primitive("plane"):
            pos = pos + margins[geom] * _matrix(quat)[:, 2]
        pieces.append(Piece(known[key], geom, body, pos, quat, scale))
    return shapes, _sharing_instances(model, pieces)


def _sharing_instances(model: mujoco.MjModel, pieces: list[Piece]) -> list[Piece]:
    """A OneOf takes as many instances as its largest option. A smaller one repeats its last."""
    by_body: dict[int, dict[int, list[Piece]]] = defaultdict(lambda: defaultdict(list))
    shared: list[Piece] = []
    for piece in pieces:
        option = option_of(model.geom(piece.geom).name)
        (by_body[piece.body][option] if option >= 0 else shared).append(piece)
    for by_option in by_body.values():
        options = [by_option[index] for index in sorted(by_option)]
        for place in range(max(map(len, options))):
            first, *others = (own[min(place, len(own) - 1)] for own in options)
            shared.append(dataclasses.replace(first, others=tuple(others)))
    return shared


def _shape_key(model: mujoco.MjModel, geom: int, margin_m: float) -> tuple[object, np.ndarray]:
    """The geom's primitive, or what identifies its mesh; and its scale."""
    x, y, z = model.geom_size[geom] + margin_m
    key: object
    match _G(model.geom_type[geom]):
        case _G.mjGEOM_PLANE:
            x, y, _ = model.geom_size[geom]
            key, scale = Primitive("plane"), (x or ENDLESS_PLANE_M, y or ENDLESS_PLANE_M, 1.0)
        case _G.mjGEOM_SPHERE:
            key, scale = Primitive("sphere"), (x, x, x)
        case _G.mjGEOM_ELLIPSOID:
            key, scale = Primitive("sphere"), (x, y, z)
        case _G.mjGEOM_CAPSULE:
            key, scale = Primitive("capsule", (y - margin_m) / x), (x, x, x)
        case _G.mjGEOM_CYLINDER:
            key, scale = Primitive("cylinder"), (x, x, y)
        case _G.mjGEOM_BOX:
            key, scale = Primitive("box"), (x, y, z)
        case kind:
            is_textured, scale = geom_texture(model, geom) >= 0, (1, 1, 1)
            key = (kind, int(model.geom_dataid[geom]), is_textured, margin_m)
    return key, np.array(scale, dtype=float)


def geom_mesh(model: mujoco.MjModel, geom: int, margin_m: float = 0.0) -> Mesh:
    """Return a box's, a height field's or a mesh's triangles, grown by the margin."""
    mesh = model.geom_dataid[geom]
    if model.geom_type[geom] == _G.mjGEOM_BOX:
        return box_mesh(model.geom_size[geom] + margin_m)
    if model.geom_type[geom] == _G.mjGEOM_HFIELD:
        return coincidence.grown(height_field_mesh(model, mesh), margin_m)
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    uvs = None
    if model.mesh_texcoordadr[mesh] >= 0 and geom_texture(model, geom) >= 0:
        uvs = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + model.mesh_facetexcoord[faces]]
    return coincidence.grown(Mesh(vertices, model.mesh_face[faces], uvs=uvs), margin_m)


def _matrix(quat: np.ndarray) -> np.ndarray:
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, quat)
    return matrix.reshape(3, 3)
