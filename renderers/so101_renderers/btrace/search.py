"""The kernels that trace a ray for each pixel into the visibility buffer."""

import functools

import warp as wp

from so101_renderers.btrace.shortlist import Shortlist, hit_listed
from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.btrace.traversal import hit_world
from so101_renderers.contents import Contents, Hit
from so101_renderers.intrinsics import FAR
from so101_renderers.viewing import SKIPPED, camera_direction, load_eye, ray_through
from so101_renderers.visibility import (
    KERNEL_OPTIONS,
    Frame,
    first_pixel,
    next_pixel,
    pack_hit,
    sample_point,
)


@functools.cache
def search(through_tree: bool, meshes: bool, pinhole: bool) -> wp.Kernel:
    """Without `meshes` it sees only the analytic shapes, and leaves the rest to a rasteriser.

    Any lens but a `pinhole` has to go through the tree.
    """

    @wp.kernel(module="unique", module_options=KERNEL_OPTIONS)
    def trace(
        scene: Contents, tree: TopLevel, listed: Shortlist, eyes: wp.array[wp.vec4], frame: Frame
    ) -> None:
        pixel = first_pixel(frame, wp.tid())
        eye = load_eye(eyes, pixel.image)
        while pixel.index >= 0 and eye.world != SKIPPED:
            at, hit = sample_point(frame, pixel), Hit(FAR, -1, -1)
            if wp.static(through_tree):
                ray = ray_through(eye, frame.optics, at, pinhole)
                if eye.count > 0 and (pinhole or wp.length_sq(ray.direction) > 0.0):
                    hit = hit_world(scene, tree, eye.world, ray, FAR, False, meshes)
            else:
                direction = camera_direction(eye, at)
                hit = hit_listed(scene, listed, pixel.image, pixel.xy, direction, meshes)
            frame.seen[pixel.index] = pack_hit(scene, frame, eye.first, hit)
            pixel = next_pixel(frame, pixel)

    return trace
