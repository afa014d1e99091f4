"""Slowing a policy down to the pace of a person who teleoperates the arm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_MOVING_RAD_S = 0.2


@dataclass(frozen=True)
class Pace:
    """How fast the arm's fastest joint, and the gripper, usually go while they are moving."""

    arm_rad_s: float
    gripper_rad_s: float

    @classmethod
    def of(cls, targets: Sequence[np.ndarray], rate_hz: float) -> "Pace":
        """Measure it from some episodes' (steps, servos) targets."""
        speeds = np.abs(np.vstack([np.diff(rows, axis=0) for rows in targets])) * rate_hz
        arm, gripper = (
            float(np.mean(each[each > _MOVING_RAD_S])) if each.max() > _MOVING_RAD_S else 1.0
            for each in (speeds[:, :-1].max(axis=1), speeds[:, -1])
        )
        return cls(round(arm, 3), round(gripper, 3))

    def limit(self, wanted: np.ndarray, last: np.ndarray, period_s: float) -> np.ndarray:
        """Move (worlds, servos) targets on. The arm's joints slow alike, to keep its direction."""
        change = wanted - last
        excess = np.abs(change[:, :-1]).max(axis=1, keepdims=True) / (self.arm_rad_s * period_s)
        change[:, :-1] /= np.maximum(excess, 1.0)
        most = self.gripper_rad_s * period_s
        change[:, -1] = change[:, -1].clip(-most, most)
        return last + change
