"""Lenses other than the pinhole: OpenCV's two models of distortion, and the orthographic camera.

A view's `lens` maps between pixels and the image plane. The model here maps between that plane
and rays. Points on the plane have x to the right and y down, as in OpenCV.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import warp as wp
from numpy.polynomial.polynomial import polyval

from so101_renderers.contents import NEAR_M, Ray

PERSPECTIVE, FISHEYE, ORTHOGRAPHIC = range(3)
_MOST_COEFFICIENTS = {"perspective": 8, "fisheye": 4, "orthographic": 0}
_WIDEST_RADIUS = 20.0  # 87 degrees from the axis
_TABLE = 2048
_TANGENTIAL_ROUNDS = 6


@dataclass(frozen=True)
class LensModel:
    """How a batch of images is projected.

    A lens sees as far from its axis as its formula keeps moving points outwards. Pixels beyond
    that are empty.

    Attributes:
        kind: "perspective", "fisheye" or "orthographic". For the last, a view's focal lengths
            are in images for each metre.
        distortion: OpenCV's coefficients: k1, k2, p1, p2, k3, k4, k5 and k6, or for a fisheye k1
            to k4. Those left off the end are zero.
    """

    kind: str = "perspective"
    distortion: Sequence[float] = ()

    def __post_init__(self) -> None:
        if self.kind not in _MOST_COEFFICIENTS:
            raise ValueError(
                f"unknown lens {self.kind!r}; choose from {', '.join(_MOST_COEFFICIENTS)}"
            )
        values, most = np.asarray(self.distortion, float).ravel(), _MOST_COEFFICIENTS[self.kind]
        if values[most:].any() or not np.isfinite(values).all():
            raise ValueError(
                f"a {self.kind} lens takes up to {most} finite coefficients, not {values.tolist()}"
            )
        object.__setattr__(self, "distortion", (*values.tolist(), *[0.0] * 8)[:8])

    @property
    def is_pinhole(self) -> bool:
        return self.kind == "perspective" and not any(self.distortion)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 3) points in the camera's frame, which looks along -z, to the image plane."""
        across, depth = points[:, :2] * (1, -1), -points[:, 2:]
        if self.kind == "orthographic":
            return across
        if self.kind == "fisheye":
            radius = np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-12)
            return across / radius * self._imaged_radius(np.arctan2(radius, depth))
        flat = across / np.maximum(depth, 1e-4)
        if self.is_pinhole:
            return flat
        radius = np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-12)
        tangential = np.array(self.distortion[3:1:-1])
        sideways = tangential * radius**2 + 2 * flat * (flat @ tangential)[:, None]
        return flat / radius * self._imaged_radius(radius) + sideways

    def radii(self) -> tuple[np.ndarray, np.ndarray]:
        """Tabulate the lens's range: radii (for a fisheye, angles), and where each is imaged."""
        if self.kind == "fisheye":
            ideal = np.linspace(0, math.pi, 8 * _TABLE)
        else:
            ideal = np.tan(np.linspace(0, math.atan(_WIDEST_RADIUS), 8 * _TABLE))
        imaged = self._imaged_radius(ideal)
        count = 1 + np.cumprod(np.diff(imaged) > 0).sum()
        return ideal[:count], imaged[:count]

    def _imaged_radius(self, ideal: np.ndarray) -> np.ndarray:
        k, squared = self.distortion, ideal**2
        if self.kind == "fisheye":
            return ideal * polyval(squared, (1, *k[:4]))
        return ideal * polyval(squared, (1, k[0], k[1], k[4])) / polyval(squared, (1, *k[5:]))


@wp.struct
class Optics:
    """A `LensModel` on the device."""

    kind: int
    above: wp.vec4  # the radial polynomial's coefficients, and those of its divisor
    below: wp.vec4
    tangential: wp.vec2  # p2 and p1
    widest: float  # the radius or the angle at which the lens's range ends
    reach: float  # r / (1 + r) for the imaged radius r there
    gains: wp.array[float]  # ideal over imaged radius, at even steps of r / (1 + r) up to `reach`


