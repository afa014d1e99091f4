"""A scene as the renderers' kernels see it."""

import warp as wp

from so101_renderers.blink.columns import Instances
from so101_renderers.geometry.library import Library
from so101_renderers.shading.looks import LightRow, MaterialRow
from so101_renderers.shading.textures import Atlas

NEAR_M = 0.001  # nothing nearer to a camera's plane is rendered


@wp.struct
class Contents:
    library: Library
    instances: Instances
    materials: wp.array2d[MaterialRow]  # one row for all worlds, or one for each; as are the next
    lights: wp.array2d[LightRow]
    lamps: wp.array[wp.vec4]  # the lights again, packed before each frame
    background: wp.array[int]
    alphas: wp.array[float]  # for each material, in all worlds
    textures: Atlas
    backgrounds: Atlas


@wp.struct
class Ray:
    origin: wp.vec3
    direction: wp.vec3  # for a pinhole's ray, of length 1 along the optical axis, so t is depth


@wp.struct
class Hit:
    t: float
    row: int  # of the instance; -1 for a miss
    triangle: int  # -1 on a primitive
