"""The real SO-101 follower's names and units, as LeRobot has them. It does not need LeRobot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from so101_envs.env.single import batch_of
from so101_envs.env.transfer import to_numpy
from so101_envs.real.units import follower_limits, rescale
from so101_envs.robots.profiles import SO101
from so101_envs.scene.build import build_scene

NAMES = tuple(f"{servo}.pos" for servo in SO101.servos)
_ACTIONS = np.array([-1.0, 1.0])


class Follower:
    """Converts between the simulator and the real arm.

    The arm's joints are in degrees from the middle of their range, and the gripper goes from 0
    (closed) to 100. Each method takes a (..., 6) array or tensor, or a dict with `names` among its
    keys, as the real arm gives, and returns a float64 array. A limit goes exactly to a limit.

    Args:
        env: Whose model's ranges to use. The default is the built-in arm.

    Attributes:
        names: "shoulder_pan.pos" and so on, in the order of the last axis.
        limits: (6, 2), in the follower's units.
    """

    names = NAMES

    def __init__(self, env: Any = None) -> None:
        if env is None:
            scene = build_scene({}, (), SO101.name, "builtin")
        else:
            scene = batch_of(env, "Follower").simulation.scene
        if scene.robot is not SO101:
            raise ValueError(f"the follower is an SO-101, and this is robot={scene.robot.name!r}")
        self._radians = scene.servo_limits
        self.limits = follower_limits(self._radians)

    def from_radians(self, radians: Any) -> np.ndarray:
        """From the observation's `joint_pos` or `joint_target`."""
        return rescale(_values(radians), self._radians, self.limits)

    def to_radians(self, values: Any) -> np.ndarray:
        return rescale(_values(values), self.limits, self._radians)

    def from_actions(self, actions: Any) -> np.ndarray:
        """The targets that `joint_position` actions stand for."""
        return rescale(_values(actions).clip(-1, 1), _ACTIONS, self.limits)

    def to_actions(self, targets: Any) -> np.ndarray:
        """`joint_position` actions. A target beyond a limit gives one beyond ±1."""
        return rescale(_values(targets), self.limits, _ACTIONS)

    def from_deltas(self, actions: Any, positions: Any, targets: Any) -> np.ndarray:
        """The targets after one control step of `joint_delta` actions, from those before it."""
        position, target = self.to_radians(positions), self.to_radians(targets)
        move, lead = np.array(SO101.max_move), np.array(SO101.max_lead)
        wanted = (target + _values(actions).clip(-1, 1) * move).clip(
            position - lead, position + lead
        )
        return self.from_radians(wanted.clip(target - move, target + move).clip(*self._radians.T))

    def named(self, values: Any) -> dict[str, Any]:
        """A dict by name, as the real arm's `send_action` takes."""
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
