"""From a dataset's videos to its cameras, with how sure each fit is."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

from so101_envs.real.dataset import Dataset
from so101_envs.real.matching import frames, outlines, search, tracks
from so101_envs.real.matching.arm import CadArm, transformed
from so101_envs.real.matching.solve import Solution
from so101_envs.real.matching.view import DELAY, OWN, ROLL, SHARED, Pose, View

FRAMES = 48
_LONGEST_SIDE = 640
_GUESSES, _PAIR_S, _DARK = 3, 0.4, 32
# The height of the images and their blur, for each step: on every guess, and then on the best.
_FIRST_STEPS = ((60, 1.5), (60, 1.0), (60, 1.0), (60, 0.7), (60, 0.7))
_LAST_STEPS = (*[(120, 1.2)] * 3, *[(120, 0.8)] * 3, *[(240, 0.9)] * 4)
STEPS = len(_LAST_STEPS) + 1
LEAST_AGREEMENT, SURE_AGREEMENT = 0.6, 0.8
SURE_PX = 2.0  # of 480 rows


@dataclass
class CameraFit:
    """What is known of one camera.

    Attributes:
        runs: The episodes between the times at which it was moved. The fit is for the last.
        agreement: That of the rendered arm's edges with the frames'.
        doubt_px, delay_doubt_s: Two standard deviations, of the workspace's place in an image
            of 480 rows, and of the delay.
    """

    name: str
    view: View
    runs: list[list[int]]
    marks: tracks.Marks | None = None
    agreement: float = 0.0
    explained_marks: float = 0.0
    printed_rgb: np.ndarray | None = None
    doubt_px: float = np.inf
    delay_doubt_s: float = np.inf

    @property
    def score(self) -> float:
        return max(self.agreement, self.explained_marks)

    @property
    def is_found(self) -> bool:
        return self.score >= LEAST_AGREEMENT

    @property
    def is_sure(self) -> bool:
        return self.agreement >= SURE_AGREEMENT and self.doubt_px <= SURE_PX


def _read(dataset: Dataset, name: str, arm: CadArm) -> CameraFit:
    shape = np.array(dataset.cameras[name])
    height, width = (shape * min(_LONGEST_SIDE / shape.max(), 1.0)).round().astype(int).tolist()
    episodes = dataset.log.episodes
    moments, runs = frames.spread_moments(episodes, FRAMES), [episodes]
    images = dataset.frames(name, moments, (height, width))
    is_fixed = frames.is_fixed(images, moments)
    if is_fixed:
        firsts = [(each, min(10, len(each.time_s) - 1)) for each in episodes]
        steady = frames.steady_runs(dataset.frames(name, firsts, (height // 2, width // 2)))
        runs = [episodes[run.start : run.stop] for run in steady]
        if len(runs) > 1:
            moments = frames.spread_moments(runs[-1], FRAMES)
            images = dataset.frames(name, moments, (height, width))
    else:  # half of them come just after the others, so that the two see the same things
        moments = frames.spread_moments(episodes, FRAMES // 2)
        later = [
            (e, min(row + round(_PAIR_S * dataset.fps), len(e.time_s) - 1)) for e, row in moments
        ]
        moments += later
        images = dataset.frames(name, moments, (height, width))
    if (is_lit := images.max(axis=(1, 2, 3)) > _DARK).any():  # a webcam starts with black frames
        images, moments = images[is_lit], list(itertools.compress(moments, is_lit))
    if is_fixed:
        images = frames.same_exposure(images)
    guess = Pose.guess(np.zeros(3), Rotation.identity(), 50.0)
    view = View(arm, moments, images, 0 if is_fixed else arm.hand, guess)
    numbers = [[episode.number for episode in run] for run in runs]
    return CameraFit(name, view, numbers, None if is_fixed else tracks.Marks(view))


def _step(fits: Sequence[CameraFit], solution: Solution, height: int, sigma_px: float) -> None:
    evidence = []
    for fit in fits:
        found = outlines.compare(fit.view, solution.shared, height, sigma_px)
        fit.agreement, fit.printed_rgb = found.agreement, found.printed_rgb
        evidence.append([found.evidence])
        if fit.marks:
            fit.explained_marks = fit.marks.explained(solution.shared)
            evidence[-1].append(fit.marks.evidence(solution.shared))
    solution.step([fit.view for fit in fits], evidence)


def _find(fit: CameraFit) -> tuple[float, float]:
    """Leave the view at the best of some guesses. Give how good it is, and the roll's offset."""
    view, tried = fit.view, []
    if fit.marks:
        guesses = tracks.guesses(view, fit.marks)
    else:
        guesses = [(pose, 0.0) for pose in search.search(view, _GUESSES)]
    for view.pose, roll_rad in guesses:
        view.jitter, solution = np.zeros_like(view.jitter), Solution()
        solution.shared[ROLL] = roll_rad
        for step in _FIRST_STEPS:
            _step([fit], solution, *step)
        tried.append((fit.agreement + fit.explained_marks, view.pose, solution.shared[ROLL]))
    rank, view.pose, roll_rad = max(tried, key=lambda each: each[0])
    view.jitter = np.zeros_like(view.jitter)
    return rank, roll_rad


