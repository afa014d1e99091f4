"""Images with their mipmaps in one array, and filtered look-ups in them."""

from collections.abc import Collection, Sequence

import numpy as np
import warp as wp

from so101_renderers.images import levels_of
from so101_renderers.intrinsics import as_int, load4, load_word, nearest_int

_BYTE_PLACES = np.array([1, 256, 65536], np.uint32)
_TILED, _CUBE, _UNTILED = range(3)
_BORDER = ((0, 0), (1, 1), (1, 1))
_LEVEL = np.dtype("f4, f4, i4, i4")


@wp.struct
class Atlas:
    images: wp.array[wp.vec3i]  # first level, number of levels, and one of the three kinds
    levels: wp.array[wp.vec4]  # a face's width and height; as ints, its first texel and stride
    texels: wp.array[wp.uint32]  # red in the low byte


def make_atlas(images: Sequence[np.ndarray], untiled: Collection[int] = ()) -> Atlas:
    """From uint8 images: (H, W, 3), or cube maps (6, S, S, 3) in OpenGL's order of faces.

    Each face gets a border of the texels that lie beyond its edges, so a look-up tests no edge.
    """
    infos, texels, used = [], [np.zeros(0, np.uint32)], 0
    levels: list[tuple[int, int, int, int]] = []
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
        kind = _CUBE if is_cube else _UNTILED if index in untiled else _TILED
        infos.append((len(levels), len(chain), kind))
        for level in chain:
            words = np.rint(level).astype(np.uint32) @ _BYTE_PLACES
            bordered = np.pad(words, _BORDER, "wrap" if kind == _TILED else "edge")
            levels.append((words.shape[2], words.shape[1], used, bordered.shape[2]))
            texels.append(bordered.ravel())
            used += len(texels[-1])
    atlas = Atlas()
    atlas.images = wp.array(np.array(infos, np.int32).reshape(-1, 3), dtype=wp.vec3i)
    atlas.levels = wp.array(np.array(levels, _LEVEL).view(np.float32).reshape(-1, 4), dtype=wp.vec4)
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
    return levels_of(load_word(atlas.texels, index))


@wp.func
def _bilinear(atlas: Atlas, level: int, face: int, uv: wp.vec2) -> wp.vec3:
    """Return a colour from 0 to 255. `uv` is from 0 to 1, so the border holds every neighbour."""
    info = load4(atlas.levels, level)
    x, y, stride = uv[0] * info[0], uv[1] * info[1], as_int(info[3])
    column, row = nearest_int(x), nearest_int(y)
    across, down = x - float(column) + 0.5, y - float(row) + 0.5
    top = as_int(info[2]) + (face * stride + row) * stride + column  # a cube's faces are square
    upper, lower = _texel(atlas, top), _texel(atlas, top + stride)
    upper += across * (_texel(atlas, top + 1) - upper)
    lower += across * (_texel(atlas, top + stride + 1) - lower)
    return upper + down * (lower - upper)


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
    return _bilinear(atlas, info[0] + info[1] - 1, 0, wp.vec2()) / 255.0


@wp.func
def sample(atlas: Atlas, image: int, face: int, uv: wp.vec2, span: float) -> wp.vec3:
    """The colour at `uv`, averaged over `span` of the image's width."""
    info = atlas.images[image]
    size = load4(atlas.levels, info[0])
    covered = span * span * size[0] * size[1]  # texels
    level = wp.min(0.5 * wp.log2(wp.max(covered, 1.0)), float(info[1] - 1))
    at = wp.vec2(uv)
    if info[2] == _TILED:
        at -= wp.vec2(wp.floor(uv[0]), wp.floor(uv[1]))
    at = wp.vec2(wp.clamp(at[0], 0.0, 1.0), wp.clamp(at[1], 0.0, 1.0))
    finer = int(level)
    colour = _bilinear(atlas, info[0] + finer, face, at)
    if level > float(finer):
        coarser = _bilinear(atlas, info[0] + finer + 1, face, at)
        colour += (level - float(finer)) * (coarser - colour)
    return colour * (1.0 / 255.0)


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
