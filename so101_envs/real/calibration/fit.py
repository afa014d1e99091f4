"""A pinhole camera's pose and focal length, by least squares from many starting points."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, least_squares
from scipy.spatial.transform import Rotation

MIN_POINTS = 6
_SAME_POINT_M = 0.002
_THINNEST_M = 0.003  # a cloud of points no thicker than this is a line
_LEAST_NOISE_PX = 0.5  # no one clicks more exactly, however well a few points happen to fit
_SENSELESS = 0.01  # an error, as a share of the image's height, beyond which spread means nothing
_MOST_DOUBT_M = 0.05
_STARTING_FOVY_DEG = (40.0, 90.0)
_FINISHED_STARTS = 8


@dataclass(frozen=True)
class Fit:
    """The standard deviations come from the residuals and the points' spread."""

    pos: np.ndarray
    quat: np.ndarray  # (w, x, y, z); it looks along -z
    fovy_deg: float
    reprojected: np.ndarray
    errors_px: np.ndarray
    position_std_m: float
    orientation_std_deg: float
    fovy_std_deg: float

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.mean(self.errors_px**2)))


class _Problem:
    """A guess is a turn from `start`, a position, and, unless it is known, log focal length."""

    def __init__(self, points: np.ndarray, seen: np.ndarray, start: Rotation, focal: float) -> None:
        self._points, self._seen, self._start, self._focal = points, seen, start, focal

    def unpack(self, guess: np.ndarray) -> tuple[Rotation, np.ndarray, float]:
        focal = self._focal * math.exp(np.clip(guess[6:].sum(), -5, 5))
        return Rotation.from_rotvec(guess[:3]) * self._start, guess[3:6], focal

    def in_camera(self, guess: np.ndarray) -> np.ndarray:
        turn, pos, _ = self.unpack(guess)
        return (self._points - pos) @ turn.as_matrix()

    def residuals(self, guess: np.ndarray) -> np.ndarray:
        local = self.in_camera(guess)
        on_screen = self.unpack(guess)[2] * local[:, :2] / np.maximum(-local[:, 2:], 1e-4)
        return (on_screen - self._seen).ravel()

    def improve(self, guess: np.ndarray, steps: int) -> OptimizeResult:
        return least_squares(self.residuals, guess, max_nfev=steps, x_scale="jac")

    def first_position(self) -> np.ndarray:
        """Facing the middle of the points, from where they would look as spread as they do."""
        distance = self._focal * self._points.std(0).sum() / max(self._seen.std(0).sum(), 1.0)
        towards = np.append(self._seen.mean(0) / self._focal, -1.0)
        return self._points.mean(0) - distance * self._start.apply(towards)


def _check_spread(points: np.ndarray) -> None:
    apart = np.linalg.norm(points[:, None] - points, axis=-1) if len(points) else np.zeros((0, 0))
    distinct = int((~np.tril(apart < _SAME_POINT_M, -1).any(axis=1)).sum())
    if distinct < MIN_POINTS:
        raise ValueError(
            f"too few points: {len(points)} rows give {distinct} different places as the camera "
            f"sees them, and it takes at least {MIN_POINTS}; a few dozen are better"
        )
    if np.sqrt(max(np.linalg.eigvalsh(np.cov(points.T))[1], 0)) < _THINNEST_M:
        raise ValueError(
            "the points lie on one line, about which the camera could swing; add some to "
            "the side, and check that --units is right"
        )


def fit_camera(
    points: np.ndarray, pixels: np.ndarray, size: tuple[int, int], fovy_deg: float | None = None
) -> Fit:
    """From (n, 3) points and their (n, 2) pixels in an image of (height, width).

    Pixels are square, their centres lie on whole numbers, and the axis meets the image's middle.
    Raises ValueError if the points do not pin the camera down.
    """
    _check_spread(points)
    middle, upwards = (np.array(size[::-1]) - 1) / 2, np.array([1, -1])
    seen, rough = (pixels - middle) * upwards, []
    for fovy in _STARTING_FOVY_DEG if fovy_deg is None else (fovy_deg,):
        for start in Rotation.create_group("O"):
            problem = _Problem(points, seen, start, size[0] / 2 / math.tan(math.radians(fovy) / 2))
            guess = np.r_[np.zeros(3), problem.first_position(), [0.0] * (fovy_deg is None)]
            rough.append((problem.improve(guess, 8), problem))
    rough.sort(key=lambda pair: pair[0].cost)
    found = [(p.improve(result.x, 200), p) for result, p in rough[:_FINISHED_STARTS]]
    found = [(result, p) for result, p in found if (p.in_camera(result.x)[:, 2] < 0).all()]
    if not found:
        raise ValueError("no camera has all of these points in front of it; check the rows")
    best, problem = min(found, key=lambda pair: pair[0].cost)
    turn, pos, focal = problem.unpack(best.x)
    noise = max(math.sqrt(2 * best.cost / (len(best.fun) - len(best.x))), _LEAST_NOISE_PX)
    _, strengths, directions = np.linalg.svd(best.jac, full_matrices=False)
    doubts = noise * np.linalg.norm(directions / np.maximum(strengths, 1e-12)[:, None], axis=0)
    fovy = 2 * math.atan(size[0] / 2 / focal)
    residuals = best.fun.reshape(-1, 2)
    fit = Fit(
        pos=pos,
        quat=turn.as_quat(canonical=True, scalar_first=True),
        fovy_deg=math.degrees(fovy),
        reprojected=pixels + residuals * upwards,
        errors_px=np.linalg.norm(residuals, axis=1),
        position_std_m=float(np.linalg.norm(doubts[3:6])),
        orientation_std_deg=math.degrees(np.linalg.norm(doubts[:3])),
        fovy_std_deg=math.degrees(math.sin(fovy) * doubts[6:].sum()),
    )
    if fit.rms_px > _SENSELESS * size[0]:
        return fit  # its error is the thing to report
    # Judged at the least noise, so that a wrong row is not taken for poor spread.
    rivals = [r.x[3:6] for r, _ in found if r.cost < best.cost + 4.5 * _LEAST_NOISE_PX**2]
    rivalry_m = np.linalg.norm(rivals - pos, axis=1).max()
    if (doubt_m := max(fit.position_std_m * _LEAST_NOISE_PX / noise, rivalry_m)) > _MOST_DOUBT_M:
        amount = f"by {1000 * doubt_m:.0f} mm" if doubt_m < 10 else "altogether"
        raise ValueError(
            f"the points leave the camera's position uncertain {amount}: they are too close "
            "together, or lie in one plane that faces it. Add some nearer to the camera and some "
            "farther away" + (", or give --fovy" if fovy_deg is None else "")
        )
    return fit
