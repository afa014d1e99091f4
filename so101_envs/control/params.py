"""The scene and the options, in the form that kernels read."""

import mujoco
import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.physics.kinematics import Tree, make_tree
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.parameters import plan_draws
from so101_envs.randomization.rng import Draw
from so101_envs.scene.build import BLUE, RED, Scene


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
    radian: float  # what a radian of encoder error is in this joint's unit


@wp.struct
class Cube:
    body: int
    qposadr: int
    dofadr: int


@wp.struct
class EnvParams:
    tree: Tree
    servos: wp.array[Servo]  # the gripper's is last
    red: Cube
    blue: Cube
    home_qpos: wp.array[wp.float64]
    home_ctrl: wp.array[wp.float64]
    reach_m: wp.vec2d
    bearing_rad: wp.float64
    hand_body: int
    grasp_point: wp.vec3
    approach_axis: wp.vec3
    opening_axis: wp.vec3
    pad_bodies: wp.vec2i
    first_pad: wp.vec3
    second_pad: wp.vec3
    randomized: bool  # the physics is
    draws: wp.array[Draw]  # one for each physical parameter
    absolute_actions: bool
    hand_actions: bool
    dense_reward: bool
    terminate_on_success: bool
    max_episode_steps: int  # 0 for no limit


@wp.struct
class Hand:
    """The gripper, in the world's frame."""

    point: wp.vec3  # where a cube's centre should be: midway between the pads, however open
    approach: wp.vec3
    opening: wp.vec3
    gap_m: float
    between_pads: wp.vec3


def make_params(scene: Scene, config: Config) -> EnvParams:
    model, robot, gripper = scene.model, scene.robot, scene.robot.gripper
    params = EnvParams()
    params.tree = make_tree(model)
    servos = np.zeros(len(robot.servos), dtype=Servo.numpy_dtype())
    servos["actuator"], servos["joint"] = scene.servos, scene.servo_joints
    servos["qposadr"] = model.jnt_qposadr[scene.servo_joints]
    servos["dofadr"] = model.jnt_dofadr[scene.servo_joints]
    servos["low"], servos["high"] = scene.servo_limits.T
    servos["max_move"], servos["max_lead"] = robot.max_move, robot.max_lead
    slides = model.jnt_type[scene.servo_joints] == mujoco.mjtJoint.mjJNT_SLIDE
    servos["radian"] = np.where(slides, servos["high"] - servos["low"], 1.0)
    params.servos = wp.array(servos, dtype=Servo)
    for cube, name in ((params.red, RED), (params.blue, BLUE)):
        cube.body = model.body(name).id
        cube.qposadr = int(model.joint(name).qposadr[0])
        cube.dofadr = int(model.joint(name).dofadr[0])
    params.home_qpos = wp.array(model.key_qpos[0], dtype=wp.float64)
    params.home_ctrl = wp.array(model.key_ctrl[0], dtype=wp.float64)
    params.reach_m = wp.vec2d(*robot.reach_m)
    params.bearing_rad = robot.bearing_rad
    params.hand_body = model.body(gripper.body).id
    params.grasp_point = wp.vec3(*gripper.grasp_point)
    params.approach_axis = wp.vec3(*gripper.approach_axis)
    params.opening_axis = wp.vec3(*gripper.opening_axis)
    params.pad_bodies = wp.vec2i(*(model.body(name).id for name, _ in gripper.pads))
    params.first_pad, params.second_pad = (wp.vec3(*point) for _, point in gripper.pads)
    params.randomized = bool(labelled(config.randomization, physical=True))
    params.draws = wp.array(plan_draws(config.randomization, robot.servos), dtype=Draw)
    params.absolute_actions = config.action_mode == "joint_position"
    params.hand_actions = config.action_mode == "ee_delta"
    params.dense_reward = config.reward == "dense"
    params.terminate_on_success = bool(config.terminate_on_success)
    params.max_episode_steps = config.max_episode_steps or 0
    return params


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
    return hand


@wp.func
def centre(cube: Cube, poses: wp.array[wp.transform]) -> wp.vec3:
    return wp.transform_get_translation(poses[cube.body])


@wp.func
def flat(vector: wp.vec3) -> wp.vec3:
    return wp.vec3(vector[0], vector[1], 0.0)
