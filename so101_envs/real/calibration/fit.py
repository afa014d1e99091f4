"""A camera's pose and lens, by least squares from many starting points."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, approx_fprime, least_squares
from scipy.spatial.transform import Rotation

from so101_envs.camera import Intrinsics
from so101_renderers import LensModel

LENSES = ("pinhole", "plain", "fisheye")
MIN_POINTS = 6
MIN_POINTS_FOR_DISTORTION = 15
_SAME_POINT_M = 0.002
_THINNEST_M = 0.003  # a cloud of points no thicker than this is a line
_LEAST_NOISE_PX = 0.5  # no one clicks more exactly, however well a few points happen to fit
_SENSELESS = 0.01  # an error, as a share of the image's height, beyond which spread means nothing
_MOST_DOUBT_M = 0.05
_STARTING_FOVY_DEG = (40.0, 90.0)
_FINISHED_STARTS = 8


@dataclass(frozen=True)
class Fit:
    """The standard deviations come from the residuals and the points' spread.

    Attributes:
        intrinsics: The lens, unless it is a centred pinhole, which `fovy_deg` describes.
    """

    pos: np.ndarray
    quat: np.ndarray  # (w, x, y, z); it looks along -z
    fovy_deg: float
    intrinsics: Intrinsics | None
    reprojected: np.ndarray
    errors_px: np.ndarray
    position_std_m: float
    orientation_std_deg: float
    fovy_std_deg: float

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.mean(self.errors_px**2)))


@functools.lru_cache
def _lens_model(fisheye: bool, distortion: Sequence[float]) -> LensModel:
    return LensModel("fisheye" if fisheye else "perspective", distortion)


def _vertical_view_rad(lens: Intrinsics) -> float:
    ideal, imaged = _lens_model(lens.fisheye, lens.distortion).radii()
    edges = np.interp(
        np.array([lens.cy + 0.5, lens.height - 0.5 - lens.cy]) / lens.fy, imaged, ideal
    )
    return float(np.sum(edges if lens.fisheye else np.arctan(edges)))


def unseen_share(lens: Intrinsics) -> float:
    """Return the share of the frame that lies beyond the lens's range, and so is drawn black."""
    x, y = np.meshgrid(np.linspace(0, lens.width - 1, 100), np.linspace(0, lens.height - 1, 100))
    radii = np.hypot((x - lens.cx) / lens.fx, (y - lens.cy) / lens.fy)
    return float(np.mean(radii > _lens_model(lens.fisheye, lens.distortion).radii()[1][-1]))


@dataclass(frozen=True)
class _Problem:
    """A guess is a turn from `start`, a position, and then changes to as much of `lens` as is free.

    Those are its log focal length; then its centre, in heights of the image, and k1 and k2.
    """

    points: np.ndarray
    pixels: np.ndarray
    start: Rotation
    lens: Intrinsics

    def pose(self, guess: np.ndarray) -> tuple[Rotation, np.ndarray]:
        return Rotation.from_rotvec(guess[:3]) * self.start, guess[3:6]

    def _lens_values(self, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray, Sequence[float]]:
        lens, zoom = self.lens, math.exp(min(max(guess[6:7].sum(), -5), 5))
        focal, centre = zoom * np.array([lens.fx, lens.fy]), np.array([lens.cx, lens.cy])
        if len(guess) > 7:
            return focal, centre + lens.height * guess[7:9], tuple(guess[9:].tolist())
        return focal, centre, lens.distortion

    def fitted_lens(self, guess: np.ndarray) -> Intrinsics:
        focal, centre, distortion = self._lens_values(guess)
        (fx, fy), (cx, cy) = focal.tolist(), centre.tolist()
        return dataclasses.replace(self.lens, fx=fx, fy=fy, cx=cx, cy=cy, distortion=distortion)

    def in_camera(self, guess: np.ndarray) -> np.ndarray:
        turn, pos = self.pose(guess)
        return (self.points - pos) @ turn.as_matrix()

    def sees_all(self, guess: np.ndarray) -> bool:
        return self.lens.fisheye or bool((self.in_camera(guess)[:, 2] < 0).all())

    def residuals(self, guess: np.ndarray) -> np.ndarray:
        focal, centre, distortion = self._lens_values(guess)
        model = _lens_model(self.lens.fisheye, distortion)
        return (focal * model.project(self.in_camera(guess)) + centre - self.pixels).ravel()

    def improve(self, guess: np.ndarray, steps: int) -> OptimizeResult:
        return least_squares(self.residuals, guess, max_nfev=steps, x_scale="jac")

    def first_position(self) -> np.ndarray:
        """Facing the middle of the points, from where they would look as spread as they do."""
        lens = self.lens
        distance = lens.fy * self.points.std(0).sum() / max(self.pixels.std(0).sum(), 1.0)
        aside = (self.pixels.mean(0) - (lens.cx, lens.cy)) / (lens.fx, -lens.fy)
        return self.points.mean(0) - distance * self.start.apply(np.append(aside, -1.0))


