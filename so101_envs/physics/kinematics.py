"""Body poses from joint positions, for any MuJoCo model, a thread for each world.

The task, the expert and the cameras all read these poses. They depend on `qpos` alone, so they
are never a substep old and need no engine call after a reset.
"""

import mujoco
import numpy as np
import warp as wp

wp.set_module_options({"enable_backward": False})

_FREE = int(mujoco.mjtJoint.mjJNT_FREE)
_BALL = int(mujoco.mjtJoint.mjJNT_BALL)
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)


@wp.struct
class Tree:
    """A model's kinematic tree, under MuJoCo's names."""

    body_parentid: wp.array[int]
    body_jntadr: wp.array[int]
    body_jntnum: wp.array[int]
    body_mass: wp.array[float]
    body_ipos: wp.array[wp.vec3]
    parent_from_body: wp.array[wp.transform]
    jnt_type: wp.array[int]
    jnt_bodyid: wp.array[int]
    jnt_qposadr: wp.array[int]
    jnt_pos: wp.array[wp.vec3]
    jnt_axis: wp.array[wp.vec3]
    qpos0: wp.array[float]


def transforms(pos: np.ndarray, quat_wxyz: np.ndarray) -> np.ndarray:
    """(..., 7): MuJoCo's positions and quaternions in the order of `wp.transform`."""
    return np.concatenate([pos, np.roll(quat_wxyz, -1, axis=-1)], axis=-1)


def make_tree(model: mujoco.MjModel) -> Tree:
    tree = Tree()
    for name, variable in Tree.vars.items():
        is_frame = name == "parent_from_body"
        values = transforms(model.body_pos, model.body_quat) if is_frame else getattr(model, name)
        setattr(tree, name, wp.array(values, dtype=variable.type.dtype))
    return tree


@wp.func
def read_vec3(row: wp.array[wp.float64], at: int) -> wp.vec3:
    return wp.vec3(float(row[at]), float(row[at + 1]), float(row[at + 2]))


@wp.func
def _read_quat(row: wp.array[wp.float64], at: int) -> wp.quat:
    return wp.normalize(wp.quat(read_vec3(row, at + 1), float(row[at])))


@wp.func
def _joint_motion(tree: Tree, joint: int, qpos: wp.array[wp.float64]) -> wp.transform:
    at = tree.jnt_qposadr[joint]
    axis, anchor = tree.jnt_axis[joint], tree.jnt_pos[joint]
    travel = float(qpos[at]) - tree.qpos0[at]
    if tree.jnt_type[joint] == _SLIDE:
        return wp.transform(axis * travel, wp.quat_identity())
    turn = wp.quat_from_axis_angle(axis, travel)
    if tree.jnt_type[joint] == _BALL:
        turn = _read_quat(qpos, at)
    return wp.transform(anchor - wp.quat_rotate(turn, anchor), turn)


@wp.func
def forward_kinematics(
    tree: Tree, qpos: wp.array[wp.float64], poses: wp.array[wp.transform]
) -> None:
    """Fill one world's `poses` with world_from_body."""
    poses[0] = wp.transform_identity()
    for body in range(1, tree.body_parentid.shape[0]):
        pose = poses[tree.body_parentid[body]] * tree.parent_from_body[body]
        first = tree.body_jntadr[body]
        for joint in range(first, first + tree.body_jntnum[body]):
            if tree.jnt_type[joint] == _FREE:
                at = tree.jnt_qposadr[joint]
                pose = wp.transform(read_vec3(qpos, at), _read_quat(qpos, at + 3))
            else:
                pose = pose * _joint_motion(tree, joint, qpos)
        poses[body] = pose


@wp.func
def jacobian_column(
    tree: Tree, joint: int, poses: wp.array[wp.transform], point: wp.vec3
) -> wp.spatial_vector:
    """Angular, then linear, velocity at `point` for a unit rate of a body's only joint."""
    pose = poses[tree.jnt_bodyid[joint]]
    axis = wp.transform_vector(pose, tree.jnt_axis[joint])
    if tree.jnt_type[joint] == _SLIDE:
        return wp.spatial_vector(wp.vec3(), axis)
    lever = point - wp.transform_point(pose, tree.jnt_pos[joint])
    return wp.spatial_vector(axis, wp.cross(axis, lever))


@wp.func
def subtree_end(tree: Tree, root: int) -> int:
    """A body's descendants follow it directly; this is the id after the last."""
    end = int(root + 1)
    while end < tree.body_parentid.shape[0]:
        if tree.body_parentid[end] < root:
            break
        end += 1
    return end


@wp.func
def centre_of_mass(tree: Tree, body: int, poses: wp.array[wp.transform]) -> wp.vec3:
    return wp.transform_point(poses[body], tree.body_ipos[body])


@wp.kernel
def update_poses(tree: Tree, qpos: wp.array2d[wp.float64], poses: wp.array2d[wp.transform]) -> None:
    world = wp.tid()
    forward_kinematics(tree, qpos[world], poses[world])
