"""What LeRobot's EnvHub calls. `--env.make_env_kwargs` takes the keywords and `calibration`."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from so101_envs.config import LEROBOT_DEFAULTS
from so101_envs.integrations.lerobot.wrapper import ROBOT_TYPE, LeRobotEnv
from so101_envs.keywords import combine, make_config
from so101_envs.real.follower import NAMES
from so101_envs.tasks import registry


def _of_environment(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in keywords.items() if name not in ("calibration", "robot_task")}


def _make(task: str, worlds: int, keywords: dict[str, Any]) -> LeRobotEnv:
    fixed = {"autoreset_mode": "Disabled", "task": task}
    merged = combine(LEROBOT_DEFAULTS, _of_environment(keywords), fixed)
    envs = gym.make_vec(registry.get(task).name, num_envs=worlds, **merged)
    return LeRobotEnv(envs, keywords.get("calibration"))


def vector_env_fns(
    task: str, n_envs: int, **keywords: Any
) -> dict[str, dict[int, Callable[[], LeRobotEnv]]]:
    """Give one suite of one task, whose worlds are one batch.

    `task` is LeRobot's `--env.task`, by which LeRobot then looks the suite up. It is an ID or
    FILE.py:NAME. A robot gives the keyword `robot_task` instead, since LeRobot splits `task` at
    any comma in a path.
    """
    usual = make_config(LEROBOT_DEFAULTS, _of_environment(keywords)).task.removeprefix(
        "so101_envs/"
    )
    suite = task = keywords.get("robot_task", task) or usual
    registry.get(task)  # an unknown one is refused here, and not in a worker
    return {suite: {0: functools.partial(_make, task, n_envs, keywords)}}


def sim_settings(task: str, **keywords: Any) -> dict[str, Any]:
    config = make_config(LEROBOT_DEFAULTS, _of_environment(keywords))
    fps = config.control_hz / config.action_repeat
    return {
        "fps": int(fps) if fps.is_integer() else fps,  # LeRobot cannot write a video at a float
        "control_mode": "position",
        "semantics": "so101-follower-position-v1",
        "state_names": list(NAMES),
        "action_names": list(NAMES),
        "robot_type": ROBOT_TYPE,
    }
