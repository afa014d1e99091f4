"""Keeping a long grasp below the gripper's overload threshold.

LeRobot sets that threshold to 25% of the servo's torque, which a lead of 0.08 rad passes. After 2 s
above it the servo gives up most of its force, and if it is kept there it gets hot.
"""

import numpy as np

HOLDING_LEAD_RAD = 0.06
_SQUEEZE_S = 0.8


class Grip:
    """Lets the gripper squeeze as the policy asks for a moment, and then only hold."""

    def __init__(self, rate_hz: float) -> None:
        self._period_s, self._squeezed_s = 1 / rate_hz, 0.0
        self._pressed_at = np.nan

    def target(self, wanted: float, position: float) -> float:
        """Give what to send in place of the policy's target. Call it once in each period."""
        is_pressing = abs(wanted - position) > HOLDING_LEAD_RAD
        if not is_pressing or not abs(position - self._pressed_at) < HOLDING_LEAD_RAD:
            self._squeezed_s, self._pressed_at = 0.0, position  # it is free, or still on its way
        self._squeezed_s += self._period_s
        return holding(wanted, position) if self._squeezed_s > _SQUEEZE_S else wanted


def holding(wanted: float, position: float) -> float:
    return float(np.clip(wanted, position - HOLDING_LEAD_RAD, position + HOLDING_LEAD_RAD))
