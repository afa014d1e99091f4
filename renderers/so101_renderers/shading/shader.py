"""The kernel that turns a visibility buffer into images."""

import functools
from dataclasses import dataclass

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import Contents
from so101_renderers.effects.film import Film
from so101_renderers.effects.surfaces import openness, sensed_depth
from so101_renderers.images import Buffers, to_bytes, to_word
from so101_renderers.intrinsics import load_long
from so101_renderers.shading.colour import background_colour, material_of, surface_colour, viewpoint
from so101_renderers.shading.green_screen import GreenScreens, picture_colour, shows_picture
from so101_renderers.shading.layers import MAX_LAYERS, add_layer, next_hit, no_layers, seen_through
from so101_renderers.shading.lighting import shadow_on
from so101_renderers.shading.probes import Probes, find_nearby
from so101_renderers.shading.soft import dither
from so101_renderers.shading.surface import Surface, surface_at
from so101_renderers.viewing import SKIPPED, Eye, load_eye, pixel_width_m, ray_through
from so101_renderers.visibility import (
    BLOCK,
    KERNEL_OPTIONS,
    Frame,
    Pixel,
    first_pixel,
    next_pixel,
    sample_point,
    unpack_hit,
)

# Few enough registers for this many blocks at once, which hide each other's waits for memory.
_BOUNDS, _TRACING_BOUNDS = (BLOCK, 9), (BLOCK, 7)


@dataclass(frozen=True)
class Features:
    """What a shader is compiled for. What is not in here is not in its code."""

    rgb: bool
    depth: bool
    segmentation: bool
    normals: bool
    textured: bool
    shadows: bool
    effects: bool
    antialias: int
    pinhole: bool
    soft: bool
    probed: bool
    translucent: bool
    green_screen: bool


@wp.struct
class Blend:
    """For anti-aliasing: the sum of the passes so far, and which pass this is."""

    total: wp.array[wp.vec3]
    sample: int  # past the last one, it adds no colour
    at_centre: bool  # it gives the modalities that are not averaged


@functools.cache
def shader(features: Features) -> wp.Kernel:
    side, pinhole = features.antialias, features.pinhole
    textured, shadows, soft = features.textured, features.shadows, features.soft
    samples = side * side

    @wp.func
    def shade_pixel(
        scene: Contents,
        tree: TopLevel,
        eye: Eye,
        frame: Frame,
        blend: Blend,
        film: Film,
        screens: GreenScreens,
        probes: Probes,
        out: Buffers,
        pixel: Pixel,
    ) -> None:
        at = sample_point(frame, pixel)
        ray, surface = ray_through(eye, frame.optics, at, pinhole), Surface()
        hit = unpack_hit(scene, frame, eye.first, load_long(frame.seen, pixel.index))
        if wp.static(features.rgb or features.segmentation or features.normals or features.effects):  # noqa: SIM102
            if hit.row >= 0:
                surface = surface_at(scene, ray, hit)

        if wp.static(samples == 1) or blend.at_centre:
            if wp.static(features.depth):
                depth = wp.where(hit.row >= 0, hit.t, 0.0)
                if wp.static(not pinhole):
                    depth *= wp.max(-(ray.direction @ eye.turn)[2], 0.0)
                if wp.static(features.effects):
                    facing = wp.abs(wp.dot(surface.facet, wp.normalize(ray.direction)))
                    depth = sensed_depth(film.effects, frame, pixel, depth, facing)
                out.depth[pixel.index] = depth
            if wp.static(features.segmentation):
                segment = int(-1)
                if hit.row >= 0:
                    segment = scene.instances.segment[hit.row] + surface.part
                out.segmentation[pixel.index] = segment
            if wp.static(features.normals):
                normal = surface.normal @ eye.turn
                out.normals[pixel.index] = wp.max(wp.min(normal, wp.vec3(1.0)), wp.vec3(-1.0))

        if wp.static(features.rgb):
            view, layers = viewpoint(scene, eye, ray, dither(at * float(side))), no_layers()
            if wp.static(features.translucent):
                while hit.row >= 0 and layers.count < MAX_LAYERS:
                    alpha = scene.alphas[material_of(scene, hit, surface)]
                    if alpha >= 1.0:
                        break
                    across_m = pixel_width_m(eye, frame.optics, hit.t, pinhole) / float(side)
                    tint = surface_colour(
                        scene, tree, view, hit, surface, across_m, textured, False, soft
                    )
                    layers = add_layer(layers, tint, alpha)
                    hit = next_hit(scene, tree, eye.world, ray, hit)
                    if hit.row >= 0:
                        surface = surface_at(scene, ray, hit)
            if wp.static(features.probed):  # noqa: SIM102
                if hit.row >= 0:
                    pixel_m = pixel_width_m(eye, frame.optics, hit.t, pinhole)
                    view.nearby = find_nearby(probes, frame, pixel, surface, pixel_m, soft)
            colour, is_picture = wp.vec3(), False
            if wp.static(features.green_screen):
                is_picture = shows_picture(screens, pixel.image, material_of(scene, hit, surface))
                if is_picture:
                    colour = picture_colour(scene, screens, frame, pixel)
                    if shadows and hit.row >= 0:
                        colour = wp.cw_mul(colour, shadow_on(scene, tree, view, surface, soft))
            if not is_picture and hit.row >= 0:
                width_m = pixel_width_m(eye, frame.optics, hit.t, pinhole) / float(side)
                colour = surface_colour(
                    scene, tree, view, hit, surface, width_m, textured, shadows, soft
                )
            elif not is_picture and (pinhole or wp.length_sq(ray.direction) > 0.0):
                screen = wp.cw_div(at, frame.sides)
                colour = background_colour(scene, eye, ray, screen, frame.width)
            if wp.static(features.effects):  # noqa: SIM102
                if hit.row >= 0 and layers.count == 0:
                    facet = surface.facet
                    colour *= openness(film.effects, frame, eye, pixel, hit.t, facet, pinhole)
            if wp.static(features.translucent):
                colour = seen_through(layers, colour)
            if wp.static(samples > 1):
                if blend.sample >= samples:
                    return
                if blend.sample > 0:
                    colour += blend.total[pixel.index]
                blend.total[pixel.index] = colour
                colour /= float(samples)
            if wp.static(features.effects):
                film.raw[pixel.index] = to_word(colour)
            else:
                out.rgb[pixel.index] = to_bytes(colour)

    traces = shadows or features.translucent or not pinhole

    @wp.kernel(
        module="unique",
        module_options=KERNEL_OPTIONS,
        launch_bounds=_TRACING_BOUNDS if traces else _BOUNDS,
    )
    def shade(
        scene: Contents,
        tree: TopLevel,
        eyes: wp.array[wp.vec4],
        frame: Frame,
        blend: Blend,
        film: Film,
        screens: GreenScreens,
        probes: Probes,
        out: Buffers,
    ) -> None:
        pixel = first_pixel(frame, wp.tid())
        eye = load_eye(eyes, pixel.image)
        while pixel.index >= 0 and eye.world != SKIPPED:
            shade_pixel(scene, tree, eye, frame, blend, film, screens, probes, out, pixel)
            pixel = next_pixel(frame, pixel)

    return shade
