"""Batch renderers for many small worlds, in Warp. docs/renderer.md shows how to use them."""

from so101_renderers.blink import TableError
from so101_renderers.brast.rasteriser import BRast
from so101_renderers.btrace.tracer import BTrace
from so101_renderers.geometry.shapes import Mesh, Primitive
from so101_renderers.images import Images
from so101_renderers.lenses import LensModel
from so101_renderers.scene import Scene, fovy_lens, pinhole_lens
from so101_renderers.shading.looks import Light, Material

__all__ = [
    "BRast",
    "BTrace",
    "Images",
    "LensModel",
    "Light",
    "Material",
    "Mesh",
    "Primitive",
    "Scene",
    "TableError",
    "fovy_lens",
    "pinhole_lens",
]
