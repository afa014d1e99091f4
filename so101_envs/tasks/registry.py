"""Finding a task by its ID, or in a user's file."""

import dataclasses
import importlib
import math
import sys
import uuid
from typing import Any

import gymnasium
import numpy as np

from so101_envs._support.messages import one_of, whole_number
from so101_envs._support.references import load_module, split_file_reference
from so101_envs.config import NO_LIMIT, Description
from so101_envs.errors import TaskError
from so101_envs.objects.kinds import MASSES_KG, Box, Object
from so101_envs.registration import BUILTIN_TASKS, register_with_gymnasium, steps_in
from so101_envs.scene import contacts
from so101_envs.scene.timing import CONTROL_HZ
from so101_envs.tasks.task import NAMESPACE, Task, full_name

_REGISTERED: dict[str, Task] = {}
_LENT: dict[str, Task] = {}
_PROCESS = uuid.uuid4()


def register(task: Task, max_episode_steps: int | None = None) -> Task:
    """Let `gym.make_vec` and `gym.make` make a task by its name, and return the task.

    Args:
        task: It takes the place of any task of your own that has the same name.
        max_episode_steps: A time limit in calls to `step` at 50 Hz, in place of its `time_limit_s`.

    Raises:
        TaskError: The name is that of a built-in task.
    """
    if not isinstance(task, Task):
        raise ValueError(f"register takes a so101_envs.tasks.Task, not {task!r}")
    if task.name in BUILTIN_TASKS:
        raise TaskError(task.name, "that is a built-in task's name; give yours another")
    if max_episode_steps is None:
        max_episode_steps = steps_in(task.time_limit_s)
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
    is_current = _REGISTERED.get(task.name) is task or (
        task.name in BUILTIN_TASKS and get(task.name) is task
    )
    return task if is_current else register(task)


def task_of(config: Description) -> Task:
    """Give the task of some keywords, with any objects that they replace."""
    task = get(config.task)
    try:
        for name in config.objects or ():
            one_of("object", name, task.objects)
    except ValueError as error:
        raise TaskError(task.name, str(error)) from None
    changed = _held_boxes(task, config.held_width_m) | (config.objects or {})
    fields: dict[str, Any] = {"objects": changed, "instruction": config.instruction}
    fields = {name: value for name, value in fields.items() if value}
    return task.replace(**fields) if fields else task


def _held_boxes(task: Task, width_m: float | None) -> dict[str, Object]:
    """Resize the boxes that the task grasps. They keep their shape and their density."""
    pairs, boxes = contacts.expand(task.contacts), dict[str, Object]()
    for name, item in task.objects.items():
        if width_m and isinstance(item, Box) and (contacts.FIRST_PAD, name) in pairs:
            scale = width_m / min(item.size_m[:2])
            mass_kg = item.mass_kg and float(np.clip(item.mass_kg * scale**3, *MASSES_KG))
            sides = tuple(side * scale for side in item.size_m)
            boxes[name] = dataclasses.replace(item, size_m=sides, mass_kg=mass_kg)
    return boxes


def lend(task: Task) -> str:
    """Give a ticket with which this process finds that very task, whatever is registered later.

    Its functions cannot be pickled, so another process has to find it by its name.
    """
    _LENT[ticket := f"{_PROCESS}/{id(task)}"] = task
    return ticket


def borrow(ticket: str) -> Task | None:
    return _LENT.get(ticket)


def is_known(name: str) -> bool:
    """Tell whether `get` finds that ID, which it does without running any file."""
    return full_name(name) in (*BUILTIN_TASKS, *_REGISTERED)


def file_of(task: Task) -> tuple[str, str] | None:
    """Find the file and the variable that hold a user's task, unless the file is the program."""
    for name, module in list(sys.modules.items()) if task.name not in BUILTIN_TASKS else ():
        contents = getattr(module, "__dict__", {})
        if name not in ("__main__", "__mp_main__") and contents.get("__file__"):
            for variable, value in list(contents.items()):
                if value is task:
                    return contents["__file__"], variable
    return None


def check_ends(config: Description) -> None:
    if config.max_episode_steps == NO_LIMIT:
        raise ValueError("this plays each episode to its end, so max_episode_steps cannot be -1")


def time_limit(config: Description, *, in_actions: bool = False) -> int:
    """Give the keywords' own limit, or else the task's at their control rate.

    The task's counts control steps, unless it is asked for `in_actions`.
    """
    if config.max_episode_steps is not None:
        return config.max_episode_steps
    at_usual_rate = gymnasium.spec(get(config.task).name).max_episode_steps or 0
    steps = at_usual_rate * config.control_hz / CONTROL_HZ
    return math.ceil(steps / (config.action_repeat if in_actions else 1))
