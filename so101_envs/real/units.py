"""The units in which LeRobot's SO-101 follower reports its joints.

The arm's joints are in degrees from the middle of their range, and the gripper goes from 0 to 100.
"""

import numpy as np


def follower_limits(limits: np.ndarray) -> np.ndarray:
    """The (servos, 2) limits in those units, from the same in radians."""
    half_range = np.degrees(limits[:-1, 1] - limits[:-1, 0]) / 2
    return np.vstack([np.column_stack([-half_range, half_range]), [0.0, 100.0]])


def rescale(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(..., servos) values from one set of limits to another. A limit goes exactly to a limit."""
    share = (values - source[..., 0]) / (source[..., 1] - source[..., 0])
    return (1 - share) * target[..., 0] + share * target[..., 1]
