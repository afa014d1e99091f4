"""The hollow of a container, as it is seen from above."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from so101_envs.scene.hulls import points_on

_CELLS, _POINTS = 80, 200_000
_SHALLOWEST_M, _NARROWEST_M = 0.004, 0.01
_ROUND_SHARE = 0.88  # an opening that fills less of its rectangle is taken for an ellipse


@dataclass(frozen=True)
class Cavity:
    """Where things go, in the object's frame. With no hollow, that is on its top."""

    floor: tuple[float, ...]  # the middle of the floor
    half_m: tuple[float, ...]  # of the opening at half its depth, along x and y
    depth_m: float
    is_round: bool = False


def top_of(size_m: np.ndarray) -> Cavity:
    return Cavity((0.0, 0.0, size_m[2] / 2), tuple(size_m[:2] / 2), 0.0)


def find_cavity(triangles: np.ndarray, size_m: np.ndarray) -> Cavity:
    """Find the largest patch of a height map that has higher ground on all four sides.

    A cell is as high as anything in it, so no wall is too thin to be seen.
    """
    points, cell_m = points_on(triangles, _POINTS), size_m[:2] / _CELLS
    cells = (points[:, :2] / cell_m + _CELLS / 2).astype(int).clip(0, _CELLS - 1)
    heights = np.full((_CELLS, _CELLS), -size_m[2])
    np.maximum.at(heights, tuple(cells.T), points[:, 2])
    heights = ndimage.grey_closing(heights, 3)  # for the cells that no point on top fell in
    walls = [
        np.flip(np.maximum.accumulate(np.flip(heights, flipped), axis), flipped)
        for axis in (0, 1)
        for flipped in ((), axis)
    ]
    depths = np.where(heights > -size_m[2], np.min(walls, axis=0) - heights, 0.0)
    labels, _ = ndimage.label(depths > _SHALLOWEST_M / 2)
    hollow = labels == np.bincount(labels.ravel(), (depths * (labels > 0)).ravel()).argmax()
    if not labels.any() or (deepest := np.quantile(depths[hollow], 0.95)) < _SHALLOWEST_M:
        return top_of(size_m)
    opening = np.argwhere(hollow & (depths > deepest / 2))
    low, high = opening.min(axis=0), opening.max(axis=0) + 1
    middle = opening[np.linalg.norm(opening + 0.5 - (low + high) / 2, axis=1).argmin()]
    if ((high - low) * cell_m).min() < _NARROWEST_M or depths[*middle] < _SHALLOWEST_M:
        return top_of(size_m)
    return Cavity(
        floor=(*((middle + 0.5 - _CELLS / 2) * cell_m).tolist(), float(heights[*middle])),
        half_m=tuple(((high - low + 0.5) / 2 * cell_m).tolist()),
        depth_m=float(depths[*middle]),
        is_round=bool(len(opening) < _ROUND_SHARE * np.prod(high - low)),
    )
