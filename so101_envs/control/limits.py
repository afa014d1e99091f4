"""How far `joint_delta` moves each target in a control step, and lets it lead its joint."""

from typing import Any

import numpy as np

from so101_envs.scene.build import Scene
from so101_envs.scene.timing import CONTROL_HZ


def step_and_lead(
    scene: Scene, step: Any = None, lead: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Give both for each servo, from the keywords `joint_step_rad` and `joint_lead_rad`.

    By default the top speed is the same at every control rate, and the lead grows with the step.
    """
    robot = scene.robot
    usual_step = np.array(robot.max_move)
    usual_lead = np.array(robot.max_lead if scene.servo is None else robot.real_servo_lead)
    steps = _each("joint_step_rad", step, usual_step * CONTROL_HZ / scene.control_hz)
    return steps, _each("joint_lead_rad", lead, usual_lead + steps - usual_step)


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
