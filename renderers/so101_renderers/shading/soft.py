"""Soft lighting: lamps that have a size, and light that comes from all round."""

import math

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import hit_world, is_blocked
from so101_renderers.contents import Contents, Ray
from so101_renderers.intrinsics import FAR, load4, xyz
from so101_renderers.shading.lamps import AMBIENT, DIFFUSE, LAMP_QUADS, arrival_from, is_headlight
from so101_renderers.shading.surface import Surface, surface_at
from so101_renderers.shading.textures import mean_colour

LAMP_RAYS = 8
SURROUNDING_RAYS = 16
_LAMP_RADIUS = math.tan(math.radians(10))  # as a surface sees it, at a distance of 1
_GOLDEN_TURN = (3 - math.sqrt(5)) / 2
_OPEN_SHARE = 0.5  # of the surroundings, which a surface that reflects light is taken to see
_GAMMA = 2.2


@wp.func
def dither(sample: wp.vec2) -> wp.vec2:
    """Return two numbers in [0, 1) that differ as much as they can between nearby samples."""
    first = wp.frac(0.7548777 * sample[0] + 0.5698403 * sample[1])
    return wp.vec2(first, wp.frac(0.4142136 * sample[0] + 0.7320508 * sample[1]))


@wp.func
def interleaved(column: int, row: int, offset: wp.vec2) -> wp.vec2:
    """In place of `dither`, so that the spirals of any three by three together make a finer one."""
    turn = float(3 * (row % 3) + column % 3)
    angle = turn * wp.static((_GOLDEN_TURN + 6) / 9) + dither(offset)[0]
    return wp.vec2(wp.frac(angle), (turn + offset[1]) / 9.0)


@wp.func
def _on_disc(axis: wp.vec3, index: int, count: int, noise: wp.vec2) -> wp.vec3:
    """Return one of `count` points that cover the unit disc about `axis` evenly, on a spiral."""
    other = wp.where(wp.abs(axis[2]) < 0.9, wp.vec3(0.0, 0.0, 1.0), wp.vec3(1.0, 0.0, 0.0))
    right = wp.normalize(wp.cross(axis, other))
    angle = 2.0 * wp.pi * wp.frac(float(index) * _GOLDEN_TURN + noise[0])
    radius = wp.sqrt((float(index) + noise[1]) / float(count))
    return radius * (wp.cos(angle) * right + wp.sin(angle) * wp.cross(axis, right))


@wp.func
def lamp_share(
    scene: Contents, tree: TopLevel, world: int, ray: Ray, distance: float, noise: wp.vec2
) -> float:
    """Return how much of a lamp's disc can be seen along a ray to its middle."""
    seen, index = int(0), int(0)
    while index < LAMP_RAYS:
        aside = _LAMP_RADIUS * _on_disc(ray.direction, index, LAMP_RAYS, noise)
        if not is_blocked(scene, tree, world, Ray(ray.origin, ray.direction + aside), distance):
            seen += 1
        index += 1
    return float(seen) / float(LAMP_RAYS)


@wp.func
def _direct_light(scene: Contents, looks: int, surface: Surface) -> wp.vec3:
    """Sum the lamps on a surface, with no shadows and no headlight."""
    total = wp.vec3()
    for light in range(scene.lights.shape[1]):
        at = LAMP_QUADS * (looks * scene.lights.shape[1] + light)
        arrival = arrival_from(scene.lamps, at, surface.point, wp.vec3())
        facing = wp.max(wp.dot(surface.facet, arrival.towards), 0.0)
        total += arrival.strength * facing * xyz(load4(scene.lamps, at + DIFFUSE))
    return total


@wp.func
def surroundings_at(scene: Contents, looks: int, point: wp.vec3) -> wp.vec3:
    """Sum the ambient light and the headlight, which come from all round."""
    total = wp.vec3()
    for light in range(scene.lights.shape[1]):
        at = LAMP_QUADS * (looks * scene.lights.shape[1] + light)
        strength = arrival_from(scene.lamps, at, point, wp.vec3()).strength
        total += strength * xyz(load4(scene.lamps, at + AMBIENT))
        if is_headlight(scene.lamps, at):
            total += xyz(load4(scene.lamps, at + DIFFUSE))
    return total


@wp.func
def surrounding_light(
    scene: Contents,
    tree: TopLevel,
    world: int,
    looks: int,
    outwards: Ray,
    surroundings: wp.vec3,
    noise: wp.vec2,
) -> wp.vec3:
    """Average what a surface sees: the surroundings, or the light that other surfaces reflect."""
    total, index = wp.vec3(), int(0)
    while index < SURROUNDING_RAYS:
        aside = _on_disc(outwards.direction, index, SURROUNDING_RAYS, noise)
        rise = wp.sqrt(wp.max(1.0 - wp.length_sq(aside), 0.0))
        ray = Ray(outwards.origin, aside + rise * outwards.direction)
        hit, light = hit_world(scene, tree, world, ray, FAR, False, True), wp.vec3(surroundings)
        if hit.row >= 0:
            other = surface_at(scene, ray, hit)
            material = scene.materials[looks, scene.instances.material[hit.row] + other.part]
            colour = wp.cw_mul(material.color, mean_colour(scene.textures, material.texture))
            light = _OPEN_SHARE * surroundings + _direct_light(scene, looks, other)
            light = wp.cw_mul(wp.min(light, wp.vec3(1.0)), wp.cw_mul(colour, colour))
        total += light
        index += 1
    return total / float(SURROUNDING_RAYS)


@wp.func
def as_photographed(light: wp.vec3) -> wp.vec3:
    """Apply a camera's gamma, under which half the light is three quarters as bright."""
    bright = wp.vec3()
    for i in range(3):
        bright[i] = wp.pow(wp.max(light[i], 1e-9), 1.0 / _GAMMA)
    return bright
