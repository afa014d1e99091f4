"""The effects on a finished picture: blur, bloom, colour and grain."""

import math

import warp as wp

from so101_renderers.effects.settings import EffectsRow
from so101_renderers.images import from_word, levels_of, to_bytes
from so101_renderers.intrinsics import load4, load_word, with_w, xyz
from so101_renderers.viewing import SKIPPED, load_eye
from so101_renderers.visibility import BLOCK, KERNEL_OPTIONS, Frame, Pixel, first_pixel, next_pixel

wp.set_module_options(KERNEL_OPTIONS)

_CELLS = 16  # the glow is worked out on a grid of this many squared, whatever the image's size
_TAPS = 4  # squared, in each cell
_SPREAD = 2  # cells


@wp.struct
class Film:
    effects: wp.array[EffectsRow]
    raw: wp.array[wp.uint32]  # what the shader drew, red in the low byte
    bright: wp.array[wp.vec4]
    glow: wp.array[wp.vec4]


def make_film(effects: wp.array, images: int, pixels: int) -> Film:
    """For a batch of at most that many images, and pixels in all."""
    film = Film()
    film.effects, film.raw = effects, wp.zeros(pixels, dtype=wp.uint32)
    film.bright, film.glow = (wp.zeros(images * _CELLS**2, dtype=wp.vec4) for _ in range(2))
    return film


def develop(film: Film, eyes: wp.array, frame: Frame, images: int, rgb: wp.array) -> None:
    for kernel in (_find_bright, _spread):
        wp.launch(kernel, images * _CELLS**2, [film, eyes, frame], block_dim=BLOCK)
    wp.launch(_finish, images * frame.tiles * BLOCK, [film, eyes, frame, rgb], block_dim=BLOCK)


@wp.func
def _blooms(film: Film, eyes: wp.array[wp.vec4], image: int) -> bool:
    return film.effects[image].bloom > 0.0 and load_eye(eyes, image).world != SKIPPED


@wp.kernel
def _find_bright(film: Film, eyes: wp.array[wp.vec4], frame: Frame) -> None:
    cell = wp.tid()
    slot, row, column = cell // (_CELLS * _CELLS), (cell // _CELLS) % _CELLS, cell % _CELLS
    if not _blooms(film, eyes, frame.first_image + slot):
        return
    threshold, total = film.effects[frame.first_image + slot].bloom_threshold, wp.vec3()
    for down in range(_TAPS):
        y = (2 * (row * _TAPS + down) + 1) * frame.height // (2 * _CELLS * _TAPS)
        for across in range(_TAPS):
            x = (2 * (column * _TAPS + across) + 1) * frame.width // (2 * _CELLS * _TAPS)
            colour = from_word(load_word(film.raw, (slot * frame.height + y) * frame.width + x))
            total += colour * wp.max(wp.max(colour) - threshold, 0.0)
    film.bright[cell] = with_w(total / (float(_TAPS * _TAPS) * wp.max(1.0 - threshold, 0.01)), 0.0)


@wp.func
def _cell(grid: wp.array[wp.vec4], slot: int, row: int, column: int) -> wp.vec3:
    last = _CELLS - 1
    at = (slot * _CELLS + wp.clamp(row, 0, last)) * _CELLS + wp.clamp(column, 0, last)
    return xyz(load4(grid, at))


@wp.kernel
def _spread(film: Film, eyes: wp.array[wp.vec4], frame: Frame) -> None:
    cell = wp.tid()
    slot, row, column = cell // (_CELLS * _CELLS), (cell // _CELLS) % _CELLS, cell % _CELLS
    if not _blooms(film, eyes, frame.first_image + slot):
        return
    total = wp.vec3()
    for i in range(wp.static(2 * _SPREAD + 1)):
        for j in range(wp.static(2 * _SPREAD + 1)):
            ways = wp.static(float(math.comb(2 * _SPREAD, i) * math.comb(2 * _SPREAD, j)))
            total += ways * _cell(film.bright, slot, row + i - _SPREAD, column + j - _SPREAD)
    film.glow[cell] = with_w(total / wp.static(16.0**_SPREAD), 0.0)


