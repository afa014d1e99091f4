"""Stage 1: one episode on CPU MuJoCo, under the task's expert if it has one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs._support.progress import COMPILING, waiting
from so101_envs.env.expert import Expert
from so101_envs.env.state import State
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.real.units import rescale
from so101_envs.tasks.task import Task

_STEPS_AFTER_SUCCESS = 15
_SWAY_STEPS, _SWAY = 100, 0.1  # with no expert: for how long each joint sways, and by what action


@dataclass
class Trajectory:
    """One world's episode, a row for each control step."""

    task: Task
    start: State
    actions: np.ndarray
    qpos: np.ndarray
    reward: np.ndarray
    success: np.ndarray
    info: dict[str, float]  # the task's own entries, at the end

    @property
    def check(self) -> str:
        values = " ".join(f"{name}={value:.4f}" for name, value in self.info.items())
        return f"success check: {values or ('met' if self.success[-1] else 'not met')}"

    @property
    def succeeded_at(self) -> int | None:
        """The first successful step, if it was still a success at the end."""
        return int(self.success.argmax()) + 1 if self.success[-1] else None


def one_world(**keywords: Any) -> TaskVectorEnv:
    """Its actions are the servo targets themselves, so the same actions are the same controls."""
    options = {"terminate_on_success": False, "autoreset_mode": "Disabled"}
    with waiting(COMPILING):
        return TaskVectorEnv(1, **keywords | options | {"action_mode": "joint_position"})


def play(env: TaskVectorEnv, next_action: Callable[[list[bool]], Any]) -> Trajectory:
    """From the present state, until `next_action`, given the successes so far, returns None."""
    start, rows = env.get_state(), []
    successes: list[bool] = []
    while (action := next_action(successes)) is not None:
        _, reward, _, _, info = env.step(action)
        successes.append(bool(info["is_success"][0]))
        rows.append((action[0], env.get_state().qpos[0], reward[0]))
    actions, qpos, rewards = map(np.array, zip(*rows, strict=True))
    last = {name: float(info[name][0]) for name in env.task.info}
    return Trajectory(env.task, start, actions, qpos, rewards, np.array(successes), last)


def run(env: TaskVectorEnv, seed: int) -> Trajectory:
    env.reset(seed=seed)
    if env.task.expert is None:
        return _sway(env, seed)
    expert, limit = Expert(env), env.max_episode_steps

    def next_action(successes: list[bool]) -> Any:
        done = sum(successes) > _STEPS_AFTER_SUCCESS or len(successes) == limit
        return None if done else expert.act()

    return play(env, next_action)


def _sway(env: TaskVectorEnv, seed: int) -> Trajectory:
    scene = env.simulation.scene
    home = rescale(env.get_state().ctrl[:, scene.servos], scene.servo_limits, np.array([-1, 1]))
    rates = np.random.default_rng(seed).uniform(-0.1, 0.1, home.shape)
    actions = (home + _SWAY * np.sin(step * rates) for step in range(_SWAY_STEPS))
    return play(env, lambda _: next(actions, None))


def report(trajectory: Trajectory) -> dict[str, Any]:
    steps, has_expert = trajectory.succeeded_at, trajectory.task.expert is not None
    verdict = (
        f"success after {steps} control steps" if steps else "FAILED: the expert did not succeed"
    )
    if not has_expert:
        verdict = "the task has no expert, so the arm only swayed, and success is not required"
    return trajectory.info | {
        "passed": steps is not None or not has_expert,
        "success_step": steps,
        "lines": [trajectory.check, verdict],
    }
