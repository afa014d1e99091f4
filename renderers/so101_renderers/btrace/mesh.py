"""A ray through one mesh's tree."""

import warp as wp

from so101_renderers.contents import NEAR_M, Hit, Ray
from so101_renderers.geometry.bvh import LEAF_BITS, MAX_DEPTH
from so101_renderers.geometry.library import Library
from so101_renderers.geometry.primitives import reciprocal
from so101_renderers.geometry.wide import WIDTH
from so101_renderers.intrinsics import (
    BYTE_BIAS,
    FAR,
    as_int,
    biased_byte,
    load4,
    peek,
    poke,
    stack_address,
    xyz,
)

DONE = 0x7FFFFFFF
_STACK = (WIDTH - 1) * MAX_DEPTH + 1
_EDGE_SLACK = 1e-5  # of a triangle's size, so that no ray slips between two


@wp.func
def _in_order(keys: wp.vec4i, i: int, j: int) -> wp.vec4i:
    out = wp.vec4i(keys)
    out[i] = wp.min(keys[i], keys[j])
    out[j] = wp.max(keys[i], keys[j])
    return out


@wp.func
def _entered(
    nodes: wp.array[wp.vec4], node: int, origin: wp.vec3, inverse: wp.vec3, limit: float
) -> wp.vec4i:
    """The children that the ray enters, nearest first, then DONE.

    Each is the bits of its entry's t, which sort as t does, with its slot in the lowest two.
    """
    a, b, c = load4(nodes, 4 * node), load4(nodes, 4 * node + 1), load4(nodes, 4 * node + 2)
    rate = wp.cw_mul(wp.vec3(a[3], b[0], b[1]), inverse)
    start = wp.cw_mul(xyz(a) - origin, inverse) - BYTE_BIAS * rate
    lower, upper = wp.vec3(b[2], b[3], c[0]), wp.vec3(c[1], c[2], c[3])
    near, far = wp.vec3(), wp.vec3()
    for axis in range(3):
        near[axis] = wp.where(inverse[axis] < 0.0, upper[axis], lower[axis])
        far[axis] = wp.where(inverse[axis] < 0.0, lower[axis], upper[axis])
    keys = wp.vec4i()
    for slot in range(WIDTH):
        enter, leave = float(0.0), float(limit)
        for axis in range(3):
            enter = wp.max(enter, biased_byte(near[axis], slot) * rate[axis] + start[axis])
            leave = wp.min(leave, biased_byte(far[axis], slot) * rate[axis] + start[axis])
        keys[slot] = wp.where(enter <= leave, (as_int(enter) & 0x7FFFFFFC) | slot, DONE)
    keys = _in_order(_in_order(keys, 0, 1), 2, 3)
    return _in_order(_in_order(_in_order(keys, 0, 2), 1, 3), 1, 2)


@wp.func
def _reference(references: wp.vec4, key: int) -> int:
    even = wp.where((key & 2) == 0, references[0], references[2])
    odd = wp.where((key & 2) == 0, references[1], references[3])
    return as_int(wp.where((key & 1) == 0, even, odd))


@wp.func
def hit_triangle(triangles: wp.array[wp.vec4], triangle: int, ray: Ray, both_sides: bool) -> float:
    """Möller and Trumbore's test. Returns t, or FAR."""
    offset = ray.origin - xyz(load4(triangles, 3 * triangle))
    first = xyz(load4(triangles, 3 * triangle + 1))
    second = xyz(load4(triangles, 3 * triangle + 2))
    p, q = wp.cross(ray.direction, second), wp.cross(offset, first)
    volume = wp.dot(first, p)
    inverse = 1.0 / volume
    u, v = wp.dot(offset, p) * inverse, wp.dot(ray.direction, q) * inverse
    inside = wp.min(wp.min(u, v), 1.0 - u - v) >= -_EDGE_SLACK
    seen = wp.where(both_sides, wp.abs(volume), volume) > 1e-30
    return wp.where(inside and seen, wp.dot(second, q) * inverse, FAR)


@wp.func
def hit_mesh(library: Library, root: int, row: int, ray: Ray, best: Hit, shadow: bool) -> Hit:
    """The nearer of `best` and the ray's hit on this mesh. A shadow ray takes any hit."""
    hit, inverse = Hit(best.t, best.row, best.triangle), reciprocal(ray.direction)
    near = wp.where(shadow, 0.0, NEAR_M)
    storage = wp.empty(shape=_STACK, dtype=int)
    stack, size, reference = stack_address(storage), int(0), int(root)
    while reference != DONE:
        # Threads descend together, then test triangles together.
        while reference >= 0 and reference != DONE:
            references = load4(library.nodes, 4 * reference + 3)
            keys = _entered(library.nodes, reference, ray.origin, inverse, hit.t)
            for i in range(WIDTH - 1, 0, -1):
                if keys[i] != DONE:
                    poke(stack, size, _reference(references, keys[i]))
                    size += 1
            reference = wp.where(keys[0] != DONE, _reference(references, keys[0]), DONE)
            if keys[0] == DONE and size > 0:
                size -= 1
                reference = peek(stack, size)
        if reference < 0:
            triangle = ~reference >> LEAF_BITS
            end = triangle + (~reference & ((1 << LEAF_BITS) - 1))
            while triangle < end:
                t = hit_triangle(library.triangles, triangle, ray, shadow)
                if t > near and t < hit.t:
                    hit = Hit(t, row, triangle)
                triangle += 1
            reference = DONE
            if size > 0 and not (shadow and hit.row >= 0):
                size -= 1
                reference = peek(stack, size)
    return hit
