"""Choosing which frames to read, and what they tell before any fit."""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from so101_envs.real.dataset import Moment
from so101_envs.real.logs import Episode

_MOST_EPISODES = 12
_FASTEST_RAD_S = 2.5  # beyond this, a frame is blurred
_SPEED_WEIGHT_S = 0.4
_WEIGHTS = np.array([1, 1, 1, 1, 0.5, 0.7])  # of each joint, in telling poses apart
_MOVED_HEIGHTS = 0.005  # 2.4 pixels of 480


def spread_moments(episodes: Sequence[Episode], count: int) -> list[Moment]:
    """Choose moments whose poses and speeds are as unlike as can be, several from an episode."""
    chosen = np.unique(np.linspace(0, len(episodes) - 1, _MOST_EPISODES).round().astype(int))
    moments: list[Moment] = []
    features = []
    for episode in (episodes[index] for index in chosen):
        speeds = np.gradient(episode.reading, episode.time_s, axis=0)
        is_fast = np.abs(speeds).max(axis=1) > _FASTEST_RAD_S
        rows = np.flatnonzero((episode.time_s > 0.3) & ~is_fast)
        moments += [(episode, row) for row in rows.tolist()]
        both = np.hstack([episode.reading, _SPEED_WEIGHT_S * speeds]) * np.tile(_WEIGHTS, 2)
        features.append(both[rows])
    if len(moments) < count:
        raise ValueError(f"it has only {len(moments)} frames that can be used, and takes {count}")
    points, owners = np.vstack(features), np.repeat(chosen, [*map(len, features)])
    apart, picked = np.full(len(points), np.inf), list[int]()
    while len(picked) < count:
        turn = chosen[len(picked) % len(chosen)]
        picked.append(int(np.argmax(apart + 1e-3 * (owners == turn) - 10 * (owners != turn))))
        apart = np.minimum(apart, np.linalg.norm(points - points[picked[-1]], axis=1))
        apart[picked[-1]] = -100
    return [moments[index] for index in sorted(picked)]


def resized(frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.array([cv2.resize(f, size[::-1], interpolation=cv2.INTER_AREA) for f in frames])


def blurred(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma_px).reshape(image.shape)


def grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def same_exposure(frames: np.ndarray) -> np.ndarray:
    """Scale each channel of a fixed camera's frames to the exposure of their median."""
    small = resized(frames, (30, 40)) + 4.0
    gains = np.median(np.median(small, axis=0) / small, axis=(1, 2))
    return np.array([cv2.transform(f, np.diag(g)) for f, g in zip(frames, gains, strict=True)])


def is_fixed(frames: np.ndarray, moments: Sequence[Moment]) -> bool:
    """Tell whether most of the picture's detail stays in place within an episode."""
    small = [grey(frame).astype(np.float32) for frame in resized(frames, (96, 128))]
    detail = np.array([image - blurred(image, 3) for image in small]).reshape(-1, 6, 16, 8, 16)
    pairs = np.flatnonzero([a[0] is b[0] for a, b in itertools.pairwise(moments)])
    first, second = detail[pairs], detail[pairs + 1]
    alike, total = (x.sum(axis=(2, 4)) for x in (2 * first * second, first**2 + second**2))
    has_detail = total > 2 * 16**2
    return bool(np.sum(has_detail & (alike > 0.7 * total)) > 0.3 * has_detail.sum())


def steady_runs(frames: np.ndarray) -> list[range]:
    """Divide a frame from each episode into runs, between which a fixed camera was moved."""
    images, starts = [grey(frame) for frame in same_exposure(frames)], [0]
    for index, image in enumerate(images):
        if _has_moved(images[starts[-1]], image) and _has_moved(images[index - 1], image):
            starts.append(index)
    return [range(*ends) for ends in zip(starts, [*starts[1:], len(images)], strict=True)]


def _has_moved(before: np.ndarray, after: np.ndarray) -> bool:
    """Objects come and go, so it has moved only if hardly any corner is still in place."""
    corners = cv2.goodFeaturesToTrack(blurred(before, 1), 300, 0.01, len(before) / 25, blockSize=7)
    if corners is None:
        return False
    found, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, None, winSize=(31, 31))
    is_still = np.linalg.norm(found - corners, axis=2) < _MOVED_HEIGHTS * len(before)
    return bool(np.mean(is_still & (is_found > 0)) < 0.25)


def masked_quantile(images: np.ndarray, hidden: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Give each pixel's quantile over the (n, height, width, 3) bytes in which it is not hidden.

    A pixel that is hidden in all of them is painted in from its surroundings.
    """
    levels = np.moveaxis(np.where(hidden[..., None], np.uint16(256), images), 0, -1).copy()
    levels.sort()
    counts = np.sum(~hidden, axis=0)
    ranks = (share * counts[..., None, None]).astype(int)
    chosen = np.take_along_axis(levels, ranks, -1)[..., 0].astype(np.uint8)
    return cv2.inpaint(chosen, (counts == 0).astype(np.uint8), 3, cv2.INPAINT_TELEA)


def grown(masks: np.ndarray, pixels: int) -> np.ndarray:
    square = np.ones((2 * pixels + 1,) * 2, np.uint8)
    return np.array([cv2.dilate(mask.astype(np.uint8), square) for mask in masks]) > 0
