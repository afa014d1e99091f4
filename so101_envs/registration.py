"""The tasks' IDs and time limits, as Gymnasium's registry holds them."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

DEFAULT_TASK = "so101_envs/PickAndStack-v1"
FIRST_TASK = "so101_envs/PickAndStack-v0"  # no longer a task, but stored files may name it
# Each one's module in `tasks.builtin`, which is imported only when it is made; and its time limit.
BUILTIN_TASKS = {
    "so101_envs/Reach-v1": ("reach", 200),
    "so101_envs/Lift-v1": ("lift", 300),
    "so101_envs/Push-v1": ("push", 600),
    "so101_envs/PickAndPlace-v1": ("pick_and_place", 400),
    DEFAULT_TASK: ("pick_and_stack", 400),
    "so101_envs/StackThree-v1": ("stack_three", 800),
}


class RegisteredLimit(int):
    """A task's time limit at 50 Hz. Gymnasium passes it on exactly as it does a user's number."""


class _OnlyForMake(tuple[WrapperSpec, ...]):
    """A wrapper for `gym.make`, which slices this. `gym.make_vec` refuses any that it counts."""

    def __getitem__(self, which: Any) -> Any:
        return (WrapperSpec("TimeLimit", "so101_envs.env.single:with_own_time_limit", {}),)[which]


def register_with_gymnasium(task: str, max_episode_steps: int) -> None:
    gymnasium.register(
        task,
        entry_point="so101_envs.env.single:TaskEnv",
        vector_entry_point="so101_envs.env.vector:TaskVectorEnv",
        max_episode_steps=RegisteredLimit(max_episode_steps),
        additional_wrappers=_OnlyForMake(),
        kwargs={"task": task},
    )
