"""The kernel that traces the probes' rays."""

import functools

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import Contents, Ray
from so101_renderers.intrinsics import load_long, with_w
from so101_renderers.shading.colour import viewpoint
from so101_renderers.shading.lamps import LAMP_QUADS, arrival_from, casts_shadow
from so101_renderers.shading.lighting import lamp_seen, lifted
from so101_renderers.shading.probes import Probes
from so101_renderers.shading.soft import interleaved, surrounding_light, surroundings_at
from so101_renderers.shading.surface import surface_at
from so101_renderers.viewing import SKIPPED, load_eye, ray_through
from so101_renderers.visibility import KERNEL_OPTIONS, Frame, unpack_hit

# The 32 threads that move together take a patch of probes, whose rays are alike.
_PATCH_WIDTH, _PATCH_HEIGHT = 8, 4


def probing_threads(probes: Probes, images: int) -> tuple[int, int, int, int]:
    down, across = -(-probes.rows // _PATCH_HEIGHT), -(-probes.columns // _PATCH_WIDTH)
    return images, down, across, _PATCH_WIDTH * _PATCH_HEIGHT


@functools.cache
def probing(soft: bool, pinhole: bool) -> wp.Kernel:
    @wp.kernel(module="unique", module_options=KERNEL_OPTIONS)
    def probe(
        scene: Contents, tree: TopLevel, eyes: wp.array[wp.vec4], frame: Frame, probes: Probes
    ) -> None:
        slot, down, across, lane = wp.tid()
        row = down * _PATCH_HEIGHT + lane // _PATCH_WIDTH
        column = across * _PATCH_WIDTH + lane % _PATCH_WIDTH
        eye = load_eye(eyes, frame.first_image + slot)
        if row >= probes.rows or column >= probes.columns or eye.world == SKIPPED:
            return
        index = (slot * probes.rows + row) * probes.columns + column
        x = wp.clamp((column - 1) * probes.spacing, 0, frame.width - 1)
        y = wp.clamp((row - 1) * probes.spacing, 0, frame.height - 1)
        seen = load_long(frame.seen, (slot * frame.height + y) * frame.width + x)
        hit = unpack_hit(scene, frame, eye.first, seen)
        if hit.row < 0:
            for light in range(scene.lights.shape[1]):
                probes.shares[light, index] = wp.float16(1.0)
            if wp.static(soft):
                probes.planes[index] = wp.vec4()
            return
        ray = ray_through(eye, frame.optics, wp.vec2(float(x), float(y)) + frame.offset, pinhole)
        surface = surface_at(scene, ray, hit)
        view = viewpoint(scene, eye, ray, interleaved(column, row, frame.offset))
        for light in range(scene.lights.shape[1]):
            at = LAMP_QUADS * (view.looks * scene.lights.shape[1] + light)
            if casts_shadow(scene.lamps, at):
                arrival = arrival_from(scene.lamps, at, surface.point, view.back)
                share = lamp_seen(scene, tree, view, surface, arrival, soft)
                probes.shares[light, index] = wp.float16(share)
        if wp.static(soft):
            probes.planes[index] = with_w(surface.facet, wp.dot(surface.facet, surface.point))
            outwards = Ray(lifted(surface), surface.facet)
            around = surroundings_at(scene, view.looks, surface.point)
            around = surrounding_light(
                scene, tree, view.world, view.looks, outwards, around, view.noise
            )
            probes.surroundings[index] = with_w(around, 0.0)

    return probe
