"""A ray through a world's top-level tree, and into its instances."""

import warp as wp

from so101_renderers.btrace import top_level
from so101_renderers.btrace.mesh import hit_mesh
from so101_renderers.btrace.nodes import DONE, entered_children, slabs_of
from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import NEAR_M, Contents, Hit, Ray
from so101_renderers.geometry.library import Library
from so101_renderers.geometry.primitives import MESH, PLANE, hit_primitive
from so101_renderers.intrinsics import peek, poke, stack_address

_TOP_STACK = top_level.MAX_DEPTH + 1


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
    hit, slabs = Hit(limit, -1, -1), slabs_of(ray)
    storage = wp.empty(shape=_TOP_STACK, dtype=int)
    stack = stack_address(storage)
    poke(stack, 0, DONE)
    size, reference = int(1), int(tree.roots[world])
    while reference != DONE:
        while reference >= 0 and reference != DONE:
            children = entered_children(tree.nodes, reference, slabs, hit.t)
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
