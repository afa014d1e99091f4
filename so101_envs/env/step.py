"""The parts of one call to `step`, a thread for each world, in the order in which they run.

Physics runs for every world, but only `accept_motion` makes its result a world's state. So a world
that has failed, has succeeded part-way through a repeated action, or awaits its reset stands still.
"""

import enum

import warp as wp

from so101_envs.control.actions import next_target
from so101_envs.control.params import EnvParams
from so101_envs.control.servos import command, encoder_offset
from so101_envs.control.setpoints import plan_setpoints
from so101_envs.control.worlds import Worlds, copy_world, remember_qpos
from so101_envs.env.reset import draw_physics
from so101_envs.physics.backend import Backend, Motion, Report, copy_motion, zeroed
from so101_envs.physics.kinematics import forward_kinematics
from so101_envs.tasks.conditions import Condition, holds
from so101_envs.tasks.scenes import Context, all_over_table
from so101_envs.tasks.world import MISTAKE, Mistake, report

wp.set_module_options({"enable_backward": False})


class Status(enum.IntFlag):
    """The one word that the host reads after a step."""

    BAD_ACTION = 1
    FAILED = 2
    FINISHED = 4
    MISTAKE = 8  # in the task's functions


class Autoreset(enum.IntEnum):
    NEXT_STEP = 0
    SAME_STEP = 1
    DISABLED = 2


@wp.struct
class Outcome:
    """What a step did to each world."""

    reward: wp.array[float]
    terminated: wp.array[bool]
    truncated: wp.array[bool]
    failed: wp.array[bool]
    running: wp.array[bool]  # it takes part in the coming control step
    restart: wp.array[bool]  # it is to be reset
    faults: wp.array[int]
    contacts: wp.array[int]  # what it needed in the control step in which it failed
    rows: wp.array[int]
    status: wp.array[int]  # one element


@wp.struct
class Usage:
    """Each world's running totals and peaks, since the environment was made."""

    failures: wp.array[int]
    unconverged: wp.array[int]
    contacts: wp.array[int]
    rows: wp.array[int]


@wp.struct
class Evaluation:
    """What a control step's physics gave, and where its consequences go."""

    result: Motion
    report: Report
    conditions: wp.array2d[Condition]
    outcome: Outcome
    usage: Usage


def make_evaluation(backend: Backend, outcome: Outcome, usage: Usage, count: int) -> Evaluation:
    evaluation = Evaluation()
    evaluation.result, evaluation.report = backend.result, backend.report
    evaluation.conditions = wp.zeros((len(outcome.reward), count), dtype=Condition)
    evaluation.outcome, evaluation.usage = outcome, usage
    return evaluation


def make_outcome(worlds: int) -> Outcome:
    outcome = zeroed(Outcome, worlds)
    outcome.status = wp.zeros(1, dtype=int)
    return outcome


@wp.kernel
def begin(context: Context, before: Worlds, autoreset: int, outcome: Outcome, lanes: int) -> None:
    world, lane = wp.tid()
    worlds = context.worlds
    copy_world(worlds, before, world, context.params, lane, lanes)
    if lane != 0:
        return
    restart = autoreset == wp.static(int(Autoreset.NEXT_STEP)) and worlds.finished[world]
    outcome.restart[world] = restart
    outcome.running[world] = not restart
    outcome.reward[world] = 0.0
    outcome.faults[world] = 0
    if world == 0:
        outcome.status[0] = 0


@wp.kernel
def apply_actions(
    params: EnvParams,
    actions: wp.array2d[float],
    worlds: Worlds,
    outcome: Outcome,
    arriving: wp.array2d[wp.float64],
    setpoints: wp.array3d[float],
) -> None:
    """`arriving` gets the controls for the engine, which lag the targets by any delay.

    With a real servo, the engine obeys `setpoints` in their place.
    """
    world, i = wp.tid()
    servo, action, motion = params.servos[i], actions[world, i], worlds.motion
    arriving[world, servo.actuator] = motion.ctrl[world, servo.actuator]
    if not wp.isfinite(action):
        wp.atomic_or(outcome.status, 0, wp.static(int(Status.BAD_ACTION)))
    elif outcome.running[world]:
        target = float(motion.ctrl[world, servo.actuator])
        position = float(motion.qpos[world, servo.qposadr])
        offset = encoder_offset(params, worlds, world, i)
        moved = next_target(params, servo, action, target, position, offset)
        arriving[world, servo.actuator] = command(params, worlds, world, servo.actuator, moved)
        if params.real_servo:
            plan_setpoints(params, worlds, world, i, setpoints)
            return
    if params.real_servo:  # its result is dropped, but it shares the engine's buffers
        for substep in range(setpoints.shape[1]):
            setpoints[world, substep, i] = float(motion.ctrl[world, servo.actuator])


