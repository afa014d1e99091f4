"""One simulated world behind a servo bus, with a clock that runs only while its user sleeps."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.documents import read_text
from so101_envs.config import NO_LIMIT
from so101_envs.control.worlds import write_rows
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.randomization.parameters import as_matrix
from so101_envs.real.units import calibration_named
from so101_envs.real.virtual.bus import HEAT_BIT, OVERLOAD_BIT, ServoBus
from so101_envs.robots.profiles import SO101
from so101_envs.robots.servos import MAX_DUTY

_TICKS = 4096
_TICK_RAD = 2 * math.pi / _TICKS
_MODELLED_P, _MODELLED_GRIPPER_LIMIT = 16, 500  # the registers that the servo model assumes
_LEAST_GAIN, _TOO_HOT_C = 0.01, 70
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

    It counts encoder steps as the hardware does, and shares no conversion with `deploy`. Its
    servos obey their gain and their torque limit, and protect themselves as an STS3215 does. Its
    true zeros differ from the file's by the environment's `CalibrationOffset`.

    Args:
        env: One world, made with `KEYWORDS`, a real servo and any physical component.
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
        self.bus.set("status", [0] * len(self._low))
        self._time_s, self._steps = 0.0, 0
        self._physics = self.env.get_state().physics
        self._held = self.bus.get("goal_position")
        self._overloaded_s, self._goals_seen = np.zeros((2, len(self._low)))
        self.observe(observation, info)

    def observe(self, observation: Any, info: dict[str, Any]) -> None:
        """Take in what the environment has returned."""
        self.info = {name: values[0] for name, values in info.items()}
        self._present = self._ticks(self._part(observation, "joint_pos"))
        self.bus.set("present_position", self._present % _TICKS)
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
            goals = self._goals()
            self._drive(np.abs(goals - self._present) * _TICK_RAD)
            low, high = self._limits.T
            actions = 2 * ((goals - self._zeros) * _TICK_RAD - low) / (high - low) - 1
            observation, _, _, _, info = self.env.step(actions[None])
            self._steps += 1
            self.observe(observation, info)

    def _goals(self) -> np.ndarray:
        """Give where each servo pulls, in steps that go on past the encoder's wrap."""
        written, is_on = self.bus.get("goal_position"), self.bus.get("torque_enable") != 0
        goals = written.clip(self._low, self._high) + self._present // _TICKS * _TICKS
        # With no goal since power-on, a servo holds the place at which its torque came on.
        self._held = np.where(is_on, np.where(written == 0, self._held, goals), self._present)
        return self._held

    def _drive(self, error_rad: np.ndarray) -> None:
        """Run the firmware's protection for a control step, and give the model its gains."""
        get, physics = self.bus.get, self._physics.copy()
        gain = get("p_coefficient") / _MODELLED_P
        duty = gain * physics["servo_duty_per_rad"] * error_rad
        limit = get("torque_limit") / 1000

        written = np.array([*self.bus.goals_written.values()])
        is_over = np.minimum(duty, limit) > get("overload_torque") / 100
        counts = is_over & (written == self._goals_seen)  # a new goal starts it over
        self._overloaded_s = counts * (self._overloaded_s + 1 / self.env.config.control_hz)
        self._goals_seen = written
        trips = self._overloaded_s > get("protection_time") / 100
        is_hot = get("temperature") > _TOO_HOT_C
        self.bus.set("status", status := get("status") | trips * OVERLOAD_BIT | is_hot * HEAT_BIT)
        self.bus.set("torque_enable", is_on := get("torque_enable") * ~is_hot)

        cap = physics["servo_gripper_duty"] * get("torque_limit")[-1] / _MODELLED_GRIPPER_LIMIT
        physics["servo_gripper_duty"], limit[-1] = cap.clip(0.05, MAX_DUTY), 1.0
        limit = np.where(status & OVERLOAD_BIT, get("protective_torque") / 100, limit)
        # The model caps no other joint's torque, so the gain is lowered to the same effect.
        gain *= is_on * np.where((duty > limit) & (limit < 1), limit / duty.clip(1e-9), 1.0)
        physics["gain_scale"] = (physics["gain_scale"] * gain).clip(_LEAST_GAIN, 4.0)
        write_rows(self.env.simulation.worlds.physics, [0], as_matrix(physics))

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
