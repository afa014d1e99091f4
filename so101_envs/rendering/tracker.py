"""Where chosen objects are in each image."""

from collections.abc import Sequence

import mujoco
import numpy as np
import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.rendering.mounts import Mount, fixed_mounts
from so101_envs.scene.naming import body_names, geom_names
from so101_renderers.blink import Views
from so101_renderers.lenses import LensModel, Optics, make_optics, project

wp.set_module_options({"enable_backward": False})

COLUMNS = ("x", "y", "depth", "left", "top", "right", "bottom", "pixels")
_LEFT, _TOP, _RIGHT, _BOTTOM, _PIXELS = range(3, 8)
MAX_TRACKED = 31


class Tracker:
    """Follows bodies, or geoms, by name. Its arrays live on the current device."""

    def __init__(
        self,
        model: mujoco.MjModel,
        names: Sequence[str],
        segments: int,
        lens_models: Sequence[LensModel],
    ) -> None:
        if len(names) > MAX_TRACKED:
            raise ValueError(f"track names {len(names)} objects, and the most is {MAX_TRACKED}")
        bodies, geoms = body_names(model), geom_names(model)
        owners, carriers, places = np.zeros(segments, np.int32), [], []
        for bit, name in enumerate(names):
            one_of("body or geom in track:", name, dict.fromkeys([*bodies, *geoms]))
            if name in bodies:
                carriers.append(model.body(name).id)
                places.append(np.zeros(3))
                owners[np.flatnonzero(model.geom_bodyid == carriers[-1])] |= 1 << bit
            else:
                carriers.append(model.geom_bodyid[geoms.index(name)])
                places.append(model.geom_pos[geoms.index(name)])
                owners[geoms.index(name)] |= 1 << bit
        self._owners = wp.array(owners)
        self._optics = [make_optics(lens) for lens in lens_models]
        self._mounts = fixed_mounts(carriers, np.array(places), np.eye(4)[[0] * len(names)])

    def make_tracks(self, worlds: int) -> wp.array:
        return wp.zeros((worlds, len(self._mounts), len(COLUMNS)), dtype=float)

    def track(
        self,
        poses: wp.array,
        views: Views,
        camera: int,
        segments: wp.array,
        due: wp.array | None,
        tracks: wp.array,
    ) -> None:
        """Fill the `due` worlds' rows of `tracks`, from that camera's (N, H, W, 1) segmentation."""
        size = wp.vec2(segments.shape[2], segments.shape[1])
        inputs = [self._mounts, poses, views, camera, self._optics[camera], size, due, tracks]
        wp.launch(_project, (len(views.world), len(self._mounts)), inputs)
        wp.launch(_bound, segments.shape[:3], [self._owners, segments, due, tracks])
        wp.launch(_mark_unseen, tracks.shape[:2], [tracks])


@wp.func
def _is_due(due: wp.array[bool], world: int) -> bool:
    if due.shape[0] > 0:
        return due[world]
    return True


@wp.kernel
def _project(
    mounts: wp.array[Mount],
    poses: wp.array2d[wp.transform],
    views: Views,
    camera: int,
    optics: Optics,
    size: wp.vec2,
    due: wp.array[bool],
    tracks: wp.array3d[float],
) -> None:
    row, i = wp.tid()
    world, lens = views.world[row], views.lens[row]
    if world < 0 or views.tag[row] != camera or not _is_due(due, world):
        return
    pose = wp.transform_inverse(views.pose[row]) * poses[world, mounts[i].body] * mounts[i].local
    point, out = wp.transform_get_translation(pose), tracks[world, i]
    fy = lens[1] * size[1]
    fx, imaged = wp.where(lens[0] == 0.0, fy, lens[0] * size[0]), project(optics, point)
    out[0] = wp.where(imaged[2] > 0.0, lens[2] * size[0] + fx * imaged[0] - 0.5, -1.0)
    out[1] = wp.where(imaged[2] > 0.0, lens[3] * size[1] + fy * imaged[1] - 0.5, -1.0)
    out[2] = -point[2]
    out[_LEFT] = size[0]
    out[_TOP] = size[1]
    out[_RIGHT] = -1.0
    out[_BOTTOM] = -1.0
    out[_PIXELS] = 0.0


@wp.kernel
def _bound(
    owners: wp.array[int], segments: wp.array4d[int], due: wp.array[bool], tracks: wp.array3d[float]
) -> None:
    """The first pixel of each run of one segment reports the whole run."""
    world, y, x = wp.tid()
    segment = segments[world, y, x, 0]
    if segment < 0 or owners[segment] == 0 or not _is_due(due, world):
        return
    if x > 0 and segments[world, y, x - 1, 0] == segment:
        return
    last = int(x)
    while last + 1 < segments.shape[2]:
        if segments[world, y, last + 1, 0] != segment:
            break
        last += 1
    for i in range(tracks.shape[1]):
        if (owners[segment] >> i) & 1 != 0:
            wp.atomic_min(tracks, world, i, _LEFT, float(x))
            wp.atomic_min(tracks, world, i, _TOP, float(y))
            wp.atomic_max(tracks, world, i, _RIGHT, float(last))
            wp.atomic_max(tracks, world, i, _BOTTOM, float(y))
            wp.atomic_add(tracks, world, i, _PIXELS, float(last - x + 1))


@wp.kernel
def _mark_unseen(tracks: wp.array3d[float]) -> None:
    world, i = wp.tid()
    if tracks[world, i, _PIXELS] == 0.0:
        tracks[world, i, _LEFT] = -1.0
        tracks[world, i, _TOP] = -1.0
