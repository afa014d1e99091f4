"""Hue, saturation and value, and the matrices of colour grading."""

import math

import warp as wp

_LUMA = wp.vec3(0.2126, 0.7152, 0.0722)  # ITU-R BT.709


@wp.func
def from_hsv(hue: float, saturation: float, value: float) -> wp.vec3:
    """`hue` is in turns, and wraps."""
    colour = wp.vec3()
    for channel in range(3):
        turn = hue - float(channel) / 3.0
        pure = wp.clamp(2.0 - 6.0 * wp.abs(turn - wp.rint(turn)), 0.0, 1.0)
        colour[channel] = value * wp.lerp(1.0, pure, saturation)
    return colour


@wp.func
def to_hsv(colour: wp.vec3) -> wp.vec3:
    value = wp.max(colour)
    chroma = value - wp.min(colour)
    if chroma <= 0.0:
        return wp.vec3(0.0, 0.0, value)
    top = int(wp.argmax(colour))
    lean = (colour[(top + 1) % 3] - colour[(top + 2) % 3]) / chroma
    return wp.vec3(float(top) / 3.0 + lean / 6.0, chroma / value, value)


@wp.func
def hue_matrix(turns: float) -> wp.mat33:
    """A rotation about the greys."""
    return wp.quat_to_matrix(wp.quat_from_axis_angle(wp.normalize(wp.vec3(1.0)), math.tau * turns))


@wp.func
def saturation_matrix(factor: float) -> wp.mat33:
    return factor * wp.identity(3, float) + (1.0 - factor) * wp.outer(wp.vec3(1.0), _LUMA)
