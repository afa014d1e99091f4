"""A picture that fills one image's frame, in place of its background and of chosen surfaces."""

import warp as wp

from so101_renderers.contents import Contents
from so101_renderers.shading.textures import sample
from so101_renderers.visibility import Frame, Pixel


@wp.struct
class GreenScreens:
    chosen: wp.array[wp.vec2i]  # for each image: a flat background or -1, and a row of `replaced`
    replaced: wp.array2d[bool]  # whether the picture stands in for each material


@wp.func
def shows_picture(screens: GreenScreens, image: int, material: int) -> bool:
    """`material` is -1 where nothing is hit."""
    chosen = screens.chosen[image]
    if chosen[0] < 0 or material < 0:
        return chosen[0] >= 0
    return screens.replaced[chosen[1], material]


@wp.func
def picture_colour(scene: Contents, screens: GreenScreens, frame: Frame, pixel: Pixel) -> wp.vec3:
    x, y = float(pixel.xy[0]) + 0.5, float(pixel.xy[1]) + 0.5
    uv = wp.vec2(x / float(frame.width), y / float(frame.height))
    return sample(scene.backgrounds, screens.chosen[pixel.image][0], 0, uv, 0.0)
