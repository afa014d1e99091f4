"""Lights as the shader reads them: a few wide loads, in the order in which it needs them."""

import warp as wp

from so101_renderers.intrinsics import FAR, as_float, as_int, inverse_root, load4, with_w, xyz
from so101_renderers.shading.looks import DIRECTIONAL, HEADLIGHT, SPOT, LightRow

wp.set_module_options({"enable_backward": False})

LAMP_QUADS = 6
PLACE, AIM, FALLOFF, AMBIENT, DIFFUSE, SPECULAR = range(LAMP_QUADS)


@wp.kernel
def pack_lights(lights: wp.array2d[LightRow], lamps: wp.array[wp.vec4]) -> None:
    looks, light = wp.tid()
    row, at = lights[looks, light], LAMP_QUADS * (looks * lights.shape[1] + light)
    is_lit = wp.max(row.diffuse) > 0.0 or wp.max(row.specular) > 0.0
    casts = row.casts_shadow != 0 and row.kind != HEADLIGHT and is_lit
    lamps[at + PLACE] = with_w(row.position, as_float(row.kind))
    lamps[at + AIM] = with_w(row.direction, wp.where(row.kind == SPOT, row.cos_cutoff, -2.0))
    lamps[at + FALLOFF] = with_w(row.attenuation, wp.where(row.kind == SPOT, row.exponent, 0.0))
    lamps[at + AMBIENT] = with_w(row.ambient, wp.where(casts, 1.0, 0.0))
    lamps[at + DIFFUSE] = with_w(row.diffuse, 0.0)
    lamps[at + SPECULAR] = with_w(row.specular, 0.0)


@wp.struct
class Arrival:
    towards: wp.vec3  # the light
    distance: float
    strength: float


@wp.func
def is_headlight(lamps: wp.array[wp.vec4], at: int) -> bool:
    return as_int(load4(lamps, at + PLACE)[3]) == HEADLIGHT


@wp.func
def casts_shadow(lamps: wp.array[wp.vec4], at: int) -> bool:
    return load4(lamps, at + AMBIENT)[3] > 0.0


@wp.func
def arrival_from(lamps: wp.array[wp.vec4], at: int, point: wp.vec3, back: wp.vec3) -> Arrival:
    """`back` is the view's +z axis, from which a headlight comes."""
    place, aim = load4(lamps, at + PLACE), load4(lamps, at + AIM)
    kind = as_int(place[3])
    if kind == DIRECTIONAL or kind == HEADLIGHT:
        return Arrival(wp.where(kind == HEADLIGHT, back, -xyz(aim)), FAR, 1.0)
    offset, falloff = xyz(place) - point, load4(lamps, at + FALLOFF)
    squared = wp.max(wp.length_sq(offset), 1e-18)
    inverse = inverse_root(squared)
    towards, distance = offset * inverse, squared * inverse
    cosine = -wp.dot(towards, xyz(aim))
    strength = wp.pow(wp.max(cosine, 1e-9), falloff[3])
    strength /= wp.dot(xyz(falloff), wp.vec3(1.0, distance, squared))
    return Arrival(towards, distance, wp.where(cosine >= aim[3], strength, 0.0))
