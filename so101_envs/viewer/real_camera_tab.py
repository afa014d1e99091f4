"""Does my camera match the real one?"""

import contextlib
import dataclasses
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from so101_envs._support.files import unused_path
from so101_envs.camera import POSE_TAG, Camera, crop_edges
from so101_envs.rendering.model_renderer import QposRenderer
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.scene.build import Scene
from so101_envs.scene.naming import camera_names
from so101_envs.viewer.probe import Snapshot
from so101_envs.viewer.slider import Slider
from so101_envs.viewer.widgets import BAD, GOOD, fixed_height, paragraph
from so101_renderers.randomize.pictures import read_picture

_SIDE = 480
_HELP = "Choose a photograph, put the arm in its pose, and slide until the two agree."
# viser would announce a success as soon as any bytes have arrived.
_NO_UPLOAD_NOTICE = """<style>
.mantine-Notification-root:has(.tabler-icon-check, .mantine-Progress-root) { display: none; }
</style>"""


@dataclasses.dataclass(frozen=True)
class _Photo:
    pixels: np.ndarray
    joints: np.ndarray | None = None  # the arm's pose in it, if that is known


def _tags(source: Any) -> tuple[str | None, np.ndarray | None]:
    """Give the camera and the pose that `match` has noted in a picture, if it has."""
    with Image.open(source) as picture, contextlib.suppress(KeyError, TypeError, ValueError):
        tags = json.loads(picture.info[POSE_TAG])
        return tags["camera"], np.asarray_chkfinite(tags["joints_rad"], float).reshape(6)
    return None, None


