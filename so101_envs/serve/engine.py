"""Batches of any size, for many threads. One renders while the others copy out and send."""

import contextlib
import dataclasses
import hashlib
import queue
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs._support import graphs, runtime
from so101_envs.randomization.collection import Randomization, to_text
from so101_envs.rendering.model_renderer import QposRenderer
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.scene import naming

wp.set_module_options({"enable_backward": False})

_KEPT_RENDERERS = 6
_TRANSFERS = 4
_SCENE_FIELDS = (
    "body_pos geom_size geom_pos geom_rgba mat_rgba mesh_facenum cam_pos cam_quat cam_fovy"
)
_CHUNK_PIXELS = {"cuda": 2**23, "cpu": 2**17}
_MOST_CHUNK_WORLDS = 1024


@dataclass(frozen=True)
class ImageRequest:
    """A request, but for its entries."""

    cameras: tuple[str, ...]
    size: tuple[int, int]
    modalities: tuple[str, ...] = ("rgb",)
    alpha: bool = False
    track: tuple[str, ...] = ()


class WrongRandomizationError(Exception):
    """The request names a randomization that is not the present one."""


class AbandonedError(Exception):
    """The call has expired or been cancelled, so its work was left undone."""


def _check_wanted(is_wanted: Callable[[], bool]) -> None:
    if not is_wanted():
        raise AbandonedError("the call has expired or been cancelled")


@wp.kernel
def _add_alpha(
    rgb: wp.array4d[wp.uint8], segments: wp.array4d[int], rgba: wp.array4d[wp.uint8]
) -> None:
    world, y, x = wp.tid()
    for channel in range(3):
        rgba[world, y, x, channel] = rgb[world, y, x, channel]
    rgba[world, y, x, 3] = wp.uint8(wp.where(segments[world, y, x, 0] >= 0, 255, 0))


class _ChunkRenderer:
    """Draws one kind of order, a chunk of entries at a time, by replaying a graph."""

    def __init__(
        self, model: mujoco.MjModel, render_config: RenderConfig, request: ImageRequest, worlds: int
    ) -> None:
        drawn = dict.fromkeys([*request.modalities, *(["segmentation"] if request.alpha else [])])
        cameras = dict.fromkeys(request.cameras, request.size)
        render_config = dataclasses.replace(
            render_config, cameras=cameras, modalities=[*drawn], track=request.track
        )
        self.qpos_renderer = qpos_renderer = QposRenderer(model, worlds, render_config, None)
        self.worlds, self._due = worlds, wp.zeros(worlds, dtype=bool)
        images, kinds = qpos_renderer.scene_renderer.buffers.arrays, [*request.modalities]
        kinds += ["tracks"] if request.track else []
        self.arrays = {f"{c}_{kind}": images[f"{c}_{kind}"] for c in cameras for kind in kinds}
        with_alpha = cameras if request.alpha else {}
        for camera in with_alpha:
            self.arrays[f"{camera}_rgb"] = wp.zeros((worlds, *request.size, 4), dtype=wp.uint8)

        def launches() -> None:
            qpos_renderer.draw(self._due)
            for camera in with_alpha:
                inputs = [images[f"{camera}_{kind}"] for kind in ("rgb", "segmentation")]
                wp.launch(
                    _add_alpha, (worlds, *request.size), [*inputs, self.arrays[f"{camera}_rgb"]]
                )

        qpos_renderer.qpos.assign(np.tile(model.qpos0, (worlds, 1)))
        launches()  # compiles the kernels, outside the graph
        self._replay = graphs.capture(launches, wp.get_device())

    def draw(self, qpos: np.ndarray, keys: np.ndarray) -> None:
        qpos_renderer, count = self.qpos_renderer, len(keys)
        if qpos.size:
            qpos_renderer.qpos[:count].assign(qpos)
        qpos_renderer.seed_state.key[:count].assign(keys)
        self._due.assign(np.arange(self.worlds) < count)
        self._replay()


