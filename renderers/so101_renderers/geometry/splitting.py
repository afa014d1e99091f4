"""Cutting long triangles' boxes into tighter pieces before a tree is built over them.

CAD meshes are full of slivers that lie askew, whose boxes are nearly empty and overlap everything.
"""

import numpy as np

_ROUNDS = 6
_SHARE = 0.12  # of the triangles' number, added in each round


def _area(boxes: np.ndarray) -> np.ndarray:
    size = np.maximum(boxes[:, 1] - boxes[:, 0], 0.0)
    return (size * np.roll(size, 1, axis=1)).sum(axis=1)


def _halves(corners: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """The boxes of what each triangle has on either side of its box's middle, across its length."""
    rows, axis = np.arange(len(boxes)), (boxes[:, 1] - boxes[:, 0]).argmax(axis=1)
    height = corners[rows, :, axis] - boxes[rows, :, axis].mean(axis=1, keepdims=True)
    following, ahead = np.roll(height, -1, axis=1), np.roll(corners, -1, axis=1)
    crosses = (height < 0) != (following < 0)
    along = height / np.where(crosses, height - following, 1.0)
    points = np.concatenate([corners, corners + along[..., None] * (ahead - corners)], axis=1)
    halves = []
    for side in (height <= 0, height >= 0):
        counts = np.concatenate([side, crosses], axis=1)[..., None]
        lower, upper = (
            np.where(counts, points, np.inf).min(1),
            np.where(counts, points, -np.inf).max(1),
        )
        halves.append(np.stack([lower, upper], axis=1).clip(boxes[:, :1], boxes[:, 1:]))
    return halves


def split_boxes(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (F, 3, 3) corners, (B, 2, 3) boxes that cover them, and the triangle of each."""
    boxes = np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)
    owners, count = np.arange(len(corners)), int(_SHARE * len(corners))
    for _ in range(_ROUNDS if count else 0):
        largest = np.argsort(-_area(boxes), kind="stable")[: 2 * count]
        first, second = _halves(corners[owners[largest]], boxes[largest])
        gain = _area(boxes[largest]) - 0.75 * (_area(first) + _area(second))
        best = np.argsort(-gain, kind="stable")[:count]
        boxes[largest[best]] = first[best]
        boxes = np.concatenate([boxes, second[best]])
        owners = np.concatenate([owners, owners[largest[best]]])
    return boxes, owners
