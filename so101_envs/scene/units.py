"""The units in which LeRobot's SO-101 follower reports its joints.

The arm's joints are in degrees from the middle of their range, and the gripper goes from 0 to 100.
"""

import numpy as np


def from_follower(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Radians, from (..., servos) readings and the (servos, 2) limits."""
    radians = np.radians(values) + limits.mean(axis=1)
    share = values[..., -1] / 100
    radians[..., -1] = (1 - share) * limits[-1, 0] + share * limits[-1, 1]
    return radians
