"""The scene without what only the eye sees, for engines that never draw it."""

from pathlib import Path

import mujoco

from so101_envs._support.files import write_atomically
from so101_envs.scene.build import Scene


def strip_visuals(scene: Scene) -> mujoco.MjSpec:
    """It moves exactly as the scene does, but its geoms have other ids."""
    spec = scene.spec.copy()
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
    for sensor in spec.sensors:
        spec.delete(sensor)
    for geom in spec.geoms:
        geom.priority += 1  # some engines read it as unsigned
    spec.keys[0].qpos, spec.keys[0].ctrl = scene.model.key_qpos[0], scene.model.key_ctrl[0]
    text = spec.to_xml()
    # A default that no geom follows now; and what MuJoCo 3 rejects, though servos imply it.
    for attribute in (' priority="-1"', ' input="pos"'):
        text = text.replace(attribute, "")
    with write_atomically(path) as file:
        file.write(text.encode())
