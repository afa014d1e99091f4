"""Translucent surfaces, which a ray passes through one after another.

They blend as MuJoCo's do: each is laid on twice, from front to back and then from back to front.
"""

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import hit_world
from so101_renderers.contents import NEAR_M, Contents, Hit, Ray
from so101_renderers.intrinsics import FAR

MAX_LAYERS = 16  # the surface after these is rendered as if it were opaque
_STEP = 2e-6  # of the way so far, by which a ray moves on; a little more than its rounding
_TRIES = 4


@wp.struct
class Layers:
    """The surfaces passed so far."""

    count: int
    through: float  # the share of what lies behind them that one pass leaves
    under: wp.vec3  # the colour that the first pass adds
    over: wp.vec3  # and the second


@wp.func
def no_layers() -> Layers:
    return Layers(0, 1.0, wp.vec3(), wp.vec3())


@wp.func
def add_layer(layers: Layers, colour: wp.vec3, alpha: float) -> Layers:
    under, over = wp.lerp(layers.under, colour, alpha), layers.through * alpha * colour
    return Layers(layers.count + 1, layers.through * (1.0 - alpha), under, layers.over + over)


@wp.func
def seen_through(layers: Layers, behind: wp.vec3) -> wp.vec3:
    return layers.over + layers.through * (layers.under + layers.through * behind)


@wp.func
def next_hit(scene: Contents, tree: TopLevel, world: int, ray: Ray, last: Hit) -> Hit:
    """Return what the ray meets after `last`."""
    step, tries = float(_STEP), int(0)
    while tries < _TRIES:
        start = last.t * (1.0 + step) - NEAR_M  # a ray sees nothing within NEAR_M of its origin
        onwards = Ray(ray.origin + start * ray.direction, ray.direction)
        hit = hit_world(scene, tree, world, onwards, FAR, False, True)
        if hit.row != last.row or hit.triangle != last.triangle:
            return Hit(start + hit.t, hit.row, hit.triangle)
        step *= 16.0  # a grazing ray met the same surface again
        tries += 1
    return Hit(FAR, -1, -1)
