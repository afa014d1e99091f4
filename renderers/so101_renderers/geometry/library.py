"""Every shape of a scene in device memory, stored once for all worlds."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from so101_renderers.geometry.bvh import build_tree, relocate
from so101_renderers.geometry.cache import Arrays, cached
from so101_renderers.geometry.shapes import Kind, Mesh, Shape, corner_normals
from so101_renderers.geometry.simplify import simplify
from so101_renderers.geometry.splitting import split_boxes

DEFAULT_DETAIL_M = 3e-4
_SMALL_MESH = 1000  # triangles; too few to be worth simplifying, or a file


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
    leaves: wp.array[wp.vec4]  # the triangles again as the trees list them, with their own index
    normals: wp.array[wp.vec4]  # three each
    uvs: wp.array[wp.vec2]  # three for each triangle that has them


def make_library(shapes: Sequence[Shape], detail_m: float) -> Library:
    """Simplify the meshes, build their trees, and put everything on the current device."""
    infos = np.zeros(len(shapes), dtype=ShapeInfo.numpy_dtype())
    infos["first_uv"] = -1
    rows = {"nodes": [np.zeros((0, 4, 4))], "uvs": [np.zeros((0, 3, 2))]}
    rows |= {name: [np.zeros((0, 3, 4))] for name in ("triangles", "leaves", "normals")}
    used = dict.fromkeys(rows, 0)
    for info, shape in zip(infos, shapes, strict=True):
        if not isinstance(shape, Mesh):
            info["kind"] = Kind[shape.kind.upper()]
            info["lower"], info["upper"] = np.negative(shape.half_size), shape.half_size
            continue
        baked = _baked(shape, detail_m)
        info["lower"], info["upper"] = baked.pop("bounds")
        info["root"], info["first_triangle"] = used["nodes"], used["triangles"]
        info["triangles"] = len(baked["triangles"])
        if "uvs" in baked:
            info["first_uv"] = used["uvs"]
        baked["nodes"] = relocate(baked["nodes"], used["nodes"], used["leaves"])
        baked["leaves"].view(np.int32)[:, 0, 3] += used["triangles"]
        for name, array in baked.items():
            rows[name].append(array)
            used[name] += len(array)
    library = Library()
    library.shapes = wp.array(infos, dtype=ShapeInfo)
    for name, arrays in rows.items():
        table = np.concatenate(arrays, dtype=np.float32)
        dtype = Library.vars[name].type.dtype
        setattr(library, name, wp.array(table.reshape(-1, table.shape[-1]), dtype=dtype))
    return library


def _baked(mesh: Mesh, detail_m: float) -> Arrays:
    if len(mesh.faces) <= _SMALL_MESH:
        return _bake(mesh)
    if mesh.normals is not None or mesh.uvs is not None:
        detail_m = 0.0  # merging vertices would tear them
    sources = (mesh.vertices, mesh.faces, mesh.parts, mesh.normals, mesh.uvs, float(detail_m))
    return cached(sources, lambda: _bake(simplify(mesh, detail_m) if detail_m else mesh))


def _bake(mesh: Mesh) -> Arrays:
    corners = mesh.vertices[mesh.faces]
    boxes, owners = split_boxes(corners)
    tree, listed = build_tree(boxes)
    # Triangles are stored as the tree first meets them, so that neighbours stay together.
    order = np.argsort(np.unique(owners[listed], return_index=True)[1])
    in_leaves = np.argsort(order)[owners[listed]]
    triangles = _padded(corners[order])
    triangles[:, 1:] -= triangles[:, :1]
    triangles.view(np.int32)[:, 0, 3] = mesh.parts[order]
    leaves = triangles[in_leaves]
    leaves.view(np.int32)[:, 0, 3] = in_leaves
    arrays = {
        "leaves": leaves,
        "bounds": np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))]),
        "nodes": tree,
        "triangles": triangles,
        "normals": _padded(corner_normals(mesh)[order]),
    }
    return arrays if mesh.uvs is None else arrays | {"uvs": mesh.uvs[order]}


def _padded(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors.astype(np.float32), ((0, 0), (0, 0), (0, 1)))