def _check_spread(points: np.ndarray, least: int) -> None:
    apart = np.linalg.norm(points[:, None] - points, axis=-1) if len(points) else np.zeros((0, 0))
    distinct = int((~np.tril(apart < _SAME_POINT_M, -1).any(axis=1)).sum())
    if distinct < least:
        raise ValueError(
            f"too few points: {len(points)} rows give {distinct} different places as the camera "
            f"sees them, and it takes at least {least}; a few dozen are better"
        )
    if np.sqrt(max(np.linalg.eigvalsh(np.cov(points.T))[1], 0)) < _THINNEST_M:
        raise ValueError(
            "the points lie on one line, about which the camera could swing; add some to "
            "the side, and check that --units is right"
        )


def _centred(size: tuple[int, int], fovy_deg: float, fisheye: bool) -> Intrinsics:
    (height, width), half = size, math.radians(fovy_deg) / 2
    focal = height / 2 / (half if fisheye else math.tan(half))
    return Intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height, (), fisheye)


def _search(
    points: np.ndarray, pixels: np.ndarray, lenses: list[Intrinsics], free: int
) -> list[tuple[OptimizeResult, _Problem]]:
    """Start from every side with each lens, and finish the best with `free` of its numbers."""
    rough = []
    for lens in lenses:
        for start in Rotation.create_group("O"):
            # Far from the answer, a polynomial would fold the points back into the image.
            problem = _Problem(points, pixels, start, dataclasses.replace(lens, distortion=()))
            guess = np.r_[np.zeros(3), problem.first_position(), np.zeros(min(free, 1))]
            rough.append((problem.improve(guess, 8), problem, lens))
    found = []
    for result, problem, lens in sorted(rough, key=lambda tried: tried[0].cost)[:_FINISHED_STARTS]:
        result = problem.improve(result.x, 200)
        if lens.distortion or free > 1:
            problem = dataclasses.replace(problem, lens=lens)
            result = problem.improve(np.r_[result.x, np.zeros(max(free - 1, 0))], 200)
        if problem.sees_all(result.x):
            found.append((result, problem))
    return found


def fit_camera(
    points: np.ndarray,
    pixels: np.ndarray,
    size: tuple[int, int],
    fovy_deg: float | None = None,
    lens: str | Intrinsics = "pinhole",
) -> Fit:
    """From (n, 3) points and their (n, 2) pixels in an image of (height, width).

    `lens` is a known one, or one of LENSES to fit, with square pixels. A "pinhole" is centred on
    the image. The other two also have their centre, k1 and k2 fitted. Raises ValueError if the
    points do not pin the camera down.
    """
    if isinstance(lens, Intrinsics):
        lenses, free = [lens], 0
    else:
        fovys = _STARTING_FOVY_DEG if fovy_deg is None else (fovy_deg,)
        lenses = [_centred(size, fovy, lens == "fisheye") for fovy in fovys]
        free = int(fovy_deg is None) if lens == "pinhole" else 5
    _check_spread(points, MIN_POINTS_FOR_DISTORTION if free > 1 else MIN_POINTS)
    if not (found := _search(points, pixels, lenses, free)):
        raise ValueError("no camera has all of these points in front of it; check the rows")
    best, problem = min(found, key=lambda pair: pair[0].cost)
    (turn, pos), fitted = problem.pose(best.x), problem.fitted_lens(best.x)
    noise = max(math.sqrt(2 * best.cost / (len(best.fun) - len(best.x))), _LEAST_NOISE_PX)
    _, strengths, directions = np.linalg.svd(best.jac, full_matrices=False)
    deviations = noise * directions / np.maximum(strengths, 1e-12)[:, None]  # independent ones
    doubts = np.linalg.norm(deviations, axis=0)
    is_pinhole, residuals = lens == "pinhole", best.fun.reshape(-1, 2)
    fovy = 2 * math.atan(size[0] / 2 / fitted.fy) if is_pinhole else _vertical_view_rad(fitted)
    slopes = approx_fprime(best.x, lambda x: _vertical_view_rad(problem.fitted_lens(x)), 1e-5)
    fit = Fit(
        pos=pos,
        quat=turn.as_quat(canonical=True, scalar_first=True),
        fovy_deg=math.degrees(fovy),
        intrinsics=None if is_pinhole else fitted,
        reprojected=pixels + residuals,
        errors_px=np.linalg.norm(residuals, axis=1),
        position_std_m=float(np.linalg.norm(doubts[3:6])),
        orientation_std_deg=math.degrees(np.linalg.norm(doubts[:3])),
        fovy_std_deg=math.degrees(np.linalg.norm(deviations @ slopes)),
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
            "farther away" + (", or give --fovy or --intrinsics" if free else "")
        )
    return fit
