"""How far `joint_delta` moves each target in a control step, and lets it lead its joint."""

from typing import Any

import numpy as np

from so101_envs.config import Description
from so101_envs.scene.timing import CONTROL_HZ


def step_and_lead(config: Description) -> tuple[np.ndarray, np.ndarray]:
    """Give both for each servo, from the keywords `joint_step_rad` and `joint_lead_rad`.

    By default the top speed is the same at every control rate, and the lead grows with the step.
    """
    robot = config.profile
    usual_step = np.array(robot.max_move)
    usual_lead = np.array(robot.max_lead if config.servo_model is None else robot.real_servo_lead)
    at_this_rate = usual_step * CONTROL_HZ / config.control_hz
    steps = _each("joint_step_rad", config.joint_step_rad, at_this_rate)
    return steps, _each("joint_lead_rad", config.joint_lead_rad, usual_lead + steps - usual_step)


def _each(keyword: str, given: Any, default: np.ndarray) -> np.ndarray:
    """One number is the first joint's, and the others keep their proportion to it."""
    if given is None:
        return default
    if len(given) not in (1, len(default)):
        raise ValueError(
            f"{keyword} must be one number, or one for each of the {len(default)} servos, "
            f"not {len(given)}"
        )
    return np.array(given) if len(given) > 1 else default * (given[0] / default[0])
