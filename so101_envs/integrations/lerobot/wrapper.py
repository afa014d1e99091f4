"""The batch as LeRobot wants it: in its layout, and in the real follower's units."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper

from so101_envs.env.spaces import batched
from so101_envs.env.vector import Info, TaskVectorEnv
from so101_envs.integrations.checks import require
from so101_envs.real.follower import NAMES, Follower
from so101_envs.real.units import CalibrationChoice

ROBOT_TYPE = "so_follower"


class LeRobotView:
    """Turns the environment's NumPy observations into LeRobot's."""

    def __init__(self, envs: TaskVectorEnv, calibration: CalibrationChoice | None) -> None:
        self.follower, self._layout = Follower(envs, calibration), envs.observation_layout
        self._cameras = envs.config.camera_names
        if self._cameras and "rgb" not in envs.config.modalities:
            raise ValueError("LeRobot reads the cameras' rgb, so modalities must include it")

    def joints(self, observation: Any, part: str) -> np.ndarray:
        vector = observation["proprio"] if self._cameras else observation
        return self.follower.from_radians(vector[:, self._layout[part]]).astype(np.float32)

    def __call__(self, observation: Any) -> dict[str, Any]:
        parts: dict[str, Any] = {"agent_pos": self.joints(observation, "joint_pos")}
        if self._cameras:
            parts["pixels"] = {name: observation[f"{name}_rgb"] for name in self._cameras}
        if not self._cameras or "state" in observation:
            parts["environment_state"] = observation["state"] if self._cameras else observation
        return parts


class LeRobotEnv(VectorWrapper):
    """Presents a vector environment in LeRobot's layout, and in the real follower's units.

    An observation has the (N, 6) `agent_pos`, `pixels` by camera and, with `include_state` or no
    camera, `environment_state`. The actions are (N, 6) targets.
    `call("task_description")` gives each world's sentence. With a dense reward,
    `info["metrics"]["progress"]` is the best progress of its episode.

    Args:
        envs: From `gym.make_vec`, with `action_mode="joint_position"`, `autoreset_mode="Disabled"`
            and NumPy output. Any other raises ValueError.
        calibration: What gives the units their meaning, as `Follower` takes it.
    """

    def __init__(self, envs: VectorEnv, calibration: CalibrationChoice | None = None) -> None:
        needs = {"action_mode": "joint_position", "autoreset_mode": "Disabled", "output": "numpy"}
        base = require(envs, "LeRobotEnv", **needs)
        super().__init__(envs)
        self._base, self._sentences = base, base.instructions()
        self._best = np.zeros(self.num_envs, np.float32)
        self._view = LeRobotView(base, calibration)
        self._max_episode_steps = base.max_episode_steps
        # A reading may pass a limit a little, by noise or under load.
        parts: dict[str, Any] = {"agent_pos": spaces.Box(-360.0, 360.0, (len(NAMES),), np.float32)}
        ours: Any = envs.single_observation_space
        if cameras := base.config.camera_names:
            parts["pixels"] = spaces.Dict({name: ours[f"{name}_rgb"] for name in cameras})
        if not cameras or base.config.include_state:
            parts["environment_state"] = ours["state"] if cameras else ours
        self.single_observation_space = spaces.Dict(parts)
        self.single_action_space = spaces.Box(*self._view.follower.limits.T.astype(np.float32))
        self.observation_space = batched(self.single_observation_space, self.num_envs)
        self.action_space = batched(self.single_action_space, self.num_envs)

    @property
    def task_description(self) -> str:
        """The first world's sentence, which LeRobot may take for all."""
        return self._sentences[0]

    task = task_description

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._sentences = self._base.instructions()
        self._best[(options or {}).get("reset_mask", slice(None))] = 0
        return self._view(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        actions, config = self._view.follower.to_actions(actions), self._base.config
        observation, reward, terminated, truncated, info = self.env.step(actions)
        if self._base.task.is_dense(config.reward):
            progress = np.where(info["is_success"], 1, reward / config.action_repeat + 1)
            self._best = np.maximum(self._best, progress, dtype=np.float32)
            info["metrics"] = {"progress": self._best.copy()}
        return self._view(observation), reward, terminated, truncated, info

    def call(self, name: str) -> tuple[Any, ...]:
        """An attribute, once for each world, as LeRobot's `rollout` asks."""
        if name in ("task", "task_description"):
            return tuple(self._sentences)
        return (self.render() or ()) if name == "render" else (getattr(self, name),) * self.num_envs

    get_attr = call
