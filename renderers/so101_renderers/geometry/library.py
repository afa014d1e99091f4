"""Every shape of a scene in device memory, stored once for all worlds."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from so101_renderers.geometry.bvh import build_tree, relocate
from so101_renderers.geometry.shapes import Kind, Mesh, Shape, corner_normals


@wp.struct
class ShapeInfo:
    kind: int
    root: int  # a mesh's first node
    first_triangle: int
    triangles: int
    first_uv: int  # -1 without texture coordinates
    lower: wp.vec3
    upper: wp.vec3


@wp.struct
class Library:
    shapes: wp.array[ShapeInfo]
    nodes: wp.array[wp.vec4]  # four each
    triangles: wp.array[wp.vec4]  # three each: (corner, part), (first edge, 0), (second edge, 0)
    normals: wp.array[wp.vec4]  # three each
    uvs: wp.array[wp.vec2]  # three for each triangle that has them


def make_library(shapes: Sequence[Shape]) -> Library:
    """Build the meshes' trees, and put everything on the current device."""
    infos = np.zeros(len(shapes), dtype=ShapeInfo.numpy_dtype())
    infos["first_uv"] = -1
    nodes, triangles, normals = ([np.zeros((0, n, 4), np.float32)] for n in (4, 3, 3))
    uvs = [np.zeros((0, 3, 2), np.float32)]
    for info, shape in zip(infos, shapes, strict=True):
        if not isinstance(shape, Mesh):
            info["kind"] = Kind[shape.kind.upper()]
            info["lower"], info["upper"] = np.negative(shape.half_size), shape.half_size
            continue
        corners = shape.vertices[shape.faces]
        tree, order = build_tree(corners)
        info["root"], info["first_triangle"] = (sum(map(len, rows)) for rows in (nodes, triangles))
        info["triangles"] = len(order)
        info["lower"], info["upper"] = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        nodes.append(relocate(tree, int(info["root"]), int(info["first_triangle"])))
        rows = _padded(corners[order])
        rows[:, 1:] -= rows[:, :1]
        rows.view(np.int32)[:, 0, 3] = shape.parts[order]
        triangles.append(rows)
        normals.append(_padded(corner_normals(shape)[order]))
        if shape.uvs is not None:
            info["first_uv"] = sum(map(len, uvs))
            uvs.append(shape.uvs[order])
    library = Library()
    library.shapes = wp.array(infos, dtype=ShapeInfo)
    library.nodes, library.triangles, library.normals = (
        wp.array(np.concatenate(rows).reshape(-1, 4), dtype=wp.vec4)
        for rows in (nodes, triangles, normals)
    )
    library.uvs = wp.array(np.concatenate(uvs).reshape(-1, 2), dtype=wp.vec2)
    return library


def _padded(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors.astype(np.float32), ((0, 0), (0, 0), (0, 1)))
