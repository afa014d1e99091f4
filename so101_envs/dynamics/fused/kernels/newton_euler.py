"""Inverse dynamics, and its backward pass."""

import warp as wp

from . import OPTIONS, Real
from .bodies import external_wrench, inertia_of, place_body, put_body_gradients
from .call import Call, Node, Rows, get, get3, has, node_at, put, put3, start
from .joints import axis_of, centred_pose, dofs_of, is_carried, put_position_gradient
from .spatial import Inertia, Pose, Spatial, Vec3, bottom, cross_force, cross_motion, join, momentum

wp.set_module_options(OPTIONS)


@wp.struct
class Moving:
    pose: Pose
    velocity: Spatial
    acceleration: Spatial  # less gravity's


@wp.struct
class Link:
    moving: Moving
    force: Spatial


@wp.struct
class AdjointLink:
    """The loss is the power of every link's force under `trial`."""

    moving: Moving
    trial: Spatial
    force: Spatial
    per_velocity: Spatial
    per_acceleration: Spatial
    wrench: Spatial


SCRATCH = {"rnea": Link, "rnea_backward": AdjointLink}


@wp.func
def the_world(call: Call, row: int) -> Moving:
    lift = Vec3()
    if has(call.inputs.gravity):
        lift = -get3(call.inputs.gravity, row, 0)
    return Moving(wp.transform_identity(dtype=Real), Spatial(), join(Vec3(), lift))


@wp.func
def joint_motion(rates: Rows, row: int, node: Node, pose: Pose, carried_only: bool) -> Spatial:
    motion = Spatial()
    if has(rates):
        for dof in range(dofs_of(node)):
            if is_carried(node, dof) or not carried_only:
                motion += axis_of(node, pose, dof) * get(rates, row, node.dofadr + dof)
    return motion


@wp.func
def follow(call: Call, row: int, node: Node, parent: Moving, qdd: Rows) -> Moving:
    pose = centred_pose(call, row, node, parent.pose)
    own = joint_motion(call.inputs.qd, row, node, pose, False)
    velocity, acceleration = parent.velocity + own, Spatial(parent.acceleration)
    if dofs_of(node) > 1:
        own = joint_motion(call.inputs.qd, row, node, pose, True)
    acceleration += cross_motion(velocity, own) + joint_motion(qdd, row, node, pose, False)
    return Moving(pose, velocity, acceleration)


@wp.func
def inertial_force(inertia: Inertia, moving: Moving) -> Spatial:
    gyroscopic = cross_force(moving.velocity, momentum(inertia, moving.velocity))
    return momentum(inertia, moving.acceleration) + gyroscopic


@wp.kernel
def rnea(call: Call) -> None:
    row = wp.tid()
    links = wp.array(ptr=start(call.scratch, row), shape=(call.node,), dtype=Link)
    links[0] = Link(the_world(call, row), Spatial())
    for index in range(1, call.node):
        node = node_at(call, index)
        moving, force = (
            follow(call, row, node, links[node.parent].moving, call.inputs.given),
            Spatial(),
        )
        if node.body >= 0:
            body = place_body(call, row, node.body, moving.pose)
            force = inertial_force(inertia_of(body), moving) - external_wrench(
                call, row, node.body, body
            )
        links[index] = Link(moving, force)
    for index in range(call.node - 1, 0, -1):
        node = node_at(call, index)
        total, pose = Spatial(links[index].force), Pose(links[index].moving.pose)
        links[node.parent].force = links[node.parent].force + total
        for dof in range(dofs_of(node)):
            at = node.dofadr + dof
            rotor = get(call.inputs.armature, row, at) * get(call.inputs.given, row, at)
            put(call.result, row, at, wp.dot(axis_of(node, pose, dof), total) + rotor)


@wp.func
def _adjoint_link(call: Call, row: int, node: Node, moving: Moving, trial: Spatial) -> AdjointLink:
    """With what its own body adds to each gradient."""
    link = AdjointLink()
    link.moving = moving
    link.trial = trial
    if node.body >= 0:
        body = place_body(call, row, node.body, moving.pose)
        inertia, swept = inertia_of(body), cross_motion(trial, moving.velocity)
        link.force = inertial_force(inertia, moving) - external_wrench(call, row, node.body, body)
        link.per_acceleration = momentum(inertia, trial)
        turned = cross_force(trial, momentum(inertia, moving.velocity))
        link.per_velocity = momentum(inertia, swept) - turned
        weights = wp.outer(trial, moving.acceleration) + wp.outer(swept, moving.velocity)
        weights = Real(0.5) * (weights + wp.transpose(weights))
        link.wrench = put_body_gradients(call, row, node.body, body, weights, trial)
    return link


@wp.kernel
def rnea_backward(call: Call) -> None:
    row = wp.tid()
    links = wp.array(ptr=start(call.scratch, row), shape=(call.node,), dtype=AdjointLink)
    inputs, out, world = call.inputs, call.gradients, AdjointLink()
    world.moving = the_world(call, row)
    links[0] = world
    for index in range(1, call.node):
        node = node_at(call, index)
        moving = follow(call, row, node, links[node.parent].moving, inputs.given)
        trial = links[node.parent].trial + joint_motion(call.result, row, node, moving.pose, False)
        links[index] = _adjoint_link(call, row, node, moving, trial)
    for index in range(call.node - 1, 0, -1):
        node, link = node_at(call, index), links[index]
        pose, wrench = Pose(link.moving.pose), Spatial(link.wrench)
        carried = joint_motion(inputs.qd, row, node, pose, True)
        per_velocity = link.per_velocity + cross_force(carried, link.per_acceleration)
        per_carried = per_velocity - cross_force(link.moving.velocity, link.per_acceleration)
        for dof in range(dofs_of(node)):
            axis, at = axis_of(node, pose, dof), node.dofadr + dof
            weight, qdd = get(call.result, row, at), get(inputs.given, row, at)
            rotor = get(inputs.armature, row, at) * weight
            put(
                out.qd,
                row,
                at,
                wp.dot(axis, wp.where(is_carried(node, dof), per_carried, per_velocity)),
            )
            put(out.given, row, at, wp.dot(axis, link.per_acceleration) + rotor)
            put(out.armature, row, at, weight * qdd)
            if is_carried(node, dof):
                per_axis = weight * link.force + qdd * link.per_acceleration
                wrench += cross_force(axis, per_axis + get(inputs.qd, row, at) * per_carried)
        put_position_gradient(call, row, node, pose, wrench)
        up = node.parent
        links[up].force = links[up].force + link.force
        links[up].per_velocity = links[up].per_velocity + per_velocity
        links[up].per_acceleration = links[up].per_acceleration + link.per_acceleration
        links[up].wrench = links[up].wrench + wrench
    put3(out.gravity, row, 0, -bottom(links[0].per_acceleration))
