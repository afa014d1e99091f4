"""From the keys that are held down to the servos' targets."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import mujoco
import numpy as np

from so101_envs.config import Config
from so101_envs.control.hand_actions import MAX_SHIFT_M, MAX_TURN_RAD
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.units import Calibration
from so101_envs.scene.timing import CONTROL_HZ

# For x, y, z, the wrist's roll and the gripper, the key that lowers it and the key that raises it.
# Left and right are the front camera's. lerobot-record takes n, r and q for itself.
KEYS = ("ws", "ad", "ki", "lj", "co")
_SPEED_M_S, _ROLL_RAD_S, _GRIPPER_RAD_S, _LEVELLING_S = 0.1, 1.0, 1.5, 0.3


class Keyboard:
    """Moves the hand along the world's axes, with its jaws pointing down, as `deploy` bounds it."""

    def __init__(self, config: Config, calibration: Calibration) -> None:
        config = dataclasses.replace(config, action_mode="ee_delta")
        self._controller, self._calibration = Controller(config, calibration), calibration
        self._data, self._period_s = (
            mujoco.MjData(self._controller.scene.model),
            1 / config.control_hz,
        )
        self.reset()

    def reset(self) -> None:
        self._targets = self._controller.home

    def targets(self, keys: Collection[Any], readings: Sequence[float]) -> np.ndarray:
        """Give the next targets. They and the readings are in the follower's units."""
        down = {key.lower() for key in keys if isinstance(key, str)}
        *shift, roll, grip = ((more in down) - (less in down) for less, more in map(tuple, KEYS))
        turn = np.cross(self._approach(), (0, 0, -1)) / _LEVELLING_S * any(shift)
        action = np.zeros(7)
        action[:3] = np.multiply(shift, _SPEED_M_S / (MAX_SHIFT_M * CONTROL_HZ))
        action[3:6] = turn / (MAX_TURN_RAD * CONTROL_HZ)
        # Steering the targets, and not the joints that lag them, keeps the hand from hunting.
        wanted = self._controller.as_simulated(action, self._targets, self._targets)
        wanted[-2:] += np.array([roll * _ROLL_RAD_S, grip * _GRIPPER_RAD_S]) * self._period_s
        positions = self._calibration.to_radians(np.array(readings))
        self._targets = self._controller.towards(wanted, positions, self._targets)
        return self._calibration.from_radians(self._targets)

    def _approach(self) -> np.ndarray:
        scene, gripper = self._controller.scene, self._controller.scene.robot.gripper
        self._data.qpos[scene.model.jnt_qposadr[scene.servo_joints]] = self._targets
        mujoco.mj_kinematics(scene.model, self._data)
        return self._data.body(gripper.body).xmat.reshape(3, 3) @ gripper.approach_axis
