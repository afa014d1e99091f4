"""Giving an arm's MJCF a real servo's figures, and a real arm's travel."""

from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from so101_envs.robots.profiles import Robot
from so101_envs.robots.servos import MAX_DUTY, ServoModel

# At MuJoCo's default of 0.9, a joint that friction should hold creeps to its target in seconds.
_FRICTION_IMPEDANCE = 0.995


def fit_servos(spec: mujoco.MjSpec, robot: Robot, servo: ServoModel) -> None:
    """Make each actuator the servo's P controller. Its back-EMF becomes the joint's damping."""
    for name in robot.servos:
        actuator, joint = spec.actuator(name), spec.joint(name)
        torque = servo.stall_torque_nm * (
            servo.gripper_duty if name == robot.servos[-1] else MAX_DUTY
        )
        actuator.gainprm[0] = servo.stiffness_nm_rad
        actuator.biasprm[:3] = 0.0, -servo.stiffness_nm_rad, 0.0
        actuator.forcelimited, actuator.forcerange = True, (-torque, torque)
        joint.damping[0], joint.armature = servo.damping_nm_s, servo.armature_kg_m2
        joint.frictionloss = servo.friction_nm
        joint.solimp_friction[:2] = _FRICTION_IMPEDANCE


def set_limits(spec: mujoco.MjSpec, limits: Mapping[str, Sequence[float]]) -> None:
    """Give those joints, and their actuators, other limits in radians."""
    for name, ends in limits.items():
        joint = spec.joint(name)
        in_degrees = spec.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        joint.range = np.degrees(ends) if in_degrees else ends
        spec.actuator(name).ctrlrange = ends
