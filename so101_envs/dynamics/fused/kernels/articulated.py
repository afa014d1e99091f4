"""Forward dynamics. Its backward pass is this solve again, and then that of inverse dynamics."""

import warp as wp

from . import OPTIONS
from .bodies import external_wrench, inertia_of, place_body
from .call import Call, Rows, get, node_at, put, start
from .joints import axis_of, dofs_of
from .newton_euler import Moving, follow, inertial_force, the_world
from .spatial import Mat66, Pose, Spatial, as_matrix

wp.set_module_options(OPTIONS)


@wp.struct
class Link:
    moving: Moving  # with no joint accelerating
    force: Spatial  # to keep it so; and in the last pass, what the joints add to its acceleration
    inertia: Mat66  # articulated; once used, a row for each of its joint's gains


SCRATCH = {"aba": Link}


@wp.kernel
def aba(call: Call) -> None:
    row = wp.tid()
    links = wp.array(ptr=start(call.scratch, row), shape=(call.node,), dtype=Link)
    links[0].moving = the_world(call, row)
    for index in range(1, call.node):
        node, link = node_at(call, index), Link()
        link.moving = follow(call, row, node, links[node.parent].moving, Rows())
        if node.body >= 0:
            body = place_body(call, row, node.body, link.moving.pose)
            own = inertia_of(body)
            link.force = inertial_force(own, link.moving) - external_wrench(
                call, row, node.body, body
            )
            link.inertia = as_matrix(own)
        links[index] = link

    for index in range(call.node - 1, 0, -1):
        node, pose = node_at(call, index), Pose(links[index].moving.pose)
        inertia, force = Mat66(links[index].inertia), Spatial(links[index].force)
        for dof in range(dofs_of(node) - 1, -1, -1):
            axis, at = axis_of(node, pose, dof), node.dofadr + dof
            felt = inertia @ axis
            resistance = wp.dot(axis, felt) + get(call.inputs.armature, row, at)
            gain = felt / resistance
            alone = (get(call.inputs.given, row, at) - wp.dot(axis, force)) / resistance
            inertia -= wp.outer(felt, gain)
            force += felt * alone
            links[index].inertia[dof] = gain
            put(call.result, row, at, alone)
        if node.parent > 0:
            links[node.parent].inertia = links[node.parent].inertia + inertia
            links[node.parent].force = links[node.parent].force + force

    links[0].force = Spatial()
    for index in range(1, call.node):
        node, pose = node_at(call, index), Pose(links[index].moving.pose)
        added = Spatial(links[node.parent].force)
        for dof in range(dofs_of(node)):
            at = node.dofadr + dof
            qdd = get(call.result, row, at) - wp.dot(links[index].inertia[dof], added)
            put(call.result, row, at, qdd)
            added += axis_of(node, pose, dof) * qdd
        links[index].force = added
