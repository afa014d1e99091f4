"""Finding, once for each shape, where two fingers that come from above can hold it.

A *rest* is a way in which the object can lie on the table. For each rest, the object is turned in
steps about the vertical and cut into strips as wide as a finger. Whatever in a strip rises above
the fingertips, has room on both sides and fits between the jaws is a grasp.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from so101_envs.robots.profiles import Gripper
from so101_envs.scene.hulls import hull_of, points_on, simplified
from so101_envs.scene.meshes.solids import vector_areas
from so101_envs.scene.shapes import Shape
from so101_renderers.geometry.cache import cached


@dataclass(frozen=True)
class _Search:
    """The search's settings, which are part of its key in the cache."""

    gripper: Gripper
    spacing_m: float = 0.0012  # of the points on the surface
    most_points: int = 16_000
    rests_apart_rad: float = 0.35
    yaws: int = 12  # in half a turn
    strips_apart_m: float = 0.008
    strips: int = 7  # to either side of the centre of mass
    finger_half_m: float = 0.011  # of the strip that a finger needs clear
    pad_half_m: float = 0.006
    finger_room_m: float = 0.022  # beside the object, for an open finger
    depth_m: float = 0.014  # of the pads below the top, where nothing calls for another
    palm_m: float = 0.055  # above the fingertips
    palm_half_m: tuple[float, float] = (0.04, 0.025)
    lowest_tips_m: float = 0.001
    least_overlap_m: tuple[float, float] = (0.0055, 0.0035)  # of each finger with the object
    steepest: float = 0.9  # slope between a pad and the side that it presses
    steepest_widest: float = 0.35  # the mean of the two, when the jaws are themselves a wedge
    revision: int = 6  # of the method
    kept_costs: float = 0.6  # above a rest's best grasp


@dataclass(frozen=True)
class Grasps:
    """An object's grasps, in its own frame, in the order of the rests that have any.

    Attributes:
        ups, counts: Each rest's upward direction, and how many grasps it has.
        flat: Whether it lies on something flat there, and would not roll.
        middles, axes: Each grasp's point between the pads, and the direction across the jaws.
        widths_m, costs: The jaws' gap, and how much worse it is than its rest's best.
    """

    ups: np.ndarray
    counts: np.ndarray
    flat: np.ndarray
    middles: np.ndarray
    axes: np.ndarray
    widths_m: np.ndarray
    costs: np.ndarray


def has_upright_grasp(shape: Shape, gripper: Gripper) -> bool:
    search = _Search(gripper)
    points = _surface_points(shape, search)
    return next(_grasps_of_rest(points, np.array([0.0, 0, 1]), search), None) is not None


def find_grasps(shape: Shape, gripper: Gripper) -> Grasps:
    search = _Search(gripper)
    sources = ["grasps", dataclasses.astuple(search), shape.triangles]
    return Grasps(**cached(sources, lambda: vars(_search_all(shape, search))))


def _surface_points(shape: Shape, search: _Search) -> np.ndarray:
    """They are measured from the centre of mass."""
    area = np.linalg.norm(vector_areas(shape.triangles), axis=1).sum()
    count = int(np.clip(area / search.spacing_m**2, 2000, search.most_points))
    return points_on(shape.triangles, count) - shape.centre_of_mass


def _search_all(shape: Shape, search: _Search) -> Grasps:
    points, rests, rows = _surface_points(shape, search), [], []
    outline = simplified(shape.triangles.reshape(-1, 3), 256) - shape.centre_of_mass
    for up in _rests(outline, search):
        if kept := _best(list(_grasps_of_rest(points, up, search)), up, search):
            rests.append([*up, len(kept), _is_flat(outline, up)])
            rows += kept
    of_rests, table = np.reshape(rests, (-1, 5)), np.reshape(rows, (-1, 8))
    return Grasps(
        ups=of_rests[:, :3],
        counts=of_rests[:, 3].astype(int),
        flat=of_rests[:, 4].astype(bool),
        middles=table[:, :3] + shape.centre_of_mass,
        axes=table[:, 3:6],
        widths_m=table[:, 6],
        costs=table[:, 7],
    )


def _rests(outline: np.ndarray, search: _Search) -> list[np.ndarray]:
    """List upright, and then the hull's faces that the centre of mass is over, lowest first."""
    vertices, faces = hull_of(outline)
    corners = vertices[faces]
    normals = vector_areas(corners)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    sides = np.einsum("ijk,ik->ij", np.cross(corners, np.roll(corners, -1, axis=1)), normals)
    heights = np.einsum("ij,ij->i", corners[:, 0], normals)
    ups = [np.array([0.0, 0, 1])]
    for face in np.argsort(heights.round(5), kind="stable"):
        is_new = (np.array(ups) @ -normals[face]).max() < np.cos(search.rests_apart_rad)
        if is_new and sides[face].min() > -1e-6:
            ups.append(-normals[face])
    return ups


