"""Stacked, settled, and so a success."""

import warp as wp

from so101_envs.control.params import EnvParams, centre, flat
from so101_envs.physics.kinematics import read_vec3
from so101_envs.scene.build import Touch
from so101_envs.scene.constants import (
    CUBE_EDGE_M,
    ON_TABLE_M,
    SETTLED_SPEED_M_S,
    SETTLED_STEPS,
    STACK_DZ_MAX_M,
    STACK_DZ_MIN_M,
    STACK_XY_M,
)

ARM_ON_A_CUBE = int(Touch.ARM_RED | Touch.ARM_BLUE)


@wp.func
def stack_error(params: EnvParams, poses: wp.array[wp.transform]) -> wp.vec2:
    """(xy_err, dz) between the cubes' centres, in metres."""
    offset = centre(params.red, poses) - centre(params.blue, poses)
    return wp.vec2(wp.length(flat(offset)), offset[2])


@wp.func
def stacked_dz(edges: wp.vec2) -> float:
    """Red's height over blue in a perfect stack."""
    return 0.5 * (edges[0] + edges[1])


@wp.func
def is_stacked(params: EnvParams, poses: wp.array[wp.transform], edges: wp.vec2) -> bool:
    """Red is over blue, and blue is on the table. The limits on dz follow the cubes' size."""
    error = stack_error(params, poses)
    on_table = wp.abs(centre(params.blue, poses)[2] - 0.5 * edges[1]) <= ON_TABLE_M
    dz = error[1] - (stacked_dz(edges) - CUBE_EDGE_M)
    right_height = dz >= STACK_DZ_MIN_M and dz <= STACK_DZ_MAX_M
    return error[0] <= STACK_XY_M and right_height and on_table


@wp.func
def is_success(
    params: EnvParams, poses: wp.array[wp.transform], edges: wp.vec2, settled: int
) -> bool:
    """The stack is checked again, since a user may have set the cubes elsewhere."""
    return settled >= SETTLED_STEPS and is_stacked(params, poses, edges)


@wp.func
def arm_is_clear(touches: int) -> bool:
    return (touches & ARM_ON_A_CUBE) == 0


@wp.func
def is_settled(
    params: EnvParams,
    poses: wp.array[wp.transform],
    edges: wp.vec2,
    qvel: wp.array[wp.float64],
    touches: int,
) -> bool:
    speed = wp.max(
        wp.length(read_vec3(qvel, params.red.dofadr)),
        wp.length(read_vec3(qvel, params.blue.dofadr)),
    )
    return is_stacked(params, poses, edges) and speed < SETTLED_SPEED_M_S and arm_is_clear(touches)