def make_optics(model: LensModel) -> Optics:
    optics, k = Optics(), model.distortion
    optics.kind = list(_MOST_COEFFICIENTS).index(model.kind)
    if model.kind == "fisheye":
        optics.above = wp.vec4(*k[:4])
    else:
        optics.above, optics.below = wp.vec4(k[0], k[1], k[4], 0.0), wp.vec4(*k[5:], 0.0)
        optics.tangential = wp.vec2(k[3], k[2])
    optics.widest = math.inf
    if not model.is_pinhole:
        ideal, imaged = model.radii()
        squeezed = imaged / (1 + imaged)
        optics.widest, optics.reach = ideal[-1], squeezed[-1]
        steps = np.linspace(0, squeezed[-1], _TABLE)
        gains = np.interp(steps, squeezed, np.r_[1.0, ideal[1:] / imaged[1:]])
        optics.gains = wp.array(gains, dtype=float)
    return optics


@wp.func
def _polynomial(k: wp.vec4, x: float) -> float:
    return 1.0 + x * (k[0] + x * (k[1] + x * (k[2] + x * k[3])))


@wp.func
def _sideways(optics: Optics, flat: wp.vec2) -> wp.vec2:
    return optics.tangential * wp.length_sq(flat) + 2.0 * wp.dot(flat, optics.tangential) * flat


@wp.func
def _gain(optics: Optics, imaged: wp.vec2) -> float:
    """Return the factor that undoes the radial distortion, or 0 beyond the lens's range."""
    radius, last = wp.length(imaged), optics.gains.shape[0] - 1
    at = radius / (1.0 + radius) / optics.reach * float(last)
    if not at < float(last):
        return 0.0
    return wp.lerp(optics.gains[int(at)], optics.gains[int(at) + 1], at - wp.floor(at))


@wp.func
def unproject(optics: Optics, imaged: wp.vec2) -> Ray:
    """Return the ray, in the camera's frame, whose direction has length 1, or 0 if it has none."""
    if optics.kind == ORTHOGRAPHIC:
        return Ray(wp.vec3(imaged[0], -imaged[1], 0.0), wp.vec3(0.0, 0.0, -1.0))
    gain = _gain(optics, imaged)
    flat, depth = gain * imaged, float(1.0)
    if optics.kind == FISHEYE:
        angle = wp.max(wp.length(flat), 1e-4)
        flat, depth = flat * (wp.sin(angle) / angle), wp.cos(angle)
    elif wp.length_sq(optics.tangential) > 0.0:
        rounds = int(0)
        while rounds < _TANGENTIAL_ROUNDS and gain > 0.0:
            radial = imaged - _sideways(optics, flat)
            gain = _gain(optics, radial)
            flat = gain * radial
            rounds += 1
    direction = wp.normalize(wp.vec3(flat[0], -flat[1], -depth))
    return Ray(wp.vec3(), wp.where(gain > 0.0, direction, wp.vec3()))


@wp.func
def project(optics: Optics, point: wp.vec3) -> wp.vec3:
    """Return where a point in the camera's frame is imaged, and then 1; or zeros if it is not."""
    flat, depth = wp.vec2(point[0], -point[1]), -point[2]
    if optics.kind != FISHEYE and depth <= NEAR_M:
        return wp.vec3()
    if optics.kind == ORTHOGRAPHIC:
        return wp.vec3(flat[0], flat[1], 1.0)
    if optics.kind == FISHEYE:
        flat = wp.normalize(flat) * wp.atan2(wp.length(flat), depth)
    else:
        flat = flat / depth
    if wp.length(flat) > optics.widest:
        return wp.vec3()
    squared = wp.length_sq(flat)
    radial = _polynomial(optics.above, squared) / _polynomial(optics.below, squared)
    imaged = radial * flat + _sideways(optics, flat)
    return wp.vec3(imaged[0], imaged[1], 1.0)
