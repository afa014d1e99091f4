"""From where the hand or the joints should go to actions, in any action mode."""

import mujoco
import numpy as np
import warp as wp

from so101_envs.control.actions import action_towards
from so101_envs.control.hand_actions import put_hand_action
from so101_envs.control.ik import DAMPING_M, MAX_ARM_JOINTS, Joints, Move, solve_move
from so101_envs.control.params import Task, locate_hand
from so101_envs.control.servos import delay_of, encoder_offset, target_of_age
from so101_envs.control.worlds import Worlds
from so101_envs.physics.kinematics import centre_of_mass, jacobian_column, subtree_end
from so101_envs.scene.build import Scene
from so101_envs.scene.constants import CONTROL_HZ

_MAX_SHIFT_M = 0.014  # in a control step
_MAX_TURN_RAD = 0.06
_TILT_WEIGHT_M = 0.015


@wp.struct
class Habits:
    """What the expert takes from the robot's profile and the environment's options."""

    low: Joints
    high: Joints
    open: float
    closed: float
    home_opening: wp.vec3  # the opening axis at home, to be turned with the cube's bearing
    middle_opening: wp.vec3  # the same, with the last joint in the middle of its posture
    repeat: float
    gravity: wp.vec3
    stiffness: Joints
    lag: Joints  # the servos' time constants, in control steps


def make_habits(scene: Scene, repeat: int) -> Habits:
    robot = scene.robot
    ranges = np.zeros((MAX_ARM_JOINTS, 2))
    for i, name in enumerate(robot.servos[:-1]):
        ranges[i] = robot.posture.get(name, scene.servo_limits[i])
    habits = Habits()
    habits.low, habits.high = Joints(*ranges[:, 0]), Joints(*ranges[:, 1])
    habits.open, habits.closed = robot.gripper.open, robot.gripper.closed
    habits.home_opening = _opening_at(scene, {})
    last = len(robot.servos) - 2
    habits.middle_opening = _opening_at(scene, {robot.servos[last]: ranges[last].mean()})
    habits.repeat = repeat

    model, servos = scene.model, scene.servos[:-1]
    stiffness = model.actuator_gainprm[servos, 0]
    dofs = model.jnt_dofadr[scene.servo_joints[:-1]]
    lag = (model.dof_damping[dofs] - model.actuator_biasprm[servos, 2]) / stiffness * CONTROL_HZ
    habits.gravity = wp.vec3(*model.opt.gravity)
    habits.stiffness, habits.lag = (
        Joints(*np.pad(values, (0, MAX_ARM_JOINTS - len(values)))) for values in (stiffness, lag)
    )
    return habits


def _opening_at(scene: Scene, moved_from_home: dict[str, float]) -> wp.vec3:
    data, gripper = mujoco.MjData(scene.model), scene.robot.gripper
    data.qpos[:] = scene.model.key_qpos[0]
    for joint, position in moved_from_home.items():
        data.joint(joint).qpos = position
    mujoco.mj_kinematics(scene.model, data)
    return wp.vec3(*data.body(gripper.body).xmat.reshape(3, 3) @ gripper.opening_axis)


@wp.func
def capped(vector: wp.vec3, most: float) -> wp.vec3:
    return vector * wp.min(1.0, most / wp.max(wp.length(vector), 1e-9))


@wp.func
def is_astray(task: Task, habits: Habits, position: Joints) -> bool:
    """A joint is outside the posture, by more than the expert itself could overshoot."""
    for i in range(task.servos.shape[0] - 1):
        beyond = wp.max(habits.low[i] - position[i], position[i] - habits.high[i])
        if beyond > task.servos[i].max_move:
            return True
    return False


