"""An object as a MuJoCo body."""

from typing import Any

import mujoco
import numpy as np

from so101_envs.scene.meshes import MAX_HULL_VERTICES, Surface
from so101_envs.scene.shapes import Shape

DEFAULT_COLOR = (0.85, 0.45, 0.1)
# Stiff enough that a servo at its torque limit presses no finger through an object or the table.
CONTACT: dict[str, Any] = {"solref": (0.006, 1.0), "solimp": (0.95, 0.99, 0.001, 0.5, 2.0)}
# Stated, so that our geoms do not take them from the defaults of a user's MJCF.
CONTACT |= {"margin": 0.0, "gap": 0.0, "adhesion": 0.0, "condim": 3, "material": ""}
_CONTACT_TUNED_FOR_KG = 0.08
_SEEN, _UNSEEN = 0, 3  # geom groups


def add_object(spec: mujoco.MjSpec, name: str, shape: Shape, xy: tuple[float, float]) -> None:
    """Add a body that stands on the table, with a free joint of the same name.

    A fixed object has the joint too, so that `qpos` holds a world's whole layout.
    """
    item = shape.object
    body = spec.worldbody.add_body(name=name, pos=(*xy, shape.size_m[2] / 2))
    body.gravcomp = float(item.fixed)
    body.add_freejoint(name=name)
    rgba = (*(item.color or DEFAULT_COLOR), 1.0)
    common = _contact_of(shape) | {"group": _UNSEEN if shape.surfaces else _SEEN}
    if len(shape.colliders) == 1 or shape.surfaces:
        common["rgba"] = rgba
    else:  # with a material in common, its geoms are randomized as one
        common["material"] = spec.add_material(name=name, rgba=rgba).name
    volume = sum(collider.volume_m3 for collider in shape.colliders)
    for index, collider in enumerate(shape.colliders):
        alone = len(shape.colliders) == 1 and not shape.surfaces
        geom = body.add_geom(
            name=name if alone else f"{name}/collider_{index}",
            mass=shape.mass_kg * (collider.volume_m3 / volume),
            **common | collider.attributes,
        )
        if collider.corners is not None:
            geom.meshname = add_hull(spec, geom.name, collider.corners.ravel()).name
    for index, surface in enumerate(shape.surfaces):
        _add_surface(spec, body, f"{name}/surface_{index}", surface, item.color)


def add_hull(spec: mujoco.MjSpec, name: str, coordinates: Any) -> mujoco.MjsMesh:
    mesh = spec.add_mesh(name=name, uservert=coordinates, scale=(1, 1, 1))
    mesh.maxhullvert, mesh.needhull = MAX_HULL_VERTICES, True
    return mesh


def _contact_of(shape: Shape) -> dict[str, Any]:
    # MuJoCo's contacts give way in inverse proportion to mass, so a light object needs harder ones.
    give = float(np.clip(shape.mass_kg / _CONTACT_TUNED_FOR_KG, 0.1, 1.0))
    low, high, *rest = CONTACT["solimp"]
    # A contact that starts at full force makes the back ends part where it often comes and goes.
    gradual = shape.object.slides or shape.needs_convex_collider
    onset = mujoco.mjMINIMP if gradual else 1 - give * (1 - low)
    collides = int(not shape.object.marker)
    return CONTACT | {
        "solimp": (onset, 1 - give * (1 - high), *rest),
        # With no friction against turning, a ball would spin in the grasp and roll for ever.
        "condim": 6 if shape.rolls else 3,
        "friction": (shape.friction, 0.005, 0.0005 if shape.rolls else 0.0001),
        "contype": collides,
        "conaffinity": collides,
        "priority": 0,
    }


def _add_surface(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, surface: Surface, color: Any
) -> None:
    vertices = surface.vertices
    mesh = spec.add_mesh(
        name=name,
        uservert=np.pad(vertices, ((0, max(4 - len(vertices), 0)), (0, 0))).ravel(),
        userface=surface.faces.ravel(),
        scale=(1, 1, 1),
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,  # it need not be closed
    )
    material = spec.add_material(name=name, rgba=(*(color or surface.color or DEFAULT_COLOR), 1))
    if color is None and surface.image is not None and surface.uvs is not None:
        height, width, _ = surface.image.shape
        texture = spec.add_texture(
            name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=width, height=height, nchannel=3
        )
        texture.data = surface.image.tobytes()
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        mesh.usertexcoord, mesh.userfacetexcoord = surface.uvs.ravel(), surface.faces.ravel()
    body.add_geom(
        name=name,
        type=mujoco.mjtGeom.mjGEOM_MESH,
        meshname=name,
        material=name,
        mass=0.0,
        contype=0,
        conaffinity=0,
        group=_SEEN,
    )
