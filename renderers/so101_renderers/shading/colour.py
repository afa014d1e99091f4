"""The colour of one sample."""

import warp as wp

from so101_renderers.btrace.top_level import TopLevel
from so101_renderers.contents import Contents, Hit, Ray
from so101_renderers.shading.lighting import Viewpoint, light_surface
from so101_renderers.shading.probes import Nearby
from so101_renderers.shading.surface import Surface, texture_colour
from so101_renderers.shading.textures import cube_coordinates, is_cube, sample
from so101_renderers.viewing import Eye


@wp.func
def viewpoint(scene: Contents, eye: Eye, ray: Ray, noise: wp.vec2) -> Viewpoint:
    looks = wp.min(eye.world, scene.materials.shape[0] - 1)
    to_eye, back = -wp.normalize(ray.direction), wp.transpose(eye.turn)[2]
    return Viewpoint(eye.world, looks, to_eye, back, noise, Nearby())


@wp.func
def material_of(scene: Contents, hit: Hit, surface: Surface) -> int:
    """Return -1 for a miss."""
    if hit.row < 0:
        return -1
    return scene.instances.material[hit.row] + surface.part


@wp.func
def surface_colour(
    scene: Contents,
    tree: TopLevel,
    view: Viewpoint,
    hit: Hit,
    surface: Surface,
    width_m: float,
    textured: bool,
    shadows: bool,
    soft: bool,
) -> wp.vec3:
    """`width_m` is what the sample covers there, across its ray."""
    material = material_of(scene, hit, surface)
    colour = light_surface(scene, tree, view, material, surface, shadows, soft)
    if textured:
        texture = scene.materials[view.looks, material].texture
        if texture >= 0 and texture < scene.textures.images.shape[0]:
            # A slanted pixel is long one way and short the other; take the geometric mean.
            slant = wp.sqrt(wp.max(wp.abs(wp.dot(surface.facet, view.to_eye)), 0.01))
            pattern = texture_colour(scene, hit, surface, view.looks, material, width_m / slant)
            colour = wp.cw_mul(colour, pattern)
    return colour


@wp.func
def background_colour(scene: Contents, eye: Eye, ray: Ray, screen: wp.vec2, width: int) -> wp.vec3:
    """A cube map is a sky with +z up. A flat image fills the frame, where `screen` spans [0, 1]."""
    choice = scene.background[wp.clamp(eye.world, 0, scene.background.shape[0] - 1)]
    if eye.world < 0 or choice < 0 or choice >= scene.backgrounds.images.shape[0]:
        return wp.vec3()
    uv, face, span = screen, int(0), 1.0 / float(width)
    if is_cube(scene.backgrounds, choice):
        found = cube_coordinates(wp.vec3(ray.direction[0], ray.direction[2], -ray.direction[1]))
        uv, face, span = wp.vec2(found[0], found[1]), int(found[2]), 0.5 * wp.abs(eye.lens[2])
    return sample(scene.backgrounds, choice, face, uv, span)
