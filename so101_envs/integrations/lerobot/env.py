"""What LeRobot's EnvHub calls. `--env.make_env_kwargs` takes the keywords and `calibration`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from so101_envs.config import LEROBOT_DEFAULTS, names_in
from so101_envs.integrations.lerobot import benchmark as suites
from so101_envs.integrations.lerobot.suite import Suite
from so101_envs.integrations.lerobot.wrapper import ROBOT_TYPE, LeRobotEnv
from so101_envs.keywords import combine, make_config
from so101_envs.real.follower import NAMES
from so101_envs.tasks import registry

_FILMED = 10  # episodes of which LeRobot saves a video


def _of_environment(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in keywords.items() if name not in ("calibration", "robot_task")}


def _make(task: str, worlds: int, keywords: dict[str, Any]) -> LeRobotEnv:
    fixed = {"autoreset_mode": "Disabled", "task": task}
    merged = combine(LEROBOT_DEFAULTS, _of_environment(keywords), fixed)
    envs = gym.make_vec(registry.get(task).name, num_envs=worlds, **merged)
    return LeRobotEnv(envs, keywords.get("calibration"))


def _make_for_one_sentence(task: str, worlds: int, keywords: dict[str, Any]) -> LeRobotEnv:
    envs: Any = _make(task, worlds, keywords)
    if worlds > 1 and envs.unwrapped.simulation.wording.varies:
        envs.close()
        raise ValueError(
            f"each world of {task} has its own sentence, and LeRobot would give one to them all; "
            "pass --env.use_native_batch=true, with the task among --env.make_env_kwargs"
        )
    return envs


def make_env(
    n_envs: int,
    use_async_envs: bool = False,
    benchmark: bool = False,
    splits: Sequence[str] = suites.SPLITS,
    **keywords: Any,
) -> dict[str, dict[int, Suite]]:
    """Give a suite for each `task`, for `--env.use_native_batch=true`.

    With `benchmark`, each has a suite for each of the `splits`, and the default is all its tasks.
    """
    tasks = keywords.pop("task", suites.TASKS if benchmark else None)
    tasks = names_in("task", tasks or make_config(_of_environment(keywords)).task)
    named: dict[str, dict[str, Any]] = {}
    for task in tasks:
        if benchmark:
            named |= {f"{task}.{x}": suites.suite(task, x) for x in names_in("splits", splits)}
        else:
            named[registry.get(task).name.rpartition("/")[2]] = {"task": task}
    made = {}
    for name, own in named.items():
        merged = combine(own, _of_environment(keywords))
        if not make_config(LEROBOT_DEFAULTS, merged).cameras:
            merged = {"render_mode": "rgb_array", "render_worlds": _FILMED} | merged
        merged["calibration"] = keywords.get("calibration")
        make = functools.partial(_make, own["task"], n_envs, merged)
        made[name] = {0: Suite(make, n_envs, sim_settings(**merged)["fps"])}
    return made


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
    return {suite: {0: functools.partial(_make_for_one_sentence, task, n_envs, keywords)}}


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