def _doubt_px(view: View, shared: np.ndarray, covariance: np.ndarray) -> float:
    """For a fixed camera, the workspace is where the readings put it, whatever the pan's zero."""
    bodies, pan = view.arm.poses(view.joints(shared)), view.arm.scene.model.jnt_bodyid[0]
    if view.body:
        rays = view.pose.rays(np.random.default_rng(0).uniform(-0.4, 0.4, (len(bodies), 2)))
        points = transformed(view.pose.body_from_camera, 0.15 * rays)
    else:
        points = transformed(
            bodies[:, view.arm.hand], np.array(view.arm.scene.robot.gripper.grasp_point)
        )
        points[::2, 2] = 0.0

    def places(change: np.ndarray) -> np.ndarray:
        pose, axis = view.pose.moved(change[SHARED:]), bodies[0, pan, :3, 3]
        turned = Rotation.from_euler("z", change[0] * (not view.body)).apply(points - axis) + axis
        return pose.project(transformed(np.linalg.inv(pose.body_from_camera), turned)).ravel()

    slopes = approx_fprime(np.zeros(SHARED + OWN), places, 1e-5)
    return float(2 * 480 * np.sqrt(np.trace(slopes @ covariance @ slopes.T) / len(points)))


def fit_cameras(
    dataset: Dataset, arm: CadArm, tick: Callable[[], object]
) -> tuple[list[CameraFit], Solution]:
    """Fit them all. `tick` is called once for each camera, and then `STEPS` times."""
    fits, rolls, solution = [], [(0.0, 0.0)], Solution()
    for name in dataset.cameras:
        fits.append(_read(dataset, name, arm))
        rolls.append(_find(fits[-1]))
        tick()
    solution.shared[ROLL] = max(rolls)[1]
    kept = fits
    for step in _LAST_STEPS:
        _step(kept, solution, *step)
        kept = [fit for fit in kept if fit.score > 0.5 * LEAST_AGREEMENT]
        tick()
    if len(found := [fit for fit in fits if fit.is_found]) < len(fits):
        for step in _LAST_STEPS[-3:]:  # what was not found must not sway the others
            _step(found, solution, *step)
    tick()
    for fit in fits:
        if fit.agreement < LEAST_AGREEMENT:
            fit.printed_rgb = None
    for fit, covariance in zip(found, solution.covariances, strict=True):
        fit.doubt_px = _doubt_px(fit.view, solution.shared, covariance)
        fit.delay_doubt_s = 2 * float(np.sqrt(covariance[SHARED + DELAY, SHARED + DELAY]))
    return fits, solution
