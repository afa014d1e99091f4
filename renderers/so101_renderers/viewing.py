"""Each image's camera, and where on its screen an instance can appear."""

import warp as wp

from so101_renderers.blink.columns import BAD_ROW, Views
from so101_renderers.contents import NEAR_M, Contents, Ray
from so101_renderers.intrinsics import FAR, as_float, as_int, load4, with_w, xyz
from so101_renderers.lenses import ORTHOGRAPHIC, Optics, unproject

wp.set_module_options({"enable_backward": False})

EYE_QUADS = 5
NO_VIEW = -1  # no view names this image, so it is rendered empty
SKIPPED = -2  # its world is masked out, so it keeps its pixels


@wp.struct
class Eye:
    origin: wp.vec3
    turn: wp.mat33  # world_from_camera
    lens: wp.vec4  # the ray through pixel (x, y) is (a x + b, c y + d, -1)
    world: int
    first: int  # the world's instances
    count: int
    size: int  # width | height << 16


@wp.struct
class Outline:
    """Where an instance's box lies in an image. It is out of view unless low <= high."""

    low: wp.vec2i
    high: wp.vec2i  # inclusive
    nearest: float


@wp.func
def load_eye(eyes: wp.array[wp.vec4], image: int) -> Eye:
    at = EYE_QUADS * image
    x, y, z, rest = load4(eyes, at), load4(eyes, at + 1), load4(eyes, at + 2), load4(eyes, at + 4)
    eye = Eye()
    eye.origin = wp.vec3(x[3], y[3], z[3])
    eye.turn = wp.matrix_from_rows(xyz(x), xyz(y), xyz(z))
    eye.lens = load4(eyes, at + 3)
    eye.world = as_int(rest[0])
    eye.first = as_int(rest[1])
    eye.count = as_int(rest[2])
    eye.size = as_int(rest[3])
    return eye


@wp.kernel
def clear_eyes(eyes: wp.array[wp.vec4]) -> None:
    eyes[EYE_QUADS * wp.tid() + 4] = wp.vec4(as_float(NO_VIEW), 0.0, 0.0, 0.0)


@wp.kernel
def aim_eyes(
    views: Views,
    offsets: wp.array[int],
    targets: wp.array[wp.vec4i],
    world_mask: wp.array[bool],
    eyes: wp.array[wp.vec4],
) -> None:
    """From the table of views. A target is (first image, images, width, height)."""
    row = wp.tid()
    world = views.world[row]
    batch, slot = views.target[row], views.slot[row]
    if world < 0:
        return
    target = wp.vec4i()
    if batch >= 0 and batch < targets.shape[0]:
        target = targets[batch]
    if slot < 0 or slot >= target[1]:
        wp.atomic_or(views.rows.problems, 0, BAD_ROW)
        return
    first, count = offsets[world], offsets[world + 1] - offsets[world]
    if world_mask.shape[0] > 0 and not world_mask[world]:
        world, count = SKIPPED, 0
    pose, lens = views.pose[row], views.lens[row]
    width, height = float(target[2]), float(target[3])
    fy = lens[1] * height
    fx = wp.where(lens[0] == 0.0, fy, lens[0] * width)
    turn = wp.quat_to_matrix(wp.transform_get_rotation(pose))
    at = EYE_QUADS * (target[0] + slot)
    for i in range(3):
        eyes[at + i] = with_w(turn[i], wp.transform_get_translation(pose)[i])
    eyes[at + 3] = wp.vec4(1.0 / fx, -lens[2] * width / fx, -1.0 / fy, lens[3] * height / fy)
    size = target[2] | (target[3] << 16)
    eyes[at + 4] = wp.vec4(as_float(world), as_float(first), as_float(count), as_float(size))


@wp.func
def camera_direction(eye: Eye, at: wp.vec2) -> wp.vec3:
    """Through a point of the image, in pixels from its top left corner; in the camera's frame."""
    return wp.vec3(eye.lens[0] * at[0] + eye.lens[1], eye.lens[2] * at[1] + eye.lens[3], -1.0)


