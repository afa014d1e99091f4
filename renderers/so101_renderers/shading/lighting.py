"""Blinn-Phong lighting, with the terms and order of OpenGL's fixed pipeline."""

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import is_blocked
from so101_renderers.contents import Contents, Ray
from so101_renderers.intrinsics import FAR
from so101_renderers.shading.looks import DIRECTIONAL, HEADLIGHT, SPOT
from so101_renderers.shading.surface import Surface

_SHADOW_LIFT_M = 2e-4  # keeps a surface from shadowing itself


@wp.struct
class _Arrival:
    towards: wp.vec3  # the light
    distance: float
    strength: float


@wp.func
def _arrival(scene: Contents, looks: int, light: int, point: wp.vec3, back: wp.vec3) -> _Arrival:
    kind = scene.lights[looks, light].kind
    arrival = _Arrival()
    arrival.towards = back
    arrival.distance = FAR
    arrival.strength = 1.0
    if kind == DIRECTIONAL:
        arrival.towards = -scene.lights[looks, light].direction
    elif kind != HEADLIGHT:
        row = scene.lights[looks, light]
        offset = row.position - point
        distance = wp.max(wp.length(offset), 1e-9)
        arrival.towards = offset / distance
        arrival.distance = distance
        arrival.strength = 1.0 / wp.dot(
            row.attenuation, wp.vec3(1.0, distance, distance * distance)
        )
        if kind == SPOT:
            cosine = -wp.dot(arrival.towards, row.direction)
            fade = wp.pow(wp.max(cosine, 1e-9), row.exponent)
            arrival.strength = wp.where(cosine >= row.cos_cutoff, arrival.strength * fade, 0.0)
    return arrival


@wp.func
def light_surface(
    scene: Contents,
    tree: TopLevel,
    world: int,
    looks: int,
    material: int,
    surface: Surface,
    to_eye: wp.vec3,
    back: wp.vec3,
    shadows: bool,
) -> wp.vec3:
    """The surface's colour before any texture. `back` is the view's +z axis."""
    diffuse = wp.vec3(scene.materials[looks, material].emission)
    highlight = wp.vec3()
    for light in range(scene.lights.shape[1]):
        arrival = _arrival(scene, looks, light, surface.point, back)
        diffuse += arrival.strength * scene.lights[looks, light].ambient
        facing = wp.dot(surface.normal, arrival.towards)
        lit = facing > 0.0 and arrival.strength > 0.0
        if shadows and lit:
            row = scene.lights[looks, light]
            if row.casts_shadow != 0 and row.kind != HEADLIGHT:
                ray = Ray(surface.point + _SHADOW_LIFT_M * surface.facet, arrival.towards)
                lit = not is_blocked(scene, tree, world, ray, arrival.distance)
        if lit:
            diffuse += arrival.strength * facing * scene.lights[looks, light].diffuse
            mirror = wp.dot(surface.normal, wp.normalize(arrival.towards + to_eye))
            glint = wp.pow(wp.max(mirror, 1e-9), scene.materials[looks, material].shininess)
            highlight += arrival.strength * glint * scene.lights[looks, light].specular
    own, metallic = (
        scene.materials[looks, material].color,
        scene.materials[looks, material].metallic,
    )
    highlight *= scene.materials[looks, material].specular
    if metallic > 0.0:
        upwards = 2.0 * wp.dot(surface.normal, to_eye) * surface.normal[2] - to_eye[2]
        mirrored = 0.2 + wp.smoothstep(-0.2, 0.6, upwards)
        diffuse *= wp.lerp(1.0, mirrored, metallic)
        highlight = wp.lerp(highlight, 2.0 * wp.cw_mul(highlight, own), metallic)
    return wp.min(wp.cw_mul(diffuse, own) + highlight, wp.vec3(1.0))
