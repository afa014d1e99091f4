"""What LeRobot's EnvHub calls. `--env.make_env_kwargs` takes the keywords and `calibration`."""

import functools
import re
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id

from so101_envs.config import ENV_ID, Config
from so101_envs.integrations.lerobot.wrapper import DEFAULTS, ROBOT_TYPE, LeRobotEnv
from so101_envs.real.follower import NAMES
from so101_envs.tasks import registry


def _make(task: str, worlds: int, keywords: dict[str, Any]) -> LeRobotEnv:
    keywords = DEFAULTS | {"autoreset_mode": "Disabled"} | keywords
    calibration = keywords.pop("calibration", None)
    envs = gym.make_vec(registry.get(task).name, num_envs=worlds, **keywords)
    return LeRobotEnv(envs, calibration)


def vector_env_fns(
    task: str, n_envs: int, **keywords: Any
) -> dict[str, dict[int, Callable[[], LeRobotEnv]]]:
    """One suite of one task, whose worlds are one batch.

    `task` is LeRobot's `--env.task`. Unless it is an ID or FILE.py:NAME, it is PickAndStack-v0.
    A robot gives it as the keyword `robot_task`, since there `task` must be the suite's name.
    """
    task = keywords.pop("robot_task", task)
    task = task if re.search(r"-v\d+$|\.py:", task or "") else ENV_ID
    words = re.findall(r"[A-Z]?[a-z\d]+", parse_env_id(registry.get(task).name)[1])
    return {"_".join(words).lower(): {0: functools.partial(_make, task, n_envs, keywords)}}


def sim_settings(task: str, **keywords: Any) -> dict[str, Any]:
    keywords = {k: v for k, v in keywords.items() if k not in ("calibration", "robot_task")}
    config = Config.from_keywords(**DEFAULTS | keywords)
    return {
        "fps": config.control_hz / config.action_repeat,
        "control_mode": "position",
        "semantics": "so101-follower-position-v1",
        "state_names": list(NAMES),
        "action_names": list(NAMES),
        "robot_type": ROBOT_TYPE,
    }