@wp.func
def camera_ray(eye: Eye, optics: Optics, at: wp.vec2, pinhole: bool) -> Ray:
    """In the camera's frame. `pinhole` is a constant, so a pinhole's kernel has no other code."""
    direction = camera_direction(eye, at)
    if pinhole:
        return Ray(wp.vec3(), direction)
    return unproject(optics, wp.vec2(direction[0], -direction[1]))


@wp.func
def ray_through(eye: Eye, optics: Optics, at: wp.vec2, pinhole: bool) -> Ray:
    """In the world's frame. Its direction is zero where the lens shows nothing."""
    ray = camera_ray(eye, optics, at, pinhole)
    if pinhole:
        return Ray(eye.origin, eye.turn @ ray.direction)
    return Ray(eye.origin + eye.turn @ ray.origin, eye.turn @ ray.direction)


@wp.func
def pixel_width_m(eye: Eye, optics: Optics, t: float, pinhole: bool) -> float:
    """Return about how much a pixel covers, that far along its ray."""
    if not pinhole and optics.kind == ORTHOGRAPHIC:
        return wp.abs(eye.lens[2])
    return t * wp.abs(eye.lens[2])


@wp.struct
class Projection:
    """matrix @ point + shift is a shape's point as (x depth, y depth, depth), x and y in pixels."""

    matrix: wp.mat33
    shift: wp.vec3


@wp.func
def project_instance(scene: Contents, eye: Eye, row: int) -> Projection:
    a, c = 1.0 / eye.lens[0], 1.0 / eye.lens[2]
    screen_from_camera = wp.mat33(a, 0.0, eye.lens[1] * a, 0.0, c, eye.lens[3] * c, 0.0, 0.0, -1.0)
    screen_from_world = screen_from_camera @ wp.transpose(eye.turn)
    pose = scene.instances.pose[row]
    turn = wp.quat_to_matrix(wp.transform_get_rotation(pose))
    return Projection(
        screen_from_world @ turn @ wp.diag(scene.instances.scale[row]),
        screen_from_world @ (wp.transform_get_translation(pose) - eye.origin),
    )


@wp.func
def _box_corner(lower: wp.vec3, upper: wp.vec3, corner: int) -> wp.vec3:
    return wp.vec3(
        wp.where((corner & 1) != 0, upper[0], lower[0]),
        wp.where((corner & 2) != 0, upper[1], lower[1]),
        wp.where((corner & 4) != 0, upper[2], lower[2]),
    )


@wp.func
def on_screen(point: wp.vec3) -> wp.vec2:
    return wp.vec2(point[0], point[1]) / point[2]


@wp.func
def at_near_plane(a: wp.vec3, b: wp.vec3) -> wp.vec2:
    """Where on the screen the edge between two projected points crosses the near plane."""
    crossing = wp.lerp(a, b, (NEAR_M - a[2]) / (b[2] - a[2]))
    return wp.vec2(crossing[0], crossing[1]) / NEAR_M


@wp.func
def outline_box(projection: Projection, lower: wp.vec3, upper: wp.vec3, size: int) -> Outline:
    """Of the part of a box that lies beyond the near plane."""
    low, high, nearest = wp.vec2(FAR), wp.vec2(-FAR), float(FAR)
    for corner in range(8):
        a = projection.matrix @ _box_corner(lower, upper, corner) + projection.shift
        nearest = wp.min(nearest, a[2])
        if a[2] >= NEAR_M:
            low, high = wp.min(low, on_screen(a)), wp.max(high, on_screen(a))
        else:
            for axis in range(3):
                other = _box_corner(lower, upper, corner ^ (1 << axis))
                b = projection.matrix @ other + projection.shift
                if b[2] >= NEAR_M:
                    low, high = wp.min(low, at_near_plane(a, b)), wp.max(high, at_near_plane(a, b))
    sides = wp.vec2(float(size & 0xFFFF), float(size >> 16))
    outline = Outline()
    outline.nearest = nearest
    for i in range(2):
        outline.low[i] = int(wp.floor(wp.clamp(low[i] - 0.01, 0.0, sides[i])))
        outline.high[i] = int(wp.floor(wp.clamp(high[i] + 0.01, -1.0, sides[i] - 1.0)))
    return outline


@wp.func
def in_view(outline: Outline) -> bool:
    return outline.low[0] <= outline.high[0] and outline.low[1] <= outline.high[1]
