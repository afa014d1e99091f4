"""Comparing the rendered arm's edges with those in the frames.

The arm is painted in the frames' own colours and light, over their own background. Where that
picture differs from a frame in the way that a small shift would explain, the arm should shift.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from so101_envs.real.matching.arm import Rendered, transformed
from so101_envs.real.matching.frames import blurred, grown, masked_quantile, resized
from so101_envs.real.matching.solve import Evidence
from so101_envs.real.matching.view import Pose, View

_NOISE = 2.0  # in levels of 255
_MOST_SAMPLES = 20_000  # of pixels, for the colours
_MOST_EDGES = 500  # in a frame
_PATCH_SIGMAS = 6.0  # errors that are nearer than this many blurs count as one


@dataclass(frozen=True)
class Comparison:
    """`agreement` is the correlation of the painted edges with the frames' own, from 0 to 1."""

    evidence: Evidence
    agreement: float
    printed_rgb: np.ndarray


def _painted(rendered: Rendered, frames: np.ndarray, world_from_camera: np.ndarray) -> np.ndarray:
    """Give each of the two materials the shading, by direction, that best fits the frames."""
    colours = np.zeros(frames.shape, np.float32)
    for is_printed in (True, False):
        where = np.nonzero((rendered.body > 0) & (rendered.is_printed == is_printed))
        normals = rendered.normals[where]
        upright = np.einsum("nij,nj->ni", world_from_camera[where[0]].astype("f"), normals)
        terms = np.hstack([upright, np.abs(upright), normals[:, 2:], np.ones_like(normals[:, :1])])
        stride = 1 + len(terms) // _MOST_SAMPLES
        known, seen = terms[::stride], frames[where][::stride].astype("f")
        weights = np.ones((len(known), 1))
        for _ in range(3):
            square = known.T @ (weights * known)
            ridge = np.diag([1e-2 * square[-1, -1]] * (len(square) - 1) + [0]) + 1e-6 * np.eye(8)
            shading = np.linalg.solve(square + ridge, known.T @ (weights * seen))
            weights = 1 / (1 + np.square(known @ shading - seen).sum(1, keepdims=True) / 30**2)
        colours[where] = terms @ shading
    return colours


def _slopes(image: np.ndarray) -> np.ndarray:
    """Give (height, width, 3, 2), along the columns and the rows."""
    return np.stack([cv2.Sobel(image, -1, *along, scale=1 / 8) for along in ((1, 0), (0, 1))], -1)


def _compare_frame(
    frame: np.ndarray, plate: np.ndarray, colours: np.ndarray, is_arm: np.ndarray, sigma_px: float
) -> tuple[np.ndarray, ...]:
    """Give the strongest edges' rows and columns, weights and pulls, and three sums of slopes."""

    def detail(image: np.ndarray) -> np.ndarray:
        return blurred(image, sigma_px) - blurred(image, 4 * sigma_px)

    # Shadows and objects beside the arm are taken to go on behind it.
    cover = np.repeat(is_arm[..., None], 3, axis=2).astype("f")
    beside = (blurred(cover, sigma_px) < 0.05).astype("f")
    spread = 3 * sigma_px
    behind = plate + blurred(beside * (frame - plate), spread) / (blurred(beside, spread) + 1e-3)
    painted = cover * colours + (1 - cover) * behind
    errors = detail(frame - painted)
    slopes = _slopes(detail(cover * colours)) - blurred(behind, sigma_px)[..., None] * _slopes(
        detail(cover)
    )
    seen = slopes + _slopes(errors)
    trust = 1 / (blurred(np.square(errors).mean(axis=2), 2 * sigma_px) + _NOISE**2)
    strength = np.square(slopes).sum(axis=(2, 3)) * (blurred(cover[..., 0], sigma_px) > 0.05)
    stride = max(round(1.5 * sigma_px), 1)
    order = np.argsort(strength[::stride, ::stride], axis=None)[-_MOST_EDGES:]
    at = tuple(stride * x for x in np.unravel_index(order, strength[::stride, ::stride].shape))
    at = tuple(x[strength[at] > 0] for x in at)
    slopes, seen, trust = slopes[at], seen[at], trust[at] * (stride / _PATCH_SIGMAS / sigma_px) ** 2
    weights = np.einsum("n,nci,ncj->nij", trust, slopes, slopes)
    pulls = -np.einsum("n,nci,nc->ni", trust, slopes, errors[at])
    pairs = ((slopes, seen), (slopes, slopes), (seen, seen))
    sums = np.array([np.einsum("n,nci,nci", trust, *pair) for pair in pairs])
    return np.column_stack(at), weights, pulls, sums


def compare(
    view: View, shared: np.ndarray, height: int, sigma_px: float, trust: float
) -> Comparison:
    """Compare at about that height of image, with that much blur. `trust` scales the weights."""
    size = view.size_at(height)
    frames, rendered = resized(view.frames, size), view.render(shared, size)
    poses, is_arm = view.camera_from_body(view.pose, view.joints(shared)), rendered.body > 0
    colours = _painted(rendered, frames, poses[:, 0, :3, :3].transpose(0, 2, 1))
    plate = np.zeros(frames.shape[1:], "f")
    if not view.body:
        plate += masked_quantile(frames, grown(is_arm, round(2 * sigma_px)))
    parts, sums = [(np.empty((0, 3), int), np.empty((0, 2, 2)), np.empty((0, 2)))], np.full(3, 1e-9)
    for index in np.flatnonzero(is_arm.any(axis=(1, 2))):
        left, top, width, rows = cv2.boundingRect(is_arm[index].astype(np.uint8))
        margin = round(5 * sigma_px)
        corner = np.maximum([top - margin, left - margin], 0)
        box = np.s_[corner[0] : top + rows + margin, corner[1] : left + width + margin]
        images = frames[index][box].astype("f"), plate[box], colours[index][box], is_arm[index][box]
        at, weights, pulls, own = _compare_frame(*images, sigma_px)
        nearest = distance_transform_edt(~images[-1], return_distances=False, return_indices=True)
        at = nearest[:, at[:, 0], at[:, 1]].T + corner  # an edge moves with the arm beside it
        parts.append((np.column_stack([np.full(len(at), index), at]), weights, pulls))
        sums += own
    at, weights, pulls = map(np.concatenate, zip(*parts, strict=True))
    indices, bodies = at[:, 0], rendered.body[tuple(at.T)]
    points = view.pose.rays(view.places(at[:, :0:-1], size)) * rendered.depth[tuple(at.T)][:, None]
    local = transformed(np.linalg.inv(poses)[indices, bodies], points)

    def places(pose: Pose, table_m: float, joints: Sequence[np.ndarray]) -> np.ndarray:
        moved = view.camera_from_body(pose, joints[0])[indices, bodies]
        return size[0] * pose.project(transformed(moved, local))

    # An edge that the frames lack says nothing, and counting it would only shorten the step.
    found = np.clip(sums[0] / sums[1], 0.4, 1.0)
    agreement = max(float(sums[0] / np.sqrt(sums[1] * sums[2])), 0.0) * (len(at) > 0)
    # A wrist camera's frames all have the same jaws, so they count as few.
    share = trust * (3 / len(frames) if view.body else 1.0)
    printed = colours[rendered.is_printed]
    return Comparison(
        Evidence(places, [indices], share * found * weights, share * pulls),
        agreement,
        printed.mean(axis=0) / 255 if len(printed) else np.full(3, 0.5),
    )
