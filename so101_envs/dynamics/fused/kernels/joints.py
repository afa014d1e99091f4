"""What a node's joint does, forwards and backwards.

Backward passes gather a wrench for each node: the loss's gradient for a small twist of that node
and all that it carries. A joint's gradient is then its axis times that wrench.
"""

import warp as wp

from so101_envs.dynamics.description import FIXED, FREE, HINGE, SLIDE

from . import Real
from .call import Call, Node, get, get3, put, put3
from .spatial import Pose, Quat, Spatial, Vec3, join, top


@wp.func
def dofs_of(node: Node) -> int:
    return wp.where(node.kind == FREE, 6, wp.where(node.kind == FIXED, 0, 1))


@wp.func
def is_carried(node: Node, dof: int) -> bool:
    """Whether the axis moves with the node. A free joint's first three are the world's."""
    return node.kind != FREE or dof >= 3


@wp.func
def _free_turn(call: Call, row: int, node: Node) -> Quat:
    q, at = call.inputs.q, node.qposadr
    return Quat(get3(q, row, at + 4), get(q, row, at + 3))


@wp.func
def local_pose(call: Call, row: int, node: Node) -> Pose:
    place, turn = wp.transform_get_translation(node.offset), wp.transform_get_rotation(node.offset)
    if node.kind == FREE:
        turn = _free_turn(call, row, node)
        return Pose(get3(call.inputs.q, row, node.qposadr), turn / wp.length(turn))
    if node.kind == HINGE:
        turn = turn * wp.quat_from_axis_angle(node.axis, get(call.inputs.q, row, node.qposadr))
    elif node.kind == SLIDE:
        place += wp.quat_rotate(turn, node.axis) * get(call.inputs.q, row, node.qposadr)
    return Pose(place, turn)


@wp.func
def centred_pose(call: Call, row: int, node: Node, parent: Pose) -> Pose:
    """With each tree's base moved to the origin, which changes no force but keeps precision."""
    local = local_pose(call, row, node)
    if node.parent == 0:
        return Pose(Vec3(), wp.transform_get_rotation(local))
    return parent * local


@wp.func
def axis_of(node: Node, pose: Pose, dof: int) -> Spatial:
    """The node's motion for a unit rate of that degree of freedom."""
    direction = Vec3(node.axis)
    if node.kind == FREE:
        k = dof % 3
        direction = Vec3(Real(k == 0), Real(k == 1), Real(k == 2))
        if dof < 3:
            return join(Vec3(), direction)
    direction = wp.transform_vector(pose, direction)
    if node.kind == SLIDE:
        return join(Vec3(), direction)
    return join(direction, wp.cross(wp.transform_get_translation(pose), direction))


@wp.func
def put_position_gradient(call: Call, row: int, node: Node, pose: Pose, wrench: Spatial) -> None:
    out, at = call.gradients.q, node.qposadr
    if node.kind == FREE:
        force = Vec3(wrench[3], wrench[4], wrench[5])
        torque = top(wrench) - wp.cross(wp.transform_get_translation(pose), force)
        turn = _free_turn(call, row, node)
        gradient = Quat(torque, Real(0.0)) * turn * (Real(2.0) / wp.length_sq(turn))
        put3(out, row, at, force)
        put(out, row, at + 3, gradient[3])
        put3(out, row, at + 4, Vec3(gradient[0], gradient[1], gradient[2]))
    elif node.kind != FIXED:
        put(out, row, at, wp.dot(axis_of(node, pose, 0), wrench))
