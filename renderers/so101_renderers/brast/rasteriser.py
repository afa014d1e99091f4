"""The rasteriser."""

import warp as wp

from so101_renderers.brast import triangles
from so101_renderers.brast.candidates import make_faces
from so101_renderers.brast.culling import LANES, find_visible_meshes, make_visible_meshes
from so101_renderers.renderer import Renderer
from so101_renderers.visibility import Frame

_BLOCK = 128
_BLOCKS_PER_SM = 64
_LEAST_QUEUED, _PIXELS_PER_QUEUED = 2048, 8  # for each image
_MOST_QUEUED = 2**26
_ROOMY_VISIBLE = 2**21


def squares_queued(pixels: int) -> int:
    """Return the room in the queue for an image of this many pixels."""
    return max(_LEAST_QUEUED, pixels // _PIXELS_PER_QUEUED)


class BRast(Renderer):
    """Finds what each pixel sees by rasterising meshes. Its cost follows their triangles.

    Analytic shapes stay exact: one ray for each pixel finds them, in place of clearing the buffer.
    """

    _traces_meshes = False

    def _allocate(self) -> None:
        scene, images = self.scene, max(target.count for target in self.targets)
        # Every image could see a whole world. Where that is too much to reserve, allow for four
        # times an even spread; `Scene.check` raises if a frame needs more.
        even = len(scene.instances.world) * -(-images // scene.worlds)
        capacity = min(images * scene.max_per_world, max(_ROOMY_VISIBLE, 4 * even))
        self._visible = make_visible_meshes(len(scene.contents.library.shapes), capacity)
        self._faces = make_faces(scene.contents.library)
        self._queue = queue = triangles.Queue()
        wanted = (t.count * squares_queued(t.height * t.width) for t in self.targets)
        queued = min(max(64 * _LEAST_QUEUED, *wanted), _MOST_QUEUED)
        queue.squares, queue.count = wp.empty(queued, dtype=wp.vec4i), wp.zeros(1, dtype=int)
        self._threads = _BLOCK * (
            _BLOCKS_PER_SM * scene.device.sm_count if scene.device.is_cuda else 1
        )

    def _find_surfaces(self, frame: Frame, images: int) -> None:
        contents, threads = self.scene.contents, self._threads
        self._trace(frame, images)
        find_visible_meshes(contents, self._eyes, frame, images, self._visible)
        self._queue.count.zero_()
        shared = [self._faces, frame, self._visible]
        inputs = [contents.library, *shared, threads // LANES, self._queue]
        wp.launch(triangles.fill_triangles, threads, inputs, block_dim=_BLOCK)
        inputs = [*shared, threads // triangles.SHARERS, self._queue]
        wp.launch(triangles.fill_squares, threads, inputs, block_dim=_BLOCK)
