"""One step of damped least squares for the arm's joints."""

from typing import Any

import warp as wp

from so101_envs.control.params import EnvParams, Hand

MAX_ARM_JOINTS = 7
DAMPING_M = 0.004

Joints: Any = wp.types.vector(MAX_ARM_JOINTS, float)
Jacobian: Any = wp.types.matrix((MAX_ARM_JOINTS, 6), float)  # a row for each joint


@wp.struct
class Move:
    """A small motion of the hand, and how much its turns matter, in metres for each radian."""

    shift: wp.vec3
    turn: wp.vec3
    tilt_weight: float
    roll_weight: float  # about the approach axis
    damping_m: float  # a radian of any joint costs as much as missing by this


@wp.func
def _weigh(move: Move, hand: Hand, turn: wp.vec3, shift: wp.vec3) -> wp.spatial_vector:
    roll = hand.approach * wp.dot(hand.approach, turn)
    return wp.spatial_vector(move.roll_weight * roll + move.tilt_weight * (turn - roll), shift)


@wp.func
def _least_squares(jacobian: Jacobian, error: wp.spatial_vector, damping_m: float) -> Joints:
    """Solve (J Jᵀ + λ²) x = J e by elimination; the matrix is positive definite."""
    matrix = jacobian @ wp.transpose(jacobian)
    x = jacobian @ error
    for i in range(MAX_ARM_JOINTS):
        matrix[i, i] += damping_m * damping_m
    for i in range(MAX_ARM_JOINTS):
        for j in range(MAX_ARM_JOINTS):
            if j != i:
                ratio = matrix[j, i] / matrix[i, i]
                matrix[j] = matrix[j] - ratio * matrix[i]
                x[j] = x[j] - ratio * x[i]
    return wp.cw_div(x, wp.get_diag(matrix))


@wp.func
def hand_jacobian(
    params: EnvParams, poses: wp.array[wp.transform], hand: Hand, ahead: Joints
) -> Jacobian:
    """The hand's turn, then its shift, for each joint, once the joints have turned by `ahead`."""
    tree, jacobian, moved = params.tree, Jacobian(), wp.transform_identity()
    for i in range(params.servos.shape[0] - 1):
        joint = params.servos[i].joint
        pose = moved * poses[tree.jnt_bodyid[joint]]
        axis = wp.transform_vector(pose, tree.jnt_axis[joint])
        anchor = wp.transform_point(pose, tree.jnt_pos[joint])
        jacobian[i] = wp.spatial_vector(axis, anchor)
        turn = wp.quat_from_axis_angle(axis, ahead[i])
        moved = wp.transform(anchor - wp.quat_rotate(turn, anchor), turn) * moved
    point = wp.transform_point(moved, hand.point)
    for i in range(params.servos.shape[0] - 1):
        axis, anchor = wp.spatial_top(jacobian[i]), wp.spatial_bottom(jacobian[i])
        jacobian[i] = wp.spatial_vector(axis, wp.cross(axis, point - anchor))
    return jacobian


@wp.func
def solve_move(
    params: EnvParams, columns: Jacobian, hand: Hand, move: Move, low: Joints, high: Joints
) -> Joints:
    """The joint displacements, each between `low` and `high`, that come nearest to `move`."""
    jacobian, count = Jacobian(), params.servos.shape[0] - 1
    for i in range(count):
        jacobian[i] = _weigh(move, hand, wp.spatial_top(columns[i]), wp.spatial_bottom(columns[i]))
    error = _weigh(move, hand, move.turn, move.shift)
    pinned, free = Joints(), Joints()
    # Pin each joint that would pass its bound, and let the others make up for it.
    for _ in range(count):
        free = _least_squares(jacobian, error, move.damping_m)
        worst, excess = int(-1), float(0.0)
        for i in range(count):
            beyond = wp.max(low[i] - free[i], free[i] - high[i])
            if beyond > excess and wp.length_sq(jacobian[i]) > 0.0:
                worst, excess = i, beyond
        if worst < 0:
            break
        pinned[worst] = wp.clamp(free[worst], low[worst], high[worst])
        free[worst] = 0.0
        error -= jacobian[worst] * pinned[worst]
        jacobian[worst] = wp.spatial_vector()
    return pinned + free
