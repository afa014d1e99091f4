"""`ee_delta`: from a motion of the hand to the actions of `joint_delta`, and back."""

import warp as wp

from so101_envs.control.ik import DAMPING_M, Jacobian, Joints, Move, hand_jacobian, solve_move
from so101_envs.control.params import EnvParams, locate_hand
from so101_envs.physics.backend import Motion

wp.set_module_options({"enable_backward": False})

HAND_ACTIONS = 7  # a shift, a turn, and the gripper
MAX_SHIFT_M = 0.015  # along each of the world's axes, in a control step at 50 Hz
MAX_TURN_RAD = 0.08  # about each
_TURN_WEIGHT_M = 0.07
_LEVER_M = 0.2  # about how sharply the hand's path bends, for each radian squared


@wp.func
def _within_speed(params: EnvParams, change: Joints) -> Joints:
    """Slowing every joint alike keeps the hand's direction."""
    excess = float(1.0)
    for i in range(params.servos.shape[0] - 1):
        excess = wp.max(excess, wp.abs(change[i]) / params.servos[i].max_move)
    return change / excess


@wp.func
def _within_lead(params: EnvParams, motion: Motion, world: int, change: Joints) -> Joints:
    """Likewise, so that no target outruns its joint and is held back alone."""
    share = float(1.0)
    for i in range(params.servos.shape[0] - 1):
        servo = params.servos[i]
        lead = float(motion.ctrl[world, servo.actuator] - motion.qpos[world, servo.qposadr])
        room = wp.max(servo.max_lead - lead * wp.sign(change[i]), 0.0)
        if wp.abs(change[i]) > wp.max(room, 0.01 * servo.max_move):
            share = wp.min(share, room / wp.abs(change[i]))
    return share * change


@wp.func
def aimed_jacobian(
    params: EnvParams, motion: Motion, world: int, poses: wp.array[wp.transform]
) -> Jacobian:
    """A real servo's is at its targets. At its joints, which lag, a stretched arm would swing."""
    ahead = Joints()
    for i in range(wp.where(params.real_servo, params.servos.shape[0] - 1, 0)):
        servo = params.servos[i]
        ahead[i] = float(motion.ctrl[world, servo.actuator] - motion.qpos[world, servo.qposadr])
    return hand_jacobian(params, poses, locate_hand(params, poses), ahead)


@wp.kernel
def to_joint_actions(
    params: EnvParams,
    motion: Motion,
    poses: wp.array2d[wp.transform],
    actions: wp.array2d[float],
    out: wp.array2d[float],
) -> None:
    world = wp.tid()
    action, arm, move = actions[world], params.servos.shape[0] - 1, Move()
    for i in range(HAND_ACTIONS):
        if not wp.isfinite(action[i]):
            out[world, 0] = action[i]  # for the next kernel to report
            return
    for i in range(3):
        move.shift[i] = MAX_SHIFT_M * params.pace * wp.clamp(action[i], -1.0, 1.0)
        move.turn[i] = MAX_TURN_RAD * params.pace * wp.clamp(action[3 + i], -1.0, 1.0)
    move.tilt_weight = _TURN_WEIGHT_M
    move.roll_weight = _TURN_WEIGHT_M
    move.damping_m = DAMPING_M
    hand, low, high = locate_hand(params, poses[world]), Joints(), Joints()
    for i in range(arm):
        target = float(motion.ctrl[world, params.servos[i].actuator])
        low[i] = params.servos[i].low - target
        high[i] = params.servos[i].high - target
    jacobian = aimed_jacobian(params, motion, world, poses[world])
    change = _within_speed(params, solve_move(params, jacobian, hand, move, low, high))

    # Damping in proportion to what cannot be done keeps a stretched arm from shaking.
    unmet = move.shift - wp.spatial_bottom(change @ jacobian)
    move.damping_m = wp.sqrt(DAMPING_M * DAMPING_M + _LEVER_M * wp.length(unmet))
    change = solve_move(params, jacobian, hand, move, low, high)

    # Win back whatever of the shift was given up for a turn that cannot be made.
    rest = Move()
    rest.shift = move.shift - wp.spatial_bottom(change @ jacobian)
    rest.damping_m = move.damping_m
    change += solve_move(params, jacobian, hand, rest, low - change, high - change)
    change = _within_lead(params, motion, world, _within_speed(params, change))
    for i in range(arm):
        out[world, i] = change[i] / params.servos[i].max_move
    out[world, arm] = action[HAND_ACTIONS - 1]


@wp.func
def put_hand_action(
    params: EnvParams, jacobian: Jacobian, change: Joints, action: wp.array[float]
) -> None:
    """The shift and the turn that move the targets by `change`, or towards it."""
    motion = change @ jacobian / params.pace
    shift, turn = wp.spatial_bottom(motion) / MAX_SHIFT_M, wp.spatial_top(motion) / MAX_TURN_RAD
    excess = wp.max(1.0, wp.max(wp.max(wp.abs(shift), wp.abs(turn))))
    for i in range(3):
        action[i] = shift[i] / excess
        action[3 + i] = turn[i] / excess
