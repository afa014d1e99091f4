"""A frame's pose and Jacobian. They walk only from the frame to the world, and keep nothing."""

import warp as wp

from . import OPTIONS, Real
from .call import Call, get, node_at, put
from .joints import axis_of, dofs_of, is_carried, local_pose, put_position_gradient
from .spatial import Pose, Spatial, Vec3, bottom, cross_force, join, top

wp.set_module_options(OPTIONS)


@wp.func
def _frame_pose(call: Call, row: int) -> Pose:
    pose, index = wp.transform_identity(dtype=Real), int(call.node)
    while index > 0:
        node = node_at(call, index)
        pose = local_pose(call, row, node) * pose
        index = node.parent
    return pose


@wp.func
def _about_the_frame(call: Call, row: int) -> Pose:
    return Pose(Vec3(), wp.transform_get_rotation(_frame_pose(call, row)))


@wp.kernel
def forward_kinematics(call: Call) -> None:
    row = wp.tid()
    matrix = wp.transform_to_matrix(_frame_pose(call, row))
    for i in range(16):
        put(call.result, row, i, matrix[i // 4, i % 4])


@wp.kernel
def forward_kinematics_backward(call: Call) -> None:
    row = wp.tid()
    pose, index = _about_the_frame(call, row), int(call.node)
    axes, wrench = wp.transpose(wp.quat_to_matrix(wp.transform_get_rotation(pose))), Spatial()
    for j in range(4):
        column = Vec3(
            get(call.result, row, j), get(call.result, row, 4 + j), get(call.result, row, 8 + j)
        )
        if wp.static(j < 3):
            wrench += join(wp.cross(axes[j], column), Vec3())
        else:
            wrench += join(Vec3(), column)
    while index > 0:
        node = node_at(call, index)
        put_position_gradient(call, row, node, pose, wrench)
        pose = pose * wp.transform_inverse(local_pose(call, row, node))
        index = node.parent


@wp.kernel
def jacobian(call: Call) -> None:
    row = wp.tid()
    for i in range(6 * call.nv):
        put(call.result, row, i, Real(0.0))
    pose, index = _about_the_frame(call, row), int(call.node)
    while index > 0:
        node = node_at(call, index)
        for dof in range(dofs_of(node)):
            axis = axis_of(node, pose, dof)
            for i in range(6):
                put(call.result, row, i * call.nv + node.dofadr + dof, axis[(i + 3) % 6])
        pose = pose * wp.transform_inverse(local_pose(call, row, node))
        index = node.parent


@wp.func
def _column_gradient(call: Call, row: int, column: int) -> Spatial:
    gradient = Spatial()
    for i in range(6):
        gradient[(i + 3) % 6] = get(call.result, row, i * call.nv + column)
    return gradient


@wp.kernel
def jacobian_backward(call: Call) -> None:
    """The first walk finds the pull on the frame's origin; the second, the joints' gradients."""
    row = wp.tid()
    first, wrench = _about_the_frame(call, row), Spatial()
    for walk in range(2):
        pose, index = Pose(first), int(call.node)
        while index > 0:
            node = node_at(call, index)
            for dof in range(dofs_of(node)):
                axis, gradient = (
                    axis_of(node, pose, dof),
                    _column_gradient(call, row, node.dofadr + dof),
                )
                if walk == 0:
                    wrench += join(Vec3(), wp.cross(bottom(gradient), top(axis)))
                elif is_carried(node, dof):
                    wrench += cross_force(axis, gradient)
            if walk == 1:
                put_position_gradient(call, row, node, pose, wrench)
            pose = pose * wp.transform_inverse(local_pose(call, row, node))
            index = node.parent
