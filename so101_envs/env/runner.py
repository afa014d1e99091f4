"""What the simulation asks of a task's functions, whether they are written in Warp or in torch."""

from typing import Protocol

import warp as wp

from so101_envs.env.observation import Layout, Readings
from so101_envs.env.step import Evaluation
from so101_envs.env.torch_runner import TorchRunner
from so101_envs.env.warp_runner import WarpRunner
from so101_envs.scene.build import Scene
from so101_envs.tasks.scenes import Context
from so101_envs.tasks.task import Task


class Runner(Protocol):
    """Runs a task's functions on the worlds of one context. Each method only queues its work."""

    capturable: bool
    layout: Layout

    def evaluate(self, evaluation: Evaluation) -> None:
        """Accept a control step's physics, count how long the conditions have held, and pay."""

    def observe(
        self, into: Readings, status: wp.array, changed: wp.array | None, restart: bool
    ) -> None:
        """Pose the worlds marked in `changed`, after resetting them if asked. Then read all."""

    def dense_reward(self, into: wp.array) -> None:
        """Work out each world's reward for its present state, outside a step."""


def make_runner(task: Task, scene: Scene, context: Context) -> Runner:
    """Raises TaskError for functions that do not compile, or that return the wrong thing."""
    return (TorchRunner if task.uses_torch else WarpRunner)(task, scene, context)
