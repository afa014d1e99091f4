"""Blinn-Phong lighting, with the terms and order of OpenGL's fixed pipeline."""

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import is_blocked
from so101_renderers.contents import Contents, Ray
from so101_renderers.intrinsics import inverse_root, load4, xyz
from so101_renderers.shading.lamps import (
    AMBIENT,
    DIFFUSE,
    LAMP_QUADS,
    SPECULAR,
    Arrival,
    arrival_from,
    casts_shadow,
    is_headlight,
)
from so101_renderers.shading.probes import UNKNOWN, Nearby, borrowed_share, borrowed_surroundings
from so101_renderers.shading.soft import (
    as_photographed,
    lamp_share,
    surrounding_light,
    surroundings_at,
)
from so101_renderers.shading.surface import Surface

_SHADOW_LIFT_M = 2e-4  # keeps a surface from shadowing itself


@wp.struct
class Viewpoint:
    world: int
    looks: int  # the world's row of materials and lights
    to_eye: wp.vec3
    back: wp.vec3  # the view's +z axis
    noise: wp.vec2  # for soft lighting
    nearby: Nearby


@wp.struct
class Lit:
    diffuse: wp.vec3
    highlight: wp.vec3


@wp.func
def lifted(surface: Surface) -> wp.vec3:
    return surface.point + _SHADOW_LIFT_M * surface.facet


@wp.func
def lamp_seen(
    scene: Contents, tree: TopLevel, view: Viewpoint, surface: Surface, arrival: Arrival, soft: bool
) -> float:
    """Trace rays to find how much of a lamp a surface sees."""
    ray = Ray(lifted(surface), arrival.towards)
    if soft:
        return lamp_share(scene, tree, view.world, ray, arrival.distance, view.noise)
    return wp.where(is_blocked(scene, tree, view.world, ray, arrival.distance), 0.0, 1.0)


@wp.func
def gather_light(
    scene: Contents,
    tree: TopLevel,
    view: Viewpoint,
    surface: Surface,
    emission: float,
    shininess: float,
    shadows: bool,
    soft: bool,
) -> Lit:
    """Sum the lights. If `soft`, the ambient light and the headlight come from all round."""
    diffuse, highlight = wp.vec3(emission), wp.vec3()
    facing_eye = wp.dot(surface.normal, view.to_eye)
    for light in range(scene.lights.shape[1]):
        at = LAMP_QUADS * (view.looks * scene.lights.shape[1] + light)
        arrival = arrival_from(scene.lamps, at, surface.point, view.back)
        strength = float(arrival.strength)
        if not soft:
            diffuse += strength * xyz(load4(scene.lamps, at + AMBIENT))
        elif is_headlight(scene.lamps, at):
            strength = 0.0
        facing = wp.dot(surface.normal, arrival.towards)
        strength = wp.where(facing > 0.0, strength, 0.0)
        if shadows and strength > 0.0 and casts_shadow(scene.lamps, at):
            share = borrowed_share(view.nearby, light, soft)
            if share == UNKNOWN:
                share = lamp_seen(scene, tree, view, surface, arrival, soft)
            strength *= share
        diffuse += strength * facing * xyz(load4(scene.lamps, at + DIFFUSE))
        between = arrival.towards + view.to_eye
        mirror = (facing + facing_eye) * inverse_root(wp.max(wp.length_sq(between), 1e-18))
        glint = wp.pow(wp.clamp(mirror, 1e-9, 1.0), shininess)
        highlight += strength * glint * xyz(load4(scene.lamps, at + SPECULAR))
    if soft:
        surroundings = surroundings_at(scene, view.looks, surface.point)
        if shadows and view.nearby.is_usable:
            surroundings = borrowed_surroundings(view.nearby)
        elif shadows:
            outwards = Ray(lifted(surface), surface.facet)
            surroundings = surrounding_light(
                scene, tree, view.world, view.looks, outwards, surroundings, view.noise
            )
        diffuse = as_photographed(diffuse + surroundings)
    return Lit(diffuse, highlight)


@wp.func
def light_surface(
    scene: Contents,
    tree: TopLevel,
    view: Viewpoint,
    material: int,
    surface: Surface,
    shadows: bool,
    soft: bool,
) -> wp.vec3:
    """Return the surface's colour before any texture."""
    rows, looks = scene.materials, view.looks
    emission, shininess = (
        float(rows[looks, material].emission),
        float(rows[looks, material].shininess),
    )
    lit = gather_light(scene, tree, view, surface, emission, shininess, shadows, soft)
    own, metallic = rows[looks, material].color, rows[looks, material].metallic
    diffuse = wp.vec3(lit.diffuse)
    highlight = lit.highlight * rows[looks, material].specular
    if metallic > 0.0:
        upwards = 2.0 * wp.dot(surface.normal, view.to_eye) * surface.normal[2] - view.to_eye[2]
        mirrored = 0.2 + wp.smoothstep(-0.2, 0.6, upwards)
        diffuse *= wp.lerp(1.0, mirrored, metallic)
        highlight = wp.lerp(highlight, 2.0 * wp.cw_mul(highlight, own), metallic)
    return wp.min(wp.cw_mul(diffuse, own) + highlight, wp.vec3(1.0))


@wp.func
def shadow_on(
    scene: Contents, tree: TopLevel, view: Viewpoint, surface: Surface, soft: bool
) -> wp.vec3:
    """Return the factor by which shadows darken a surface."""
    shaded = gather_light(scene, tree, view, surface, 0.0, 1.0, True, soft).diffuse
    unshaded = gather_light(scene, tree, view, surface, 0.0, 1.0, False, soft).diffuse
    tiny = wp.vec3(1e-6)
    return wp.min(wp.cw_div(shaded + tiny, unshaded + tiny), wp.vec3(1.0))
