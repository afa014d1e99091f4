"""The kernels of one call to `step`, a thread for each world, in the order in which they run.

Physics runs for every world but only `evaluate_step` makes its result a world's state. So a world
that has failed, has succeeded part-way through a repeated action, or awaits its reset simply stands.
"""

import enum

import warp as wp

from so101_envs.control.actions import next_target
from so101_envs.control.params import EnvParams
from so101_envs.control.servos import command, encoder_offset
from so101_envs.control.worlds import Worlds, copy_world
from so101_envs.env.observation import Readings, observe_world
from so101_envs.env.reset import draw_physics, reset_world
from so101_envs.physics.backend import Motion, Report, copy_motion, zeroed
from so101_envs.physics.kinematics import forward_kinematics
from so101_envs.randomization.parameters import cube_edges
from so101_envs.scene.constants import SETTLED_STEPS
from so101_envs.tasks.reward import reward, squeeze_of, worst_reward
from so101_envs.tasks.success import is_settled

wp.set_module_options({"enable_backward": False})


class Status(enum.IntFlag):
    """The one word that the host reads after a step."""

    BAD_ACTION = 1
    FAILED = 2
    FINISHED = 4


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


def make_outcome(worlds: int) -> Outcome:
    outcome = zeroed(Outcome, worlds)
    outcome.status = wp.zeros(1, dtype=int)
    return outcome


@wp.kernel
def begin(
    params: EnvParams, worlds: Worlds, before: Worlds, autoreset: int, outcome: Outcome
) -> None:
    world = wp.tid()
    copy_world(worlds, before, world, params.randomized)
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
) -> None:
    """`arriving` gets the controls for the engine, which lag the targets by any delay."""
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


@wp.kernel
def evaluate_step(
    params: EnvParams,
    result: Motion,
    report: Report,
    worlds: Worlds,
    poses: wp.array2d[wp.transform],
    outcome: Outcome,
    usage: Usage,
) -> None:
    world = wp.tid()
    if not outcome.running[world]:
        return
    if report.faults[world] != 0:
        outcome.running[world] = False
        outcome.faults[world] = report.faults[world]
        outcome.contacts[world] = report.contacts[world]
        outcome.rows[world] = report.rows[world]
        return
    usage.contacts[world] = wp.max(usage.contacts[world], report.contacts[world])
    usage.rows[world] = wp.max(usage.rows[world], report.rows[world])
    usage.unconverged[world] = usage.unconverged[world] + report.unconverged[world]

    copy_motion(result, worlds.motion, world)
    forward_kinematics(params.tree, result.qpos[world], poses[world])
    touches, edges = report.touches[world], cube_edges(worlds.physics[world])
    settled = 0
    if is_settled(params, poses[world], edges, result.qvel[world], touches):
        settled = wp.min(worlds.settled[world] + 1, SETTLED_STEPS)
    worlds.settled[world] = settled
    squeeze = squeeze_of(params, worlds.motion, world)
    earned = reward(params, poses[world], edges, squeeze, touches, settled)
    outcome.reward[world] = outcome.reward[world] + earned
    if params.terminate_on_success and settled >= SETTLED_STEPS:
        outcome.running[world] = False


@wp.kernel
def conclude(
    params: EnvParams,
    before: Worlds,
    autoreset: int,
    repeat: int,
    worlds: Worlds,
    poses: wp.array2d[wp.transform],
    outcome: Outcome,
    usage: Usage,
) -> None:
    world = wp.tid()
    failed = outcome.faults[world] != 0
    if failed:
        # Its last sound state is what it shows, and failing must never pay.
        copy_world(before, worlds, world, params.randomized)
        forward_kinematics(params.tree, worlds.motion.qpos[world], poses[world])
        worlds.settled[world] = 0
        outcome.reward[world] = float(repeat) * worst_reward(params)
        usage.failures[world] = usage.failures[world] + 1
        wp.atomic_or(outcome.status, 0, wp.static(int(Status.FAILED)))
    steps = worlds.steps[world] + 1
    stepped = not outcome.restart[world]
    timed_out = params.max_episode_steps > 0 and steps >= params.max_episode_steps
    terminated = stepped and params.terminate_on_success and worlds.settled[world] >= SETTLED_STEPS
    truncated = stepped and (failed or timed_out)
    finished = terminated or truncated
    worlds.steps[world] = steps
    worlds.finished[world] = finished
    if params.randomized:
        draw_physics(params, worlds, world, False)
    outcome.terminated[world] = terminated
    outcome.truncated[world] = truncated
    outcome.failed[world] = failed
    if finished:
        wp.atomic_or(outcome.status, 0, wp.static(int(Status.FINISHED)))
        outcome.restart[world] = autoreset == wp.static(int(Autoreset.SAME_STEP))


@wp.kernel
def observe(
    params: EnvParams,
    changed: wp.array[bool],
    restart: bool,
    worlds: Worlds,
    poses: wp.array2d[wp.transform],
    readings: Readings,
) -> None:
    """Pose the worlds marked in `changed`, if given, after resetting them if asked. Read all."""
    world = wp.tid()
    if changed.shape[0] > 0 and changed[world]:
        if restart:
            reset_world(params, worlds, world)
        forward_kinematics(params.tree, worlds.motion.qpos[world], poses[world])
    observe_world(params, worlds, poses[world], world, readings)


@wp.kernel
def choose_frames(
    worlds: Worlds, outcome: Outcome, period: int, undone: int, due: wp.array[bool]
) -> None:
    """An episode's first and last frames are fresh. A status in `undone` keeps the old ones."""
    world = wp.tid()
    wanted = worlds.steps[world] % period == 0 or worlds.finished[world]
    due[world] = wanted and (outcome.status[0] & undone) == 0
