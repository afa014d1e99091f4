"""The ray tracer."""

import functools
from collections.abc import Sequence

import warp as wp

from so101_renderers import pixels
from so101_renderers.btrace import shortlist
from so101_renderers.btrace.shortlist import Shortlist, hit_listed
from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import hit_world
from so101_renderers.contents import Contents, Hit
from so101_renderers.images import Images
from so101_renderers.intrinsics import FAR
from so101_renderers.renderer import Features, Renderer
from so101_renderers.scene import Scene
from so101_renderers.viewing import Eye, camera_direction, ray_through


@wp.func
def _find_in_tree(
    scene: Contents, tree: TopLevel, listed: Shortlist, eye: Eye,
    image: int, pixel: wp.vec2i, sample: int, at: wp.vec2,
) -> Hit:  # fmt: skip
    return hit_world(scene, tree, eye.world, ray_through(eye, at), FAR, False)


@wp.func
def _find_in_list(
    scene: Contents, tree: TopLevel, listed: Shortlist, eye: Eye,
    image: int, pixel: wp.vec2i, sample: int, at: wp.vec2,
) -> Hit:  # fmt: skip
    return hit_listed(scene, listed, image, pixel, camera_direction(eye, at))


@functools.cache
def _kernel(features: Features, through_tree: bool) -> wp.Kernel:
    return pixels.pixel_kernel(
        features, Shortlist, _find_in_tree if through_tree else _find_in_list
    )


class BTrace(Renderer):
    """Traces a ray for each pixel. It takes the arguments of `Renderer`, and one more.

    Args:
        top_level: Go through each world's top-level tree even when the scene's `max_per_world`
            is small enough for a list, which is faster. The images are the same.
    """

    def __init__(
        self,
        scene: Scene,
        targets: Sequence[Images],
        *,
        shadows: bool = False,
        antialias: int = 1,
        top_level: bool = False,
    ) -> None:
        self._through_tree = top_level or scene.max_per_world > shortlist.MAX_LISTED
        super().__init__(scene, targets, shadows=shadows, antialias=antialias)
        self._shortlist = Shortlist()
        if not self._through_tree:
            with wp.ScopedDevice(scene.device):
                self._shortlist = shortlist.make_shortlist(self._image_count, scene.max_per_world)

    def _needs_tree(self) -> bool:
        return self._through_tree or self._shadows

    def _draw(self, into: Sequence[Images]) -> None:
        contents = self.scene._contents
        if not self._through_tree:
            shortlist.fill_shortlist(contents, self._eyes, self._shortlist)
        for first, images in zip(self._firsts, into, strict=True):
            wp.launch(
                _kernel(self._features(images), self._through_tree),
                pixels.launch_shape(images),
                [contents, self._tree, self._shortlist, self._eyes, first, images._buffers],
                block_dim=pixels.BLOCK,
            )
