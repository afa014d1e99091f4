"""One world, for `gym.make`."""

import copy
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.wrappers import TimeLimit

from so101_envs._support.messages import one_of, whole_number
from so101_envs.config import NO_LIMIT
from so101_envs.env.state import State
from so101_envs.env.transfer import is_tensor
from so101_envs.env.vector import Info, TaskVectorEnv
from so101_envs.env.window import Window
from so101_envs.keywords import make_config
from so101_envs.registration import RegisteredLimit
from so101_envs.scene.timing import CONTROL_HZ
from so101_envs.tasks import registry
from so101_envs.tasks.task import Task

_VECTOR_ONLY = ("num_envs", "autoreset_mode", "max_episode_steps")


class TaskEnv(gymnasium.Env):
    """One world, which never resets itself. `gym.make` returns this, inside a time limit.

    Its attributes, methods and errors are those of `TaskVectorEnv`, without the leading axis.

    Args:
        render_mode: None, "rgb_array", or "human" for MuJoCo's own window.
        **keywords: Those of `TaskVectorEnv`, except `num_envs` and `autoreset_mode`.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 (Gymnasium reads it from the class)
        "render_modes": ["rgb_array", "human"],
        "render_fps": CONTROL_HZ,
    }

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        for keyword in _VECTOR_ONLY:
            if keyword in keywords:
                raise ValueError(f"{keyword} is a keyword of gym.make_vec, not of one environment")
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        if render_mode == "human":
            Window.check_display("render_mode='human'", "use render_mode='rgb_array'")
        self.render_mode = render_mode
        self.time_limit = registry.time_limit(make_config(keywords))
        self.batch = batch = TaskVectorEnv(
            1,
            autoreset_mode="Disabled",
            max_episode_steps=NO_LIMIT,
            render_mode="rgb_array" if render_mode == "rgb_array" else None,
            **keywords,
        )
        self.metadata = self.metadata | {"render_fps": batch.metadata["render_fps"]}
        self.action_space = batch.single_action_space
        self.observation_space = batch.single_observation_space
        self.backend, self.device, self.renderer = batch.backend, batch.device, batch.renderer
        self.observation_layout, self.segment_names = batch.observation_layout, batch.segment_names
        self._open_window()

    def _open_window(self) -> None:
        is_human, fps = self.render_mode == "human", self.metadata["render_fps"]
        # MuJoCo's window may write into its model.
        self._window = Window(copy.copy(self.mj_model), fps) if is_human else None

    @property
    def task(self) -> Task:
        return self.batch.task

    @property
    def mj_model(self) -> mujoco.MjModel:
        return self.batch.mj_model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._open_window()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        seed = seed if seed is None else whole_number("seed", seed, low=0)
        observation, info = self.batch.reset(seed=seed, options=options)
        super().reset(seed=seed)
        return self._only(observation, info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        action = action if is_tensor(action) else np.asarray(action)
        if tuple(action.shape) != self.action_space.shape:
            raise ValueError(
                f"the action must have shape {self.action_space.shape}, not {tuple(action.shape)}"
            )
        observation, reward, terminated, truncated, info = self.batch.step(action[None])
        observation, info = self._only(observation, info)
        return observation, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def get_state(self) -> State:
        """A `State` of one world."""
        return self.batch.get_state()

    def set_state(self, state: State, mask: Any = None) -> tuple[Any, Info]:
        """Put the world into a `State` of one world. Returns what `reset` does."""
        return self._only(*self.batch.set_state(state, mask))

    def instructions(self) -> list[str]:
        """Return a list of one sentence, for the present episode."""
        return self.batch.instructions()

    def drawn(self) -> dict[str, np.ndarray]:
        """Return the values that the randomization has sampled, by name."""
        return {name: rows[0] for name, rows in self.batch.drawn().items()}

    def diagnostics(self) -> dict[str, int]:
        """Return totals and peaks, as `TaskVectorEnv.diagnostics` does."""
        return self.batch.diagnostics()

    def render(self) -> Any:
        if self._window is not None:
            self._window.show(self.get_state().qpos[0])
        pictures = self.batch.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self.batch.close()

    def _only(self, observation: Any, info: Info) -> tuple[Any, Info]:
        if self._window is not None:
            self.render()
        if isinstance(observation, dict):
            observation = {name: part[0] for name, part in observation.items()}
        else:
            observation = observation[0]
        return observation, {k: v[0].item() for k, v in info.items() if not k.startswith("_")}


def with_own_time_limit(env: gymnasium.Env) -> gymnasium.Env:
    """Replace the registered limit that `gym.make` applied by the one for these keywords."""
    base: Any = env.unwrapped
    if not isinstance(vars(env).get("_max_episode_steps"), RegisteredLimit):
        return env
    inner = vars(env)["env"]
    return inner if base.time_limit == NO_LIMIT else TimeLimit(inner, base.time_limit)


def batch_of(env: Any, user: str) -> TaskVectorEnv:
    """The vector environment behind any wrappers, or behind a single environment."""
    base = getattr(env, "unwrapped", env)
    if not isinstance(base, TaskEnv | TaskVectorEnv):
        raise ValueError(
            f"{user} needs a so101_envs environment from gym.make, or from gym.make_vec in its "
            f"default vectorization mode, not a {type(base).__name__}"
        )
    return base.batch if isinstance(base, TaskEnv) else base
