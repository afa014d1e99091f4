"""What each option of a `OneOf` makes of its body and its colliders, in an engine's model."""

from dataclasses import dataclass

import mujoco
import numpy as np

from so101_envs.scene.bodies import add_colliders
from so101_envs.scene.build import Scene
from so101_envs.scene.naming import option_prefix

_OF_GEOMS = ("geom_size", "geom_pos", "geom_quat", "geom_aabb", "geom_rbound", "geom_friction")
_OF_BODY = (
    *("body_mass", "body_subtreemass", "body_inertia"),
    *("body_ipos", "body_iquat", "body_invweight0"),
)
_OF_DOFS = ("dof_M0", "dof_invweight0")


@dataclass(frozen=True)
class Option:
    """One option of the object `name`.

    Attributes:
        fields: Whole fields of the engine's model, as they are with this option.
        meshes: The name of each collider's mesh, if they are hulls.
        alone, colliders: A model with only this option in it, and its real colliders' ids there.
    """

    name: str
    index: int
    fields: dict[str, np.ndarray]
    meshes: list[str]
    alone: mujoco.MjModel
    colliders: range


def colliders_of(model: mujoco.MjModel, name: str) -> np.ndarray:
    return np.flatnonzero((model.geom_bodyid == model.body(name).id) & (model.geom_contype != 0))


def options_of(scene: Scene, model: mujoco.MjModel) -> list[Option]:
    """List the options of all that collides. MuJoCo's compiler works each one's numbers out."""
    found = []
    for name, slot in scene.shapes.items():
        for index, shape in enumerate(() if slot.object.marker else slot.options):
            spec = mujoco.MjSpec()
            body = spec.worldbody.add_body(name=name)
            body.add_freejoint()
            add_colliders(spec, body, option_prefix(name, index), shape, slot)
            alone = spec.compile()
            places = dict.fromkeys(_OF_GEOMS, colliders_of(model, name))
            places |= dict.fromkeys(_OF_BODY, model.body(name).id)
            if not slot.object.fixed:
                places |= dict.fromkeys(_OF_DOFS, model.joint(name).dofadr[0] + np.arange(6))
            fields = {field: getattr(model, field).copy() for field in places}
            for field, where in places.items():
                own = getattr(alone, field)
                fields[field][where] = own[1] if field in _OF_BODY else own
            meshes = [geom.meshname for geom in spec.geoms if geom.meshname]
            found.append(Option(name, index, fields, meshes, alone, range(len(shape.colliders))))
    return found
