"""Camera definitions as MuJoCo cameras."""

import mujoco
import numpy as np
import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.camera import Camera, centred_box

_CROP = "so101_envs/crop/"  # then a camera's name: its frame's height and width, and any box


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
    if (lens := camera.intrinsics) is None:
        return
    if camera.crop is not None:
        crop = [] if camera.crop == "center" else camera.crop
        spec.add_numeric(name=_CROP + camera.name, data=[lens.height, lens.width, *crop])
    # A "center" crop is the whole frame until an image's shape is known.
    box = np.array(camera.crop_box((lens.height, lens.width)))
    corner, size = box[:2], box[2:]
    added.resolution = size
    added.sensor_size = size * 1e-5  # only ratios to it matter
    added.focal_pixel = [lens.fx, lens.fy]
    added.principal_pixel = corner + (size - 1) / 2 - [lens.cx, lens.cy]
    added.distortion = [*lens.distortion, *[0.0] * 8][:8]
    if lens.fisheye:
        added.proj = mujoco.mjtProjection.mjPROJ_FISHEYE


def crop_of(
    model: mujoco.MjModel, camera: str, size: tuple[int, int]
) -> tuple[tuple[int, int], tuple[int, ...]] | None:
    """Return a cropped camera's whole frame, and the box that an image of `size` shows of it.

    Sizes are (height, width), and the box is (left, top, width, height).
    """
    if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, _CROP + camera) < 0:
        return None
    height, width, *box = map(int, model.numeric(_CROP + camera).data)
    return (height, width), tuple(box) or centred_box((height, width), size)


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
