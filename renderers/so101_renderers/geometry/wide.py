"""A binary tree collapsed into compressed nodes of four children, in the same 64 bytes.

    (origin, step x) (step y, step z, lower x, lower y) (lower z, upper x, y, z) (references)

Each lower and upper is four bytes, one for each child: its box is origin + step * byte, rounded
outwards. A child that is not there has an inside-out box, which no ray enters.
"""

import numpy as np

from so101_renderers.geometry.bvh import LEAF_BITS

WIDTH = 4
_EMPTY_LEAF = ~0


def widen(binary: np.ndarray) -> np.ndarray:
    """(nodes, 4, 4) float32 from `build_tree`'s, a level at a time."""
    boxes = binary.reshape(-1, 2, 2, 4)[..., :3]  # node, child, lower or upper, axis
    references = binary.view(np.int32)[:, ::2, 3]
    levels, roots, numbered = [], np.zeros(1, dtype=np.int32), 1
    while len(roots):
        rows = np.arange(len(roots))
        box = np.empty((len(roots), WIDTH, 2, 3), np.float32)
        box[:, :, 0], box[:, :, 1] = np.inf, -np.inf
        child = np.full((len(roots), WIDTH), _EMPTY_LEAF, np.int32)
        box[:, :2], child[:, :2] = boxes[roots], references[roots]
        for spare in range(2, WIDTH):  # replace the largest inner child by its own two
            size = np.where(child[..., None] >= 0, box[:, :, 1] - box[:, :, 0], 0.0)
            area = np.where(child >= 0, (size * np.roll(size, 1, -1)).sum(-1), -1.0)
            at = rows[area.max(1) >= 0]
            slot = area[at].argmax(1)
            opened = child[at, slot]
            box[at, slot], box[at, spare] = boxes[opened, 0], boxes[opened, 1]
            child[at, slot], child[at, spare] = references[opened].T
        inner = child >= 0
        roots = child[inner]
        child[inner] = numbered + np.arange(len(roots))
        numbered += len(roots)
        levels.append(_compress(box, child))
    return np.concatenate(levels)


def _compress(box: np.ndarray, child: np.ndarray) -> np.ndarray:
    there = (box[:, :, 0] <= box[:, :, 1]).all(-1, keepdims=True)
    lowest, highest = box[:, :, 0].min(1), box[:, :, 1].max(1)
    # The margins keep float32's rounding, here and in the ray test, on the outside.
    extent = highest - lowest
    margin = (
        1e-3 * extent.max(1, keepdims=True) + 1e-6 * np.abs(highest).max(1, keepdims=True) + 1e-12
    )
    origin, step = lowest - margin, (extent + 2 * margin) / 254
    cells = (np.where(there[:, :, None], box, 0.0) - origin[:, None, None]) / step[:, None, None]
    lower = np.where(there, np.floor(cells[:, :, 0] - 0.02), 255)
    upper = np.where(there, np.ceil(cells[:, :, 1] + 0.02), 0)
    cells = np.concatenate([lower, upper], axis=-1).clip(0, 255).astype(np.uint8)
    packed = np.ascontiguousarray(cells.transpose(0, 2, 1)).view(np.int32)[..., 0]
    floats = np.concatenate([origin, step], axis=1).astype(np.float32).view(np.int32)
    return np.concatenate([floats, packed, child], axis=1).view(np.float32).reshape(-1, 4, 4)


def relocate(nodes: np.ndarray, first_node: int, first_triangle: int) -> np.ndarray:
    """A copy of a tree for a table in which its nodes and triangles start at these indices."""
    moved = nodes.copy()
    references = moved.view(np.int32)[:, 3]
    references += np.where(references >= 0, first_node, -(first_triangle << LEAF_BITS)).astype(
        np.int32
    )
    return moved
