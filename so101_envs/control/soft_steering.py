"""Steering an arm whose servos sag and lag.

Such a servo comes to rest short of its target, by its load and its friction over its stiffness. So
each target is put that far beyond where the joint should go. The target then hardly depends on
where the joint is, and a delay does not make the arm swing.
"""

import warp as wp

from so101_envs.control.ik import DAMPING_M, Joints, Move, hand_jacobian, solve_move
from so101_envs.control.params import EnvParams, locate_hand
from so101_envs.control.servos import delay_of, motor_of
from so101_envs.control.steering import (
    TILT_WEIGHT_M,
    ExpertParams,
    SteeringGoal,
    arm_position,
    capped,
    weight_on,
)
from so101_envs.control.worlds import Worlds
from so101_envs.physics.kinematics import jacobian_column
from so101_envs.physics.motors import Motor, friction_terms, stiffness_of

_GAIN = 1.25  # at 1, a target is where its joint should end up
_MAX_SHIFT_M = 0.06
_MAX_TURN_RAD = 0.3
_NEAR_RAD = 0.005  # within this of its goal, less of a joint's friction is made up for
_LOOK_AHEAD_S = 0.015  # for the setpoint to turn round


@wp.func
def _friction_against(motor: Motor, load: float, change: float, speed: float) -> float:
    """The torque that the motor must add to start a loaded joint on its way, or keep it going."""
    terms = friction_terms(motor, speed)
    friction = terms[0] + (terms[1] + terms[2]) * wp.abs(load)
    return friction * wp.clamp(change / _NEAR_RAD, -1.0, 1.0)


@wp.func
def soft_targets(
    params: EnvParams,
    expert: ExpertParams,
    worlds: Worlds,
    world: int,
    poses: wp.array[wp.transform],
    goal: SteeringGoal,
) -> Joints:
    """Give the targets of the arm's servos."""
    motion, hand, arm = worlds.motion, locate_hand(params, poses), params.servos.shape[0] - 1
    position = arm_position(params, motion.qpos[world])
    change = goal.joints - position
    if not goal.by_joints:
        move = Move()
        move.shift = capped(goal.move.shift, _MAX_SHIFT_M)
        move.turn = capped(goal.move.turn, _MAX_TURN_RAD)
        move.roll_weight = goal.move.roll_weight
        move.tilt_weight = TILT_WEIGHT_M
        move.damping_m = DAMPING_M
        change = solve_move(
            params,
            hand_jacobian(params, poses, hand, Joints()),
            hand,
            move,
            expert.low - position,
            expert.high - position,
        )
    excess = float(1.0)  # slowing every joint alike keeps the hand's direction
    for i in range(arm):
        excess = wp.max(excess, _GAIN * wp.abs(change[i]) / (0.6 * params.servos[i].max_lead))

    carried_kg = goal.carried_kg + float(worlds.physics[world, params.columns.payload_kg])
    waiting_steps = float(delay_of(params, worlds, world)) + 0.5 * expert.repeat
    targets, steps, slowing = Joints(), Joints(), float(1.0)
    for i in range(arm):
        servo, motor = params.servos[i], motor_of(params, worlds, world, i)
        lever = wp.spatial_bottom(jacobian_column(params.tree, servo.joint, poses, hand.point))
        load = weight_on(params, expert, servo.joint, poses)
        load -= carried_kg * wp.dot(lever, expert.gravity)
        speed = float(motion.qvel[world, servo.dofadr])
        # What the joint will do before this target acts is left out, or it would hunt.
        coasting = speed * (waiting_steps * params.period_s + motor.latency_s + _LOOK_AHEAD_S)
        left = wp.clamp(change[i] - coasting, wp.min(change[i], 0.0), wp.max(change[i], 0.0))
        friction = _friction_against(motor, load, left, speed)
        wanted = position[i] + _GAIN * change[i] / excess + (load + friction) / stiffness_of(motor)
        targets[i] = float(motion.ctrl[world, servo.actuator])
        steps[i] = wanted - targets[i]
        slowing = wp.max(slowing, wp.abs(steps[i]) / (servo.max_move * expert.repeat))
    return targets + steps / slowing
