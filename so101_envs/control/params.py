"""The arm and the environment's options, in the form that kernels read."""

import mujoco
import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.control.limits import step_and_lead
from so101_envs.physics.kinematics import Tree, make_tree
from so101_envs.physics.motors import motor_columns
from so101_envs.randomization.parameters import Parameters
from so101_envs.randomization.rng import Draw
from so101_envs.scene.build import Scene
from so101_envs.scene.timing import CONTROL_HZ


@wp.struct
class Servo:
    actuator: int
    joint: int
    qposadr: int
    dofadr: int
    low: float
    high: float
    max_move: float
    max_lead: float
    stall_lead: float  # a joint has stalled if its lead is above this, and its speed below that
    stall_speed: float
    home_load_nm: float  # what it holds up at home
    radian: float  # what a radian of encoder error is in this joint's unit


@wp.struct
class Arm:
    """What a task may need of the robot's profile and of its desk."""

    reach_m: wp.vec2d  # the spawn area's least and greatest distance from the base
    bearing_rad: wp.vec2d  # and its least and greatest angle
    table_x_m: wp.vec2
    table_y_m: wp.vec2
    base_radius_m: float
    tip_m: float
    open_gap_m: float
    closed_gap_m: float
    widest_m: float
    drift: float  # how far the pads' midpoint moves along the opening as their gap grows by 1
    home_opening: wp.vec3  # the opening axis in the ready pose
    middle_opening: wp.vec3  # the same, with the last joint in the middle of its posture


@wp.struct
class Columns:
    """Where some physical parameters are in a world's row."""

    object_size_m: int
    payload_kg: int
    delay_steps: int
    encoder_step_rad: int
    encoder_noise_rad: int
    offset_rad: int


@wp.struct
class EnvParams:
    tree: Tree
    servos: wp.array[Servo]  # the gripper's is last
    arm: Arm
    home_qpos: wp.array[wp.float64]
    home_ctrl: wp.array[wp.float64]
    hand_body: int
    grasp_point: wp.vec3
    approach_axis: wp.vec3
    opening_axis: wp.vec3
    pad_bodies: wp.vec2i
    first_pad: wp.vec3
    second_pad: wp.vec3
    randomized: bool  # the physics is, or an object is a OneOf
    draws: wp.array[Draw]
    draw_rows: wp.array[wp.vec2i]  # each parameter's first, and any column that picks a later one
    draws_every_frame: bool  # any of them does
    columns: Columns
    real_servo: bool
    motor_columns: wp.vec4i
    period_s: float  # of a control step
    pace: float  # that period, over the default one
    absolute_actions: bool
    hand_actions: bool
    dense_reward: bool
    terminate_on_success: bool
    max_episode_steps: int  # 0 for no limit


@wp.struct
class Hand:
    """The gripper, in the world's frame."""

    point: wp.vec3  # where a 44 mm cube's centre should be: midway between the pads, however open
    approach: wp.vec3  # towards the fingertips
    opening: wp.vec3  # across the jaws
    gap_m: float
    between_pads: wp.vec3
    pinch: wp.vec3  # in line with `point`, and level with the first pad


def make_params(scene: Scene, config: Config, table: Parameters, time_limit: int = 0) -> EnvParams:
    model, gripper = scene.model, scene.robot.gripper
    params = EnvParams()
    params.tree, params.servos, params.arm = (
        make_tree(model),
        _make_servos(scene, config),
        _make_arm(scene),
    )
    params.home_qpos = wp.array(model.key_qpos[0], dtype=wp.float64)
    params.home_ctrl = wp.array(model.key_ctrl[0], dtype=wp.float64)
    params.hand_body = model.body(gripper.body).id
    params.grasp_point = wp.vec3(*gripper.grasp_point)
    params.approach_axis = wp.vec3(*gripper.approach_axis)
    params.opening_axis = wp.vec3(*gripper.opening_axis)
    params.pad_bodies = wp.vec2i(*(model.body(name).id for name, _ in gripper.pads))
    params.first_pad, params.second_pad = (wp.vec3(*point) for _, point in gripper.pads)
    params.randomized = config.is_physics_randomized or table.has_choices
    draws, rows = table.plan_draws(config.randomization)
    params.draw_rows = wp.array(rows, wp.vec2i)
    params.draws, params.draws_every_frame = wp.array(draws, Draw), bool(draws["every_frame"].any())
    for name in Columns.vars:
        setattr(params.columns, name, table.column(name))
    params.real_servo = scene.servo is not None
    if params.real_servo:
        params.motor_columns = motor_columns(table)
    params.period_s, params.pace = 1 / scene.control_hz, CONTROL_HZ / scene.control_hz
    params.absolute_actions = config.action_mode == "joint_position"
    params.hand_actions = config.action_mode == "ee_delta"
    params.terminate_on_success = bool(config.terminate_on_success)
    params.max_episode_steps = time_limit
    return params


