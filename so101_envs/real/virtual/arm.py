"""One simulated world behind a servo bus, with a clock that runs only while its user sleeps."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.documents import read_text
from so101_envs.config import NO_LIMIT
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.real.units import calibration_named
from so101_envs.real.virtual.bus import ServoBus
from so101_envs.robots.profiles import SO101

_TICK_RAD = 2 * math.pi / 4096
# It takes targets at every control step, for as long as it is asked to.
KEYWORDS: dict[str, Any] = {
    "action_mode": "joint_position",
    "action_repeat": 1,
    "terminate_on_success": False,
    "max_episode_steps": NO_LIMIT,
    "autoreset_mode": "Disabled",
    "on_failure": "truncate",
}


class VirtualArm:
    """An arm with that calibration in its servos. It is also the `Clock` of whatever drives it.

    It counts encoder steps as the hardware does, and shares no conversion with `deploy`.

    Args:
        env: One world, made with `KEYWORDS`.
        calibration: LeRobot's JSON.

    Attributes:
        bus: The servos, whose `port` the driver opens.
        info: What the environment said of the last control step.
        listeners: Called after each reset and each control step.
    """

    def __init__(self, env: TaskVectorEnv, calibration: Path) -> None:
        motors = json.loads(read_text(calibration))
        self.env, self.bus = env, ServoBus([motors[name] for name in SO101.servos])
        self._low, self._high = self.bus.get("range_min"), self.bus.get("range_max")
        # The arm's zeros are mid-travel, and the gripper's is its closed stop.
        middles = (self._low + self._high) / 2
        self._zeros = np.append(middles[:-1], self._low[-1]) - np.array(SO101.zeros) / _TICK_RAD
        self._limits = env.simulation.scene.servo_limits
        self._time_s, self._steps = 0.0, 0
        self.listeners: list[Callable[[], None]] = []

    def reset(self, seed: int) -> None:
        """Begin an episode, with the arm holding its start pose."""
        observation, info = self.env.reset(seed=[seed])
        self.bus.set("goal_position", self._ticks(self._part(observation, "joint_target")))
        self.bus.set("torque_enable", [1] * len(self._low))
        self._time_s, self._steps = 0.0, 0
        self.observe(observation, info)

    def observe(self, observation: Any, info: dict[str, Any]) -> None:
        """Take in what the environment has returned."""
        self.info = {name: values[0] for name, values in info.items()}
        self.bus.set("present_position", self._ticks(self._part(observation, "joint_pos")))
        for listener in self.listeners:
            listener()

    @property
    def world_time_s(self) -> float:
        """The time of the world's present state, up to a control step before the clock's."""
        return self._steps / self.env.config.control_hz

    def perf_counter(self) -> float:
        return self._time_s

    def sleep(self, seconds: float, /) -> None:
        self._time_s += seconds
        while self._steps + 1 <= self._time_s * self.env.config.control_hz + 1e-6:
            goals = self.bus.get("goal_position").clip(self._low, self._high)
            # A servo with no torque pulls towards where it is, so gravity has its way.
            goals = np.where(self.bus.get("torque_enable"), goals, self.bus.get("present_position"))
            low, high = self._limits.T
            actions = 2 * ((goals - self._zeros) * _TICK_RAD - low) / (high - low) - 1
            observation, _, _, _, info = self.env.step(actions[None])
            self._steps += 1
            self.observe(observation, info)

    def close(self) -> None:
        self.bus.close()

    def _part(self, observation: Any, name: str) -> np.ndarray:
        vector = observation["proprio"] if isinstance(observation, dict) else observation
        return vector[0, self.env.observation_layout[name]]

    def _ticks(self, radians: np.ndarray) -> np.ndarray:
        return np.round(radians / _TICK_RAD + self._zeros).astype(int)


def write_typical_calibration(path: Path) -> None:
    """Write LeRobot's JSON for an arm of the usual travel."""
    halves = np.round(np.radians(calibration_named("typical").travel_deg) / _TICK_RAD / 2)
    motors = {
        name: {"id": index + 1, "drive_mode": 0, "homing_offset": 0}
        | {"range_min": 2047 - int(half), "range_max": 2047 + int(half)}
        for index, (name, half) in enumerate(zip(SO101.servos, halves, strict=True))
    }
    path.write_text(json.dumps(motors, indent=4))
