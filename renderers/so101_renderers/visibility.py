"""The buffer in which a renderer leaves what each pixel sees, for the shader to colour.

A pixel is one uint64: depth in the high bits, then the instance's place within its world, then
the triangle's within its mesh. So the nearer of two is the smaller, and an atomic min picks it.
"""

import warp as wp

from so101_renderers.contents import Contents, Hit
from so101_renderers.images import Images
from so101_renderers.intrinsics import FAR, as_float, as_int, quotient
from so101_renderers.lenses import LensModel, Optics, make_optics
from so101_renderers.scene import Scene

# A block is a tile of 16 by 8 pixels, and the 32 threads that move together take 8 by 4 of it.
TILE_WIDTH, TILE_HEIGHT = 16, 8
BLOCK = TILE_WIDTH * TILE_HEIGHT
KERNEL_OPTIONS = {"enable_backward": False, "fast_math": True, "default_grid_stride": False}

_DEPTH_BITS = 31  # a positive float32
_LEAST_DEPTH_BITS = 24


@wp.struct
class Frame:
    """One pass over one batch of images."""

    seen: wp.array[wp.uint64]
    first_image: int
    width: int
    height: int
    tiles_across: int
    tiles: int  # in an image
    offset: wp.vec2  # of this pass's sample within each pixel
    triangle_bits: int
    id_bits: int
    optics: Optics


@wp.struct
class Pixel:
    image: int  # counted over all targets
    xy: wp.vec2i
    index: int  # in this batch's flat buffers; -1 beyond the image's edge


def make_frame(
    scene: Scene, seen: wp.array, first_image: int, images: Images, lens: LensModel
) -> Frame:
    frame = Frame()
    frame.optics = make_optics(lens)
    frame.seen, frame.first_image = seen, first_image
    frame.width, frame.height = images.width, images.height
    frame.tiles_across = -(-images.width // TILE_WIDTH)
    frame.tiles = frame.tiles_across * -(-images.height // TILE_HEIGHT)
    frame.triangle_bits = scene.most_triangles.bit_length()
    wanted = frame.triangle_bits + scene.max_per_world.bit_length()
    if wanted > 64 - _LEAST_DEPTH_BITS:
        raise ValueError(
            f"{scene.max_per_world} instances in a world, with a mesh of {scene.most_triangles} "
            "triangles, are too many to number; lower max_per_world or split the mesh"
        )
    frame.id_bits = max(wanted, 64 - _DEPTH_BITS)
    return frame


@wp.func
def pixel_of(frame: Frame, thread: int) -> Pixel:
    tile, lane = quotient(thread, BLOCK), thread & (BLOCK - 1)
    slot = quotient(tile, frame.tiles)
    row = quotient(tile - slot * frame.tiles, frame.tiles_across)
    column = tile - slot * frame.tiles - row * frame.tiles_across
    x = column * TILE_WIDTH + ((lane >> 2) & 8) + (lane & 7)
    y = row * TILE_HEIGHT + ((lane >> 4) & 4) + ((lane >> 3) & 3)
    index = (slot * frame.height + y) * frame.width + x
    inside = x < frame.width and y < frame.height
    return Pixel(frame.first_image + slot, wp.vec2i(x, y), wp.where(inside, index, -1))


@wp.func
def sample_point(frame: Frame, pixel: Pixel) -> wp.vec2:
    return wp.vec2(float(pixel.xy[0]), float(pixel.xy[1])) + frame.offset


@wp.func
def surface_id(frame: Frame, place: int, triangle: int) -> wp.uint64:
    """Never 0, which is nothing. `triangle` counts within the mesh, and is -1 on a primitive."""
    return (wp.uint64(place + 1) << wp.uint64(frame.triangle_bits)) | wp.uint64(triangle + 1)


@wp.func
def with_depth(frame: Frame, depth: float, surface: wp.uint64) -> wp.uint64:
    dropped = frame.id_bits - (64 - _DEPTH_BITS)
    return (wp.uint64(as_int(depth) >> dropped) << wp.uint64(frame.id_bits)) | surface


@wp.func
def depth_of(frame: Frame, packed: wp.uint64) -> float:
    return as_float(int(packed >> wp.uint64(frame.id_bits)) << (frame.id_bits - (64 - _DEPTH_BITS)))


@wp.func
def pack_hit(scene: Contents, frame: Frame, first_row: int, hit: Hit) -> wp.uint64:
    if hit.row < 0:
        return with_depth(frame, FAR, wp.uint64(0))
    triangle = int(hit.triangle)
    if triangle >= 0:
        triangle -= scene.library.shapes[scene.instances.shape[hit.row]].first_triangle
    return with_depth(frame, hit.t, surface_id(frame, hit.row - first_row, triangle))


@wp.func
def unpack_hit(scene: Contents, frame: Frame, first_row: int, packed: wp.uint64) -> Hit:
    depth = packed >> wp.uint64(frame.id_bits)
    surface = packed - (depth << wp.uint64(frame.id_bits))
    if surface == wp.uint64(0):
        return Hit(FAR, -1, -1)
    place = surface >> wp.uint64(frame.triangle_bits)
    row = first_row + int(place) - 1
    triangle = int(surface - (place << wp.uint64(frame.triangle_bits))) - 1
    if triangle >= 0:
        triangle += scene.library.shapes[scene.instances.shape[row]].first_triangle
    return Hit(depth_of(frame, packed), row, triangle)
