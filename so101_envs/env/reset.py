"""The start of an episode, up to the point at which the task lays it out."""

import warp as wp

from so101_envs.control.params import EnvParams
from so101_envs.control.servos import motor_of
from so101_envs.control.worlds import Worlds
from so101_envs.physics.backend import copy_row
from so101_envs.physics.kinematics import forward_kinematics
from so101_envs.physics.motors import stiffness_of
from so101_envs.randomization import rng
from so101_envs.tasks.goals import draw_goal, tell_apart
from so101_envs.tasks.scenes import Context
from so101_envs.tasks.world import NOTES, PLACED, resting_height


@wp.func
def draw_physics(
    params: EnvParams, worlds: Worlds, world: int, columns: wp.vec2i, new_episode: bool
) -> None:
    key, episode, step = worlds.key[world], worlds.episode[world], worlds.steps[world]
    for i in range(columns[0], columns[1]):
        row, chooser = int(params.draw_rows[i][0]), params.draw_rows[i][1]
        if chooser >= 0:
            row += int(worlds.physics[world, chooser])
        if new_episode or params.draws[row].every_frame != 0:
            worlds.physics[world, i] = rng.drawn_value(params.draws[row], key, episode, step)


@wp.func
def _draw_episode(context: Context, world: int) -> None:
    """The objects' options come first, since their sizes and masses depend on them."""
    params, worlds, task = context.params, context.worlds, context.task
    choices = params.columns.object_size_m
    if choices > 0:
        draw_physics(params, worlds, world, wp.vec2i(0, choices), True)
        stream = rng.episode_stream(worlds.key[world], worlds.episode[world], rng.NAMES)
        tell_apart(task.names, task.objects, stream, worlds.physics[world], task.notes[world])
    draw_physics(params, worlds, world, wp.vec2i(choices, params.draw_rows.shape[0]), True)


@wp.func
def _rest_servos(params: EnvParams, worlds: Worlds, world: int) -> None:
    """Start the arm where it hangs once it has been sent home, as a real one would."""
    for i in range(params.servos.shape[0]):
        servo = params.servos[i]
        sag = servo.home_load_nm / stiffness_of(motor_of(params, worlds, world, i))
        resting = params.home_qpos[servo.qposadr] - wp.float64(wp.clamp(sag, -0.2, 0.2))
        worlds.motion.qpos[world, servo.qposadr] = resting
        worlds.setpoint_offset[world, servo.actuator] = 0.0
        worlds.setpoint_vel[world, servo.actuator] = 0.0


@wp.func
def _begin_episode(context: Context, world: int) -> None:
    """Only the key and the episode count survive."""
    params, worlds = context.params, context.worlds
    motion = worlds.motion
    copy_row(params.home_qpos, motion.qpos[world])
    copy_row(params.home_ctrl, motion.ctrl[world])
    for age in range(worlds.earlier_ctrl.shape[1]):
        copy_row(params.home_ctrl, worlds.earlier_ctrl[world, age])
    for i in range(motion.qvel.shape[1]):
        motion.qvel[world, i] = wp.float64(0.0)
        motion.warmstart[world, i] = wp.float64(0.0)
    for i in range(worlds.memory.shape[1]):
        worlds.memory[world, i] = 0.0
    worlds.episode[world] = worlds.episode[world] + 1
    worlds.steps[world] = 0
    worlds.settled[world] = 0
    worlds.touches[world] = 0
    worlds.finished[world] = False
    for column in range(PLACED, NOTES):
        context.task.notes[world, column] = 0
    stream = rng.episode_stream(worlds.key[world], worlds.episode[world], rng.GOAL)
    draw_goal(context.task.goal_objects, stream, worlds.goal[world])
    if params.randomized:
        _draw_episode(context, world)
        for item in range(context.task.objects.shape[0]):
            slot = context.task.objects[item]
            height = resting_height(slot, context.task.shapes, worlds.physics[world])
            motion.qpos[world, slot.qposadr + 2] = height
    if params.real_servo:
        _rest_servos(params, worlds, world)


@wp.func
def refresh(context: Context, changed: wp.array[bool], restart: bool, world: int) -> bool:
    """Pose a world that is marked in `changed`, after starting its next episode if asked.

    Returns whether the task is now to lay it out.
    """
    if changed.shape[0] == 0 or not changed[world]:
        return False
    if restart:
        _begin_episode(context, world)
    forward_kinematics(context.params.tree, context.worlds.motion.qpos[world], context.poses[world])
    return restart
