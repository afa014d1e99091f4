"""Stacked, settled, and so a success."""

import warp as wp

from so101_envs.physics.kinematics import read_vec3
from so101_envs.scene.build import Touch
from so101_envs.scene.constants import (
    CUBE_EDGE_M,
    ON_TABLE_M,
    SETTLED_SPEED_M_S,
    STACK_DZ_MAX_M,
    STACK_DZ_MIN_M,
    STACK_XY_M,
)
from so101_envs.task.definition import Task, centre, flat

_ARM_ON_A_CUBE = int(Touch.ARM_RED | Touch.ARM_BLUE)


@wp.func
def stack_error(task: Task, poses: wp.array[wp.transform]) -> wp.vec2:
    """(xy_err, dz) between the cubes' centres, in metres."""
    offset = centre(task.red, poses) - centre(task.blue, poses)
    return wp.vec2(wp.length(flat(offset)), offset[2])


@wp.func
def is_stacked(task: Task, poses: wp.array[wp.transform]) -> bool:
    """Red is over blue, and blue is on the table."""
    error = stack_error(task, poses)
    on_table = wp.abs(centre(task.blue, poses)[2] - 0.5 * CUBE_EDGE_M) <= ON_TABLE_M
    right_height = error[1] >= STACK_DZ_MIN_M and error[1] <= STACK_DZ_MAX_M
    return error[0] <= STACK_XY_M and right_height and on_table


@wp.func
def arm_is_clear(touches: int) -> bool:
    return (touches & _ARM_ON_A_CUBE) == 0


@wp.func
def is_settled(
    task: Task, poses: wp.array[wp.transform], qvel: wp.array[wp.float64], touches: int
) -> bool:
    speed = wp.max(
        wp.length(read_vec3(qvel, task.red.dofadr)), wp.length(read_vec3(qvel, task.blue.dofadr))
    )
    return is_stacked(task, poses) and speed < SETTLED_SPEED_M_S and arm_is_clear(touches)
