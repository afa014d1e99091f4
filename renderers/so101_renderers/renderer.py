"""What every renderer does before it finds the surfaces."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import warp as wp

from so101_renderers import viewing
from so101_renderers.btrace.top_level import TopLevel, build_top_level, make_top_level
from so101_renderers.images import Images
from so101_renderers.scene import Scene

MAX_ANTIALIAS = 4


@dataclass(frozen=True)
class Features:
    """What a kernel is compiled for. What is not in here is not in the kernel."""

    rgb: bool
    depth: bool
    segmentation: bool
    normals: bool
    textured: bool
    shadows: bool
    antialias: int


class Renderer(abc.ABC):
    """Draws a scene's views into batches of images.

    Args:
        scene: What to draw.
        targets: What a view's `target` indexes.
        shadows: Trace a ray to every light that casts them.
        antialias: Average this many samples, squared, for each pixel of "rgb".
    """

    def __init__(
        self, scene: Scene, targets: Sequence[Images], *, shadows: bool = False, antialias: int = 1
    ) -> None:
        if antialias not in range(1, MAX_ANTIALIAS + 1):
            raise ValueError(f"antialias must be from 1 to {MAX_ANTIALIAS}, not {antialias!r}")
        if not targets or any(images.device != scene.device for images in targets):
            raise ValueError(f"targets must be one or more Images on the scene's {scene.device}")
        self.scene, self.targets = scene, tuple(targets)
        self._shadows, self._antialias = bool(shadows), antialias
        *self._firsts, self._image_count = np.cumsum([0, *(t.count for t in targets)]).tolist()
        layout = [
            (f, t.count, t.width, t.height) for f, t in zip(self._firsts, targets, strict=True)
        ]
        with wp.ScopedDevice(scene.device):
            self._layout = wp.array(layout, dtype=wp.vec4i)
            self._eyes = wp.zeros(viewing.EYE_QUADS * self._image_count, dtype=wp.vec4)
            self._tree = make_top_level(scene) if self._needs_tree() else TopLevel()

    def render(self, worlds: wp.array | None = None, into: Sequence[Images] | None = None) -> None:
        """Draw every view. It can be captured in a graph, once it has run outside one.

        Args:
            worlds: A Warp array of a bool for each world. The others' images keep their pixels.
            into: Batches of the same sizes as `targets`, to draw into instead.
        """
        scene, into = self.scene, self.targets if into is None else into
        if [_size(images) for images in into] != [_size(images) for images in self.targets]:
            raise ValueError("into must match the targets in count, height, width and device")
        if worlds is not None and worlds.shape != (scene.worlds,):
            raise ValueError(f"worlds must have shape ({scene.worlds},), not {worlds.shape}")
        with wp.ScopedDevice(scene.device):
            scene.sort()
            if self._needs_tree():
                build_top_level(scene, self._tree)
            wp.launch(viewing.clear_eyes, self._image_count, [self._eyes])
            inputs = [scene.views, scene.instances.rows.offsets, self._layout, worlds, self._eyes]
            wp.launch(viewing.aim_eyes, len(scene.views.world), inputs)
            self._draw(into)
        if not scene.device.is_capturing:
            scene.check()

    def _needs_tree(self) -> bool:
        return self._shadows

    def _features(self, images: Images) -> Features:
        rgb, depth, segmentation, normals = (
            name in images.modalities for name in ("rgb", "depth", "segmentation", "normals")
        )
        textured = rgb and len(self.scene._contents.textures.images) > 0
        antialias = self._antialias if rgb else 1
        return Features(
            rgb, depth, segmentation, normals, textured, rgb and self._shadows, antialias
        )

    @abc.abstractmethod
    def _draw(self, into: Sequence[Images]) -> None:
        """Fill the images, given sorted tables, the eyes, and the tree if it was asked for."""


def _size(images: Images) -> tuple[object, ...]:
    return images.count, images.height, images.width, images.device