def _make_servos(scene: Scene, config: Config) -> wp.array:
    model, robot = scene.model, scene.robot
    servos = np.zeros(len(robot.servos), dtype=Servo.numpy_dtype())
    servos["actuator"], servos["joint"] = scene.servos, scene.servo_joints
    servos["qposadr"] = model.jnt_qposadr[scene.servo_joints]
    servos["dofadr"] = model.jnt_dofadr[scene.servo_joints]
    servos["low"], servos["high"] = scene.servo_limits.T
    steps, leads = step_and_lead(config)
    servos["max_move"], servos["max_lead"] = steps, leads
    usual = np.array(robot.max_move)
    lead_share, speed_share = (0.25, 0.3) if scene.servo is None else (2.0, 0.15)
    servos["stall_lead"] = np.minimum(lead_share * usual, 0.5 * leads)
    servos["stall_speed"] = speed_share * usual * CONTROL_HZ
    servos["home_load_nm"] = _at_home(scene, {}).qfrc_bias[servos["dofadr"]]
    slides = model.jnt_type[scene.servo_joints] == mujoco.mjtJoint.mjJNT_SLIDE
    servos["radian"] = np.where(slides, servos["high"] - servos["low"], 1.0)
    return wp.array(servos, dtype=Servo)


def _make_arm(scene: Scene) -> Arm:
    robot, arm = scene.robot, Arm()
    arm.reach_m = wp.vec2d(*scene.desk.spawn_distance_m)
    arm.bearing_rad = wp.vec2d(*scene.desk.spawn_bearing_rad)
    arm.table_x_m = wp.vec2(*scene.desk.table_x_m)
    arm.table_y_m = wp.vec2(*scene.desk.table_y_m)
    arm.base_radius_m = robot.base_radius_m
    for name in ("tip_m", "open_gap_m", "widest_m"):
        setattr(arm, name, getattr(robot.gripper, name))
    first, second = (body != robot.gripper.body for body, _ in robot.gripper.pads)
    arm.drift = 0.5 * (second - first)
    arm.closed_gap_m = _closed_gap(scene)
    arm.home_opening = _opening_at(scene, robot.ready)
    middle = {robot.servos[-2]: scene.posture[-1].mean()}
    arm.middle_opening = _opening_at(scene, robot.ready | middle)
    return arm


def _at_home(scene: Scene, moved_from_home: dict[str, float]) -> mujoco.MjData:
    data = mujoco.MjData(scene.model)
    data.qpos[:] = scene.model.key_qpos[0]
    for joint, position in moved_from_home.items():
        data.joint(joint).qpos = position
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
        stage(scene.model, data)
    mujoco.mj_rne(scene.model, data, 0, data.qfrc_bias)
    return data


def _closed_gap(scene: Scene) -> float:
    robot, gripper = scene.robot, scene.robot.gripper
    data = _at_home(scene, dict.fromkeys(robot.ready.keys() - robot.servos[:-1], gripper.closed))
    first, second = (
        data.body(b).xpos + data.body(b).xmat.reshape(3, 3) @ at for b, at in gripper.pads
    )
    return (second - first) @ data.body(gripper.body).xmat.reshape(3, 3) @ gripper.opening_axis


def _opening_at(scene: Scene, moved_from_home: dict[str, float]) -> wp.vec3:
    data, gripper = _at_home(scene, moved_from_home), scene.robot.gripper
    return wp.vec3(*data.body(gripper.body).xmat.reshape(3, 3) @ gripper.opening_axis)


@wp.func
def locate_hand(params: EnvParams, poses: wp.array[wp.transform]) -> Hand:
    frame = poses[params.hand_body]
    first = wp.transform_point(poses[params.pad_bodies[0]], params.first_pad)
    second = wp.transform_point(poses[params.pad_bodies[1]], params.second_pad)
    point = wp.transform_point(frame, params.grasp_point)
    hand = Hand()
    hand.approach = wp.transform_vector(frame, params.approach_axis)
    hand.opening = wp.transform_vector(frame, params.opening_axis)
    hand.gap_m = wp.dot(second - first, hand.opening)
    hand.between_pads = 0.5 * (first + second)
    hand.point = point + hand.opening * wp.dot(hand.between_pads - point, hand.opening)
    hand.pinch = hand.point + hand.approach * wp.dot(first - hand.point, hand.approach)
    return hand
