"""Fitting a servo's figures to recordings.

The recordings are cut into windows, and every candidate plays every window as a world of its own.
A weak pull towards the preset that the fit starts from holds whatever the motion does not show.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from so101_envs.real.logs import Episode
from so101_envs.real.replay import simulate
from so101_envs.real.scores import rms_deg
from so101_envs.robots.servos import LIMITS, ServoModel

# Each is fitted as log(value + offset), so that it can reach 0 and has no unit.
_OFFSETS = {
    "stall_torque_nm": 0.0,
    "no_load_speed_rad_s": 0.0,
    "duty_per_rad": 0.0,
    "max_speed_rad_s": 0.0,
    "max_acceleration_rad_s2": 0.0,
    "latency_s": 0.015,
    "armature_kg_m2": 0.0,
    "friction_nm": 0.02,
    "load_friction": 0.1,
    "static_friction_nm": 0.05,
    "static_load_friction": 0.15,
}
_PRIOR_SPREAD, _PROBE = 0.5, 0.02  # in those logarithms
_WINDOW_S, _LEAD_IN_S = 3.0, 0.75  # the lead-in lets a window's unknown starting speed die away
_HELD_OUT_EVERY, _MOST_WINDOWS = 4, 24
_CORRELATION_S = 0.25  # errors that are nearer in time than this count as one
_LEAST_NOISE_RAD = np.radians(0.05)
_MOST_STEPS = 12


@dataclass(frozen=True)
class Fit:
    """A fitted servo, and how far to trust it.

    Attributes:
        start: The name of the servo that the fit started from.
        unsure: The figures that the motion says little about, which stay near the start's.
        too_small: Whether the motion shows neither the servo's stiffness nor its speed.
        fitted_s, held_out_s: How much of the recordings was fitted, and how much was not.
        rms_deg: The error on the first, under "fitted", and on the second, under "held_out" and
            under each starting servo's name.
    """

    servo: ServoModel
    start: str
    unsure: list[str]
    too_small: bool
    fitted_s: float
    held_out_s: float
    rms_deg: dict[str, float]


def _windows(episodes: Sequence[Episode], skip_s: float) -> tuple[list[Episode], list[Episode]]:
    """Those to fit, of which the liveliest are kept, and those to hold out."""
    windows = [
        episode.between(start, start + _LEAD_IN_S + _WINDOW_S)
        for episode in episodes
        if episode.commanded[:-1].any()
        for start in np.arange(skip_s, episode.time_s[-1] - _LEAD_IN_S - 1.0, _WINDOW_S)
    ]
    windows = [window for window in windows if window.time_s[-1] > _LEAD_IN_S]
    if len(windows) < 2:
        raise ValueError(
            f"there is too little to fit: it takes {skip_s + _WINDOW_S + _LEAD_IN_S + 1:g} s or "
            "more, with commands for the arm's joints; half a minute is better"
        )
    period = min(_HELD_OUT_EVERY, len(windows))
    held_out = windows[period // 2 :: period]
    del windows[period // 2 :: period]
    windows.sort(key=lambda window: -np.abs(np.diff(window.reading[:, :-1], axis=0)).sum())
    return windows[:_MOST_WINDOWS], held_out[:: -(-len(held_out) // _MOST_WINDOWS)]


def _errors(windows: list[Episode], servos: Sequence[ServoModel]) -> np.ndarray:
    """(servos, samples). The gripper is left out, since it may be holding something."""
    played = simulate(windows * len(servos), [servo for servo in servos for _ in windows])
    errors = [
        (joints - window.reading)[window.time_s >= _LEAD_IN_S, :-1][
            :, window.commanded[:-1]
        ].ravel()
        for window, joints in zip(windows * len(servos), played, strict=True)
    ]
    return np.concatenate(errors).reshape(len(servos), -1)


def _scored_s(windows: list[Episode]) -> float:
    return float(sum(window.time_s[-1] - _LEAD_IN_S for window in windows))


def identify(
    episodes: Sequence[Episode],
    starts: dict[str, ServoModel],
    skip_s: float,
    tick: Callable[[], object],
) -> Fit:
    """Fit from whichever of `starts` is nearest. `tick` is called for each batch that is played."""
    fitted, held_out = _windows(episodes, skip_s)
    first_errors = _errors(fitted, list(starts.values()))
    name = list(starts)[np.square(first_errors).sum(axis=1).argmin()]
    offsets = np.array(list(_OFFSETS.values()))
    limits = np.transpose([LIMITS[figure] for figure in _OFFSETS])
    origin = np.log([getattr(starts[name], figure) for figure in _OFFSETS] + offsets)
    # SciPy cannot leave a start that lies on a bound, so the bounds are a little beyond the limits.
    low, high = np.log(limits + offsets) - origin + [[-_PROBE / 4], [_PROBE / 4]]
    samples = sum((window.time_s >= _LEAD_IN_S).sum() for window in fitted)
    independent_share = min(_scored_s(fitted) / samples / _CORRELATION_S, 1.0)

    def servo_at(x: np.ndarray) -> ServoModel:
        values = (np.exp(origin + x) - offsets).clip(*limits)
        return dataclasses.replace(starts[name], **dict(zip(_OFFSETS, values, strict=True)))

    def residuals(points: np.ndarray, noise: float) -> np.ndarray:
        tick()
        errors = _errors(fitted, [servo_at(x) for x in points]) / noise
        # As a soft L1 loss, so that a bump against something counts for little.
        errors = errors * np.sqrt(2 / (1 + np.sqrt(1 + (errors / 2) ** 2)))
        return np.hstack([errors * np.sqrt(independent_share), points / _PRIOR_SPREAD])

    def jacobian(x: np.ndarray, noise: float) -> np.ndarray:
        probes = np.where(x + _PROBE > high, -_PROBE, _PROBE)
        rows = residuals(np.vstack([x, x + np.diag(probes)]), noise)
        return (rows[1:] - rows[0]).T / probes

    x = np.zeros(len(_OFFSETS))
    for _ in range(2):  # the second pass knows how large the errors really are
        noise = max(np.radians(rms_deg(_errors(fitted, [servo_at(x)]))), _LEAST_NOISE_RAD)
        result = least_squares(
            lambda x, noise: residuals(x[None], noise)[0],
            x,
            jacobian,
            bounds=(low, high),
            args=(noise,),
            ftol=1e-3,
            max_nfev=_MOST_STEPS,
        )
        x = result.x
    servo, covariance = servo_at(x), np.linalg.inv(result.jac.T @ result.jac)
    errors = map(rms_deg, _errors(held_out, [servo, *starts.values()]))
    scores = dict(zip(["held_out", *starts], errors, strict=True))
    scores["fitted"] = rms_deg(_errors(fitted, [servo]))
    spreads = dict(zip(_OFFSETS, np.sqrt(np.diag(covariance)), strict=True))
    unsure = [figure for figure, spread in spreads.items() if spread > _PRIOR_SPREAD / 2]
    durations = _scored_s(fitted), _scored_s(held_out)
    return Fit(servo, name, unsure, _is_too_small(fitted, covariance), *durations, scores)


def _is_too_small(windows: list[Episode], covariance: np.ndarray) -> bool:
    """The time constant, which is damping over stiffness, is the first thing that motion shows."""
    weights = np.isin(list(_OFFSETS), ("no_load_speed_rad_s", "duty_per_rad"))
    travel = max(np.ptp(w.reading[:, :-1][:, w.commanded[:-1]], axis=0).max() for w in windows)
    return bool(np.sqrt(weights @ covariance @ weights) > 0.2 or travel < np.radians(5.0))
