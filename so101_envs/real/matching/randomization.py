"""The `sim2real` preset, centred on a match, and as wide as that is unsure."""

import colorsys
import dataclasses
import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs import randomization as dr
from so101_envs.randomization.component import Component
from so101_envs.randomization.optics import CAMERA_FPS, MAX_CAMERA_DELAY_S
from so101_envs.real.matching.cameras import CameraFit
from so101_envs.real.matching.solve import Solution
from so101_envs.real.matching.view import DELAY
from so101_envs.robots.profiles import SO101

_LIT = 0.7  # the share of a surface's own colour that our lights show, on average
_LEAST_OFFSET_RAD, _MOST_OFFSET_RAD = 0.006, 0.04
_LEAST_DOUBT_PX = 6.0  # a desk is bumped, and a mount bends
_LEAST_DELAY_DOUBT_S = 0.02
_REPLACED = (dr.CameraOrbit, dr.CameraJitter, dr.FieldOfView)


def _about(middle: float, half: float, low: float, high: float) -> tuple[float, float]:
    ends = np.clip([middle - half, middle + half], low, high).round(4).tolist()
    return ends[0], ends[1]


def _own_colour(seen: np.ndarray) -> tuple[float, float, float]:
    """Give the hue, saturation and value that look like that mean colour, under our lights."""
    hue, saturation, value = colorsys.rgb_to_hsv(*seen.clip(0, 1).tolist())
    return hue, saturation, min(value / _LIT, 1.0)


def _arm_colour(seen: np.ndarray) -> Component:
    hue, saturation, value = _own_colour(seen)
    return dr.Color(
        names="printed",
        hue=_about(hue - round(hue), 0.03, -1, 1),
        saturation=_about(saturation, 0.12, 0, 1),
        value=_about(value, 0.15, 0, 1),
    )


def _of_camera(fit: CameraFit) -> list[Component]:
    name = glob.escape(fit.name)
    if not fit.is_found:
        usual = [
            c for c in dr.Randomization.preset("visual").components if isinstance(c, _REPLACED)
        ]
        usual = [c for c in usual if not (fit.view.body and isinstance(c, dr.CameraOrbit))]
        return [dataclasses.replace(each, cameras=(name,)) for each in usual]
    turn_rad = max(2 * fit.doubt_px, _LEAST_DOUBT_PX) / (480 * fit.view.pose.focal[1])
    shift_m = turn_rad * (0.15 if fit.view.body else 0.4)
    turn_deg = _about(0, np.degrees(turn_rad), -20, 20)
    return [
        dr.CameraJitter(cameras=name, shift_m=_about(0, shift_m, -1, 1), turn_deg=turn_deg),
        dr.FieldOfView(cameras=name, change_deg=turn_deg),
    ]


def _delay(fits: Sequence[CameraFit], fps: float) -> list[Component]:
    """A frame waits for half of its period on average, which the simulator adds by itself."""
    if not (found := [fit for fit in fits if fit.is_found]):
        return []
    delays = np.array([fit.view.pose.numbers[DELAY] for fit in found]) - 0.5 / fps
    doubt = max(_LEAST_DELAY_DOUBT_S, *(fit.delay_doubt_s for fit in found))
    middle, half = (delays.min() + delays.max()) / 2, np.ptp(delays) / 2 + doubt
    rates = _about(0.9 * fps, 0.1 * fps, *CAMERA_FPS)
    return [dr.CameraDelay(delay_s=_about(middle, half, 0, MAX_CAMERA_DELAY_S), fps=rates)]


def matched(
    fits: Sequence[CameraFit],
    solution: Solution,
    servo_doubt: float | None,
    backgrounds: Mapping[str, Path],
    table: Path | None,
    fps: float,
) -> dr.Randomization:
    """`servo_doubt` is the share by which its figures may be wrong, if they were fitted."""
    usual, added = dr.Randomization.preset("sim2real").without(*_REPLACED), list[Component]()
    if delay := _delay(fits, fps):
        usual = usual.without(dr.CameraDelay)
    fixed_first = sorted(fits, key=lambda fit: fit.view.body)
    if colours := [fit.printed_rgb for fit in fixed_first if fit.printed_rgb is not None]:
        added.append(_arm_colour(colours[0]))
        added.append(dr.Color(names="servo", saturation=(0, 0.2), value=(0.03, 0.25)))
        spared = ("@objects", "printed", "servo")
        usual = dr.Randomization(
            dataclasses.replace(c, exclude=spared) if isinstance(c, dr.Texture) else c
            for c in usual.components
        )
    if table:
        added.append(dr.Color(names="table", saturation=(0, 0.15), value=(0.85, 1)))
        once: dict[str, Any] = {"repeat": 1, "offset": (-0.01, 0.01), "probability": 0.8}
        added.append(dr.Texture(names="table", folder=str(table), **once))
    for name, path in backgrounds.items():
        added.append(dr.GreenScreen(cameras=glob.escape(name), folder=str(path), probability=0.8))
    added += [part for fit in fits for part in _of_camera(fit)] + delay
    if solution.covariances:
        usual = usual.without(dr.CalibrationOffset)
        for joint, spread in zip(SO101.servos, solution.spread, strict=False):
            ends = _about(
                0, max(2 * spread, _LEAST_OFFSET_RAD), -_MOST_OFFSET_RAD, _MOST_OFFSET_RAD
            )
            added.append(dr.CalibrationOffset(joints=joint, offset_rad=ends))
    if servo_doubt is not None:
        scale = _about(1, servo_doubt, 0.5, 1.5)
        usual = usual.without(dr.ServoParameters) + dr.ServoParameters(cover="own", scale=scale)
    return usual + dr.Randomization(added)
