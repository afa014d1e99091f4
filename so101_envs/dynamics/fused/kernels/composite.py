"""The mass matrix, and its backward pass."""

import warp as wp

from . import OPTIONS, Real
from .bodies import inertia_of, place_body, put_body_gradients
from .call import Call, get, node_at, put, start
from .joints import axis_of, centred_pose, dofs_of, is_carried, put_position_gradient
from .spatial import Inertia, Mat66, Pose, Spatial, combined, cross_force, momentum

wp.set_module_options(OPTIONS)


@wp.struct
class Link:
    pose: Pose
    inertia: Inertia  # in the end, of all that it carries


@wp.struct
class AdjointLink:
    pose: Pose
    inertia: Inertia
    weights: Mat66  # the gradient for the inertia of anything that it carries
    wrench: Spatial


SCRATCH = {"crba": Link, "crba_backward": AdjointLink}


@wp.kernel
def crba(call: Call) -> None:
    """Entries between joints on different branches are left as they are, at zero."""
    row = wp.tid()
    links = wp.array(ptr=start(call.scratch, row), shape=(call.node,), dtype=Link)
    links[0] = Link()
    for index in range(1, call.node):
        node, link = node_at(call, index), Link()
        link.pose = centred_pose(call, row, node, links[node.parent].pose)
        if node.body >= 0:
            link.inertia = inertia_of(place_body(call, row, node.body, link.pose))
        links[index] = link
    for index in range(call.node - 1, 0, -1):
        node, whole = node_at(call, index), links[index]
        links[node.parent].inertia = combined(links[node.parent].inertia, whole.inertia)
        for dof in range(dofs_of(node)):
            i, force = node.dofadr + dof, momentum(whole.inertia, axis_of(node, whole.pose, dof))
            above = int(index)
            while above > 0:
                other, pose = node_at(call, above), Pose(links[above].pose)
                for k in range(wp.where(above == index, dof + 1, dofs_of(other))):
                    j, entry = other.dofadr + k, wp.dot(axis_of(other, pose, k), force)
                    if i == j:
                        entry += get(call.inputs.armature, row, i)
                    put(call.result, row, i * call.nv + j, entry)
                    put(call.result, row, j * call.nv + i, entry)
                above = other.parent


@wp.func
def _pair_weight(call: Call, row: int, i: int, j: int) -> Real:
    both = get(call.result, row, i * call.nv + j) + get(call.result, row, j * call.nv + i)
    return wp.where(i == j, Real(0.5) * both, both)


@wp.kernel
def crba_backward(call: Call) -> None:
    row = wp.tid()
    links = wp.array(ptr=start(call.scratch, row), shape=(call.node,), dtype=AdjointLink)
    links[0] = AdjointLink()
    for index in range(1, call.node):
        node, link = node_at(call, index), AdjointLink()
        link.pose = centred_pose(call, row, node, links[node.parent].pose)
        link.weights = links[node.parent].weights
        links[index].pose = link.pose
        for dof in range(dofs_of(node)):
            partners, above = Spatial(), int(index)
            while above > 0:
                other, pose = node_at(call, above), Pose(links[above].pose)
                for k in range(wp.where(above == index, dof + 1, dofs_of(other))):
                    weight = _pair_weight(call, row, node.dofadr + dof, other.dofadr + k)
                    partners += weight * axis_of(other, pose, k)
                above = other.parent
            half = wp.outer(axis_of(node, link.pose, dof), Real(0.5) * partners)
            link.weights = link.weights + half + wp.transpose(half)
        if node.body >= 0:
            body = place_body(call, row, node.body, link.pose)
            link.inertia = inertia_of(body)
            link.wrench = put_body_gradients(call, row, node.body, body, link.weights, Spatial())
        links[index] = link

    for index in range(call.node - 1, 0, -1):
        node, whole = node_at(call, index), links[index]
        for dof in range(dofs_of(node)):
            i, axis = node.dofadr + dof, axis_of(node, whole.pose, dof)
            force, partners, above = momentum(whole.inertia, axis), Spatial(), int(index)
            put(call.gradients.armature, row, i, _pair_weight(call, row, i, i))
            while above > 0:
                other, pose = node_at(call, above), Pose(links[above].pose)
                for k in range(wp.where(above == index, dof + 1, dofs_of(other))):
                    partner = _pair_weight(call, row, i, other.dofadr + k) * axis_of(other, pose, k)
                    partners += partner
                    if is_carried(other, k):
                        links[above].wrench = links[above].wrench + cross_force(partner, force)
                above = other.parent
            if is_carried(node, dof):
                own = cross_force(axis, momentum(whole.inertia, partners))
                links[index].wrench = links[index].wrench + own
        put_position_gradient(call, row, node, whole.pose, links[index].wrench)
        links[node.parent].inertia = combined(links[node.parent].inertia, whole.inertia)
        links[node.parent].wrench = links[node.parent].wrench + links[index].wrench
