"""The renderers by name, and the choice that `renderer="auto"` makes between them."""

from collections.abc import Callable, Sequence

from so101_renderers import BRast, BTrace
from so101_renderers.renderer import Renderer

RENDERERS: dict[str, Callable[..., Renderer]] = {"btrace": BTrace, "brast": BRast}

# At this many triangles for each pixel, the two take about equally long (docs/benchmarks.md).
_BREAK_EVEN = 30


def faster_renderer(triangles: int, pixels: Sequence[int]) -> str:
    """Name the faster renderer. brast's cost follows the triangles, and btrace's the pixels.

    The device and the number of worlds play no part, so a world looks the same in any batch.

    Args:
        triangles: How many one world has, after its meshes are simplified.
        pixels: How many each pinhole camera has. Both renderers trace rays for other lenses.
    """
    return "brast" if triangles * len(pixels) < _BREAK_EVEN * sum(pixels) else "btrace"
