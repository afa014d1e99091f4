"""The kernels that write blink's poses, and the lights', from MuJoCo's body poses."""

import mujoco
import numpy as np
import warp as wp

from so101_envs.physics.kinematics import Tree, centre_of_mass, subtree_end, transforms
from so101_envs.scene.cameras import looking_at
from so101_renderers.blink import Instances, Views
from so101_renderers.shading.looks import LightRow

wp.set_module_options({"enable_backward": False})

_M = mujoco.mjtCamLight
_FIXED, _TRACK, _TRACK_COM = (
    int(_M.mjCAMLIGHT_FIXED),
    int(_M.mjCAMLIGHT_TRACK),
    int(_M.mjCAMLIGHT_TRACKCOM),
)
_TARGET_COM = int(_M.mjCAMLIGHT_TARGETBODYCOM)


@wp.struct
class Mount:
    """How a shape, a camera or a light follows a body: MuJoCo's five modes. It faces along -z."""

    body: int
    mode: int
    target: int
    local: wp.transform  # in the body's frame; when tracking, an offset in the world's axes


def fixed_mounts(bodies: list[int], pos: np.ndarray, quat: np.ndarray) -> wp.array:
    rows = np.zeros(len(bodies), dtype=Mount.numpy_dtype())
    rows["body"], rows["mode"], rows["local"] = bodies, _FIXED, transforms(pos, quat)
    return wp.array(rows, dtype=Mount)


def model_mounts(model: mujoco.MjModel, kind: str, ids: list[int]) -> wp.array:
    """For cameras, `kind` "cam", or lights, "light"."""
    rows = np.zeros(len(ids), dtype=Mount.numpy_dtype())
    for row, index in zip(rows, ids, strict=True):
        for ours, theirs in (("body", "bodyid"), ("mode", "mode"), ("target", "targetbodyid")):
            row[ours] = getattr(model, f"{kind}_{theirs}")[index]
        mode = int(row["mode"])
        tracking = mode in (_TRACK, _TRACK_COM)
        pos = getattr(model, f"{kind}_{ {_TRACK: 'pos0', _TRACK_COM: 'poscom0'}.get(mode, 'pos') }")
        quat = np.empty(4)
        if kind == "light":
            mujoco.mju_quatZ2Vec(quat, -(model.light_dir0 if tracking else model.light_dir)[index])
        elif tracking:
            mujoco.mju_mat2Quat(quat, model.cam_mat0[index])
        else:
            quat = model.cam_quat[index]
        row["local"] = transforms(pos[index], quat)
    return wp.array(rows, dtype=Mount)


@wp.func
def _anchor(tree: Tree, poses: wp.array[wp.transform], root: int, of_mass: bool) -> wp.vec3:
    """A body's origin, or the centre of mass of its subtree."""
    moment, total = wp.vec3(), float(0.0)
    if of_mass:
        for body in range(root, subtree_end(tree, root)):
            moment += tree.body_mass[body] * centre_of_mass(tree, body, poses)
            total += tree.body_mass[body]
    if total > 0.0:
        return moment / total
    return wp.transform_get_translation(poses[root])


@wp.func
def _mounted(mount: Mount, tree: Tree, poses: wp.array[wp.transform]) -> wp.transform:
    if mount.mode == _TRACK or mount.mode == _TRACK_COM:
        anchor = _anchor(tree, poses, mount.body, mount.mode == _TRACK_COM)
        return wp.transform(anchor, wp.quat_identity()) * mount.local
    pose = poses[mount.body] * mount.local
    if mount.mode == _FIXED or mount.target < 0:
        return pose
    target = _anchor(tree, poses, mount.target, mount.mode == _TARGET_COM)
    return looking_at(wp.transform_get_translation(pose), target)


@wp.kernel
def pose_instances(
    mounts: wp.array[Mount], poses: wp.array2d[wp.transform], table: Instances
) -> None:
    """A row's tag is its mount. Rows with other tags are not the model's, and are left alone."""
    row = wp.tid()
    world, tag = table.world[row], table.tag[row]
    if world >= 0 and tag >= 0 and tag < mounts.shape[0]:
        table.pose[row] = poses[world, mounts[tag].body] * mounts[tag].local


@wp.kernel
def pose_views(
    mounts: wp.array[Mount], tree: Tree, poses: wp.array2d[wp.transform], table: Views
) -> None:
    row = wp.tid()
    if table.world[row] >= 0:
        table.pose[row] = _mounted(mounts[table.tag[row]], tree, poses[table.world[row]])


@wp.kernel
def pose_lights(
    mounts: wp.array[Mount],
    tree: Tree,
    poses: wp.array2d[wp.transform],
    lights: wp.array2d[LightRow],
) -> None:
    world, light = wp.tid()
    pose = _mounted(mounts[light], tree, poses[world])
    lights[world, light].position = wp.transform_get_translation(pose)
    lights[world, light].direction = wp.transform_vector(pose, wp.vec3(0.0, 0.0, -1.0))