@wp.func
def _weight_on(task: Task, habits: Habits, joint: int, poses: wp.array[wp.transform]) -> float:
    """The torque with which a joint holds up what lies beyond it."""
    first, torque = task.tree.jnt_bodyid[joint], float(0.0)
    for body in range(first, subtree_end(task.tree, first)):
        column = jacobian_column(task.tree, joint, poses, centre_of_mass(task.tree, body, poses))
        torque -= task.tree.body_mass[body] * wp.dot(wp.spatial_bottom(column), habits.gravity)
    return torque


@wp.func
def _underway(task: Task, habits: Habits, worlds: Worlds, world: int, i: int, rest: float) -> float:
    """How far delayed targets have yet to move a joint that the target `rest` would hold still."""
    moved = float(0.0)
    for age in range(delay_of(worlds, world) - 1, -1, -1):
        target = float(target_of_age(worlds, world, task.servos[i].actuator, age))
        moved += (target - rest - moved) / (1.0 + habits.lag[i])
    return moved


@wp.func
def arm_position(task: Task, qpos: wp.array[wp.float64]) -> Joints:
    position = Joints()
    for i in range(task.servos.shape[0] - 1):
        position[i] = float(qpos[task.servos[i].qposadr])
    return position


@wp.struct
class Course:
    """The whole of the way that is left, of which one action goes a part."""

    move: Move
    joints: Joints  # where they should be; it counts in place of `move` if `by_joints`
    by_joints: bool
    gripper: float


@wp.func
def steer(
    task: Task,
    habits: Habits,
    worlds: Worlds,
    world: int,
    poses: wp.array[wp.transform],
    course: Course,
    action: wp.array[float],
) -> None:
    motion, hand, arm = worlds.motion, locate_hand(task, poses), task.servos.shape[0] - 1
    delay, position = float(delay_of(worlds, world)), arm_position(task, motion.qpos[world])
    sag, underway = Joints(), Joints()
    for i in range(arm):
        sag[i] = _weight_on(task, habits, task.servos[i].joint, poses) / habits.stiffness[i]
        underway[i] = _underway(task, habits, worlds, world, i, position[i] + sag[i])
    change = course.joints - position - underway
    if not course.by_joints:
        # The longer an action is held, the more of the way it can go without overshooting.
        gain, move = 1.0 - wp.pow(0.55, habits.repeat), Move()
        horizon = habits.repeat + gain * delay
        move.shift = capped(gain * course.move.shift, _MAX_SHIFT_M * horizon)
        move.turn = capped(gain * course.move.turn, _MAX_TURN_RAD * horizon)
        move.roll_weight = course.move.roll_weight
        move.tilt_weight = _TILT_WEIGHT_M
        move.damping_m = DAMPING_M
        low, high = habits.low - position, habits.high - position
        change = solve_move(task, poses, hand, move, low, high) - gain * underway
    excess = float(1.0)  # slowing every joint alike keeps the hand's direction
    for i in range(arm):
        servo = task.servos[i]
        speed = wp.min(servo.max_move, 0.75 * servo.max_lead / (1.0 + habits.lag[i] + delay))
        excess = wp.max(excess, wp.abs(change[i]) / (speed * habits.repeat))

    for i in range(arm + 1):
        servo = task.servos[i]
        wanted = float(motion.qpos[world, servo.qposadr])
        if i < arm:
            boost = 1.0 + habits.lag[i] / habits.repeat  # a target must outrun its joint
            wanted += sag[i] + underway[i] + boost * change[i] / excess
        else:
            stride = servo.max_move * (habits.repeat + delay)
            wanted = wp.clamp(course.gripper, wanted - stride, wanted + stride)
        target = float(motion.ctrl[world, servo.actuator])
        offset = encoder_offset(task, worlds, world, i)
        amount = action_towards(task, servo, wanted, target, offset, habits.repeat)
        action[wp.where(i < arm, i, action.shape[0] - 1)] = amount
        if i < arm:
            change[i] = amount * servo.max_move
    if task.hand_actions:
        put_hand_action(task, poses, hand, change, action)
