"""Stage 1: the expert stacks the cubes on CPU MuJoCo."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs._support.progress import COMPILING, waiting
from so101_envs.config import MAX_EPISODE_STEPS
from so101_envs.env.expert import Expert
from so101_envs.env.state import State
from so101_envs.env.vector import PickAndStackVectorEnv

_STEPS_AFTER_SUCCESS = 15


@dataclass
class Trajectory:
    """One world's episode, a row for each control step."""

    start: State
    actions: np.ndarray
    qpos: np.ndarray
    reward: np.ndarray
    success: np.ndarray
    xy_err: float  # at the end
    dz: float

    @property
    def stack_check(self) -> str:
        return f"stack check: xy_err={self.xy_err:.4f} dz={self.dz:.4f}"

    @property
    def succeeded_at(self) -> int | None:
        """The first successful step, if the stack then stood to the end."""
        return int(self.success.argmax()) + 1 if self.success[-1] else None


def one_world(**keywords: Any) -> PickAndStackVectorEnv:
    """Its actions are the servo targets themselves, so the same actions are the same controls."""
    with waiting(COMPILING):
        return PickAndStackVectorEnv(
            1,
            action_mode="joint_position",
            terminate_on_success=False,
            autoreset_mode="Disabled",
            **keywords,
        )


def play(env: PickAndStackVectorEnv, next_action: Callable[[list[bool]], Any]) -> Trajectory:
    """From the present state, until `next_action`, given the successes so far, returns None."""
    start, rows = env.get_state(), []
    successes: list[bool] = []
    while (action := next_action(successes)) is not None:
        _, reward, _, _, info = env.step(action)
        successes.append(bool(info["is_success"][0]))
        rows.append((action[0], env.get_state().qpos[0], reward[0]))
    actions, qpos, rewards = map(np.array, zip(*rows, strict=True))
    errors = float(info["xy_err"][0]), float(info["dz"][0])
    return Trajectory(start, actions, qpos, rewards, np.array(successes), *errors)


def stack(env: PickAndStackVectorEnv, seed: int) -> Trajectory:
    expert = Expert(env)
    env.reset(seed=seed)

    def next_action(successes: list[bool]) -> Any:
        done = sum(successes) > _STEPS_AFTER_SUCCESS or len(successes) == MAX_EPISODE_STEPS
        return None if done else expert.act()

    return play(env, next_action)


def report(trajectory: Trajectory) -> dict[str, Any]:
    steps = trajectory.succeeded_at
    verdict = f"success after {steps} control steps" if steps else "FAILED: the stack did not stand"
    return {
        "passed": steps is not None,
        "xy_err": trajectory.xy_err,
        "dz": trajectory.dz,
        "success_step": steps,
        "lines": [trajectory.stack_check, verdict],
    }
