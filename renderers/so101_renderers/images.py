"""A batch of images of one size, in device memory."""

from collections.abc import Sequence
from typing import Any

import warp as wp

from so101_renderers.intrinsics import byte_of

MODALITIES = {
    "rgb": (wp.uint8, wp.vec3ub),
    "depth": (wp.float32, wp.float32),
    "segmentation": (wp.int32, wp.int32),
    "normals": (wp.float32, wp.vec3),
}
PIXEL_BYTES = {name: wp.types.type_size_in_bytes(pixel) for name, (_, pixel) in MODALITIES.items()}
MAX_SIDE = 16383  # screen rectangles are packed into 15 bits a coordinate


@wp.struct
class Buffers:
    """The same memory, flat. Those not asked for are empty."""

    rgb: wp.array[wp.vec3ub]
    depth: wp.array[float]
    segmentation: wp.array[int]
    normals: wp.array[wp.vec3]


@wp.func
def to_bytes(colour: wp.vec3) -> wp.vec3ub:
    byte = colour * 255.0 + wp.vec3(0.5)
    return wp.vec3ub(wp.uint8(byte[0]), wp.uint8(byte[1]), wp.uint8(byte[2]))


@wp.func
def to_word(colour: wp.vec3) -> wp.uint32:
    """The same bytes in one word, red lowest, which one load fetches."""
    byte = colour * 255.0 + wp.vec3(0.5)
    return wp.uint32(int(byte[0]) | (int(byte[1]) << 8) | (int(byte[2]) << 16))


@wp.func
def levels_of(word: wp.uint32) -> wp.vec3:
    """Return a word's red, green and blue, from 0 to 255."""
    return wp.vec3(byte_of(word, 0), byte_of(word, 1), byte_of(word, 2))


@wp.func
def from_word(word: wp.uint32) -> wp.vec3:
    return levels_of(word) * (1.0 / 255.0)


class Images:
    """Where views are rendered: a view's `target` picks the batch and its `slot` the image.

    `images[modality]` is a Warp array of shape (count, height, width, channels):

    - "rgb": 3 of uint8.
    - "depth": 1 of float32, metres along the optical axis; 0 where nothing is hit.
    - "segmentation": 1 of int32, the instance's segment plus the triangle's part; or -1.
    - "normals": 3 of float32, in the camera's frame; or zeros.
    """

    def __init__(
        self,
        count: int,
        height: int,
        width: int,
        modalities: Sequence[str] = ("rgb",),
        device: Any = None,
    ) -> None:
        if count < 1 or not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
            raise ValueError(
                f"need at least one image, with sides from 1 to {MAX_SIDE}; got {count} of "
                f"{height} by {width}"
            )
        if count * (height + 15) * (width + 15) >= 2**31:
            raise ValueError(f"{count} images of {height} by {width} are too many for one batch")
        if not modalities or not set(modalities) <= set(MODALITIES):
            raise ValueError(f"modalities must be some of {', '.join(MODALITIES)}: {modalities!r}")
        self.count, self.height, self.width = count, height, width
        self.modalities = tuple(modalities)
        self.device = wp.get_device(device)
        self.buffers = Buffers()
        self._arrays = {}
        for name in self.modalities:
            scalar, pixel = MODALITIES[name]
            flat = wp.zeros(count * height * width, dtype=pixel, device=self.device)
            setattr(self.buffers, name, flat)
            self._arrays[name] = flat.view(scalar).reshape((count, height, width, -1))

    def __getitem__(self, modality: str) -> wp.array:
        return self._arrays[modality]