def _level_axes(points: np.ndarray, up: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Give level directions, at those angles from the one across which the points are narrowest."""
    first = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    first /= np.linalg.norm(first)
    basis, trials = np.array([first, np.cross(up, first)]), np.radians(np.arange(180))
    widths = np.ptp(points[::4] @ basis.T @ [np.cos(trials), np.sin(trials)], axis=0)
    angles = angles + trials[widths.argmin()]
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ basis


def _is_flat(outline: np.ndarray, up: np.ndarray) -> bool:
    """Tell whether tipping it any way by 15° would raise its centre of mass markedly."""
    tipped = 0.966 * up + 0.259 * _level_axes(outline, up, np.arange(8) * np.pi / 4)
    return bool((outline @ -tipped.T).max(axis=0).min() > 1.05 * (outline @ -up).max())


def _grasps_of_rest(points: np.ndarray, up: np.ndarray, search: _Search) -> Iterator[list[float]]:
    """Yield each grasp's middle, axis, width and cost."""
    lowest = (points @ up).min() + search.lowest_tips_m
    for axis in _level_axes(points, up, np.arange(search.yaws) * np.pi / search.yaws):
        frame = np.array([axis, np.cross(up, axis), up])
        turned = points[np.argsort(points @ axis)] @ frame.T
        for offset in np.arange(-search.strips, search.strips + 1) * search.strips_apart_m:
            near = turned[np.abs(turned[:, 1] - offset) < search.palm_half_m[1]] - (0, offset, 0)
            for x, z, width, cost in _grasps_of_strip(near, lowest, search):
                # Off its centre of mass, an object turns most easily about the jaws' own axis.
                cost += abs(offset) / 0.012 + abs(x) / 0.04
                yield [*(x, offset, z) @ frame, *axis, width, cost]


def _grasps_of_strip(
    near: np.ndarray, lowest: float, search: _Search
) -> Iterator[tuple[float, float, float, float]]:
    """Yield x, z, the width and the cost, of grasps along x at y = 0. The points rise in x."""
    strip = near[np.abs(near[:, 1]) < search.finger_half_m]
    under_pads = strip[np.abs(strip[:, 1]) < search.pad_half_m, 2]
    if not len(under_pads):
        return
    usual = max(under_pads.max() - search.depth_m - search.gripper.tip_m, lowest)
    for tips in sorted(
        {max(round(usual - level * search.depth_m, 3), lowest) for level in range(3)}
    ):
        above = strip[strip[:, 2] > tips]
        breaks = np.flatnonzero(np.diff(above[:, 0]) > search.finger_room_m) + 1
        for start, end in itertools.combinations([0, *breaks, len(above)], 2):
            run = above[start:end]
            if len(run) < 8 or run[-1, 0] - run[0, 0] > search.gripper.widest_m + 1e-6:
                continue
            if (found := _judge(run, tips, search)) is None:
                continue
            x, width, cost = found
            under_palm = near[np.abs(near[:, 0] - x) < search.palm_half_m[0], 2]
            if under_palm.max() < tips + search.palm_m:
                yield x, tips + search.gripper.tip_m, width, cost + (usual - tips) / 0.06


def _judge(run: np.ndarray, tips: float, search: _Search) -> tuple[float, float, float] | None:
    """Give the middle, the width and the cost of pinching those points, unless they would slip."""
    pads = run[np.abs(run[:, 1]) < search.pad_half_m]
    if not len(pads) or (overlap := pads[:, 2].max() - tips) < search.least_overlap_m[0]:
        return None
    rise, third = min(search.gripper.tip_m, 0.6 * overlap), search.pad_half_m / 3
    x, y, z = pads.T
    crown = x[z > min(tips + search.depth_m + search.gripper.tip_m, tips + 0.8 * overlap)]
    parts = (x, x[z > tips + rise], crown, x[y < -third], x[np.abs(y) <= third], x[y > third])
    if not all(map(len, parts)):
        return None
    whole, upper, high, left, middle, right = (np.array([-part[0], part[-1]]) for part in parts)
    lean = (whole - upper) / rise  # a side that slopes away upwards pushes the pad off
    skew = np.abs(left - right) / (3 * third)
    point = (middle - (left + right) / 2) / (2 * third)  # a corner turns aside
    slopes = np.concatenate([lean, skew, point.clip(0)])
    width, gripper = whole.sum(), search.gripper
    raised = gripper.tip_rise_per_m * max(width - gripper.level_gap_m, 0) ** 2
    limits = (search.steepest, search.steepest_widest)
    allowed = np.interp(width / gripper.widest_m, (0.4, 1), limits)
    slips = slopes.max() > search.steepest or np.hypot(lean.mean(), skew.mean()) > allowed
    if slips or overlap - raised < search.least_overlap_m[1]:
        return None
    shallow = max(search.depth_m + 0.005 + raised - overlap, 0)
    costs = (
        2 * slopes.sum(),
        10 * width,
        40 * shallow,
        # A low thing is best taken across its narrow side, where the fingertips meet it squarely.
        50 * width * np.clip((0.015 - overlap) / 0.006, 0, 1),
        # The jaws are a wedge, which squeezes out a round thing unless it sits deep between them.
        6 * (whole - high).sum() / width,
        # Near the end of its travel, the servo has little lead left to squeeze with.
        1.6 * max(1 - high.sum() / 0.009, 0),
    )
    return (whole[1] - whole[0]) / 2, width, float(sum(costs))


def _best(found: list[list[float]], up: np.ndarray, search: _Search) -> list[list[float]]:
    """Keep the best few: no more than two along any axis, and none beside a better one."""
    found = sorted(found, key=lambda row: row[-1])
    kept: list[list[float]] = []
    for *pose, cost in found:
        if cost > found[0][-1] + search.kept_costs:
            break
        alike = [row[:3] for row in kept if row[3:6] == pose[3:6]]
        apart = np.linalg.norm(np.cross(np.reshape(alike, (-1, 3)) - pose[:3], up), axis=1)
        if len(alike) < 2 and (apart > 2 * search.strips_apart_m).all():
            kept.append([*pose, cost - found[0][-1]])
    return kept
