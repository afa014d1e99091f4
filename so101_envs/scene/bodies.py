"""An object as a MuJoCo body."""

from typing import Any

import mujoco
import numpy as np

from so101_envs.scene.colors import DEFAULT_COLOR, UNSET_RGBA
from so101_envs.scene.hulls import MAX_HULL_VERTICES, SIGNS
from so101_envs.scene.meshes.surfaces import Surface
from so101_envs.scene.naming import option_prefix
from so101_envs.scene.shapes import Collider, Shape

# Stiff enough that a servo at its torque limit presses no finger through an object or the table.
CONTACT: dict[str, Any] = {"solref": (0.006, 1.0), "solimp": (0.95, 0.99, 0.001, 0.5, 2.0)}
# Stated, so that our geoms do not take them from the defaults of a user's MJCF.
CONTACT |= {"margin": 0.0, "gap": 0.0, "adhesion": 0.0, "condim": 3, "material": ""}
_CONTACT_TUNED_FOR_KG = 0.08
# A curved solid's contacts often come and go, so the back ends part unless their force sets in
# gradually. A held one then creeps, by the depth of that onset times stiffness over damping.
_GRASPED_ONSET_M, _GRASPED_SOLREF = 0.0001, (0.006, 5.0)
_HARDEST = 0.999  # a higher impedance is beyond a solver in float32
_SEEN, _UNSEEN, _OTHER_OPTIONS = 0, 3, 4  # geom groups
_SPECK_M = 1e-4
_INERT = {"mass": 0.0, "contype": 0, "conaffinity": 0, "group": _SEEN}


def add_object(
    spec: mujoco.MjSpec, name: str, shape: Shape, xy: tuple[float, float], is_grasped: bool
) -> None:
    """Add a body that stands on the table, with a free joint of the same name.

    A fixed object has the joint too, so that `qpos` holds a world's whole layout.
    """
    body = spec.worldbody.add_body(name=name, pos=(*xy, shape.size_m[2] / 2))
    body.gravcomp = float(shape.object.fixed)
    body.add_freejoint(name=name)
    if shape.options:
        body.simple = False  # another option's centre of mass may be off its middle
    prefix = option_prefix(name, 0) if shape.options else name
    geoms = add_colliders(spec, body, prefix, shape, shape, is_grasped)
    if not shape.has_own_looks:
        _paint(spec, name, geoms, shape)
        if len(geoms) == 1:
            geoms[0].name = name


def add_looks(spec: mujoco.MjSpec, name: str, shape: Shape) -> None:
    """Add what is seen of an object that is not seen as its colliders."""
    if not shape.options:
        _add_seen_geoms(spec, spec.body(name), name, shape)
    for index, option in enumerate(shape.options):
        prefix, seen = option_prefix(name, index), option.drawn_as or option
        for geom in _add_seen_geoms(spec, spec.body(name), prefix, seen):
            geom.group = _OTHER_OPTIONS if index else _SEEN


def add_colliders(
    spec: mujoco.MjSpec,
    body: mujoco.MjsBody,
    prefix: str,
    shape: Shape,
    slot: Shape,
    is_grasped: bool = False,
) -> list[mujoco.MjsGeom]:
    """Add the unseen geoms of one of a `slot`'s choices, which all have as many."""
    common = _contact_of(slot, shape.friction, is_grasped) | {"group": _UNSEEN}
    volume = sum(collider.volume_m3 for collider in shape.colliders)
    geoms = []
    for index, (mesh, collider) in enumerate(padded_colliders(prefix, shape, slot)):
        geom = body.add_geom(
            name=f"{body.name}/collider_{index}",
            mass=shape.mass_kg * (collider.volume_m3 / volume),
            rgba=(*(shape.object.color or DEFAULT_COLOR), 1.0),
            **common | collider.attributes,
        )
        if collider.corners is not None:
            geom.meshname = (spec.mesh(mesh) or add_hull(spec, mesh, collider.corners.ravel())).name
        geoms.append(geom)
    return geoms


