"""The MJCF of one rigid object: what is seen of it, its convex pieces and its mass."""

from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

from so101_envs.scene.colors import geom_rgba
from so101_envs.scene.hulls import hull_of, primitive_points
from so101_envs.scene.meshes.files import check_triangles
from so101_envs.scene.meshes.surfaces import Surface, shrunk

_G = mujoco.mjtGeom
_HIDDEN = 3  # MuJoCo does not show this group, or later ones


def read_mjcf(path: Path) -> tuple[list[Surface], list[np.ndarray], float | None]:
    """Give its surfaces, each collider's points, and its mass if it states one."""
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        model = spec.compile()
    except ValueError as error:
        raise ValueError(f"cannot read the MJCF {path}: {error}") from error
    # In a file that has bodies, the world's own geoms are scenery.
    geoms = np.flatnonzero((model.geom_bodyid > 0) | (model.nbody == 1)).tolist()
    roots = set(model.body_rootid[model.geom_bodyid[geoms]])
    if len(roots) != 1 or (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE).any():
        raise ValueError(
            f"the MJCF {path} must hold one rigid object, with no joint but a free one"
        )
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    surfaces = {geom: _surface(path, model, data, geom) for geom in geoms}
    colliding = [geom for geom in geoms if model.geom_contype[geom] | model.geom_conaffinity[geom]]
    shown = [geom for geom in geoms if geom not in colliding and model.geom_group[geom] < _HIDDEN]
    seen = [surfaces[geom] for geom in shown or colliding]
    check_triangles(path, sum(len(surface.faces) for surface in seen))
    stated = [body.mass for body in spec.bodies if body.explicitinertial]
    stated += [g.mass for g in spec.geoms if g.mass > 0 and not g.parent.explicitinertial]
    mass_kg = sum(stated) or None
    return seen, [surfaces[geom].vertices for geom in colliding], mass_kg


def _surface(path: Path, model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Surface:
    kind, material = _G(model.geom_type[geom]), model.geom_matid[geom]
    color = tuple(geom_rgba(model, geom)[:3].tolist())
    image = uvs = None
    if kind == _G.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        rows = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        faces = model.mesh_face[rows].copy()
        role = mujoco.mjtTextureRole.mjTEXROLE_RGB
        texture = model.mat_texid[material, role] if material >= 0 else -1
        if texture >= 0 and model.mesh_texcoordadr[mesh] >= 0:
            pairs = np.column_stack([faces.ravel(), model.mesh_facetexcoord[rows].ravel()])
            pairs, faces = np.unique(pairs, axis=0, return_inverse=True)
            vertices, faces = vertices[pairs[:, 0]], faces.reshape(-1, 3)
            uvs = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + pairs[:, 1]]
            image = shrunk(Image.fromarray(model.tex(texture).data.squeeze()))
    elif _G.mjGEOM_SPHERE.value <= kind.value <= _G.mjGEOM_BOX.value:
        vertices, faces = hull_of(primitive_points(kind, model.geom_size[geom]))
    else:
        name = kind.name.removeprefix("mjGEOM_").lower()
        raise ValueError(f"the MJCF {path} has a geom of type {name}, which an object cannot have")
    vertices = vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
    return Surface(vertices, faces, color, image, uvs)