@wp.kernel
def accept_motion(worlds: Worlds, evaluation: Evaluation, lanes: int) -> None:
    """Make the result each world's state, unless it stands or has failed."""
    world, lane = wp.tid()
    if evaluation.outcome.running[world] and evaluation.report.faults[world] == 0:
        remember_qpos(worlds, world, lane, lanes)
        copy_motion(evaluation.result, worlds.motion, world, lane, lanes)


@wp.func
def accept_physics(context: Context, evaluation: Evaluation, world: int) -> bool:
    """Take the rest of the result, or note the failure. Returns whether the world has moved."""
    outcome, usage, seen = evaluation.outcome, evaluation.usage, evaluation.report
    if not outcome.running[world]:
        return False
    if seen.faults[world] != 0:
        outcome.running[world] = False
        outcome.faults[world] = seen.faults[world]
        outcome.contacts[world] = seen.contacts[world]
        outcome.rows[world] = seen.rows[world]
        return False
    usage.contacts[world] = wp.max(usage.contacts[world], seen.contacts[world])
    usage.rows[world] = wp.max(usage.rows[world], seen.rows[world])
    usage.unconverged[world] = usage.unconverged[world] + seen.unconverged[world]
    context.worlds.touches[world] = seen.touches[world]
    forward_kinematics(context.params.tree, evaluation.result.qpos[world], context.poses[world])
    return True


@wp.func
def all_hold(context: Context, world: int, conditions: wp.array[Condition]) -> bool:
    """Tell whether the task's conditions hold, and the one that every task has."""
    for i in range(conditions.shape[0]):
        if not holds(conditions[i]):
            return False
    return all_over_table(context, world)


@wp.func
def count_settled(context: Context, evaluation: Evaluation, world: int) -> None:
    longer = wp.min(context.worlds.settled[world] + 1, context.task.hold_steps)
    is_met = all_hold(context, world, evaluation.conditions[world])
    context.worlds.settled[world] = wp.where(is_met, longer, 0)


@wp.func
def _has_succeeded(context: Context, world: int) -> bool:
    return context.worlds.settled[world] >= context.task.hold_steps


@wp.func
def pay(context: Context, evaluation: Evaluation, world: int, dense: float) -> None:
    outcome, succeeded = evaluation.outcome, _has_succeeded(context, world)
    if not wp.isfinite(dense):
        report(context.task.notes[world], wp.static(int(Mistake.BAD_REWARD)), 0, 0)
    earned = wp.where(context.params.dense_reward, dense, wp.where(succeeded, 1.0, 0.0))
    outcome.reward[world] = outcome.reward[world] + earned
    if context.params.terminate_on_success and succeeded:
        outcome.running[world] = False


@wp.kernel
def conclude(
    context: Context, before: Worlds, autoreset: int, repeat: int, outcome: Outcome, usage: Usage
) -> None:
    world, params, worlds = wp.tid(), context.params, context.worlds
    failed = outcome.faults[world] != 0
    if failed:
        # Its last sound state is what it shows, and failing must never pay.
        copy_world(before, worlds, world, params, 0, 1)
        forward_kinematics(params.tree, worlds.motion.qpos[world], context.poses[world])
        worlds.settled[world] = 0
        outcome.reward[world] = float(repeat) * wp.where(
            params.dense_reward, context.task.worst_reward, 0.0
        )
        usage.failures[world] = usage.failures[world] + 1
        wp.atomic_or(outcome.status, 0, wp.static(int(Status.FAILED)))
    steps = worlds.steps[world] + 1
    stepped = not outcome.restart[world]
    timed_out = params.max_episode_steps > 0 and steps >= params.max_episode_steps
    terminated = stepped and params.terminate_on_success and _has_succeeded(context, world)
    truncated = stepped and (failed or timed_out)
    finished = terminated or truncated
    worlds.steps[world] = steps
    worlds.finished[world] = finished
    if params.draws_every_frame:
        draw_physics(params, worlds, world, wp.vec2i(0, params.draw_rows.shape[0]), False)
    outcome.terminated[world] = terminated
    outcome.truncated[world] = truncated
    outcome.failed[world] = failed
    if finished:
        wp.atomic_or(outcome.status, 0, wp.static(int(Status.FINISHED)))
        outcome.restart[world] = autoreset == wp.static(int(Autoreset.SAME_STEP))


@wp.func
def flag_mistake(context: Context, world: int, status: wp.array[int]) -> None:
    if context.task.notes[world, MISTAKE] != 0:
        wp.atomic_or(status, 0, wp.static(int(Status.MISTAKE)))