def padded_colliders(prefix: str, shape: Shape, slot: Shape) -> list[tuple[str, Collider]]:
    """List its colliders with their meshes' names. Any spare geom is a speck deep inside it."""
    named = [(f"{prefix}/collider_{i}", each) for i, each in enumerate(shape.colliders)]
    inside = max(shape.colliders, key=lambda each: each.volume_m3).points().mean(axis=0)
    speck = Collider(0.0, {"type": mujoco.mjtGeom.mjGEOM_MESH}, inside + SIGNS * _SPECK_M)
    spare = max(len(choice.colliders) for choice in slot.choices) - len(named)
    return named + [(f"{prefix}/speck", speck)] * spare


def _add_seen_geoms(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, prefix: str, shape: Shape
) -> list[mujoco.MjsGeom]:
    if shape.surfaces:
        return [
            _add_surface(spec, body, f"{prefix}/surface_{index}", surface, shape.object.color)
            for index, surface in enumerate(shape.surfaces)
        ]
    geoms = [
        body.add_geom(name=f"{prefix}/surface_{index}", **_INERT | collider.attributes)
        for index, collider in enumerate(shape.colliders)
    ]
    _paint(spec, prefix, geoms, shape)
    return geoms


def _paint(spec: mujoco.MjSpec, name: str, geoms: list[mujoco.MjsGeom], shape: Shape) -> None:
    rgba, material = (*(shape.object.color or DEFAULT_COLOR), 1.0), ""
    if len(geoms) > 1:  # with a material in common, its geoms are randomized as one
        rgba, material = UNSET_RGBA, spec.add_material(name=name, rgba=rgba).name
    for geom in geoms:
        geom.rgba, geom.material, geom.group = rgba, material, _SEEN


def add_hull(spec: mujoco.MjSpec, name: str, coordinates: Any) -> mujoco.MjsMesh:
    mesh = spec.add_mesh(name=name, uservert=coordinates, scale=(1, 1, 1))
    mesh.maxhullvert, mesh.needhull = MAX_HULL_VERTICES, True
    return mesh


def _contact_of(slot: Shape, friction: float, is_grasped: bool) -> dict[str, Any]:
    # MuJoCo's contacts give way in inverse proportion to mass, so a light object needs harder ones.
    lightest_kg = min(shape.mass_kg for shape in slot.choices)
    give = float(np.clip(lightest_kg / _CONTACT_TUNED_FOR_KG, 0.1, 1.0))
    low, high, onset_m, *curve = CONTACT["solimp"]
    low, high, solref = 1 - give * (1 - low), 1 - give * (1 - high), CONTACT["solref"]
    slides = any(shape.object.slides for shape in slot.choices)
    if is_grasped and not slides and slot.ball_m:  # its one point of contact needs no onset
        low, high, solref = _HARDEST, _HARDEST, _GRASPED_SOLREF
    elif is_grasped and not slides and slot.needs_convex_collider:
        low, onset_m, solref = mujoco.mjMINIMP, _GRASPED_ONSET_M, _GRASPED_SOLREF
    elif slides or slot.needs_convex_collider:
        low = mujoco.mjMINIMP
    collides = int(not slot.object.marker)
    # With no friction against turning, a ball would roll for ever, and a mesh that is pinched at
    # two points would spin.
    return CONTACT | {
        "solref": solref,
        "solimp": (low, high, onset_m, *curve),
        "condim": 6 if slot.rolls else 4 if slot.has_hulls and is_grasped else 3,
        "friction": (friction, 0.005, 0.0005 if slot.rolls else 0.0001),
        "contype": collides,
        "conaffinity": collides,
        "priority": 0,
    }


def _add_surface(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, surface: Surface, color: Any
) -> mujoco.MjsGeom:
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
    kind = mujoco.mjtGeom.mjGEOM_MESH
    return body.add_geom(name=name, type=kind, meshname=name, material=name, **_INERT)
