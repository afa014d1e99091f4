"""A task's scripted policy, bound to an environment."""

import functools
from typing import Any

import warp as wp

from so101_envs._support import runtime
from so101_envs.control.expert_actions import steer
from so101_envs.control.steering import (
    ExpertParams,
    SteeringGoal,
    arm_position,
    is_outside_posture,
    make_expert_params,
)
from so101_envs.env.single import batch_of
from so101_envs.env.torch_runner import as_task, call
from so101_envs.env.warp_runner import compile_kernel, task_kernel
from so101_envs.errors import TaskError
from so101_envs.tasks.batch import Batch
from so101_envs.tasks.motions import Command
from so101_envs.tasks.scenes import Context, world_at
from so101_envs.tasks.tensors import to_warp
from so101_envs.tasks.world import World, position

ROLL_WEIGHT_M = 0.05


@wp.func
def mass_in_hand(world: World) -> float:
    """The mass of the object that is nearest to the grasp point."""
    mass, nearest = float(0.0), float(wp.inf)
    for item in range(world.objects.shape[0]):
        distance = wp.length(position(world, item) - world.hand.point)
        if world.objects[item].marker == 0 and distance < nearest:
            mass, nearest = float(world.physics[world.objects[item].mass_column]), distance
    return mass


@wp.func
def follow(
    context: Context, expert: ExpertParams, command: Command, world: int, action: wp.array[float]
) -> None:
    """Turn a command into an action. From outside its posture, the arm first gets ready."""
    params, goal = context.params, SteeringGoal()
    joints = arm_position(params, context.worlds.motion.qpos[world])
    goal.move.shift = command.shift
    goal.move.turn = command.turn
    goal.move.roll_weight = wp.where(command.steer_roll, ROLL_WEIGHT_M, 0.0)
    goal.joints = expert.ready
    goal.by_joints = is_outside_posture(params, expert, joints)
    opening = wp.where(goal.by_joints, wp.where(command.holding, 0.0, 1.0), command.opening)
    goal.gripper = wp.lerp(expert.closed, expert.open, opening)
    if command.holding:
        goal.carried_kg = mass_in_hand(world_at(context, world))
    steer(params, expert, context.worlds, world, context.poses[world], goal, action)


@functools.cache
def _act_kernel(decide: wp.Function) -> wp.Kernel:
    @task_kernel
    def act(context: Context, expert: ExpertParams, actions: wp.array2d[float]) -> None:
        index = wp.tid()
        follow(context, expert, decide(world_at(context, index)), index, actions[index])

    return act


@wp.kernel(enable_backward=False, module="unique")
def _follow_all(
    context: Context, expert: ExpertParams, actions: wp.array2d[float], commands: wp.array[Command]
) -> None:
    index = wp.tid()
    follow(context, expert, commands[index], index, actions[index])


class Expert:
    """A scripted policy that does the task from any state. It runs on the environment's device.

    It has no memory, so it needs no reset, and it can label states that another policy reached.

    Args:
        env: An environment from `gym.make_vec` or `gym.make`, with any wrappers.

    Raises:
        TaskError: The task has no expert.
        ValueError: The environment is not one of this package's.
    """

    @runtime.locked
    def __init__(self, env: Any) -> None:
        self._env = batch_of(env, "Expert")
        self._single = self._env is not getattr(env, "unwrapped", env)
        simulation = self._env.simulation
        task = simulation.task
        if task.expert is None:
            raise TaskError(task.name, "it has no expert")
        is_warp = isinstance(task.expert, wp.Function)
        self._batch = None if is_warp else Batch(simulation.scene, task.goal, simulation.context)
        with runtime.announcing_compiles():
            kernel = _act_kernel(task.expert) if is_warp else _follow_all
            self._kernel = compile_kernel(task, "expert", kernel, simulation.device)
        self._params = make_expert_params(simulation.scene, simulation.config.action_repeat)
        self._actions = wp.empty_like(simulation.actions)

    @runtime.locked
    def act(self) -> Any:
        """Compute the actions for the environment's present state.

        Returns:
            An array or tensor that `step` takes, in the environment's `action_mode` and `output`.
        """
        simulation, transfer = self._env.simulation, self._env.transfer
        inputs = [simulation.context, self._params, self._actions]
        with transfer.stream():
            inputs += [self._commands(self._batch)] if self._batch else []
            wp.launch(
                self._kernel, len(self._actions), inputs, device=simulation.device, block_dim=32
            )
            actions = transfer.take(self._actions)
        return actions[0] if self._single else actions

    def _commands(self, batch: Batch) -> wp.array:
        simulation = self._env.simulation
        with as_task(simulation.task, simulation.device):
            batch.begin(wp.to_torch(simulation.worlds.memory).clone(), None)
            commands = call("expert", simulation.task.expert, batch)
            return to_warp(
                "expert must return a command", commands, Command, batch.num_envs, batch.device
            )
