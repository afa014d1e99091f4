"""The units in which LeRobot's SO-101 follower reports its joints, and what they depend on.

The arm's joints are in degrees from the middle of their calibrated range. The gripper goes from 0
to 100 over its own, so the same number is a different opening on each arm.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.documents import loading, read_text
from so101_envs._support.messages import one_of, whole_number
from so101_envs.robots.profiles import SO101

TYPICAL = "typical"
TICK_DEG = 360 / 4095  # as LeRobot counts
# The medians of the public calibrations that docs/servos.md lists; for the gripper, their middle.
_TYPICAL_TRAVEL_DEG = (222.0, 207.0, 194.0, 202.0, 337.0, 128.0)
# What a dataset's units mean if its record has no calibration: the travel of the MJCF's own joints.
UNRECORDED: dict[str, Any] = {
    "name": "model",
    "travel_deg": [219.999751, 200.000006, 193.659735, 189.99968, 314.42174, 109.999829],
}
# What a whole sweep of a follower can give. Beyond these, a zero is over 5° from the true one. The
# pan's does not matter to the table, and LeRobot gives the roll a full turn without sweeping.
_SOUND_TRAVEL_DEG = ((180, 250), (198, 219), (184, 204), (192, 216), (320, 360), (116, 140))
_WRAPPED_DEG = 340
_NORMALISED = np.array([*[(-100.0, 100.0)] * 5, (0.0, 100.0)])


def rescale(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Map (..., servos) values from one set of limits to another. A limit goes exactly to one."""
    share = (values - source[..., 0]) / (source[..., 1] - source[..., 0])
    return (1 - share) * target[..., 0] + share * target[..., 1]


@dataclass(frozen=True, eq=False)
class Calibration:
    """How far one arm's joints travel.

    Attributes:
        name: "typical", or a file's name.
        limits_rad: (6, 2), as the simulator counts them.
    """

    name: str
    limits_rad: np.ndarray

    @classmethod
    def of_travel(cls, name: str, travel_deg: Any) -> "Calibration":
        """The arm's joints go as far either way from their zeros, and the gripper one way."""
        shares = np.array([*[(-0.5, 0.5)] * 5, (0.0, 1.0)])
        return cls(name, np.array(SO101.zeros)[:, None] + np.radians(travel_deg)[:, None] * shares)

    @property
    def travel_deg(self) -> np.ndarray:
        return np.degrees(self.limits_rad[:, 1] - self.limits_rad[:, 0])

    @property
    def limits(self) -> np.ndarray:
        """(6, 2), in the follower's units."""
        half = self.travel_deg[:-1] / 2
        return np.vstack([np.column_stack([-half, half]), [0.0, 100.0]])

    def to_radians(self, values: np.ndarray, normalised: bool = False) -> np.ndarray:
        """`normalised` is LeRobot's `use_degrees=False`: the arm's joints go from -100 to 100."""
        return rescale(values, _NORMALISED if normalised else self.limits, self.limits_rad)

    def from_radians(self, radians: np.ndarray, normalised: bool = False) -> np.ndarray:
        return rescale(radians, self.limits_rad, _NORMALISED if normalised else self.limits)

    def describe(self) -> dict[str, Any]:
        """Give what a dataset records of it."""
        return {"name": self.name, "travel_deg": self.travel_deg.round(6).tolist()}


CalibrationChoice = str | os.PathLike[str] | Calibration


def calibration_named(choice: CalibrationChoice | None) -> Calibration:
    """Resolve "typical", which None stands for too, or the path of LeRobot's JSON."""
    choice = TYPICAL if choice is None else choice
    if isinstance(choice, Calibration):
        return choice
    if not isinstance(choice, str | os.PathLike):
        raise ValueError(f"calibration must be a name or the path of a JSON file, not {choice!r}")
    if choice == TYPICAL or not (Path(choice).suffix or os.path.isfile(choice)):
        one_of("calibration", str(choice), (TYPICAL, "or the path of LeRobot's JSON"))
        return Calibration.of_travel(TYPICAL, _TYPICAL_TRAVEL_DEG)
    with loading("calibration", choice):
        motors = json.loads(read_text(Path(choice).expanduser()), object_pairs_hook=_once_each)
        return Calibration.of_travel(Path(choice).name, [_travel(motors, n) for n in SO101.servos])


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError(f"it has the same key twice among {', '.join(key for key, _ in pairs)}")
    return entries


def _travel(motors: Any, name: str) -> float:
    motor = motors.get(name) if isinstance(motors, dict) else None
    if not isinstance(motor, dict):
        raise ValueError(f"it has no entry {name!r}, as a file from lerobot-calibrate would")
    low, high = (
        whole_number(f"{name}.{end}", motor.get(end), 0, 4095) for end in ("range_min", "range_max")
    )
    least, most = _SOUND_TRAVEL_DEG[SO101.servos.index(name)]
    if not least <= round(travel := (high - low) * TICK_DEG) <= most:
        raise ValueError(
            f"{name} travels {travel:.0f} degrees, from {low} to {high}, and a follower's travels "
            f"{least} to {most}. {_likely_cause(name, travel, least)}"
        )
    if motor.get("drive_mode") and name != SO101.servos[-1]:
        raise ValueError(f"{name} has drive_mode 1, so it turns the other way from an SO-101's")
    return travel


def _likely_cause(name: str, travel_deg: float, least_deg: float) -> str:
    if travel_deg > _WRAPPED_DEG:
        return (
            "Its encoder wrapped during the sweep; calibrate again, with every joint in the middle "
            "of its travel at the first prompt"
        )
    if travel_deg > least_deg:
        return "Its horn may have slipped, or the arm is not an SO-101; calibrate again"
    leader = "This may be a leader's file, whose trigger travels less. If not, it"
    return (
        f"{leader if name == SO101.servos[-1] else 'It'} was not swept from stop to stop; "
        "calibrate again, and move it through its whole range"
    )
