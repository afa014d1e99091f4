"""A body's inertia and external force in the world's axes, forwards and backwards."""

import warp as wp

from . import Real
from .call import Call, get, get3, has, put, put3
from .spatial import Inertia, Mat33, Mat66, Pose, Spatial, Vec3, axial, bottom, join, quarter, top


@wp.struct
class Body:
    mass: Real
    centre: Vec3
    central: Mat33  # the inertia about that
    turn: Mat33


@wp.func
def place_body(call: Call, row: int, index: int, pose: Pose) -> Body:
    rows, at = call.inputs.inertia, 9 * index
    own = wp.matrix_from_rows(get3(rows, row, at), get3(rows, row, at + 3), get3(rows, row, at + 6))
    turn = wp.quat_to_matrix(wp.transform_get_rotation(pose))
    central = turn @ (Real(0.5) * (own + wp.transpose(own))) @ wp.transpose(turn)
    centre = wp.transform_get_translation(pose) + turn @ get3(call.inputs.com, row, 3 * index)
    return Body(get(call.inputs.mass, row, index), centre, central, turn)


@wp.func
def inertia_of(body: Body) -> Inertia:
    moment = body.mass * body.centre
    shifted = wp.diag(Vec3(wp.dot(moment, body.centre))) - wp.outer(moment, body.centre)
    return Inertia(body.mass, moment, body.central + shifted)


@wp.func
def external_wrench(call: Call, row: int, index: int, body: Body) -> Spatial:
    if not has(call.inputs.external):
        return Spatial()
    force = get3(call.inputs.external, row, 6 * index)
    return join(
        get3(call.inputs.external, row, 6 * index + 3) + wp.cross(body.centre, force), force
    )


@wp.func
def put_body_gradients(
    call: Call, row: int, index: int, body: Body, weights: Mat66, trial: Spatial
) -> Spatial:
    """Returns the body's wrench, for a loss that is the sum of its 6 by 6 inertia times the
    symmetric `weights`, less the power of its external force under the motion `trial`."""
    out, lever = call.gradients, wp.skew(body.centre)
    turning, mixed = quarter(weights, 0, 0), quarter(weights, 0, 3)
    at_centre = wp.transpose(mixed) - lever @ turning
    per_mass = wp.trace(quarter(weights, 3, 3) - lever @ mixed + at_centre @ lever)
    pull = Real(2.0) * body.mass * axial(at_centre)
    if has(call.inputs.external):
        pull -= wp.cross(get3(call.inputs.external, row, 6 * index), top(trial))
        put3(out.external, row, 6 * index, wp.cross(body.centre, top(trial)) - bottom(trial))
        put3(out.external, row, 6 * index + 3, -top(trial))
    put(out.mass, row, index, per_mass)
    put3(out.com, row, 3 * index, pull @ body.turn)
    if has(out.inertia):
        own = wp.transpose(body.turn) @ turning @ body.turn
        for i in range(3):
            put3(out.inertia, row, 9 * index + 3 * i, own[i])
    return join(wp.cross(body.centre, pull) + Real(2.0) * axial(body.central @ turning), pull)
