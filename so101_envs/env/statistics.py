"""Each episode's return, length and success, with either output."""

import sys
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from so101_envs.env.transfer import is_tensor, to_numpy
from so101_envs.env.vector import Info


class EpisodeStatistics(VectorWrapper):
    """Records each episode's return, length and success, with NumPy or torch output.

    After every step, `info["episode"]` has the (N,) return `r`, length `l` and `success`. Where
    `info["_episode"]` is true they describe the episode that has just ended, and elsewhere they are
    0. Tensors stay on the device, and nothing waits for it.

    Args:
        env: A vector environment, in any autoreset mode. A single one raises ValueError.
    """

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            raise ValueError(
                "EpisodeStatistics wraps what gym.make_vec returns; for one environment use "
                "gymnasium.wrappers.RecordEpisodeStatistics"
            )
        super().__init__(env)
        self._mode = env.metadata["autoreset_mode"]
        # They become arrays, of the environment's kind, at the first step.
        self._return: Any = 0.0
        self._length: Any = 0
        self._over: Any = None  # the world has ended an episode and not begun the next

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        mask = options.get("reset_mask") if isinstance(options, dict) else None
        result = self.env.reset(seed=seed, options=options)
        if self._over is not None:
            kept = np.zeros(self.num_envs, bool) if mask is None else ~to_numpy(mask)
            self._keep(self._over.new_tensor(kept) if is_tensor(self._over) else kept)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        if self._over is None:
            self._over = (sys.modules["torch"] if is_tensor(reward) else np).zeros_like(terminated)
        playing = ~self._over
        self._return, self._length = self._return + reward * playing, self._length + playing
        ended = (terminated | truncated) & playing
        info["episode"] = {
            "r": self._return * ended,
            "l": self._length * ended,
            "success": info.get("final_info", info)["is_success"] & ended,
        }
        info["_episode"] = ended
        self._over = self._over | ended
        if self._mode != AutoresetMode.DISABLED:
            self._keep(~ended if self._mode == AutoresetMode.SAME_STEP else playing)
        return observation, reward, terminated, truncated, info

    def _keep(self, worlds: Any) -> None:
        """Begin again in all the others."""
        self._return, self._length = self._return * worlds, self._length * worlds
        self._over = self._over & worlds
