"""Images with their mipmaps in one array, and filtered look-ups in them."""

from collections.abc import Collection, Sequence

import numpy as np
import warp as wp

from so101_renderers.images import from_word
from so101_renderers.intrinsics import load_word

_BYTE_PLACES = np.array([1, 256, 65536], np.uint32)
_TILED, _CUBE, _UNTILED = range(3)


@wp.struct
class Atlas:
    images: wp.array[wp.vec3i]  # first level, number of levels, and one of the three kinds
    levels: wp.array[wp.vec3i]  # first texel, width, height (of one face)
    texels: wp.array[wp.uint32]  # red in the low byte


def make_atlas(images: Sequence[np.ndarray], untiled: Collection[int] = ()) -> Atlas:
    """From uint8 images: (H, W, 3), or cube maps (6, S, S, 3) in OpenGL's order of faces."""
    infos, texels, used = [], [np.zeros(0, np.uint32)], 0
    levels: list[tuple[int, int, int]] = []
    for index, given in enumerate(images):
        image = np.asarray(given)
        is_cube = image.ndim == 4 and image.shape[0] == 6 and image.shape[1] == image.shape[2]
        is_image = (is_cube or image.ndim == 3) and image.shape[-1] == 3 and image.size > 0
        if image.dtype != np.uint8 or not is_image:
            raise ValueError(
                "a texture or background must be uint8 of shape (H, W, 3), or (6, S, S, 3) for a "
                f"cube map, not {image.dtype} of shape {image.shape}"
            )
        chain = _mipmaps(image if is_cube else image[None])
        flat = _UNTILED if index in untiled else _TILED
        infos.append((len(levels), len(chain), _CUBE if is_cube else flat))
        for level in chain:
            levels.append((used, level.shape[2], level.shape[1]))
            texels.append(np.rint(level).astype(np.uint32).reshape(-1, 3) @ _BYTE_PLACES)
            used += len(texels[-1])
    atlas = Atlas()
    atlas.images = wp.array(np.array(infos, np.int32).reshape(-1, 3), dtype=wp.vec3i)
    atlas.levels = wp.array(np.array(levels, np.int32).reshape(-1, 3), dtype=wp.vec3i)
    atlas.texels = wp.array(np.concatenate(texels), dtype=wp.uint32)
    return atlas


def _mipmaps(faces: np.ndarray) -> list[np.ndarray]:
    chain = [faces.astype(np.float32)]
    while max(chain[-1].shape[1:3]) > 1:
        chain.append(_halve(_halve(chain[-1], 1), 2))
    return chain


def _halve(image: np.ndarray, axis: int) -> np.ndarray:
    size = image.shape[axis]
    starts = np.arange(max(size // 2, 1)) * size // max(size // 2, 1)
    counts = np.diff(starts, append=size).reshape([-1 if a == axis else 1 for a in range(4)])
    return np.add.reduceat(image, starts, axis=axis) / counts


@wp.func
def _texel(atlas: Atlas, index: int) -> wp.vec3:
    return from_word(load_word(atlas.texels, index))


@wp.func
def _neighbours(coordinate: float, size: int, wrap: bool) -> wp.vec3:
    """The texels on either side of a coordinate in [0, 1], and the weight of the second."""
    at = coordinate * float(size) - 0.5
    first, last = wp.floor(at), float(size - 1)
    before = wp.where(first < 0.0, wp.where(wrap, last, 0.0), wp.min(first, last))
    after = wp.where(first >= last, wp.where(wrap, 0.0, last), wp.max(first + 1.0, 0.0))
    return wp.vec3(before, after, at - first)


@wp.func
def _bilinear(atlas: Atlas, level: int, face: int, uv: wp.vec2, wrap: bool) -> wp.vec3:
    info = atlas.levels[level]
    x, y = _neighbours(uv[0], info[1], wrap), _neighbours(uv[1], info[2], wrap)
    top = info[0] + (face * info[2] + int(y[0])) * info[1]
    bottom = info[0] + (face * info[2] + int(y[1])) * info[1]
    upper = wp.lerp(_texel(atlas, top + int(x[0])), _texel(atlas, top + int(x[1])), x[2])
    lower = wp.lerp(_texel(atlas, bottom + int(x[0])), _texel(atlas, bottom + int(x[1])), x[2])
    return wp.lerp(upper, lower, y[2])


@wp.func
def is_cube(atlas: Atlas, image: int) -> bool:
    return atlas.images[image][2] == _CUBE


@wp.func
def is_tiled(atlas: Atlas, image: int) -> bool:
    return atlas.images[image][2] == _TILED


@wp.func
def mean_colour(atlas: Atlas, image: int) -> wp.vec3:
    """Return the average of an image or of a cube's first face, or white if there is none."""
    if image < 0 or image >= atlas.images.shape[0]:
        return wp.vec3(1.0)
    info = atlas.images[image]
    return _texel(atlas, atlas.levels[info[0] + info[1] - 1][0])


@wp.func
def sample(atlas: Atlas, image: int, face: int, uv: wp.vec2, span: float, wrap: bool) -> wp.vec3:
    """The colour at `uv`, averaged over `span` of the image's width."""
    info = atlas.images[image]
    size = atlas.levels[info[0]]
    texels = span * wp.sqrt(float(size[1] * size[2]))
    level = wp.min(wp.log2(wp.max(texels, 1.0)), float(info[1] - 1))
    at = uv
    if wrap:
        at = wp.vec2(uv[0] - wp.floor(uv[0]), uv[1] - wp.floor(uv[1]))
    finer = int(level)
    colour = _bilinear(atlas, info[0] + finer, face, at, wrap)
    if level > float(finer):
        coarser = _bilinear(atlas, info[0] + finer + 1, face, at, wrap)
        colour = wp.lerp(colour, coarser, level - float(finer))
    return colour


@wp.func
def cube_coordinates(d: wp.vec3) -> wp.vec3:
    """(u, v, face) of a direction, by OpenGL's table."""
    size = wp.abs(d)
    sign = wp.sign(d[2])
    across, down, face = sign * d[0], -d[1], 4.5 - 0.5 * sign
    if size[0] >= size[1] and size[0] >= size[2]:
        sign = wp.sign(d[0])
        across, face = -sign * d[2], 0.5 - 0.5 * sign
    elif size[1] >= size[2]:
        sign = wp.sign(d[1])
        across, down, face = d[0], sign * d[2], 2.5 - 0.5 * sign
    half = 0.5 / wp.max(wp.max(size), 1e-30)
    return wp.vec3(across * half + 0.5, down * half + 0.5, face)
