"""A ray through one mesh's tree."""

import warp as wp

from so101_renderers.btrace.nodes import DONE, entered_children, slabs_of
from so101_renderers.contents import NEAR_M, Hit, Ray
from so101_renderers.geometry.bvh import LEAF_BITS, MAX_DEPTH
from so101_renderers.geometry.library import Library
from so101_renderers.intrinsics import FAR, as_int, load4, peek, poke, stack_address, xyz

_STACK = MAX_DEPTH + 1
_EDGE_SLACK = 1e-5  # of a triangle's size, so that no ray slips between two


@wp.func
def _hit_triangle(triangles: wp.array[wp.vec4], triangle: int, ray: Ray, both_sides: bool) -> float:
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
    hit, slabs = Hit(best.t, best.row, best.triangle), slabs_of(ray)
    near = wp.where(shadow, 0.0, NEAR_M)
    storage = wp.empty(shape=_STACK, dtype=int)
    stack, size, reference = stack_address(storage), int(0), int(root)
    while reference != DONE:
        # A node and then a leaf in each turn: faster than descending until every thread has one.
        if reference >= 0:
            children = entered_children(library.nodes, reference, slabs, hit.t)
            if children[1] != DONE:
                poke(stack, size, children[1])
                size += 1
            reference = children[0]
            if reference == DONE and size > 0:
                size -= 1
                reference = peek(stack, size)
        if reference < 0:
            triangle = ~reference >> LEAF_BITS
            end = triangle + (~reference & ((1 << LEAF_BITS) - 1))
            while triangle < end:
                t = _hit_triangle(library.leaves, triangle, ray, shadow)
                if t > near and t < hit.t:
                    hit = Hit(t, row, as_int(load4(library.leaves, 3 * triangle)[3]))
                triangle += 1
            reference = DONE
            if size > 0 and not (shadow and hit.row >= 0):
                size -= 1
                reference = peek(stack, size)
    return hit
