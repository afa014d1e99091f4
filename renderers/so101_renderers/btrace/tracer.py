"""The ray tracer."""

from so101_renderers.renderer import Renderer
from so101_renderers.visibility import Frame


class BTrace(Renderer):
    """Finds what each pixel sees by tracing a ray. Its cost follows the number of pixels."""

    _traces_meshes = True

    def _find_surfaces(self, frame: Frame, images: int) -> None:
        self._trace(frame, images)
