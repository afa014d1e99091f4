"""A ray against a node's two boxes, at either level of the tree."""

import warp as wp

from so101_renderers.contents import Ray
from so101_renderers.geometry.primitives import reciprocal
from so101_renderers.intrinsics import FAR, as_int, load4, xyz

DONE = 0x7FFFFFFF  # in place of a reference


@wp.struct
class Slabs:
    """A ray meets the plane at x along an axis at t = x * inverse + offset."""

    inverse: wp.vec3
    offset: wp.vec3


@wp.func
def slabs_of(ray: Ray) -> Slabs:
    inverse = reciprocal(ray.direction)
    return Slabs(inverse, -wp.cw_mul(ray.origin, inverse))


@wp.func
def _enter_box(slabs: Slabs, lower: wp.vec4, upper: wp.vec4, limit: float) -> float:
    a = wp.cw_mul(xyz(lower), slabs.inverse) + slabs.offset
    b = wp.cw_mul(xyz(upper), slabs.inverse) + slabs.offset
    near, far = wp.min(a, b), wp.max(a, b)
    enter = wp.max(wp.max(near[0], near[1]), wp.max(near[2], 0.0))
    leave = wp.min(wp.min(far[0], far[1]), wp.min(far[2], limit))
    return wp.where(enter <= leave * 1.000001, enter, FAR)


@wp.func
def entered_children(nodes: wp.array[wp.vec4], node: int, slabs: Slabs, limit: float) -> wp.vec2i:
    """The references of the children that the ray enters, nearer first; DONE for none."""
    left, right = load4(nodes, 4 * node), load4(nodes, 4 * node + 2)
    t_left = _enter_box(slabs, left, load4(nodes, 4 * node + 1), limit)
    t_right = _enter_box(slabs, right, load4(nodes, 4 * node + 3), limit)
    a = wp.where(t_left < FAR, as_int(left[3]), DONE)
    b = wp.where(t_right < FAR, as_int(right[3]), DONE)
    return wp.where(t_left <= t_right, wp.vec2i(a, b), wp.vec2i(b, a))
