"""The effects that need to know the surface, and so run within the shader."""

import math

import warp as wp

from so101_renderers.effects.settings import EffectsRow
from so101_renderers.intrinsics import inverse_root, load_long, nearest_int
from so101_renderers.viewing import Eye, camera_ray, pixel_width_m
from so101_renderers.visibility import Frame, Pixel, depth_of, sample_point

_TAPS = 8
_TURN_RAD = math.pi * (3 - math.sqrt(5))  # the golden angle spreads a spiral's points evenly
_FLAT = 0.1  # a neighbour no steeper than this above the surface is taken to be part of it


@wp.func
def _point_seen(frame: Frame, eye: Eye, at: wp.vec2, t: float, pinhole: bool) -> wp.vec3:
    ray = camera_ray(eye, frame.optics, at, pinhole)
    if pinhole:
        return ray.direction * t
    return ray.origin + ray.direction * t


@wp.func
def openness(
    effects: wp.array[EffectsRow],
    frame: Frame,
    eye: Eye,
    pixel: Pixel,
    depth: float,
    facet: wp.vec3,
    pinhole: bool,
) -> float:
    """1, less the ambient occlusion by what the pixels round about see."""
    strength, radius = effects[pixel.image].occlusion, effects[pixel.image].occlusion_radius_m
    if strength <= 0.0:
        return 1.0
    normal = facet @ eye.turn
    here = _point_seen(frame, eye, sample_point(frame, pixel), depth, pinhole)
    width_m = pixel_width_m(eye, frame.optics, depth, pinhole)
    reach = wp.clamp(radius / width_m, 1.5, 0.25 * float(frame.height))
    # Neighbours turn the spiral differently, or each tap would draw its own ghost of an object.
    twist = float(pixel.xy[0] + 3 * pixel.xy[1]) * _TURN_RAD
    cosine, sine, hidden = reach * wp.cos(twist), reach * wp.sin(twist), float(0.0)
    fading, corner = 0.5 / radius, pixel.index - pixel.xy[1] * frame.width - pixel.xy[0]
    for tap in range(_TAPS):
        right = wp.static((tap + 1) / _TAPS * math.cos(tap * _TURN_RAD))
        down = wp.static((tap + 1) / _TAPS * math.sin(tap * _TURN_RAD))
        x = wp.clamp(pixel.xy[0] + nearest_int(cosine * right - sine * down), 0, frame.width - 1)
        y = wp.clamp(pixel.xy[1] + nearest_int(sine * right + cosine * down), 0, frame.height - 1)
        seen = load_long(frame.seen, corner + y * frame.width + x)
        at = wp.vec2(float(x), float(y)) + frame.offset
        t = wp.min(depth_of(frame, seen), depth + 2.0 * radius)
        apart = _point_seen(frame, eye, at, t, pinhole) - here
        squared = wp.length_sq(apart) + 1e-6 * radius * radius
        inverse = inverse_root(squared)
        nearness = wp.max(1.0 - fading * squared * inverse, 0.0)
        hidden += wp.max(wp.dot(normal, apart) * inverse - _FLAT, 0.0) * nearness
    return wp.max(1.0 - strength * hidden * wp.static(3.0 / _TAPS), 0.0)


@wp.func
def sensed_depth(
    effects: wp.array[EffectsRow], frame: Frame, pixel: Pixel, depth: float, facing: float
) -> float:
    """`facing` is the sine of the angle between the ray and the surface."""
    row = effects[pixel.image]
    state = wp.rand_init(~row.seed, pixel.xy[1] * frame.width + pixel.xy[0])
    if wp.randf(state) < row.depth_dropout or facing < row.grazing_sine:
        return 0.0
    if row.depth_noise_m <= 0.0:
        return depth
    return wp.max(depth + row.depth_noise_m * depth * depth * wp.randn(state), 0.0)
