"""skrl, with PyTorch."""

import functools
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

    Call `connect` with each agent, or `step` raises ValueError. A Dict observation is flattened as
    skrl does it, and tensors stay on the device. The seed is the one from skrl's `set_seed`.

    Args:
        envs: From `gym.make_vec`, with `autoreset_mode="SameStep"` and `output="torch"`. Any other
            raises ValueError.
    """

    def __init__(self, envs: VectorEnv) -> None:
        require(envs, "SkrlEnv", autoreset_mode="SameStep", output="torch")
        super().__init__(envs)
        self._latest: tuple[torch.Tensor, dict[str, Any]] | None = None
        self._is_connected = False

    @property
    def observation_space(self) -> gymnasium.Space:
        return self._env.single_observation_space

    @property
    def action_space(self) -> gymnasium.Space:
        return self._env.single_action_space

    def connect(self, *agents: Any) -> None:
        """Have the agents learn rightly from an episode's end. With none, it only allows `step`.

        skrl's trainers use one tensor both to end a transition and to choose the next action, so
        each agent is made to record the last observation. Any `time_limit_bootstrap` is turned on.
        """
        for agent in agents:
            agent.record_transition = functools.partial(_record, agent.record_transition)
            if hasattr(agent.cfg, "time_limit_bootstrap"):
                agent.cfg.time_limit_bootstrap = True
        self._is_connected = True

    def reset(self) -> tuple[torch.Tensor, dict[str, Any]]:
        """As in skrl's own wrappers for batches, only the first call resets."""
        if self._latest is None:
            observation, info = self._env.reset(seed=config.torch.key)
            self._latest = _flat(observation), info
        return self._latest

    def step(self, actions: torch.Tensor) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._is_connected:
            raise ValueError(
                "call env.connect(agent) before training, or the agent would take each new "
                "episode's first observation for the end of the last"
            )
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


def _record(record: Any, *, next_observations: Any, infos: Any, **rest: Any) -> None:
    record(next_observations=infos.get("final_obs", next_observations), infos=infos, **rest)


def _flat(observation: Any) -> torch.Tensor:
    if not isinstance(observation, dict):
        return observation
    return torch.cat([observation[name].flatten(1).float() for name in sorted(observation)], dim=1)
