"""The tasks' IDs and time limits, as Gymnasium's registry holds them."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

DEFAULT_TASK = "so101_envs/PickAndStack-v1"
FIRST_TASK = "so101_envs/PickAndStack-v0"  # no longer a task, but stored files may name it
_USUAL_HZ = 50


def steps_in(seconds: float) -> int:
    return max(round(seconds * _USUAL_HZ), 1)


def _declared_in(path: Path) -> Iterator[tuple[str, tuple[str, int]]]:
    """Read a task's ID and time limit from its file. Importing it would load Warp and MuJoCo."""
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "TASK":
            given = {each.arg: each.value for each in getattr(statement.value, "keywords", ())}
            name, seconds = (ast.literal_eval(given[key]) for key in ("name", "time_limit_s"))
            yield f"so101_envs/{name}", (path.stem, steps_in(seconds))


# Each one's module in `tasks.builtin`, and its time limit.
BUILTIN_TASKS = dict(
    entry
    for path in sorted(Path(__file__).parent.glob("tasks/builtin/*.py"))
    for entry in _declared_in(path)
)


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