@wp.func
def _glow_at(film: Film, frame: Frame, pixel: Pixel) -> wp.vec3:
    slot = pixel.image - frame.first_image
    x = (float(pixel.xy[0]) + 0.5) * float(_CELLS) / float(frame.width) - 0.5
    y = (float(pixel.xy[1]) + 0.5) * float(_CELLS) / float(frame.height) - 0.5
    column, row = int(wp.floor(x)), int(wp.floor(y))
    glow, across = film.glow, x - wp.floor(x)
    upper = wp.lerp(_cell(glow, slot, row, column), _cell(glow, slot, row, column + 1), across)
    lower = wp.lerp(
        _cell(glow, slot, row + 1, column), _cell(glow, slot, row + 1, column + 1), across
    )
    return wp.lerp(upper, lower, y - wp.floor(y))


@wp.func
def _gaussian(film: Film, frame: Frame, pixel: Pixel, sigma: float, radius: int) -> wp.vec3:
    """Average the pixels within `radius` that lie inside the image."""
    total, weights, falloff = wp.vec3(), float(0.0), -0.5 / (sigma * sigma)
    for down in range(-radius, radius + 1):
        for across in range(-radius, radius + 1):
            x, y = wp.uint32(pixel.xy[0] + across), wp.uint32(pixel.xy[1] + down)  # -1 is huge
            inside = x < wp.uint32(frame.width) and y < wp.uint32(frame.height)
            weight = wp.where(inside, wp.exp(falloff * float(across * across + down * down)), 0.0)
            apart = wp.where(inside, down * frame.width + across, 0)
            total += weight * levels_of(load_word(film.raw, pixel.index + apart))
            weights += weight
    return total / (255.0 * weights)


@wp.func
def _blurred(film: Film, frame: Frame, pixel: Pixel, sigma: float) -> wp.vec3:
    radius = int(2.5 * sigma + 0.49)
    if radius == 0:
        return from_word(load_word(film.raw, pixel.index))
    if radius == 1:  # the usual one, whose loops the compiler can then unroll
        return _gaussian(film, frame, pixel, sigma, 1)
    return _gaussian(film, frame, pixel, sigma, radius)


@wp.func
def _grain(seed: int, pixel: int) -> wp.vec3:
    """Of deviation 1. The difference of two uniform bytes is bell-shaped enough, and cheap."""
    state = wp.rand_init(seed, pixel)
    first = from_word(wp.randu(state))
    return (first - from_word(wp.randu(state))) * wp.static(math.sqrt(6.0))


@wp.kernel
def _finish(film: Film, eyes: wp.array[wp.vec4], frame: Frame, rgb: wp.array[wp.vec3ub]) -> None:
    pixel = first_pixel(frame, wp.tid())
    row, skipped = film.effects[pixel.image], load_eye(eyes, pixel.image).world == SKIPPED
    while pixel.index >= 0 and not skipped:
        colour = _blurred(film, frame, pixel, row.blur_px)
        if row.bloom > 0.0:
            # Screened, so that a bright surface glows without burning out.
            glow = wp.min(row.bloom * _glow_at(film, frame, pixel), wp.vec3(1.0))
            colour += wp.cw_mul(glow, wp.vec3(1.0) - colour)
        colour = row.colour_matrix @ colour + row.colour_shift
        if row.grain > 0.0:
            colour += row.grain * _grain(row.seed, pixel.xy[1] * frame.width + pixel.xy[0])
        rgb[pixel.index] = to_bytes(wp.min(wp.max(colour, wp.vec3(0.0)), wp.vec3(1.0)))
        pixel = next_pixel(frame, pixel)
