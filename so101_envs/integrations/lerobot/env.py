"""What LeRobot's EnvHub calls. `--env.make_env_kwargs` takes the keywords and `calibration`."""

import functools
import re
from collections.abc import Callable
from typing import Any

import gymnasium as gym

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
    """Give one suite of one task, whose worlds are one batch.

    `task` is LeRobot's `--env.task`, by which LeRobot then looks the suite up. Unless it is an ID
    or FILE.py:NAME, the suite is `pick_and_stack`, which is PickAndStack-v0. A robot gives the
    keyword `robot_task` instead, since LeRobot splits `task` at any comma in a path.
    """
    suite = task = keywords.pop("robot_task", task)
    if not re.search(r"-v\d+$|\.py:", task or ""):
        suite, task = "pick_and_stack", ENV_ID
    return {suite: {0: functools.partial(_make, task, n_envs, keywords)}}


def sim_settings(task: str, **keywords: Any) -> dict[str, Any]:
    keywords = {k: v for k, v in keywords.items() if k not in ("calibration", "robot_task")}
    config = Config.from_keywords(**DEFAULTS | keywords)
    fps = config.control_hz / config.action_repeat
    return {
        "fps": int(fps) if fps.is_integer() else fps,  # LeRobot cannot write a video at a float
        "control_mode": "position",
        "semantics": "so101-follower-position-v1",
        "state_names": list(NAMES),
        "action_names": list(NAMES),
        "robot_type": ROBOT_TYPE,
    }
