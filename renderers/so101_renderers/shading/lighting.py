"""Blinn-Phong lighting, with the terms and order of OpenGL's fixed pipeline."""

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import is_blocked
from so101_renderers.contents import Contents, Ray
from so101_renderers.intrinsics import FAR, as_int, inverse_root, load4, xyz
from so101_renderers.shading.lamps import (
    AIM,
    AMBIENT,
    DIFFUSE,
    FALLOFF,
    LAMP_QUADS,
    PLACE,
    SPECULAR,
)
from so101_renderers.shading.looks import DIRECTIONAL, HEADLIGHT
from so101_renderers.shading.surface import Surface

_SHADOW_LIFT_M = 2e-4  # keeps a surface from shadowing itself


@wp.struct
class _Arrival:
    towards: wp.vec3  # the light
    distance: float
    strength: float


@wp.func
def _arrival(lamps: wp.array[wp.vec4], at: int, point: wp.vec3, back: wp.vec3) -> _Arrival:
    place, aim = load4(lamps, at + PLACE), load4(lamps, at + AIM)
    kind = as_int(place[3])
    if kind == DIRECTIONAL or kind == HEADLIGHT:
        return _Arrival(wp.where(kind == HEADLIGHT, back, -xyz(aim)), FAR, 1.0)
    offset, falloff = xyz(place) - point, load4(lamps, at + FALLOFF)
    squared = wp.max(wp.length_sq(offset), 1e-18)
    inverse = inverse_root(squared)
    towards, distance = offset * inverse, squared * inverse
    cosine = -wp.dot(towards, xyz(aim))
    strength = wp.pow(wp.max(cosine, 1e-9), falloff[3])
    strength /= wp.dot(xyz(falloff), wp.vec3(1.0, distance, squared))
    return _Arrival(towards, distance, wp.where(cosine >= aim[3], strength, 0.0))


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
    highlight, shininess = wp.vec3(), float(scene.materials[looks, material].shininess)
    for light in range(scene.lights.shape[1]):
        at = LAMP_QUADS * (looks * scene.lights.shape[1] + light)
        arrival, ambient = (
            _arrival(scene.lamps, at, surface.point, back),
            load4(scene.lamps, at + AMBIENT),
        )
        diffuse += arrival.strength * xyz(ambient)
        facing = wp.dot(surface.normal, arrival.towards)
        lit = facing > 0.0 and arrival.strength > 0.0
        if shadows and lit and ambient[3] > 0.0:
            ray = Ray(surface.point + _SHADOW_LIFT_M * surface.facet, arrival.towards)
            lit = not is_blocked(scene, tree, world, ray, arrival.distance)
        if lit:
            diffuse += arrival.strength * facing * xyz(load4(scene.lamps, at + DIFFUSE))
            between = arrival.towards + to_eye
            mirror = wp.dot(surface.normal, between) * inverse_root(wp.length_sq(between) + 1e-18)
            glint = wp.pow(wp.max(mirror, 1e-9), shininess)
            highlight += arrival.strength * glint * xyz(load4(scene.lamps, at + SPECULAR))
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