class _HostTransfer:
    """Carries one batch from the device to the host, on a stream of its own."""

    def __init__(self, device: wp.Device) -> None:
        self._device, self.stream = device, wp.Stream(device) if device.is_cuda else None
        self._grow(1)

    def _grow(self, size: int) -> None:
        self._staged = self._host = wp.empty(size, dtype=wp.uint8, device=self._device)
        if self.stream:
            self._host = wp.empty(size, dtype=wp.uint8, device="cpu", pinned=True)
        self._bytes = self._host.numpy()

    def fill(
        self,
        chunk_renderer: _ChunkRenderer,
        qpos: np.ndarray,
        keys: np.ndarray,
        is_wanted: Callable[[], bool],
    ) -> dict[str, np.ndarray]:
        """Queue the work. The arrays are ready once `stream` is done."""
        count, size, places = len(keys), 0, {}
        for name, array in chunk_renderer.arrays.items():
            places[name] = size
            size += -(-count * array.strides[0] // 16) * 16
        if size > len(self._host):
            self._grow(size)
        for first in range(0, count, chunk_renderer.worlds):
            _check_wanted(is_wanted)
            chunk = slice(first, first + chunk_renderer.worlds)
            chunk_renderer.draw(qpos[chunk], keys[chunk])
            for name, array in chunk_renderer.arrays.items():
                row, rows = array.strides[0], len(keys[chunk])
                source = wp.array(
                    ptr=array.ptr, shape=rows * row, dtype=wp.uint8, device=array.device
                )
                wp.copy(self._staged, source, dest_offset=places[name] + first * row)
        if self.stream:
            self.stream.wait_stream(self._device.stream)
            wp.copy(self._host, self._staged, count=size, stream=self.stream)
        return {
            name: np.ndarray(
                (count, *array.shape[1:]), wp.dtype_to_numpy(array.dtype), self._bytes, places[name]
            )
            for name, array in chunk_renderer.arrays.items()
        }


def _scene_id(model: mujoco.MjModel, render_config: RenderConfig) -> str:
    options = (
        render_config.renderer,
        render_config.shadows,
        render_config.antialias,
        render_config.opaque,
    )
    digest = hashlib.sha256(repr(options).encode() + model.names)
    for name in _SCENE_FIELDS.split():  # rounded, since two machines may compile it a bit apart
        digest.update(np.rint(1e4 * getattr(model, name)).astype(np.int64).tobytes())
    for camera in np.flatnonzero(model.cam_sensorsize[:, 0]):
        focal_and_centre = model.cam_intrinsic[camera] / np.tile(model.cam_sensorsize[camera], 2)
        lens = [*focal_and_centre, *model.cam_distortion[camera], model.cam_projection[camera]]
        digest.update(np.rint(1e4 * np.array(lens)).astype(np.int64).tobytes())
    return digest.hexdigest()[:16]


class Engine:
    """`render_config` has the options and the first randomization. Its cameras are not used."""

    def __init__(self, model: mujoco.MjModel, render_config: RenderConfig, device: Any) -> None:
        self.model, self._render_config, self._device = model, render_config, wp.get_device(device)
        self.cameras = naming.camera_names(model)
        if not self.cameras:
            raise ValueError("the scene has no named camera; add one, or pass --camera")
        self._scene_id = _scene_id(model, render_config)
        self._lock = threading.Lock()
        self._chunk_renderers: OrderedDict[ImageRequest, _ChunkRenderer] = OrderedDict()
        self._transfers: queue.LifoQueue[_HostTransfer] = queue.LifoQueue()
        for _ in range(_TRANSFERS):
            self._transfers.put(_HostTransfer(self._device))
        self.update(render_config.randomization)

    def update(
        self, randomization: Randomization, is_wanted: Callable[[], bool] = lambda: True
    ) -> str:
        """Try it, and only then adopt it. Returns its id."""
        render_config = dataclasses.replace(self._render_config, randomization=randomization)
        text = to_text(randomization)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        with self._lock, runtime.LOCK, wp.ScopedDevice(self._device):
            _check_wanted(is_wanted)
            trial = _ChunkRenderer(
                self.model, render_config, ImageRequest(tuple(self.cameras), (8, 8)), 1
            )
            if randomization != self._render_config.randomization:
                self._chunk_renderers.clear()
            self._render_config, self._id = render_config, digest
            self.description = {
                "segment_names": trial.qpos_renderer.scene_renderer.segment_names,
                "randomization_toml": text,
                "randomization_id": digest,
            }
        return digest

    @contextlib.contextmanager
    def render(
        self,
        request: ImageRequest,
        qpos: np.ndarray,
        keys: np.ndarray,
        randomization_id: str = "",
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> Iterator[tuple[dict[str, np.ndarray], dict[str, str]]]:
        """The arrays, which last until the block ends, and the ids of what they show.

        `is_wanted` is asked before each chunk, and a no raises AbandonedError.
        """
        transfer = self._transfers.get()
        try:
            with self._lock, runtime.LOCK, wp.ScopedDevice(self._device):
                _check_wanted(is_wanted)
                if randomization_id not in ("", present := self._id):
                    raise WrongRandomizationError(
                        f"the server's randomization is {present}, not {randomization_id}"
                    )
                arrays = transfer.fill(self.chunk_renderer(request), qpos, keys, is_wanted)
            if transfer.stream:
                wp.synchronize_stream(transfer.stream)
            yield arrays, {"randomization_id": present, "scene_id": self._scene_id}
        finally:
            self._transfers.put(transfer)

    def chunk_renderer(self, request: ImageRequest) -> _ChunkRenderer:
        if request not in self._chunk_renderers:
            pixels = len(request.cameras) * request.size[0] * request.size[1]
            budget = _CHUNK_PIXELS["cuda" if self._device.is_cuda else "cpu"]
            worlds = min(max(budget // pixels, 1), _MOST_CHUNK_WORLDS)
            self._chunk_renderers[request] = _ChunkRenderer(
                self.model, self._render_config, request, worlds
            )
            if len(self._chunk_renderers) > _KEPT_RENDERERS:
                self._chunk_renderers.popitem(last=False)
        self._chunk_renderers.move_to_end(request)
        return self._chunk_renderers[request]
