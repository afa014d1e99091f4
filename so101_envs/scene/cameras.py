"""Camera definitions as MuJoCo cameras."""

import mujoco
import numpy as np
import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.rendering.camera import Camera


def add_camera(spec: mujoco.MjSpec, camera: Camera) -> None:
    """Add `camera` to the spec, in place of any of that name."""
    one_of(
        f"body for camera {camera.name!r}:", camera.body, [b.name for b in spec.bodies if b.name]
    )
    if spec.camera(camera.name) is not None:
        spec.delete(spec.camera(camera.name))
    added = spec.body(camera.body).add_camera(
        name=camera.name, pos=camera.pos, quat=_orientation(camera), fovy=camera.fovy_deg
    )
    if (lens := camera.intrinsics) is not None:
        size = np.array([lens.width, lens.height])
        added.resolution = size
        added.sensor_size = size * 1e-5  # only ratios to it matter
        added.focal_pixel = [lens.fx, lens.fy]
        added.principal_pixel = (size - 1) / 2 - [lens.cx, lens.cy]


def _orientation(camera: Camera) -> np.ndarray:
    if camera.look_at is None:
        return np.asarray(camera.quat)
    back = np.subtract(camera.pos, camera.look_at)
    back /= np.linalg.norm(back)
    right = np.cross([0.0, 0.0, 1.0], back)
    if np.linalg.norm(right) < 1e-9:  # straight up or down: let +x be up in the image
        right = np.cross([1.0, 0.0, 0.0], back)
    right /= np.linalg.norm(right)
    quat = np.empty(4)
    mujoco.mju_mat2Quat(quat, np.column_stack([right, np.cross(back, right), back]).ravel())
    return quat


@wp.func
def looking_at(origin: wp.vec3, target: wp.vec3) -> wp.transform:
    """With the world's +z upwards in the image."""
    back = wp.normalize(origin - target + wp.vec3(0.0, 0.0, 1e-12))
    right = wp.vec3(-back[1], back[0], 0.0)
    right = wp.where(wp.length_sq(right) > 1e-20, wp.normalize(right), wp.vec3(1.0, 0.0, 0.0))
    turn = wp.quat_from_matrix(wp.matrix_from_cols(right, wp.cross(back, right), back))
    return wp.transform(origin, turn)
