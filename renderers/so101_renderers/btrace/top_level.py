"""Every world's tree over its instances, rebuilt each frame in one launch.

blink's sort has already laid each world's instances along a Morton curve. A thread starts at
each and climbs, choosing its parent by where the keys differ least; the second thread to reach a
node carries on (Apetrei, "Fast and Simple Agglomerative LBVH Construction", 2014). Nodes have the
layout of geometry/bvh.py, node i separates rows i and i + 1, and a leaf's reference is ~row.
"""

import warp as wp

from so101_renderers.contents import Contents
from so101_renderers.intrinsics import as_float, fence, load4_fresh, with_w, xyz
from so101_renderers.scene import Scene

wp.set_module_options({"enable_backward": False})

MAX_DEPTH = 64  # at most 31 bits of key, then the row's own bits
_UNVISITED = -1


@wp.struct
class TopLevel:
    nodes: wp.array[wp.vec4]
    roots: wp.array[int]  # for each world that has instances
    far_end: wp.array[int]  # what the first thread at a node leaves for the second


def make_top_level(scene: Scene) -> TopLevel:
    rows = len(scene.instances.world)
    tree = TopLevel()
    tree.nodes = wp.zeros(4 * rows, dtype=wp.vec4)
    tree.roots = wp.zeros(scene.worlds, dtype=int)
    tree.far_end = wp.full(rows, _UNVISITED, dtype=int)
    return tree


def build_top_level(scene: Scene, tree: TopLevel) -> None:
    keys = scene.instance_table.sorting.keys
    wp.launch(_climb, len(tree.far_end), [scene.contents, keys, tree], block_dim=64)


@wp.func
def _difference(keys: wp.array[wp.uint32], row: int) -> wp.uint64:
    """Between a row and the next. Equal keys are told apart by the rows' numbers."""
    return (wp.uint64(keys[row] ^ keys[row + 1]) << wp.uint64(32)) | wp.uint64(row ^ (row + 1))


@wp.kernel
def _climb(scene: Contents, keys: wp.array[wp.uint32], tree: TopLevel) -> None:
    row = wp.tid()
    table = scene.instances
    world = table.world[row]
    if world < 0:
        return
    first, last = table.rows.offsets[world], table.rows.offsets[world + 1] - 1
    shape, pose, scale = scene.library.shapes[table.shape[row]], table.pose[row], table.scale[row]
    middle = wp.transform_point(pose, wp.cw_mul(0.5 * (shape.lower + shape.upper), scale))
    half = wp.cw_mul(0.5 * (shape.upper - shape.lower), scale)
    turn = wp.quat_to_matrix(wp.transform_get_rotation(pose))
    reach = wp.vec3()
    for i in range(3):
        reach[i] = wp.dot(wp.abs(turn[i]), half) + 1e-6
    lower, upper = middle - reach, middle + reach

    left, right, reference = int(row), int(row), ~row
    while left > first or right < last:
        is_left_child = bool(left == first)
        if left > first and right < last:
            is_left_child = _difference(keys, right) < _difference(keys, left - 1)
        node = wp.where(is_left_child, right, left - 1)
        mine = 4 * node + wp.where(is_left_child, 0, 2)
        tree.nodes[mine] = with_w(lower, as_float(reference))
        tree.nodes[mine + 1] = with_w(upper, 0.0)
        fence()
        other_end = wp.atomic_exch(tree.far_end, node, wp.where(is_left_child, left, right))
        if other_end == _UNVISITED:
            return
        fence()
        tree.far_end[node] = _UNVISITED
        lower = wp.min(lower, xyz(load4_fresh(tree.nodes, mine ^ 2)))
        upper = wp.max(upper, xyz(load4_fresh(tree.nodes, (mine ^ 2) + 1)))
        left, right, reference = wp.min(left, other_end), wp.max(right, other_end), node
    tree.roots[world] = reference
