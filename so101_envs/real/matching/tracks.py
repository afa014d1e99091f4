"""What a wrist camera's moving scene tells: a mark on the table is one place from every pose."""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from so101_envs.real.matching.arm import transformed
from so101_envs.real.matching.frames import grey
from so101_envs.real.matching.solve import TABLE_M, Evidence, prior_of
from so101_envs.real.matching.view import DELAY, FOCAL, OWN, SHARED, TABLE, TURN, Pose, View

_FEATURES, _LEAST_IN_A_PAIR, _MOST_IN_A_PAIR = 500, 10, 12
_NOISE = 0.008  # in heights, with what the lens and the joints leave unexplained
_LEAST_MARKS = 100


class Marks:
    """Places that are the same mark in two frames.

    Attributes:
        frames: (2, marks) which frames.
        places: (2, marks, 2) where in each.
        is_close: (marks,) whether they are from one episode. Between two, things are moved.
    """

    def __init__(self, view: View) -> None:
        self._view, size = view, view.frames.shape[1:3]
        sift, matcher = cv2.SIFT.create(_FEATURES, contrastThreshold=0.01), cv2.BFMatcher()
        found = [sift.detectAndCompute(grey(frame), None) for frame in view.frames]
        usable = [
            index for index, (points, _) in enumerate(found) if len(points) > _LEAST_IN_A_PAIR
        ]
        rows, rng = [np.empty((0, 6))], np.random.default_rng(0)
        for pair in itertools.combinations(usable, 2):
            (first, of_first), (second, of_second) = (found[index] for index in pair)
            pixels = [
                (first[best.queryIdx].pt, second[best.trainIdx].pt)
                for best, rival in matcher.knnMatch(of_first, of_second, 2)
                if best.distance < 0.75 * rival.distance
            ]
            places = view.places(np.reshape(pixels, (-1, 2, 2)), size)
            places = places[np.linalg.norm(places[:, 0] - places[:, 1], axis=1) > 0.03]  # no jaws
            if len(places) >= _LEAST_IN_A_PAIR:
                _, agrees = cv2.findHomography(places[:, 0], places[:, 1], cv2.RANSAC, _NOISE)
                places = places[agrees[:, 0] > 0].reshape(-1, 4)
                if len(np.unique(places[:, 2:], axis=0)) >= _LEAST_IN_A_PAIR:
                    places = rng.permutation(places)[:_MOST_IN_A_PAIR]
                    rows.append(np.hstack([np.tile(pair, (len(places), 1)), places]))
        table = np.vstack(rows)
        self.frames = table[:, :2].T.astype(int)
        self.places = table[:, 2:].reshape(-1, 2, 2).transpose(1, 0, 2)
        episodes = np.array([episode.number for episode, _ in view.moments])[self.frames]
        self.is_close = episodes[0] == episodes[1]

    def misses(self, pose: Pose, table_m: float, joints: Sequence[np.ndarray]) -> np.ndarray:
        """Give how far each mark's second sighting is from where its first one puts it."""
        first, second = (
            self._view.camera_from_body(pose, own)[frames, 0]
            for frames, own in zip(self.frames, joints, strict=True)
        )
        rays, origins = (
            pose.rays(self.places[0]),
            -np.einsum("nji,nj->ni", first[:, :3, :3], first[:, :3, 3]),
        )
        rays = np.einsum("nji,nj->ni", first[:, :3, :3], rays)
        depths = np.maximum(origins[:, 2] - table_m, 0.01) / np.maximum(-rays[:, 2], 0.05)
        return pose.project(transformed(second, origins + depths[:, None] * rays)) - self.places[1]

    def _misses_now(self, shared: np.ndarray) -> np.ndarray:
        return self.misses(self._view.pose, shared[TABLE], [self._view.joints(shared)] * 2)

    def explained(self, shared: np.ndarray) -> float:
        """Give the share of the close marks that the fit explains, or 0 if there are too few."""
        misses = np.linalg.norm(self._misses_now(shared)[self.is_close], axis=1)
        return float(np.mean(misses < 3 * _NOISE)) if len(misses) >= _LEAST_MARKS else 0.0

    def evidence(self, shared: np.ndarray) -> Evidence:
        misses = self._misses_now(shared)
        squares = np.square(misses).sum(axis=1)
        variance = max(np.percentile(np.append(squares[self.is_close], 0), 25), _NOISE**2)
        trust = 1 / (variance + squares) / (1 + squares / (9 * variance))
        weights = trust[:, None, None] * np.eye(2)
        return Evidence(self.misses, list(self.frames), weights, -trust[:, None] * misses)

    def fitted(self, start: Pose, shared: np.ndarray) -> tuple[float, Pose]:
        """Fit a pose to the close marks alone, and give its cost too."""
        self._view.pose = start
        joints, (mean, spread) = [self._view.joints(shared)] * 2, prior_of(self._view)
        spread[TURN], scale = 1.0, np.r_[spread[:DELAY], TABLE_M]

        def pose_at(x: np.ndarray) -> Pose:
            return start.moved(np.r_[x[:-1] * scale[:-1], 0])

        def residuals(x: np.ndarray) -> np.ndarray:
            misses = self.misses(pose_at(x), x[-1] * TABLE_M, joints)[self.is_close] / (4 * _NOISE)
            squares = np.square(misses).sum(axis=1, keepdims=True) + 1e-12
            softened = misses * np.sqrt(
                np.log1p(squares) / squares / _MOST_IN_A_PAIR
            )  # Cauchy's loss
            return np.r_[softened.ravel(), (pose_at(x).numbers - mean) / spread, x[-1]]

        result = least_squares(residuals, np.zeros(OWN), max_nfev=20, ftol=1e-3)
        return result.cost, pose_at(result.x)


def mounts(view: View) -> list[Pose]:
    """Give the usual mount on each side of the wrist, with the camera each way up."""
    usual = next(c for c in view.arm.scene.robot.cameras if c.body != "world")
    turn, quarters = Rotation.from_quat(usual.quat, scalar_first=True), np.arange(4) * np.pi / 2
    sides, rolls = (Rotation.from_euler("z", x[:, None]) for x in (quarters[::2], quarters))
    return [
        Pose.guess(side.apply(usual.pos), side * turn * roll, 65.0)
        for side, roll in itertools.product(sides, rolls)
    ]


def guesses(view: View, marks: Marks) -> list[tuple[Pose, float]]:
    """Give some poses to try, each with how far off the roll's zero would be."""
    starts = mounts(view)
    if marks.is_close.sum() < _LEAST_MARKS:
        return [(each, 0.0) for each in starts]
    best = min((marks.fitted(each, np.zeros(SHARED)) for each in starts), key=lambda x: x[0])[1]
    found = [(starts[0], 0.0), (best, 0.0)]
    # To the marks, a mount that is turned about the wrist is the same as a zero that is off.
    for start in starts[:4]:
        *_, z, w = (start.turn * best.turn.inv()).as_quat(canonical=True)
        numbers = np.r_[start.numbers[:FOCAL], best.numbers[FOCAL:]]
        found.append((Pose(start.turn, numbers), 2 * np.arctan2(z, w)))
    return found
