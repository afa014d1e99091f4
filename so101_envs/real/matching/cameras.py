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
# For each step: the images' height, their blur, and how far their edges are trusted. Far from the
# answer they mislead, and would drag the joints' zeros along.
_FIRST_STEPS = (*[(60, 1.5, 0.02)] * 3, *[(60, 1.0, 0.02)] * 4, *[(60, 0.7, 0.05)] * 3)
_LAST_STEPS = (*[(120, 1.2, 0.1)] * 4, *[(120, 0.8, 0.3)] * 5, *[(240, 0.9, 1.0)] * 4)
_DOUBT_SIGMAS = 3.0  # its errors are not independent, so two would be too few
LEAST_AGREEMENT, SURE_AGREEMENT = 0.6, 0.8
SURE_PX, SURE_WRIST_PX = 2.0, 4.0  # of 480 rows. Each is about 2 mm, where that camera looks
_FOUND_PX = 12.0  # a fit that is looser than this rests on a few edges that agree by chance


@dataclass
class CameraFit:
    """What is known of one camera.

    Attributes:
        runs: The episodes between the times at which it was moved. The fit is for the last.
        agreement: That of the rendered arm's edges with the frames'.
        doubt_px, delay_doubt_s: How far off it may be: the workspace, in an image of 480 rows,
            and the delay.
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
        return self.score >= LEAST_AGREEMENT and self.doubt_px <= _FOUND_PX

    @property
    def is_sure(self) -> bool:
        most_px = SURE_WRIST_PX if self.view.body else SURE_PX
        return self.agreement >= SURE_AGREEMENT and self.doubt_px <= most_px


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


def _step(
    fits: Sequence[CameraFit], solution: Solution, height: int, sigma_px: float, trust: float
) -> None:
    evidence = []
    for fit in fits:
        found = outlines.compare(
            fit.view, solution.shared, height, sigma_px, 1.0 if fit.marks else trust
        )
        fit.agreement, fit.printed_rgb = found.agreement, found.printed_rgb
        evidence.append([found.evidence])
        if fit.marks:
            fit.explained_marks = fit.marks.explained(solution.shared)
            evidence[-1].append(fit.marks.evidence(solution.shared))
    solution.step([fit.view for fit in fits], evidence)


def _find(fit: CameraFit, tick: Callable[[], object]) -> tuple[float, float]:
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
            tick()
        tried.append((fit.agreement + fit.explained_marks, view.pose, solution.shared[ROLL]))
    rank, view.pose, roll_rad = max(tried, key=lambda each: each[0])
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
    return float(
        _DOUBT_SIGMAS * 480 * np.sqrt(np.trace(slopes @ covariance @ slopes.T) / len(points))
    )


def _refine(fits: Sequence[CameraFit], roll_rad: float, tick: Callable[[], object]) -> Solution:
    """Fit some cameras together, from their rough poses."""
    solution = Solution()
    solution.shared[ROLL] = roll_rad
    for step in _LAST_STEPS:
        before = [np.r_[solution.shared, fit.view.pose.numbers] for fit in fits]
        _step(fits, solution, *step)
        tick()
    for fit, covariance, last in zip(fits, solution.covariances, before, strict=True):
        change = np.r_[solution.shared, fit.view.pose.numbers] - last
        covariance = covariance + np.outer(change, change)  # one that still moves is not sure
        fit.doubt_px = _doubt_px(fit.view, solution.shared, covariance)
        fit.delay_doubt_s = _DOUBT_SIGMAS * np.sqrt(covariance[SHARED + DELAY, SHARED + DELAY])
    return solution


def fit_cameras(
    dataset: Dataset, arm: CadArm, tick: Callable[[], object]
) -> tuple[list[CameraFit], Solution]:
    """Fit them all. `tick` is called at each step."""
    fits, rough = [], {}
    for name in dataset.cameras:
        fits.append(fit := _read(dataset, name, arm))
        rough[name] = (*_find(fit, tick), fit.view.pose)
    kept, solution = fits, Solution()
    while kept:
        for fit in kept:
            fit.view.pose, fit.view.jitter = rough[fit.name][2], np.zeros_like(fit.view.jitter)
        solution = _refine(kept, max(rough[fit.name][:2] for fit in kept)[1], tick)
        if (worst := min(kept, key=lambda fit: (fit.is_found, fit.score))).is_found:
            break
        kept, solution = [fit for fit in kept if fit is not worst], Solution()  # it swayed the rest
    for fit in fits:
        if fit.agreement < LEAST_AGREEMENT or not fit.is_found:
            fit.printed_rgb = None
    return fits, solution
