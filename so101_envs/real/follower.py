"""The real SO-101 follower's names and units, as LeRobot has them. It does not need LeRobot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from so101_envs.config import Config
from so101_envs.control.actions import joint_delta_rule
from so101_envs.control.limits import step_and_lead
from so101_envs.env.single import batch_of
from so101_envs.env.transfer import to_numpy
from so101_envs.real.units import CalibrationChoice, calibration_named, rescale
from so101_envs.robots.profiles import SO101
from so101_envs.scene.build import build_scene

NAMES = tuple(f"{servo}.pos" for servo in SO101.servos)
_ACTIONS = np.array([-1.0, 1.0])
_moved = joint_delta_rule(np.clip)


class Follower:
    """Converts between the simulator's units and those of a real SO-101 follower in LeRobot.

    In the follower's units, the arm's joints are in degrees from the middle of their range, and the
    gripper goes from 0 (closed) to 100.

    Each method takes a (..., 6) array or tensor, or a dict with `names` among its keys, as the real
    arm gives. It returns a float64 array of shape (..., 6), and raises ValueError for another
    shape, a missing name or a value that is not finite.

    Args:
        env: The environment whose actions to convert. The default has the default keywords.
        calibration: The path of LeRobot's calibration JSON for your follower. The default is
            "typical", for a usual real arm.

    Attributes:
        names: "shoulder_pan.pos" and so on, in the order of the last axis.
        limits: (6, 2) the range that both the real and the simulated arm can reach, in the
            follower's units.

    Raises:
        ValueError: The robot is not an SO-101, or the calibration cannot be read.
    """

    names = NAMES

    def __init__(self, env: Any = None, calibration: CalibrationChoice | None = None) -> None:
        batch = None if env is None else batch_of(env, "Follower")
        config = batch.config if batch else Config()
        scene = batch.simulation.scene if batch else build_scene(config)
        if scene.robot is not SO101:
            raise ValueError(f"the follower is an SO-101, and this is robot={scene.robot.name!r}")
        self._arm, self._radians = calibration_named(calibration), scene.servo_limits
        self._step, self._lead = step_and_lead(config)
        self._action_limits = self._arm.from_radians(self._radians.T).T
        self.limits = self._action_limits.clip(*np.hsplit(self._arm.limits, 2))

    def from_radians(self, radians: Any) -> np.ndarray:
        """Convert the observation's `joint_pos` or `joint_target` to the follower's units."""
        return self._arm.from_radians(_values(radians))

    def to_radians(self, values: Any) -> np.ndarray:
        """Convert the real arm's readings or targets to the simulator's radians."""
        return self._arm.to_radians(_values(values))

    def from_actions(self, actions: Any) -> np.ndarray:
        """Convert `joint_position` actions to targets in the follower's units, within `limits`."""
        targets = rescale(_values(actions).clip(-1, 1), _ACTIONS, self._action_limits)
        return targets.clip(*self.limits.T)

    def to_actions(self, targets: Any) -> np.ndarray:
        """Convert targets in the follower's units to `joint_position` actions.

        A target beyond the model's limit gives an action beyond ±1.
        """
        return rescale(_values(targets), self._action_limits, _ACTIONS)

    def from_deltas(self, actions: Any, positions: Any, targets: Any) -> np.ndarray:
        """Return the targets after one control step of `joint_delta`, within `limits`.

        Args:
            actions: The `joint_delta` actions, from -1 to 1.
            positions: The joints' readings, in the follower's units.
            targets: The targets that were last sent, in the follower's units.
        """
        position, target = self.to_radians(positions), self.to_radians(targets)
        moved = _moved(_values(actions), target, position, self._step, self._lead)
        return self.from_radians(moved).clip(*self.limits.T)

    def named(self, values: Any) -> dict[str, Any]:
        """Turn values into a dict by joint name, as the real arm's `send_action` takes."""
        return dict(zip(NAMES, np.moveaxis(_values(values), -1, 0), strict=True))


def _values(given: Any) -> np.ndarray:
    if isinstance(given, Mapping):
        if missing := [name for name in NAMES if name not in given]:
            raise ValueError(f"the dict has no {', '.join(missing)}")
        given = np.stack([to_numpy(given[name]) for name in NAMES], axis=-1)
    values = to_numpy(given).astype(np.float64)
    if values.shape[-1:] != (len(NAMES),):
        raise ValueError(f"expected {len(NAMES)} values on the last axis, not shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("a joint's value is NaN or infinite")
    return values
