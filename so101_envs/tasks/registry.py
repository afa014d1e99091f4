"""Finding a task by its ID, or in a user's file."""

import importlib

import gymnasium

from so101_envs._support.messages import one_of, whole_number
from so101_envs._support.references import load_module, split_file_reference
from so101_envs.config import BUILTIN_TASKS, MAX_EPISODE_STEPS, register_with_gymnasium
from so101_envs.errors import TaskError
from so101_envs.tasks.task import NAMESPACE, Task, full_name

_REGISTERED: dict[str, Task] = {}


def register(task: Task, max_episode_steps: int = MAX_EPISODE_STEPS) -> Task:
    """Let `gym.make_vec` and `gym.make` make a task by its name, and return the task.

    Args:
        task: It takes the place of any task of your own that has the same name.
        max_episode_steps: Its time limit, in calls to `step` at 50 Hz.

    Raises:
        TaskError: The name is that of a built-in task.
    """
    if not isinstance(task, Task):
        raise ValueError(f"register takes a so101_envs.tasks.Task, not {task!r}")
    if task.name in BUILTIN_TASKS:
        raise TaskError(task.name, "that is a built-in task's name; give yours another")
    limit = whole_number("max_episode_steps", max_episode_steps, high=2**31 - 1)
    if task.name in _REGISTERED:
        del gymnasium.registry[task.name]
    register_with_gymnasium(task.name, limit)
    _REGISTERED[task.name] = task
    return task


def get(name: str) -> Task:
    """Find a task's definition.

    Args:
        name: An ID, with or without "so101_envs/", or FILE.py:NAME. NAME is a variable in that file
            that holds a `Task`, or the ID of a task that the file registers. The file is imported,
            and its task is registered.

    Raises:
        ValueError: There is no such task. The message names the nearest.
    """
    if not isinstance(name, str):
        raise ValueError(f"task must be an ID or FILE.py:NAME, not {name!r}")
    if in_file := split_file_reference("task", name):
        return _from_file(*in_file)
    if full_name(name) in BUILTIN_TASKS:
        module, _ = BUILTIN_TASKS[full_name(name)]
        return importlib.import_module(f"so101_envs.tasks.builtin.{module}").TASK
    if full_name(name) not in _REGISTERED:
        known = [each.removeprefix(NAMESPACE) for each in (*BUILTIN_TASKS, *_REGISTERED)]
        one_of("task", name.removeprefix(NAMESPACE), [*known, "or FILE.py:NAME"])
    return _REGISTERED[full_name(name)]


def _from_file(path: str, name: str) -> Task:
    found = {key: task for key, task in vars(load_module(path)).items() if isinstance(task, Task)}
    for task in (*_REGISTERED.values(), *found.values()):
        found |= {task.name: task, task.name.rpartition("/")[2]: task}
    one_of(f"task in {path}:", name, found)
    task = found[name]
    is_known = _REGISTERED.get(task.name) is task or (
        task.name in BUILTIN_TASKS and get(task.name) is task
    )
    return task if is_known else register(task)


def time_limit(name: str) -> int:
    """Give the `max_episode_steps` with which a task is registered."""
    return gymnasium.spec(get(name).name).max_episode_steps or MAX_EPISODE_STEPS
