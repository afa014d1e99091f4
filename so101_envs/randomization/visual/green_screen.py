"""Each camera's own photograph, in place of its background and of chosen geoms."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp
from PIL import Image

from so101_envs.camera import centred_box, same_shape
from so101_envs.randomization import looks, optics
from so101_envs.randomization.visual.plan import Plan, Stage, flip, pick
from so101_envs.randomization.visual.selection import geom_groups
from so101_envs.scene.cameras import crop_of
from so101_renderers.randomize import pictures

wp.set_module_options({"enable_backward": False})

_MOST_TEXELS = pictures.MAX_PICTURES * pictures.MAX_SIDE**2  # for one camera


@wp.kernel
def _choose(
    columns: wp.array[int],
    firsts: wp.array[int],
    row: int,
    values: wp.array2d[float],
    chosen: wp.array2d[wp.vec2i],
) -> None:
    camera, world = wp.tid()
    at = columns[camera]
    if at >= 0 and values[world, at] > 0.0:
        chosen[camera, world] = wp.vec2i(firsts[camera] + int(values[world, at + 1]), row)


def _as_seen(plan: Plan, camera: str, path: Path) -> np.ndarray:
    """Crop and shrink a photograph as the camera's own frames would be."""
    photo, size, found = Image.fromarray(pictures.read_picture(path)), plan.cameras[camera], None
    shape, lens = (photo.height, photo.width), plan.model.camera(camera)
    if crop := crop_of(plan.model, camera, size):
        (height, width), found = crop
    elif plan.model.cam_sensorsize[lens.id].all():
        width, height = plan.model.cam_resolution[lens.id]
        found = (0, 0, width, height)
    if found and same_shape(shape, (height, width)):
        corner, sides = np.reshape(found, (2, 2)) * photo.size / (width, height)
    else:  # not a whole frame, or the camera has none
        corner, sides = np.reshape(centred_box(shape, size), (2, 2))
    box = np.r_[corner, np.minimum(corner + sides, photo.size)].tolist()
    return np.asarray(photo.resize(size[::-1], Image.Resampling.HAMMING, box))


def _plan_green_screen(plan: Plan, label: str, component: optics.GreenScreen) -> None:
    paths, cameras = (
        pictures.find_pictures(str(component.folder)),
        plan.chosen_cameras(label, component),
    )
    firsts = []
    for camera in cameras:
        firsts.append(len(plan.backgrounds))
        if camera is None:
            continue
        if len(paths) > (most := _MOST_TEXELS // math.prod(plan.cameras[camera])):
            raise ValueError(
                f"{component.folder} has {len(paths)} pictures, and at the size of camera "
                f"{camera!r} {label} takes up to {most}"
            )
        plan.backgrounds += [_as_seen(plan, camera, path) for path in paths]
    row, replaced = len(plan.green_screens), {}
    if component.names:
        on_geoms = looks.OnGeoms(names=component.names)
        replaced = geom_groups(plan.model, plan.visible, label, on_geoms)
    plan.green_screens.append([geom for members in replaced.values() for geom in members])
    spans = {"on": flip(component.probability), "picture": pick(len(paths))}
    inputs = [plan.draw_each(label, cameras, component, spans), wp.array(firsts, dtype=int), row]

    def step(stage: Stage) -> None:
        wp.launch(_choose, stage.green_screens.shape, [*inputs, stage.values, stage.green_screens])

    plan.steps.append(step)


PLANNERS: dict[type, Callable[[Plan, str, Any], None]] = {optics.GreenScreen: _plan_green_screen}
