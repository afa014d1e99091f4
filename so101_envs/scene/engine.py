"""The scene as a physics engine runs it.

There a fixed object is a mocap body. Such objects come last in the scene's `qpos`, so the engine's
`qpos` is the beginning of the scene's, and the rest of the scene's is the mocap poses.
"""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from so101_envs._support.files import write_atomically
from so101_envs.scene.bodies import add_hull, padded_colliders
from so101_envs.scene.build import Scene
from so101_envs.scene.naming import option_prefix

# An engine cannot scale a mesh in each world, but it can give each another mesh.
MESH_SCALES = np.linspace(0.5, 1.5, 41)


def engine_model(scene: Scene, *, sensors: bool, resizable: bool = False) -> mujoco.MjModel:
    """Compile a model whose geoms have the scene's ids.

    If it is `resizable`, each hull of an object has a copy at each of `MESH_SCALES`.
    """
    model = _compile(_engine_spec(scene, scene.spec), scene, resizable)
    if not sensors:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
    return model


def lean_model(scene: Scene, *, resizable: bool = False) -> mujoco.MjModel:
    """Compile `engine_model` without what only the eye sees, so its geoms have other ids."""
    return _compile(strip_visuals(scene), scene, resizable)


def set_qpos(data: Any, qpos: np.ndarray) -> None:
    """Write rows of the scene's `qpos` into an engine's MjData, or its mujoco.batch.Batch."""
    own = data.qpos
    own[:] = qpos[..., : own.shape[-1]]
    if fixed := (qpos.shape[-1] - own.shape[-1]) // 7:
        poses = qpos[..., own.shape[-1] :].reshape(*qpos.shape[:-1], fixed, 7)
        data.mocap_pos[..., -fixed:, :] = poses[..., :3]
        data.mocap_quat[..., -fixed:, :] = poses[..., 3:]


def scaled_hull_name(mesh: str, level: int) -> str:
    return f"{mesh}@{level}"


def _hulls_of(scene: Scene) -> dict[str, np.ndarray]:
    """Give the corners of every hull that an object may collide as, by its mesh's name."""
    return {
        mesh: collider.corners.ravel()
        for name, slot in scene.shapes.items()
        for index, shape in enumerate(() if slot.object.marker else slot.choices)
        for mesh, collider in padded_colliders(
            option_prefix(name, index) if slot.options else name, shape, slot
        )
        if collider.corners is not None
    }


def _engine_spec(scene: Scene, original: mujoco.MjSpec) -> mujoco.MjSpec:
    spec = original.copy()
    for name, shape in scene.shapes.items():
        if shape.object.fixed:
            spec.delete(spec.joint(name))
            spec.body(name).mocap, spec.body(name).gravcomp = True, 0.0
    for key in spec.keys:
        spec.delete(key)
    width = scene.model.nq - 7 * (len(scene.shapes) - len(scene.free_objects))
    home = scene.model.key(0)
    spec.add_key(name=home.name, qpos=home.qpos[:width], ctrl=home.ctrl)
    return spec


def _compile(spec: mujoco.MjSpec, scene: Scene, resizable: bool) -> mujoco.MjModel:
    hulls = _hulls_of(scene)
    for name in sorted(hulls.keys() - {mesh.name for mesh in spec.meshes}):
        add_hull(spec, name, hulls[name])
    levels = list(enumerate(MESH_SCALES)) if resizable else []
    copies = {scaled_hull_name(mesh, i): (mesh, x) for mesh in hulls for i, x in levels}
    for name, (mesh, _) in copies.items():
        add_hull(spec, name, hulls[mesh])
    model = spec.compile()
    for name in (name for name, shape in scene.shapes.items() if shape.options):
        # MuJoCo's shortcuts hold for the first option alone.
        body = model.body(name).id
        model.body_bvhadr[body], model.body_sameframe[body] = -1, 0
        model.geom_sameframe[model.geom_bodyid == body] = 0
    # Scaled only now, since the compiler could choose other principal axes for a scaled copy.
    for name, (_, scale) in copies.items():
        mesh = model.mesh(name)
        model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]] *= scale
        if (first := model.mesh_hullvertadr[mesh.id]) >= 0:  # the collider's own copy of them
            blocks = model.mesh_hullblk[first:][: model.mesh_graph[mesh.graphadr[0]]]
            model.mesh_hulledge_vert[blocks.min() : blocks.max()] *= scale
    return model


def strip_visuals(scene: Scene) -> mujoco.MjSpec:
    """Make the engine's spec without what only the eye sees. It moves exactly as the whole does."""
    spec = _engine_spec(scene, scene.bare_spec)
    for geom in spec.geoms:
        # With no name, no pair, tendon or sensor can refer to it.
        acts = geom.name or geom.contype or geom.conaffinity or geom.fluid_ellipsoid
        if not acts and geom.parent.explicitinertial and spec.compiler.inertiafromgeom != 1:
            spec.delete(geom)
    worn = {geom.meshname for geom in spec.geoms} | {sensor.objname for sensor in spec.sensors}
    unworn = [mesh for mesh in spec.meshes if (mesh.name or Path(mesh.file).stem) not in worn]
    for element in (*unworn, spec.texture("sky")):
        spec.delete(element)
    return spec


def export_mjcf(scene: Scene, path: Path) -> None:
    """Write the scene in a form that other engines read, without the task's sensors."""
    spec = strip_visuals(scene)
    spec.meshdir = str(Path(spec.modelfiledir) / spec.meshdir)
    for element in (*spec.sensors, *spec.texts):
        spec.delete(element)
    for geom in spec.geoms:
        geom.priority += 1  # some engines read it as unsigned
    text = spec.to_xml()
    # A default that no geom follows now; and what MuJoCo 3 rejects, though servos imply it.
    for attribute in (' priority="-1"', ' input="pos"'):
        text = text.replace(attribute, "")
    with write_atomically(path) as file:
        file.write(text.encode())
