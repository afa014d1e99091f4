"""For worlds of few instances, a list for each image that stands in for the top-level tree.

Each entry has an instance's rectangle on the screen and the camera in that instance's frame, so
a pixel skips most entries with one comparison and enters the rest with one matrix product.
"""

import warp as wp

from so101_renderers.btrace.traversal import Target, hit_target
from so101_renderers.contents import Contents, Hit, Ray
from so101_renderers.geometry.primitives import MESH
from so101_renderers.intrinsics import FAR, as_float, as_int, load4, with_w, xyz
from so101_renderers.viewing import in_view, load_eye, outline_box, project_instance

wp.set_module_options({"enable_backward": False})

MAX_LISTED = 32
_GUARD = 0x40004000  # a spare bit above each packed coordinate, which survives unless it borrows


@wp.struct
class Shortlist:
    length: int  # entries for each image
    unsorted: wp.array[wp.vec4]  # low corner, high corner, nearest depth, which entry
    heads: wp.array[wp.vec4]  # the same, near to far, with those out of view last at FAR
    bodies: wp.array[wp.vec4]  # four each: shape_from_camera, then row, kind, root and top


def make_shortlist(images: int, length: int) -> Shortlist:
    shortlist = Shortlist()
    shortlist.length = length
    shortlist.unsorted = wp.zeros(images * length, dtype=wp.vec4)
    shortlist.heads = wp.zeros(images * length, dtype=wp.vec4)
    shortlist.bodies = wp.zeros(4 * images * length, dtype=wp.vec4)
    return shortlist


def fill_shortlist(scene: Contents, eyes: wp.array, meshes: bool, shortlist: Shortlist) -> None:
    wp.launch(_describe, len(shortlist.heads), [scene, eyes, meshes, shortlist], block_dim=64)
    wp.launch(_rank, len(shortlist.heads), [shortlist], block_dim=64)


@wp.func
def _pack(point: wp.vec2i) -> int:
    return point[0] | (point[1] << 16)


@wp.kernel
def _describe(scene: Contents, eyes: wp.array[wp.vec4], meshes: bool, shortlist: Shortlist) -> None:
    entry = wp.tid()
    eye = load_eye(eyes, entry // shortlist.length)
    shortlist.unsorted[entry] = wp.vec4(0.0, 0.0, FAR, 0.0)
    if entry % shortlist.length >= eye.count:
        return
    row = eye.first + entry % shortlist.length
    shape = scene.library.shapes[scene.instances.shape[row]]
    if shape.kind == MESH and not meshes:
        return
    outline = outline_box(project_instance(scene, eye, row), shape.lower, shape.upper, eye.size)
    if not in_view(outline) or not wp.isfinite(outline.nearest):
        return
    low, high = as_float(_pack(outline.low)), as_float(_pack(outline.high) | _GUARD)
    shortlist.unsorted[entry] = wp.vec4(low, high, outline.nearest, as_float(entry))
    pose, scale = scene.instances.pose[row], scene.instances.scale[row]
    shape_from_world = wp.transpose(wp.quat_to_matrix(wp.transform_get_rotation(pose)))
    turn = shape_from_world @ eye.turn
    origin = shape_from_world @ (eye.origin - wp.transform_get_translation(pose))
    for i in range(3):
        shortlist.bodies[4 * entry + i] = with_w(turn[i], origin[i]) / scale[i]
    shortlist.bodies[4 * entry + 3] = wp.vec4(
        as_float(row), as_float(shape.kind), as_float(shape.root), shape.upper[2]
    )


@wp.kernel
def _rank(shortlist: Shortlist) -> None:
    entry = wp.tid()
    first = entry - entry % shortlist.length
    head, place = shortlist.unsorted[entry], int(first)
    for other in range(first, first + shortlist.length):
        depth = shortlist.unsorted[other][2]
        if depth < head[2] or (depth == head[2] and other < entry):
            place += 1
    shortlist.heads[place] = head


@wp.func
def _covers(head: wp.vec4, pixel: wp.vec2i) -> bool:
    packed = _pack(pixel)
    return (((packed | _GUARD) - as_int(head[0])) & (as_int(head[1]) - packed) & _GUARD) == _GUARD


@wp.func
def _listed_target(shortlist: Shortlist, head: wp.vec4, direction: wp.vec3) -> Target:
    at = 4 * as_int(head[3])
    x, y = load4(shortlist.bodies, at), load4(shortlist.bodies, at + 1)
    z, rest = load4(shortlist.bodies, at + 2), load4(shortlist.bodies, at + 3)
    ray = Ray(wp.vec3(x[3], y[3], z[3]), wp.matrix_from_rows(xyz(x), xyz(y), xyz(z)) @ direction)
    return Target(ray, as_int(rest[0]), as_int(rest[1]), as_int(rest[2]), rest[3])


@wp.func
def hit_listed(
    scene: Contents,
    shortlist: Shortlist,
    image: int,
    pixel: wp.vec2i,
    direction: wp.vec3,
    meshes: bool,
) -> Hit:
    """The nearest hit of the ray through `pixel`, whose direction is in the camera's frame."""
    hit = Hit(FAR, -1, -1)
    for entry in range(image * shortlist.length, (image + 1) * shortlist.length):
        head = load4(shortlist.heads, entry)
        if head[2] >= hit.t:
            break
        if _covers(head, pixel):
            hit = hit_target(
                scene.library, _listed_target(shortlist, head, direction), hit, False, meshes
            )
    return hit
