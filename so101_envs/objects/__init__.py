"""The objects that a task puts on the table. docs/objects.md shows how to use them.

Sizes are full lengths in metres, where MuJoCo takes half lengths. An object's origin is the middle
of its bounding box.
"""

from so101_envs.objects.kinds import Bin, Box, Capsule, Cylinder, Mesh, Object, OneOf, Sphere
from so101_envs.objects.scans import ycb, ycb_names

__all__ = [
    "Bin",
    "Box",
    "Capsule",
    "Cylinder",
    "Mesh",
    "Object",
    "OneOf",
    "Sphere",
    "ycb",
    "ycb_names",
]
