"""What lies at the point where a ray met an instance."""

import warp as wp

from so101_renderers.contents import Contents, Hit, Ray
from so101_renderers.geometry.primitives import CAPSULE, primitive_normal, primitive_uv
from so101_renderers.intrinsics import as_int, inverse_root, load4, xyz
from so101_renderers.shading.textures import cube_coordinates, is_cube, is_tiled, sample


@wp.struct
class Surface:
    point: wp.vec3
    normal: wp.vec3  # smooth
    facet: wp.vec3  # the true one
    local: wp.vec3  # the point, in the shape's frame before scaling
    weights: wp.vec3  # of a triangle's corners
    part: int


@wp.func
def _corner_weights(offset: wp.vec3, first: wp.vec3, second: wp.vec3, across: wp.vec3) -> wp.vec3:
    scaled = across / wp.max(wp.length_sq(across), 1e-36)
    u = wp.clamp(wp.dot(wp.cross(offset, second), scaled), 0.0, 1.0)
    v = wp.clamp(wp.dot(wp.cross(first, offset), scaled), 0.0, 1.0 - u)
    return wp.vec3(1.0 - u - v, u, v)


@wp.func
def _direction(vector: wp.vec3) -> wp.vec3:
    return vector * inverse_root(wp.max(wp.length_sq(vector), 1e-36))


@wp.func
def surface_at(scene: Contents, ray: Ray, hit: Hit) -> Surface:
    library = scene.library
    pose, scale = scene.instances.pose[hit.row], scene.instances.scale[hit.row]
    turn = wp.transform_get_rotation(pose)
    surface = Surface()
    surface.point = ray.origin + hit.t * ray.direction
    offset = surface.point - wp.transform_get_translation(pose)
    surface.local = wp.cw_div(wp.quat_rotate_inv(turn, offset), scale)
    normal, facet = wp.vec3(), wp.vec3()
    if hit.triangle >= 0:
        at = 3 * hit.triangle
        corner = load4(library.triangles, at)
        first, second = xyz(load4(library.triangles, at + 1)), xyz(load4(library.triangles, at + 2))
        facet = wp.cross(first, second)
        surface.weights = _corner_weights(surface.local - xyz(corner), first, second, facet)
        surface.part = as_int(corner[3])
        for i in range(3):
            normal += surface.weights[i] * xyz(load4(library.normals, at + i))
    else:
        shape = scene.instances.shape[hit.row]
        top = library.shapes[shape].upper[2]
        facet = primitive_normal(library.shapes[shape].kind, top, surface.local)
        normal = facet
    surface.normal = _direction(wp.quat_rotate(turn, wp.cw_div(normal, scale)))
    surface.facet = _direction(wp.quat_rotate(turn, wp.cw_div(facet, scale)))
    return surface


@wp.func
def texture_colour(
    scene: Contents, hit: Hit, surface: Surface, looks: int, material: int, footprint_m: float
) -> wp.vec3:
    """The material's texture, averaged over a pixel that covers `footprint_m` of the surface.

    A cube map is looked up by direction from the shape's origin. A flat image follows the
    shape's coordinates, or on a mesh without any is projected along its z axis.
    """
    library, row = scene.library, scene.materials[looks, material]
    shape, scale = library.shapes[scene.instances.shape[hit.row]], scene.instances.scale[hit.row]
    metres = wp.cw_mul(surface.local, scale)
    unit = wp.vec3(1.0)
    if row.per_metre == 0:
        unit = wp.cw_mul(wp.max(shape.upper, -shape.lower), scale)
        for i in range(3):  # along a flat shape's normal there is only rounding to scale up
            unit[i] = wp.where(unit[i] > 1e-9, unit[i], 1.0)
    place = wp.cw_div(metres, unit)
    face = int(0)
    uv = wp.cw_mul(wp.vec2(0.5 * place[0], -0.5 * place[1]), row.repeat) + wp.vec2(0.5)
    per_m = 0.5 * wp.sqrt(wp.abs(row.repeat[0] * row.repeat[1]) / (unit[0] * unit[1]))
    if is_cube(scene.textures, row.texture):
        if shape.kind == CAPSULE and row.per_metre == 0:  # its straight part counts as 1 high
            straight, z = wp.max(shape.upper[2] - 1.0, 1e-9), wp.abs(surface.local[2])
            place[2] = wp.sign(place[2]) * wp.where(z < straight, z / straight, 1.0 + z - straight)
        found = cube_coordinates(wp.cw_mul(place, wp.vec3(row.repeat[0], row.repeat[1], 1.0)))
        uv, face = wp.vec2(found[0], found[1]), int(found[2])
        per_m = 0.5 / wp.max(wp.length(metres), 1e-9)
    elif hit.triangle < 0:
        half = wp.vec2(scale[0], scale[1])
        repeat = wp.where(row.per_metre == 0, row.repeat, wp.cw_mul(row.repeat, half))
        uv = wp.cw_mul(primitive_uv(shape.kind, shape.upper[2], surface.local), repeat)
    elif shape.first_uv >= 0:
        at = 3 * (shape.first_uv + hit.triangle - shape.first_triangle)
        start = wp.cw_mul(library.uvs[at], row.repeat)
        along = wp.cw_mul(library.uvs[at + 1], row.repeat) - start
        across = wp.cw_mul(library.uvs[at + 2], row.repeat) - start
        uv = start + surface.weights[1] * along + surface.weights[2] * across
        first = wp.cw_mul(xyz(load4(library.triangles, 3 * hit.triangle + 1)), scale)
        second = wp.cw_mul(xyz(load4(library.triangles, 3 * hit.triangle + 2)), scale)
        image_area = wp.abs(along[0] * across[1] - along[1] * across[0])
        per_m = wp.sqrt(image_area / wp.max(wp.length(wp.cross(first, second)), 1e-20))
    if is_tiled(scene.textures, row.texture):
        uv += row.offset
    return sample(scene.textures, row.texture, face, uv, footprint_m * per_m)
