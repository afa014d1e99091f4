"""skrl, with PyTorch."""

from typing import Any

import gymnasium
import torch
from gymnasium.vector import VectorEnv
from skrl import config
from skrl.envs.wrappers.torch import Wrapper

from so101_envs.integrations.checks import require

__all__ = ["SkrlEnv"]


class SkrlEnv(Wrapper):
    """Presents a vector environment to skrl, with PyTorch.

    Call `connect` with each agent. A Dict observation is flattened as skrl does it, and tensors
    stay on the device. The seed is the one from skrl's `set_seed`.

    Args:
        envs: From `gym.make_vec`, with `autoreset_mode="SameStep"` and `output="torch"`. Any other
            raises ValueError.
    """

    def __init__(self, envs: VectorEnv) -> None:
        require(envs, "SkrlEnv", autoreset_mode="SameStep", output="torch")
        super().__init__(envs)
        self._latest: tuple[torch.Tensor, dict[str, Any]] | None = None

    @property
    def observation_space(self) -> gymnasium.Space:
        return self._env.single_observation_space

    @property
    def action_space(self) -> gymnasium.Space:
        return self._env.single_action_space

    def connect(self, agent: Any) -> None:
        """Have `agent` record an episode's last observation, and not the next one's first.

        skrl's trainers use one tensor both for that and to choose the next action.
        """
        record = agent.record_transition

        def record_transition(*, next_observations: Any, infos: Any, **rest: Any) -> None:
            record(next_observations=infos.get("final_obs", next_observations), infos=infos, **rest)

        agent.record_transition = record_transition

    def reset(self) -> tuple[torch.Tensor, dict[str, Any]]:
        """As in skrl's own wrappers for batches, only the first call resets."""
        if self._latest is None:
            observation, info = self._env.reset(seed=config.torch.key)
            self._latest = _flat(observation), info
        return self._latest

    def step(self, actions: torch.Tensor) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(actions)
        observation = _flat(observation)
        if "final_obs" in info:
            done = info["_final_obs"]
            info["final_obs"] = _flat(info["final_obs"]).where(done[:, None], observation)
            info["episode"] = {"is_success": info["final_info"]["is_success"][done].float().mean()}
        self._latest = observation, info
        timed_out = truncated & ~terminated  # skrl would bootstrap a success on the last step
        return observation, reward[:, None], terminated[:, None], timed_out[:, None], info

    def state(self) -> None:
        return None

    def render(self, *args: Any, **keywords: Any) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


def _flat(observation: Any) -> torch.Tensor:
    if not isinstance(observation, dict):
        return observation
    return torch.cat([observation[name].flatten(1).float() for name in sorted(observation)], dim=1)