class RealCameraTab:
    """`press` makes a button whose action runs in the stepping thread.

    Each camera keeps its own alignment and photograph. One that has no photograph yet takes the
    one on show. One of `cameras` that has intrinsics keeps them, and its crop.
    """

    def __init__(self, gui: Any, scene: Scene, cameras: Sequence[str | Camera], press: Any) -> None:
        self._calibrated = {c.name: c for c in cameras if isinstance(c, Camera) and c.intrinsics}
        self._model, self._drawn = scene.model, object()
        self._base_m = np.array([0.0, 0.0, -scene.desk.table_height_m])
        self._photo: _Photo | None = None
        self._qpos_renderer: QposRenderer | None = None
        self._help = gui.add_html(_NO_UPLOAD_NOTICE + paragraph(_HELP))
        upload = gui.add_upload_button("Choose a photograph", mime_type="image/*")
        upload.on_upload(press(lambda: self._take_upload(upload.value)))
        self._picture = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="jpeg", visible=False)
        self._name = gui.add_dropdown("Camera", camera_names(scene.model))
        self._blend = Slider(gui, "Simulation", 0.0, 1.0, 0.01, hint="0 is the photograph alone")
        self._blend.value = 0.5
        hint = "from where it is now, in its body's frame"
        self._shift = [Slider(gui, f"{axis}, mm", -500.0, 500.0, 0.5, hint) for axis in "xyz"]
        self._turn = [
            Slider(gui, f"{axis}, deg", -180.0, 180.0, 0.1) for axis in ("Pan", "Tilt", "Roll")
        ]
        self._fovy = Slider(gui, "Vertical view, deg", 5.0, 170.0, 0.1)
        self._message = gui.add_html("")  # above the button, so that it is in view when that is
        gui.add_button("Save camera").on_click(press(self._save))
        self._chosen, self._error = "", ""
        self._set_aside: dict[str, tuple[list[float], _Photo | None]] = {}
        self._saved: dict[str, tuple[Camera, Path]] = {}

    def load(self, source: Any) -> None:
        """From a path or a file. Raises ValueError if it is not a picture.

        A frame from `match` goes to its own camera, and brings the arm's pose.
        """
        pixels, (name, joints) = read_picture(source, _SIDE), _tags(source)
        if name in camera_names(self._model):
            self._name.value = name
            self._switch_to(name)
        self._photo, self._qpos_renderer, self._error = _Photo(pixels, joints), None, ""

    def _take_upload(self, file: Any) -> None:
        try:
            self.load(io.BytesIO(file.content))
            said = paragraph(_HELP)
        except ValueError:
            said = paragraph(f"{file.name} is not a picture that can be read.", BAD)
        self._help.content = _NO_UPLOAD_NOTICE + said

    def _origin(self) -> np.ndarray:
        """Give the point from which a `Camera` is placed. In the world, that is the arm's base."""
        return self._base_m * (self._model.camera(self._chosen).bodyid[0] == 0)

    def camera(self) -> Camera:
        start = self._model.camera(self._chosen)
        turn = Rotation.from_euler("YXZ", [slider.value for slider in self._turn], degrees=True)
        quat = (Rotation.from_quat(start.quat, scalar_first=True) * turn).as_quat(scalar_first=True)
        pos = start.pos - self._origin() + np.array([each.value for each in self._shift]) / 1000
        if given := self._calibrated.get(self._chosen):
            return dataclasses.replace(given, pos=pos.tolist(), quat=quat.tolist(), look_at=None)
        body, fovy = self._model.body(start.bodyid[0]).name, self._fovy.value
        return Camera(self._chosen, pos.tolist(), quat=quat.tolist(), body=body, fovy_deg=fovy)

    @property
    def _sliders(self) -> tuple[Slider, ...]:
        return *self._shift, *self._turn, self._fovy

    def _save(self) -> None:
        if any(slider.refusal for slider in self._sliders):
            return
        for slider in self._sliders:
            slider.finish_typing()
        stem = "".join(c if c.isalnum() else "_" for c in self._chosen)
        path = unused_path(Path(f"{stem}.toml").absolute())
        camera = self.camera()
        try:
            camera.save(path)
            self._saved[self._chosen], self._error = (camera, path), ""
        except OSError as error:
            self._error = f"Cannot write {path}: {error.strerror}"

    def _switch_to(self, name: str) -> None:
        sliders = self._sliders
        if self._chosen:
            self._set_aside[self._chosen] = ([slider.value for slider in sliders], self._photo)
        values, photo = self._set_aside.get(name) or (
            [*[0.0] * 6, round(float(self._model.camera(name).fovy[0]), 2)],
            self._photo,
        )
        for slider, value in zip(sliders, values, strict=True):
            slider.value = value
        self._fovy.set_visible(name not in self._calibrated)
        self._chosen, self._qpos_renderer, self._error = name, None, ""
        self._photo = photo or self._photo

    def _status(self) -> str:
        if refusals := [slider.refusal for slider in self._sliders if slider.refusal]:
            return paragraph(f"{refusals[0]} Until then, nothing can be saved.", BAD)
        if self._error or self._chosen not in self._saved:
            return paragraph(self._error, BAD)
        camera, path = self._saved[self._chosen]
        if camera == self.camera():
            return paragraph(f"Saved {path}, which cameras= takes.", GOOD)
        return paragraph(f"These changes are not in {path.name}, and are not saved.", "inherit")

    def show(self, now: Snapshot, device: Any) -> None:
        if self._name.value != self._chosen:
            self._switch_to(self._name.value)
        self._message.content = fixed_height(self._status(), "3.2em")
        if not self._photo:
            return
        camera, qpos = self.camera(), now.state.qpos.copy()
        if self._photo.joints is not None:
            qpos[0, :6] = self._photo.joints
        wanted = (camera, self._blend.value, qpos.tobytes())
        if self._qpos_renderer and wanted == self._drawn:
            return
        photo = Image.fromarray(self._photo.pixels)
        if lens := camera.intrinsics:
            photo = photo.crop(crop_edges(camera, (lens.height, lens.width), photo.size[::-1]))
        if self._qpos_renderer is None:
            render_config = RenderConfig(cameras={camera.name: photo.size[::-1]}, opaque=True)
            self._qpos_renderer = QposRenderer(self._model, 1, render_config, device)
        scene_renderer, self._drawn = self._qpos_renderer.scene_renderer, wanted
        fovy_deg = None if camera.intrinsics else camera.fovy_deg
        scene_renderer.move_camera(self._origin() + camera.pos, np.array(camera.quat), fovy_deg)
        self._qpos_renderer.qpos.assign(qpos)
        self._qpos_renderer.draw()
        ours = Image.fromarray(scene_renderer.buffers.arrays[f"{camera.name}_rgb"].numpy()[0])
        self._picture.image = np.asarray(Image.blend(photo, ours, self._blend.value))
        self._picture.visible = True
