"""A quick test that rules out most triangles, as facing away or as lying between samples.

On the task at 64 by 64 pixels, it leaves one triangle in eleven.
"""

import numpy as np
import warp as wp

from so101_renderers.brast.culling import CHUNK, Entry
from so101_renderers.geometry.library import Library
from so101_renderers.intrinsics import as_int, ceil_of_product, load4, prefetch, xyz
from so101_renderers.visibility import Frame

_FACE_QUADS = 4


@wp.struct
class Corners:
    """Each is (x depth, y depth, depth), as in `Projection`."""

    a: wp.vec3
    b: wp.vec3
    c: wp.vec3


def make_faces(library: Library) -> wp.array:
    """List each mesh's triangles again, dealt out by size so that all chunks take equally long.

    A face is four vec4s: its plane, and then its corners. The first corner ends in the triangle's
    number within its mesh.
    """
    corners = library.triangles.numpy().reshape(-1, 3, 4)[..., :3].astype(np.float64)
    normals = np.cross(corners[:, 1], corners[:, 2])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    corners[:, 1:] += corners[:, :1]
    faces = np.zeros((len(corners), _FACE_QUADS, 4), np.float32)
    faces[:, 0, :3], faces[:, 0, 3] = normals, np.einsum("ij,ij->i", normals, corners[:, 0])
    faces[:, 1:, :3] = corners
    sizes = np.linalg.norm(np.ptp(corners, axis=1), axis=1)
    for shape in library.shapes.numpy():
        own = slice(shape["first_triangle"], shape["first_triangle"] + shape["triangles"])
        order = np.argsort(-sizes[own], kind="stable")
        chunks = -(-len(order) // CHUNK)
        order = order[np.argsort(np.arange(len(order)) % chunks, kind="stable")]
        faces[own] = faces[own][order]
        faces.view(np.int32)[own, 1, 3] = order
    return wp.array(faces.reshape(-1, 4), dtype=wp.vec4)


@wp.func
def prefetch_face(faces: wp.array[wp.vec4], face: int) -> None:
    prefetch(faces, _FACE_QUADS * face)
    prefetch(faces, _FACE_QUADS * face + 2)


@wp.func
def triangle_of(faces: wp.array[wp.vec4], face: int) -> int:
    return as_int(load4(faces, _FACE_QUADS * face + 1)[3])


@wp.func
def _project_corner(entry: Entry, corner: wp.vec4) -> wp.vec3:
    columns = wp.transpose(entry.matrix)
    return entry.shift + corner[0] * columns[0] + corner[1] * columns[1] + corner[2] * columns[2]


@wp.func
def project(faces: wp.array[wp.vec4], face: int, entry: Entry, sides: wp.vec2) -> Corners:
    """Give a face's corners on a screen of this width and height."""
    at, scale = _FACE_QUADS * face, wp.vec3(sides[0], sides[1], 1.0)
    return Corners(
        wp.cw_mul(scale, _project_corner(entry, load4(faces, at + 1))),
        wp.cw_mul(scale, _project_corner(entry, load4(faces, at + 2))),
        wp.cw_mul(scale, _project_corner(entry, load4(faces, at + 3))),
    )


@wp.func
def _gap(frame: Frame, point: wp.vec3) -> wp.vec2i:
    """Identify the gap between columns of samples, and between rows, in which a point lies.

    `point` is on a screen of size 1. All that lies beyond an edge of the image counts as one gap,
    and a point behind the camera goes to the edge on its own side.
    """
    share = wp.vec2(point[0], point[1]) * (1.0 / wp.max(point[2], 1e-30))
    return wp.vec2i(
        ceil_of_product(wp.clamp(share[0], 0.0, 1.0), frame.sides[0]),
        ceil_of_product(wp.clamp(share[1], 0.0, 1.0), frame.sides[1]),
    )


@wp.func
def find_candidates(
    faces: wp.array[wp.vec4], first: int, count: int, frame: Frame, entry: Entry
) -> wp.uint32:
    """Return a bit for each of up to CHUNK faces, which is set if it may cover a sample."""
    found, bit = wp.uint32(0), wp.uint32(1)
    for face in range(first, first + wp.min(count, CHUNK)):
        plane = load4(faces, _FACE_QUADS * face)
        if wp.dot(xyz(plane), entry.eye) > plane[3]:
            p = project(faces, face, entry, wp.vec2(1.0))
            a, b, c = _gap(frame, p.a), _gap(frame, p.b), _gap(frame, p.c)
            apart = (a ^ b) | (a ^ c)
            if wp.min(wp.uint32(apart[0]), wp.uint32(apart[1])) != wp.uint32(0):
                found |= bit
        bit += bit
    return found
