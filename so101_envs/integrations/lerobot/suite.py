"""One suite of a `lerobot-eval` run with native batches, which has them all made at its start."""

from collections.abc import Callable
from typing import Any

from gymnasium.vector import VectorEnv

from so101_envs.env.vector import Info
from so101_envs.integrations.lerobot.wrapper import LeRobotEnv


class Suite(VectorEnv):
    """It holds its worlds only from its first reset until it is closed.

    Its reward is the progress, so that LeRobot's `avg_max_reward` is a suite's mean best progress.
    """

    def __init__(self, make: Callable[[], LeRobotEnv], worlds: int, fps: float) -> None:
        self._make, self.num_envs, self.metadata = make, worlds, {"render_fps": fps}
        self._env: LeRobotEnv | None = None
        self._frames: Any = ()

    @property
    def _opened(self) -> LeRobotEnv:
        self._env = self._env or self._make()
        return self._env

    def _seen(self, observation: dict[str, Any]) -> dict[str, Any]:
        self._frames = next(iter(observation.get("pixels", {}).values()), None)
        return observation

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self._opened.reset(seed=seed, options=options)
        return self._seen(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        observation, reward, terminated, truncated, info = self._opened.step(actions)
        reward = info.get("metrics", {}).get("progress", reward)
        return self._seen(observation), reward, terminated, truncated, info

    def call(self, name: str) -> tuple[Any, ...]:
        """As `LeRobotEnv`'s, but a video shows what the first camera saw."""
        is_seen = name == "render" and self._frames is not None
        return tuple(self._frames) if is_seen else self._opened.call(name)

    get_attr = call

    def close_extras(self, **kwargs: Any) -> None:
        if self._env:
            self._env.close()
        self._env, self._frames = None, ()
