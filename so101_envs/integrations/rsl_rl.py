"""RSL-RL."""

from typing import Any

import torch
import warp as wp
from gymnasium.vector import VectorEnv
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from so101_envs.integrations.checks import require

__all__ = ["RslRlEnv"]


class RslRlEnv(VecEnv):
    """Presents a vector environment as RSL-RL's `VecEnv`, and resets it.

    The observation groups are `policy` with no camera, and otherwise the Dict's keys. An image is
    float32 (N, channels, H, W), with `rgb` from 0 to 1. Every tensor stays on the device.

    Args:
        envs: From `gym.make_vec`, with `autoreset_mode="SameStep"` and `output="torch"`. Any other
            raises ValueError.
        seed: The seed of that reset.
    """

    def __init__(self, envs: VectorEnv, seed: int | None = None) -> None:
        base = require(envs, "RslRlEnv", autoreset_mode="SameStep", output="torch")
        self.envs, self.num_envs, self.device = envs, envs.num_envs, base.device
        self.num_actions = base.simulation.actions.shape[1]
        self.max_episode_length = base.max_episode_steps or 2**31 - 1
        self.cfg = base.config
        self._steps = wp.to_torch(base.simulation.worlds.steps)
        self._observation = self._groups(envs.reset(seed=seed)[0])

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """The counts that the time limit reads, so that writing to them moves it."""
        return self._steps

    @episode_length_buf.setter
    def episode_length_buf(self, steps: torch.Tensor) -> None:
        self._steps.copy_(steps)

    def get_observations(self) -> TensorDict:
        return self._observation

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.envs.step(actions)
        self._observation, done = self._groups(observation), terminated | truncated
        extras = {"time_outs": truncated & ~terminated}
        if "final_obs" in info:
            extras["final_obs"] = self._groups(info["final_obs"])
            last = info["final_info"]
            extras["log"] = {
                f"Episode/{n}": last[n][done].float() for n in ("is_success", "failed")
            }
        return self._observation, reward, done, extras

    def close(self) -> None:
        self.envs.close()

    def _groups(self, observation: Any) -> TensorDict:
        parts = observation if isinstance(observation, dict) else {"policy": observation}
        return TensorDict({name: _as_input(x) for name, x in parts.items()}, [self.num_envs])


def _as_input(part: torch.Tensor) -> torch.Tensor:
    if part.ndim < 4:
        return part.flatten(1)
    image = part.permute(0, 3, 1, 2)
    return image / 255 if image.dtype == torch.uint8 else image.float()
