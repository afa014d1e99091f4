"""The kernel that fills an image, given some way to find what each sample sees."""

from typing import Any

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import Contents, Hit
from so101_renderers.images import Buffers, Images
from so101_renderers.intrinsics import FAR
from so101_renderers.renderer import Features
from so101_renderers.shading import pixel as shading
from so101_renderers.shading.surface import Surface, surface_at
from so101_renderers.viewing import SKIPPED, load_eye, ray_through

# A block is a tile of 8 by 8 pixels, so the 32 threads that move together trace 8 by 4.
TILE = 8
BLOCK = TILE * TILE


def launch_shape(images: Images) -> tuple[int, int, int, int]:
    return images.count, -(-images.height // TILE), -(-images.width // TILE), BLOCK


def pixel_kernel(features: Features, finder: Any, find: wp.Function) -> wp.Kernel:
    """Compile for these features and nothing more.

    `find(scene, tree, finder, eye, image, pixel, sample, at)` returns the `Hit` at the point `at`
    of the image, which is that sample of that pixel. `finder` is the struct of its own data.
    """
    side = features.antialias
    colours = side * side if features.rgb else 0
    geometric = features.depth or features.segmentation or features.normals
    centre = centre_sample(side)
    samples = max(colours, centre + 1 if geometric else 0)
    needs_surface = features.rgb or features.segmentation or features.normals

    @wp.kernel(module="unique", enable_backward=False, module_options={"fast_math": True})
    def draw(
        scene: Contents,
        tree: TopLevel,
        data: finder,
        eyes: wp.array[wp.vec4],
        first_image: int,
        out: Buffers,
    ) -> None:
        slot, tile_y, tile_x, lane = wp.tid()
        pixel = wp.vec2i(tile_x * TILE + (lane & (TILE - 1)), tile_y * TILE + lane // TILE)
        eye = load_eye(eyes, first_image + slot)
        if pixel[0] >= out.width or pixel[1] >= out.height or eye.world == SKIPPED:
            return
        index = (slot * out.height + pixel[1]) * out.width + pixel[0]
        colour, sample = wp.vec3(), int(0)
        while sample < samples:
            at = wp.vec2(float(pixel[0]), float(pixel[1])) + sample_offset(sample, side)
            ray, hit, surface = ray_through(eye, at), Hit(FAR, -1, -1), Surface()
            if eye.count > 0:
                hit = find(scene, tree, data, eye, first_image + slot, pixel, sample, at)
            if wp.static(needs_surface):
                if hit.row >= 0:
                    surface = surface_at(scene, ray, hit)
            if wp.static(features.rgb):
                if sample < colours and hit.row >= 0:
                    colour += shading.surface_colour(
                        scene, tree, eye, ray, hit, surface, side,
                        wp.static(features.textured), wp.static(features.shadows),
                    )  # fmt: skip
                elif sample < colours:
                    screen = wp.cw_div(at, wp.vec2(float(out.width), float(out.height)))
                    colour += shading.background_colour(scene, eye, ray, screen, out.width)
            if sample == centre:
                if wp.static(features.depth):
                    out.depth[index] = wp.where(hit.row >= 0, hit.t, 0.0)
                if wp.static(features.segmentation):
                    shading.write_segment(scene, out, index, hit, surface)
                if wp.static(features.normals):
                    shading.write_normal(out, index, eye, surface)
            sample += 1
        if wp.static(features.rgb):
            shading.write_colour(out, index, colour / float(colours))

    return draw


def centre_sample(side: int) -> int:
    """Which sample lies at a pixel's centre: in an even grid, an extra one after the last."""
    return side * side // 2 if side % 2 else side * side


@wp.func
def sample_offset(sample: int, side: int) -> wp.vec2:
    if side == 1 or sample >= side * side:
        return wp.vec2(0.5)
    return wp.vec2(float(sample % side) + 0.5, float(sample // side) + 0.5) / float(side)
