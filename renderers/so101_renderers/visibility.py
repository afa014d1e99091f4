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

# A block covers 16 by 8 pixels, and the 32 threads that move together take 8 by 4 of those. It then
# moves down, to cover a tile in several rounds. Only the first waits for the image's own data.
TILE_WIDTH, _BLOCK_HEIGHT, _ROUNDS = 16, 8, 4
TILE_HEIGHT = _BLOCK_HEIGHT * _ROUNDS
BLOCK = TILE_WIDTH * _BLOCK_HEIGHT
KERNEL_OPTIONS = {"enable_backward": False, "fast_math": True, "default_grid_stride": False}

_DEPTH_BITS = 31  # a positive float32
_LEAST_DEPTH_BITS = 24


@wp.struct
class Divisor:
    """Divides with one multiplication, where a GPU's own division takes twenty instructions."""

    value: int
    factor: wp.uint32
    shift: wp.uint32


@wp.struct
class Frame:
    """One pass over one batch of images."""

    seen: wp.array[wp.uint64]
    first_image: int
    width: int
    height: int
    sides: wp.vec2  # those two again
    tiles: int  # in an image
    by_image: Divisor
    by_row: Divisor
    offset: wp.vec2  # of this pass's sample within each pixel
    triangle_bits: int
    id_bits: int
    optics: Optics


@wp.struct
class Pixel:
    image: int  # counted over all targets
    xy: wp.vec2i
    index: int  # in this batch's flat buffers; -1 once the thread has no pixel left


def _make_divisor(value: int) -> Divisor:
    """The factor is exact for every dividend below 2**31 (Granlund and Montgomery, 1994)."""
    divisor, shift = Divisor(), 31 + (value - 1).bit_length()
    divisor.value, divisor.factor, divisor.shift = value, -(-(2**shift) // value), shift
    return divisor


@wp.func
def _widened(number: int) -> wp.uint64:
    """For a number that is not negative, which saves extending its sign."""
    return wp.uint64(wp.uint32(number))


@wp.func
def _divide(number: int, by: Divisor) -> wp.vec2i:
    """Return the quotient and the remainder."""
    whole = int((_widened(number) * wp.uint64(by.factor)) >> wp.uint64(by.shift))
    return wp.vec2i(whole, number - whole * by.value)


def make_frame(
    scene: Scene, seen: wp.array, first_image: int, images: Images, lens: LensModel
) -> Frame:
    frame = Frame()
    frame.optics = make_optics(lens)
    frame.seen, frame.first_image = seen, first_image
    frame.width, frame.height = images.width, images.height
    frame.sides = wp.vec2(images.width, images.height)
    tiles_across = -(-images.width // TILE_WIDTH)
    frame.tiles = tiles_across * -(-images.height // TILE_HEIGHT)
    frame.by_image, frame.by_row = _make_divisor(frame.tiles), _make_divisor(tiles_across)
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
def first_pixel(frame: Frame, thread: int) -> Pixel:
    tile, lane = quotient(thread, BLOCK), thread & (BLOCK - 1)
    in_batch = _divide(tile, frame.by_image)
    in_image = _divide(in_batch[1], frame.by_row)
    slot, row, column = in_batch[0], in_image[0], in_image[1]
    x = column * TILE_WIDTH + ((lane >> 2) & 8) + (lane & 7)
    y = row * TILE_HEIGHT + ((lane >> 4) & 4) + ((lane >> 3) & 3)
    index = (slot * frame.height + y) * frame.width + x
    inside = x < frame.width and y < frame.height
    return Pixel(frame.first_image + slot, wp.vec2i(x, y), wp.where(inside, index, -1))


@wp.func
def next_pixel(frame: Frame, pixel: Pixel) -> Pixel:
    y, index = pixel.xy[1] + _BLOCK_HEIGHT, pixel.index + _BLOCK_HEIGHT * frame.width
    inside = y < frame.height and (y & (TILE_HEIGHT - 1)) >= _BLOCK_HEIGHT
    return Pixel(pixel.image, wp.vec2i(pixel.xy[0], y), wp.where(inside, index, -1))


@wp.func
def sample_point(frame: Frame, pixel: Pixel) -> wp.vec2:
    return wp.vec2(float(pixel.xy[0]), float(pixel.xy[1])) + frame.offset


@wp.func
def surface_id(frame: Frame, place: int, triangle: int) -> wp.uint64:
    """Never 0, which is nothing. `triangle` counts within the mesh, and is -1 on a primitive."""
    return (_widened(place + 1) << wp.uint64(frame.triangle_bits)) | _widened(triangle + 1)


@wp.func
def with_depth(frame: Frame, depth: float, surface: wp.uint64) -> wp.uint64:
    dropped = frame.id_bits - (64 - _DEPTH_BITS)
    return (_widened(as_int(depth) >> dropped) << wp.uint64(frame.id_bits)) | surface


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
