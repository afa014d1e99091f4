"""A mesh's tree, built once on the CPU by the binned surface area heuristic.

A node is four vec4s and holds both of its children's boxes, so that one visit decides both:

    (left lower, left reference) (left upper, 0) (right lower, right reference) (right upper, 0)

A reference is an int32: a node's index, or for a leaf ~(first << LEAF_BITS | count).
"""

import numpy as np
import warp as wp

from so101_renderers.intrinsics import FAR, as_float, with_w

wp.set_module_options({"enable_backward": False})

LEAF_BITS = 3
LEAF_SIZE = 2
MAX_DEPTH = 48
_HEURISTIC_DEPTH = MAX_DEPTH - 26  # below this, halving bounds the depth for 2**26 triangles
_BINS = 16

_BinCorners = wp.types.matrix((_BINS, 3), float)
_BinValues = wp.types.vector(_BINS, float)


@wp.struct
class _Boxes:
    lower: wp.array[wp.vec3]
    upper: wp.array[wp.vec3]
    order: wp.array[int]


@wp.func
def _area(lower: wp.vec3, upper: wp.vec3) -> float:
    size = wp.max(upper - lower, wp.vec3())
    return size[0] * size[1] + size[1] * size[2] + size[2] * size[0]


@wp.func
def _bin_of(boxes: _Boxes, item: int, axis: int, low: wp.vec3, high: wp.vec3) -> int:
    middle = 0.5 * (boxes.lower[item][axis] + boxes.upper[item][axis])
    return wp.clamp(
        int(float(_BINS) * (middle - low[axis]) / (high[axis] - low[axis])), 0, _BINS - 1
    )


@wp.func
def _best_cut(
    boxes: _Boxes, start: int, end: int, axis: int, low: wp.vec3, high: wp.vec3
) -> wp.vec2:
    """(cost, last bin on the left) of the cheapest cut along one axis."""
    lower, upper = _BinCorners(FAR), _BinCorners(-FAR)
    counts, right_costs = _BinValues(), _BinValues()
    for i in range(start, end):
        item = boxes.order[i]
        b = _bin_of(boxes, item, axis, low, high)
        lower[b] = wp.min(lower[b], boxes.lower[item])
        upper[b] = wp.max(upper[b], boxes.upper[item])
        counts[b] += 1.0
    lo, hi, count = wp.vec3(FAR), wp.vec3(-FAR), float(0.0)
    for b in range(_BINS - 1, 0, -1):
        lo, hi, count = wp.min(lo, lower[b]), wp.max(hi, upper[b]), count + counts[b]
        right_costs[b] = count * _area(lo, hi)
    lo, hi, count = wp.vec3(FAR), wp.vec3(-FAR), float(0.0)
    best = wp.vec2(FAR, 0.0)
    for b in range(_BINS - 1):
        lo, hi, count = wp.min(lo, lower[b]), wp.max(hi, upper[b]), count + counts[b]
        cost = count * _area(lo, hi) + right_costs[b + 1]
        if count > 0.0 and count < float(end - start) and cost < best[0]:
            best = wp.vec2(cost, float(b))
    return best


@wp.func
def _split(boxes: _Boxes, start: int, end: int, depth: int) -> int:
    """Reorder a range into two, and return where the second starts."""
    low, high = wp.vec3(FAR), wp.vec3(-FAR)
    for i in range(start, end):
        middle = 0.5 * (boxes.lower[boxes.order[i]] + boxes.upper[boxes.order[i]])
        low, high = wp.min(low, middle), wp.max(high, middle)
    best, best_axis = wp.vec2(FAR, 0.0), int(-1)
    for axis in range(3):
        if high[axis] > low[axis] and depth < _HEURISTIC_DEPTH:
            cut = _best_cut(boxes, start, end, axis, low, high)
            if cut[0] < best[0]:
                best, best_axis = cut, axis
    if best_axis < 0:
        return (start + end + 1) // 2
    second = int(start)
    for i in range(start, end):
        item = boxes.order[i]
        if _bin_of(boxes, item, best_axis, low, high) <= int(best[1]):
            boxes.order[i] = boxes.order[second]
            boxes.order[second] = item
            second += 1
    return second


@wp.kernel
def _build(
    boxes: _Boxes, jobs: wp.array[wp.vec3i], nodes: wp.array[wp.vec4], used: wp.array[int]
) -> None:
    jobs[0] = wp.vec3i(0, boxes.order.shape[0], 0)  # node i covers jobs[i]: start, end, depth
    node, count = int(0), int(1)
    while node < count:
        job = jobs[node]
        cuts = wp.vec3i(job[0], _split(boxes, job[0], job[1], job[2]), job[1])
        for side in range(2):
            start, end = cuts[side], cuts[side + 1]
            lower, upper = wp.vec3(FAR), wp.vec3(-FAR)
            for i in range(start, end):
                lower = wp.min(lower, boxes.lower[boxes.order[i]])
                upper = wp.max(upper, boxes.upper[boxes.order[i]])
            reference = ~((start << LEAF_BITS) | (end - start))
            if end - start > LEAF_SIZE:
                reference = count
                jobs[count] = wp.vec3i(start, end, job[2] + 1)
                count += 1
            nodes[4 * node + 2 * side] = with_w(lower, as_float(reference))
            nodes[4 * node + 2 * side + 1] = with_w(upper, 0.0)
        node += 1
    used[0] = count


def build_tree(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (B, 2, 3) boxes, (nodes, 4, 4) float32 with the root first, and the boxes' order."""
    with wp.ScopedDevice("cpu"):
        boxes = _Boxes()
        boxes.lower = wp.array(bounds[:, 0], dtype=wp.vec3)
        boxes.upper = wp.array(bounds[:, 1], dtype=wp.vec3)
        boxes.order = wp.array(np.arange(len(bounds)), dtype=int)
        jobs = wp.empty(len(bounds), dtype=wp.vec3i)
        nodes, used = wp.empty(4 * len(bounds), dtype=wp.vec4), wp.zeros(1, dtype=int)
        wp.launch(_build, 1, [boxes, jobs, nodes, used])
    return nodes.numpy().reshape(-1, 4, 4)[: used.numpy()[0]].copy(), boxes.order.numpy().copy()


def relocate(nodes: np.ndarray, first_node: int, first_leaf: int) -> np.ndarray:
    """A copy of a tree for tables in which its nodes and its leaves' triangles start here."""
    moved = nodes.copy()
    references = moved.view(np.int32)[:, ::2, 3]
    references += np.where(references >= 0, first_node, -(first_leaf << LEAF_BITS)).astype(np.int32)
    return moved
