"""A ray through the two levels of the tree."""

import warp as wp

from so101_renderers.btrace import top_level
from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import NEAR_M, Contents, Hit, Ray
from so101_renderers.geometry import bvh
from so101_renderers.geometry.bvh import LEAF_BITS
from so101_renderers.geometry.library import Library
from so101_renderers.geometry.primitives import MESH, PLANE, hit_primitive, reciprocal
from so101_renderers.intrinsics import FAR, as_int, load4, xyz

_MESH_STACK = bvh.MAX_DEPTH + 1
_TOP_STACK = top_level.MAX_DEPTH + 1
_DONE = 0x7FFFFFFF
_EDGE_SLACK = 1e-5  # of a triangle's size, so that no ray slips between two


@wp.struct
class _Slabs:
    """A ray meets the plane at x along an axis at t = x * inverse + offset."""

    inverse: wp.vec3
    offset: wp.vec3


@wp.func
def _slabs(ray: Ray) -> _Slabs:
    inverse = reciprocal(ray.direction)
    return _Slabs(inverse, -wp.cw_mul(ray.origin, inverse))


@wp.func
def _enter_box(slabs: _Slabs, lower: wp.vec4, upper: wp.vec4, limit: float) -> float:
    a = wp.cw_mul(xyz(lower), slabs.inverse) + slabs.offset
    b = wp.cw_mul(xyz(upper), slabs.inverse) + slabs.offset
    near, far = wp.min(a, b), wp.max(a, b)
    enter = wp.max(wp.max(near[0], near[1]), wp.max(near[2], 0.0))
    leave = wp.min(wp.min(far[0], far[1]), wp.min(far[2], limit))
    return wp.where(enter <= leave * 1.000001, enter, FAR)


@wp.func
def _children(nodes: wp.array[wp.vec4], node: int, slabs: _Slabs, limit: float) -> wp.vec2i:
    """The references of the children that the ray enters, nearer first; _DONE for none."""
    left, right = load4(nodes, 4 * node), load4(nodes, 4 * node + 2)
    t_left = _enter_box(slabs, left, load4(nodes, 4 * node + 1), limit)
    t_right = _enter_box(slabs, right, load4(nodes, 4 * node + 3), limit)
    a = wp.where(t_left < FAR, as_int(left[3]), _DONE)
    b = wp.where(t_right < FAR, as_int(right[3]), _DONE)
    return wp.where(t_left <= t_right, wp.vec2i(a, b), wp.vec2i(b, a))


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
def _hit_mesh(library: Library, root: int, row: int, ray: Ray, best: Hit, shadow: bool) -> Hit:
    hit, slabs = Hit(best.t, best.row, best.triangle), _slabs(ray)
    near = wp.where(shadow, 0.0, NEAR_M)
    stack = wp.empty(shape=_MESH_STACK, dtype=int)
    stack[0] = _DONE
    size, reference = int(1), int(root)
    while reference != _DONE:
        # Threads descend together, then test triangles together.
        while reference >= 0 and reference != _DONE:
            children = _children(library.nodes, reference, slabs, hit.t)
            reference = children[0]
            if reference == _DONE:
                size -= 1
                reference = stack[size]
            elif children[1] != _DONE:
                stack[size] = children[1]
                size += 1
        if reference < 0:
            first = ~reference >> LEAF_BITS
            for triangle in range(first, first + (~reference & ((1 << LEAF_BITS) - 1))):
                t = _hit_triangle(library.triangles, triangle, ray, shadow)
                if t > near and t < hit.t:
                    hit = Hit(t, row, triangle)
            if shadow and hit.row >= 0:
                return hit
            size -= 1
            reference = stack[size]
    return hit


@wp.struct
class Target:
    """An instance to test, with the ray in its shape's frame."""

    ray: Ray
    row: int
    kind: int
    root: int
    top: float


@wp.func
def hit_analytic(target: Target, best: Hit, shadow: bool) -> Hit:
    origin, direction = wp.vec3(target.ray.origin), wp.vec3(target.ray.direction)
    if shadow and target.kind == PLANE and direction[2] > 0.0:  # its back blocks light too
        origin[2] = -origin[2]
        direction[2] = -direction[2]
    t = hit_primitive(target.kind, target.top, origin, direction)
    if t > wp.where(shadow, 0.0, NEAR_M) and t < best.t:
        return Hit(t, target.row, -1)
    return best


@wp.func
def hit_target(library: Library, target: Target, best: Hit, shadow: bool) -> Hit:
    """The nearer of `best` and the ray's hit on the target. A shadow ray takes any hit."""
    if target.kind == MESH:
        return _hit_mesh(library, target.root, target.row, target.ray, best, shadow)
    return hit_analytic(target, best, shadow)


@wp.func
def aim_at(scene: Contents, row: int, ray: Ray) -> Target:
    pose, scale = scene.instances.pose[row], scene.instances.scale[row]
    turn = wp.transform_get_rotation(pose)
    origin = wp.quat_rotate_inv(turn, ray.origin - wp.transform_get_translation(pose))
    local = Ray(wp.cw_div(origin, scale), wp.cw_div(wp.quat_rotate_inv(turn, ray.direction), scale))
    shape = scene.library.shapes[scene.instances.shape[row]]
    return Target(local, row, shape.kind, shape.root, shape.upper[2])


@wp.func
def hit_world(
    scene: Contents, tree: TopLevel, world: int, ray: Ray, limit: float, shadow: bool
) -> Hit:
    """Through the top-level tree of a world that has at least one instance."""
    hit, slabs = Hit(limit, -1, -1), _slabs(ray)
    stack = wp.empty(shape=_TOP_STACK, dtype=int)
    stack[0] = _DONE
    size, reference = int(1), int(tree.roots[world])
    while reference != _DONE:
        while reference >= 0 and reference != _DONE:
            children = _children(tree.nodes, reference, slabs, hit.t)
            reference = children[0]
            if reference == _DONE:
                size -= 1
                reference = stack[size]
            elif children[1] != _DONE:
                stack[size] = children[1]
                size += 1
        if reference < 0:
            hit = hit_target(scene.library, aim_at(scene, ~reference, ray), hit, shadow)
            if shadow and hit.row >= 0:
                return hit
            size -= 1
            reference = stack[size]
    return hit


@wp.func
def is_blocked(scene: Contents, tree: TopLevel, world: int, ray: Ray, distance: float) -> bool:
    return hit_world(scene, tree, world, ray, distance, True).row >= 0
