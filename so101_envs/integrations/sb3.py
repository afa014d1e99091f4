"""Stable-Baselines3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from so101_envs.integrations.checks import require

__all__ = ["Sb3Env"]


class Sb3Env(VecEnv):
    """Presents a vector environment as Stable-Baselines3's `VecEnv`.

    Args:
        envs: From `gym.make_vec`, with `autoreset_mode="SameStep"` and NumPy output. Any other
            raises ValueError.
    """

    def __init__(self, envs: VectorEnv) -> None:
        base = require(envs, "Sb3Env", autoreset_mode="SameStep", output="numpy")
        self._names = ("is_success", *base.task.info, "failed")
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata["render_fps"] = envs.metadata["render_fps"]

    def reset(self) -> Any:
        # SB3 would give world i the seed + i, with which neighbouring runs share layouts.
        observation, info = self.envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        self.reset_infos = self._one_dict_each(info)
        return observation

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observation, reward, terminated, truncated, info = self.envs.step(self._actions)
        infos, done = self._one_dict_each(info), terminated | truncated
        for world in np.flatnonzero(done):
            self.reset_infos[world] = infos[world]
            infos[world] = {name: info["final_info"][name][world].item() for name in self._names}
            infos[world]["terminal_observation"] = info["final_obs"][world]
        for entries, timed_out in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            entries["TimeLimit.truncated"] = timed_out
        return observation, reward, done, infos

    def get_images(self) -> Sequence[Any]:
        return self.envs.render() or ()

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """The batch's attribute, once for each world."""
        return [getattr(self.envs.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("the worlds are one batch, with no attributes of their own")

    def env_method(self, method_name: str, *args: Any, **keywords: Any) -> list[Any]:
        raise NotImplementedError(f"the worlds are one batch; call envs.unwrapped.{method_name}")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _one_dict_each(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        rows = zip(*(info[name].tolist() for name in self._names), strict=True)
        return [dict(zip(self._names, row, strict=True)) for row in rows]
