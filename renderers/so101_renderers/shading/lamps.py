"""Lights as the shader reads them: a few wide loads, in the order in which it needs them."""

import warp as wp

from so101_renderers.intrinsics import as_float, with_w
from so101_renderers.shading.looks import HEADLIGHT, SPOT, LightRow

wp.set_module_options({"enable_backward": False})

LAMP_QUADS = 6
PLACE, AIM, FALLOFF, AMBIENT, DIFFUSE, SPECULAR = range(LAMP_QUADS)


@wp.kernel
def pack_lights(lights: wp.array2d[LightRow], lamps: wp.array[wp.vec4]) -> None:
    looks, light = wp.tid()
    row, at = lights[looks, light], LAMP_QUADS * (looks * lights.shape[1] + light)
    casts_shadow = row.casts_shadow != 0 and row.kind != HEADLIGHT
    lamps[at + PLACE] = with_w(row.position, as_float(row.kind))
    lamps[at + AIM] = with_w(row.direction, wp.where(row.kind == SPOT, row.cos_cutoff, -2.0))
    lamps[at + FALLOFF] = with_w(row.attenuation, wp.where(row.kind == SPOT, row.exponent, 0.0))
    lamps[at + AMBIENT] = with_w(row.ambient, wp.where(casts_shadow, 1.0, 0.0))
    lamps[at + DIFFUSE] = with_w(row.diffuse, 0.0)
    lamps[at + SPECULAR] = with_w(row.specular, 0.0)
