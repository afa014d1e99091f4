"""Rays against the analytic shapes, in the shape's own frame. None is seen from inside."""

import warp as wp

from so101_renderers.geometry.shapes import Kind
from so101_renderers.intrinsics import FAR

MESH = int(Kind.MESH)
BOX = int(Kind.BOX)
SPHERE = int(Kind.SPHERE)
CYLINDER = int(Kind.CYLINDER)
CAPSULE = int(Kind.CAPSULE)
PLANE = int(Kind.PLANE)


@wp.func
def reciprocal(direction: wp.vec3) -> wp.vec3:
    """Finite even along an axis, so that a slab test never multiplies zero by infinity."""
    out = wp.vec3()
    for i in range(3):
        out[i] = 1.0 / wp.where(wp.abs(direction[i]) < 1e-18, 1e-18, direction[i])
    return out


@wp.func
def _unit_ball_span(origin: wp.vec3, direction: wp.vec3) -> wp.vec2:
    """Where a ray enters and leaves the unit ball. With z zeroed, the endless unit cylinder."""
    speed_sq = wp.length_sq(direction)
    if speed_sq < 1e-24:
        return wp.where(wp.length_sq(origin) <= 1.0, wp.vec2(-FAR, FAR), wp.vec2(FAR, -FAR))
    # Measuring from the nearest point keeps precision for a small shape far away.
    nearest = -wp.dot(origin, direction) / speed_sq
    inside_sq = 1.0 - wp.length_sq(origin + nearest * direction)
    if inside_sq < 0.0:
        return wp.vec2(FAR, -FAR)
    half = wp.sqrt(inside_sq / speed_sq)
    return wp.vec2(nearest - half, nearest + half)


@wp.func
def _entry(span: wp.vec2) -> float:
    return wp.where(span[0] <= span[1], span[0], FAR)


@wp.func
def _level(vector: wp.vec3) -> wp.vec3:
    return wp.vec3(vector[0], vector[1], 0.0)


@wp.func
def hit_primitive(kind: int, top: float, origin: wp.vec3, direction: wp.vec3) -> float:
    """The ray's parameter where it enters, perhaps negative, or FAR. `top` is the highest z."""
    if kind == SPHERE:
        return _entry(_unit_ball_span(origin, direction))
    inverse = reciprocal(direction)
    middle = -wp.cw_mul(origin, inverse)
    half = wp.abs(inverse)
    if kind == BOX:
        return _entry(wp.vec2(wp.max(middle - half), wp.min(middle + half)))
    if kind == PLANE:
        point = origin + middle[2] * direction
        on_it = direction[2] < 0.0 and wp.max(wp.abs(_level(point))) <= 1.0
        return wp.where(on_it, middle[2], FAR)
    straight = wp.where(kind == CAPSULE, top - 1.0, 1.0)
    side = _unit_ball_span(_level(origin), _level(direction))
    reach = straight * half[2]
    t = _entry(wp.vec2(wp.max(side[0], middle[2] - reach), wp.min(side[1], middle[2] + reach)))
    if kind == CAPSULE:
        end = wp.vec3(0.0, 0.0, straight)
        t = wp.min(t, _entry(_unit_ball_span(origin - end, direction)))
        t = wp.min(t, _entry(_unit_ball_span(origin + end, direction)))
    return t


@wp.func
def primitive_normal(kind: int, top: float, point: wp.vec3) -> wp.vec3:
    """The outward direction, of any length, at a point on the surface."""
    size = wp.abs(point)
    if kind == BOX:
        if size[0] >= size[1] and size[0] >= size[2]:
            return wp.vec3(point[0], 0.0, 0.0)
        return wp.where(
            size[1] >= size[2], wp.vec3(0.0, point[1], 0.0), wp.vec3(0.0, 0.0, point[2])
        )
    if kind == PLANE:
        return wp.vec3(0.0, 0.0, 1.0)
    if kind == CYLINDER:
        return wp.where(
            size[2] > wp.length(_level(point)), wp.vec3(0.0, 0.0, point[2]), _level(point)
        )
    return point - wp.vec3(0.0, 0.0, wp.clamp(point[2], 1.0 - top, top - 1.0))


@wp.func
def primitive_uv(kind: int, top: float, point: wp.vec3) -> wp.vec2:
    """Texture coordinates from 0 to 1, laid out as in MuJoCo: over each face, side or cap."""
    x, y, z, size = point[0], point[1], point[2], wp.abs(point)
    if kind == PLANE or (kind == BOX and size[2] >= wp.max(size[0], size[1])):
        return 0.5 * wp.vec2(1.0 + x, 1.0 - y)
    if kind == BOX:
        return 0.5 * wp.vec2(1.0 + wp.where(size[0] >= size[1], y, x), 1.0 - z)
    around = 0.5 + wp.atan2(-y, -x) / (2.0 * wp.pi)
    if kind == SPHERE:
        return wp.vec2(around, 0.5 - wp.asin(z) / wp.pi)
    straight = wp.where(kind == CAPSULE, top - 1.0, 1.0)
    if kind == CYLINDER and size[2] > wp.length(_level(point)):
        return 0.5 * wp.vec2(1.0 + x, 1.0 + y)
    if kind == CAPSULE and size[2] >= straight:
        rise = wp.asin(size[2] - straight) / (0.5 * wp.pi)
        return wp.vec2(around, wp.where(z > 0.0, 1.0 - rise, rise))
    return wp.vec2(around, 0.5 - 0.5 * z / straight)
