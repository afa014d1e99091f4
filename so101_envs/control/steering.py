"""From where the hand or the joints should go to targets for the MJCF's own, stiff servos."""

import numpy as np
import warp as wp

from so101_envs.control.ik import DAMPING_M, MAX_ARM_JOINTS, Joints, Move, hand_jacobian, solve_move
from so101_envs.control.params import EnvParams, locate_hand
from so101_envs.control.servos import delay_of, target_of_age
from so101_envs.control.worlds import Worlds
from so101_envs.physics.kinematics import centre_of_mass, jacobian_column, subtree_end
from so101_envs.scene.build import Scene

_MAX_SHIFT_M = 0.014  # in a control step at 50 Hz
_MAX_TURN_RAD = 0.06
TILT_WEIGHT_M = 0.015


@wp.struct
class ExpertParams:
    """What the expert takes from the robot's profile and the environment's options."""

    low: Joints
    high: Joints
    ready: Joints
    open: float
    closed: float
    repeat: float
    gravity: wp.vec3
    stiffness: Joints
    lag: Joints  # the servos' time constants, in control steps


def make_expert_params(scene: Scene, repeat: int) -> ExpertParams:
    robot = scene.robot
    ranges = np.pad(scene.posture, ((0, MAX_ARM_JOINTS - len(scene.posture)), (0, 0)))
    expert = ExpertParams()
    expert.low, expert.high = Joints(*ranges[:, 0]), Joints(*ranges[:, 1])
    ready = [robot.ready[name] for name in robot.servos[:-1]]
    expert.ready = Joints(*np.pad(ready, (0, MAX_ARM_JOINTS - len(ready))))
    expert.open, expert.closed = robot.gripper.open, robot.gripper.closed
    expert.repeat = repeat

    model, servos = scene.model, scene.servos[:-1]
    stiffness = model.actuator_gainprm[servos, 0]
    dofs = model.jnt_dofadr[scene.servo_joints[:-1]]
    damping = model.dof_damping[dofs] - model.actuator_biasprm[servos, 2]
    lag = damping / stiffness * scene.control_hz
    expert.gravity = wp.vec3(*model.opt.gravity)
    expert.stiffness, expert.lag = (
        Joints(*np.pad(values, (0, MAX_ARM_JOINTS - len(values)))) for values in (stiffness, lag)
    )
    return expert


@wp.func
def capped(vector: wp.vec3, most: float) -> wp.vec3:
    """Shorten a vector to a length, if it is longer."""
    return vector * wp.min(1.0, most / wp.max(wp.length(vector), 1e-9))


@wp.func
def is_outside_posture(params: EnvParams, expert: ExpertParams, position: Joints) -> bool:
    """A joint is outside the posture, by more than the expert itself could overshoot."""
    for i in range(params.servos.shape[0] - 1):
        beyond = wp.max(expert.low[i] - position[i], position[i] - expert.high[i])
        if beyond > params.servos[i].max_move:
            return True
    return False


@wp.func
def weight_on(
    params: EnvParams, expert: ExpertParams, joint: int, poses: wp.array[wp.transform]
) -> float:
    """The torque with which a joint holds up what lies beyond it."""
    first, torque = params.tree.jnt_bodyid[joint], float(0.0)
    for body in range(first, subtree_end(params.tree, first)):
        column = jacobian_column(
            params.tree, joint, poses, centre_of_mass(params.tree, body, poses)
        )
        torque -= params.tree.body_mass[body] * wp.dot(wp.spatial_bottom(column), expert.gravity)
    return torque


@wp.func
def _underway(
    params: EnvParams, expert: ExpertParams, worlds: Worlds, world: int, i: int, rest: float
) -> float:
    """How far delayed targets have yet to move a joint that the target `rest` would hold still."""
    moved = float(0.0)
    for age in range(delay_of(params, worlds, world) - 1, -1, -1):
        target = float(target_of_age(worlds, world, params.servos[i].actuator, age))
        moved += (target - rest - moved) / (1.0 + expert.lag[i])
    return moved


@wp.func
def arm_position(params: EnvParams, qpos: wp.array[wp.float64]) -> Joints:
    position = Joints()
    for i in range(params.servos.shape[0] - 1):
        position[i] = float(qpos[params.servos[i].qposadr])
    return position


@wp.struct
class SteeringGoal:
    """The whole of the way that is left, of which one action goes a part."""

    move: Move
    joints: Joints  # where they should be; it counts in place of `move` if `by_joints`
    by_joints: bool
    gripper: float
    carried_kg: float


@wp.func
def stiff_targets(
    params: EnvParams,
    expert: ExpertParams,
    worlds: Worlds,
    world: int,
    poses: wp.array[wp.transform],
    goal: SteeringGoal,
) -> Joints:
    """Give the targets of the arm's servos."""
    motion, hand, arm = worlds.motion, locate_hand(params, poses), params.servos.shape[0] - 1
    delay, position = (
        float(delay_of(params, worlds, world)),
        arm_position(params, motion.qpos[world]),
    )
    sag, underway = Joints(), Joints()
    for i in range(arm):
        sag[i] = weight_on(params, expert, params.servos[i].joint, poses) / expert.stiffness[i]
        underway[i] = _underway(params, expert, worlds, world, i, position[i] + sag[i])
    change = goal.joints - position - underway
    if not goal.by_joints:
        # The longer an action is held, the more of the way it can go without overshooting.
        gain, move = 1.0 - wp.pow(0.55, expert.repeat * params.pace), Move()
        horizon = (expert.repeat + gain * delay) * params.pace
        move.shift = capped(gain * goal.move.shift, _MAX_SHIFT_M * horizon)
        move.turn = capped(gain * goal.move.turn, _MAX_TURN_RAD * horizon)
        move.roll_weight = goal.move.roll_weight
        move.tilt_weight = TILT_WEIGHT_M
        move.damping_m = DAMPING_M
        low, high = expert.low - position, expert.high - position
        change = (
            solve_move(params, hand_jacobian(params, poses, hand, Joints()), hand, move, low, high)
            - gain * underway
        )
    excess = float(1.0)  # slowing every joint alike keeps the hand's direction
    for i in range(arm):
        servo = params.servos[i]
        speed = wp.min(servo.max_move, 0.75 * servo.max_lead / (1.0 + expert.lag[i] + delay))
        excess = wp.max(excess, wp.abs(change[i]) / (speed * expert.repeat))

    for i in range(arm):
        boost = 1.0 + expert.lag[i] / expert.repeat  # a target must outrun its joint
        position[i] += sag[i] + underway[i] + boost * change[i] / excess
    return position
