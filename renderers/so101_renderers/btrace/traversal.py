"""A ray through a world's top-level tree, and into its instances."""

import warp as wp

from so101_renderers.btrace import top_level
from so101_renderers.btrace.mesh import DONE, hit_mesh
from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import NEAR_M, Contents, Hit, Ray
from so101_renderers.geometry.library import Library
from so101_renderers.geometry.primitives import MESH, PLANE, hit_primitive, reciprocal
from so101_renderers.intrinsics import FAR, as_int, load4, peek, poke, stack_address, xyz

_TOP_STACK = top_level.MAX_DEPTH + 1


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
    """The references of the children that the ray enters, nearer first; DONE for none."""
    left, right = load4(nodes, 4 * node), load4(nodes, 4 * node + 2)
    t_left = _enter_box(slabs, left, load4(nodes, 4 * node + 1), limit)
    t_right = _enter_box(slabs, right, load4(nodes, 4 * node + 3), limit)
    a = wp.where(t_left < FAR, as_int(left[3]), DONE)
    b = wp.where(t_right < FAR, as_int(right[3]), DONE)
    return wp.where(t_left <= t_right, wp.vec2i(a, b), wp.vec2i(b, a))


@wp.struct
class Target:
    """An instance to test, with the ray in its shape's frame."""

    ray: Ray
    row: int
    kind: int
    root: int
    top: float


@wp.func
def _hit_analytic(target: Target, best: Hit, shadow: bool) -> Hit:
    origin, direction = wp.vec3(target.ray.origin), wp.vec3(target.ray.direction)
    if shadow and target.kind == PLANE and direction[2] > 0.0:  # its back blocks light too
        origin[2] = -origin[2]
        direction[2] = -direction[2]
    t = hit_primitive(target.kind, target.top, origin, direction)
    if t > wp.where(shadow, 0.0, NEAR_M) and t < best.t:
        return Hit(t, target.row, -1)
    return best


@wp.func
def hit_target(library: Library, target: Target, best: Hit, shadow: bool, meshes: bool) -> Hit:
    """The nearer of `best` and the ray's hit on the target. A shadow ray takes any hit."""
    if target.kind != MESH:
        return _hit_analytic(target, best, shadow)
    if meshes:
        return hit_mesh(library, target.root, target.row, target.ray, best, shadow)
    return best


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
    scene: Contents, tree: TopLevel, world: int, ray: Ray, limit: float, shadow: bool, meshes: bool
) -> Hit:
    """Through the top-level tree of a world that has at least one instance."""
    hit, slabs = Hit(limit, -1, -1), _slabs(ray)
    storage = wp.empty(shape=_TOP_STACK, dtype=int)
    stack = stack_address(storage)
    poke(stack, 0, DONE)
    size, reference = int(1), int(tree.roots[world])
    while reference != DONE:
        while reference >= 0 and reference != DONE:
            children = _children(tree.nodes, reference, slabs, hit.t)
            reference = children[0]
            if reference == DONE:
                size -= 1
                reference = peek(stack, size)
            elif children[1] != DONE:
                poke(stack, size, children[1])
                size += 1
        if reference < 0:
            hit = hit_target(scene.library, aim_at(scene, ~reference, ray), hit, shadow, meshes)
            if shadow and hit.row >= 0:
                return hit
            size -= 1
            reference = peek(stack, size)
    return hit


@wp.func
def is_blocked(scene: Contents, tree: TopLevel, world: int, ray: Ray, distance: float) -> bool:
    return hit_world(scene, tree, world, ray, distance, True, True).row >= 0
