"""The shapes that an instance can take."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


class Kind(enum.IntEnum):
    MESH = 0
    BOX = 1
    SPHERE = 2
    CYLINDER = 3
    CAPSULE = 4
    PLANE = 5


@dataclass(frozen=True)
class Primitive:
    """An analytic shape of half-size 1, about the z axis. An instance's scale gives it its size.

    A sphere scaled unevenly is an ellipsoid. A plane is a square that faces +z.

    Attributes:
        kind: "box", "sphere", "cylinder", "capsule" or "plane".
        half_length: For a capsule, half the length of its straight part, in radii.
    """

    kind: str
    half_length: float = 1.0

    def __post_init__(self) -> None:
        kinds = [kind.name.lower() for kind in Kind if kind != Kind.MESH]
        if self.kind not in kinds:
            raise ValueError(f"unknown primitive {self.kind!r}; choose from {', '.join(kinds)}")
        if not 0 <= self.half_length < math.inf:
            raise ValueError(f"half_length must be finite and not negative: {self.half_length}")

    @property
    def half_size(self) -> tuple[float, float, float]:
        return (1.0, 1.0, {"capsule": 1.0 + self.half_length, "plane": 0.0}.get(self.kind, 1.0))


class Mesh:
    """Triangles, seen from the side on which they wind anticlockwise.

    Args:
        vertices: (V, 3) metres.
        faces: (F, 3) indices into `vertices`.
        normals: (F, 3, 3), a normal at each corner. By default, smooth where faces meet at
            under about 35 degrees and sharp elsewhere.
        uvs: (F, 3, 2) texture coordinates at each corner, with v running down the image.
        parts: (F,) added to an instance's material and segment, so that one rigid shape can
            hold several differently coloured things.
    """

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        normals: ArrayLike | None = None,
        uvs: ArrayLike | None = None,
        parts: ArrayLike | None = None,
    ) -> None:
        self.vertices = _checked("vertices", vertices, np.float32, (None, 3))
        self.faces = _checked("faces", faces, np.int32, (None, 3))
        count = len(self.faces)
        if count == 0:
            raise ValueError("a mesh needs at least one face")
        if self.faces.min() < 0 or self.faces.max() >= len(self.vertices):
            raise ValueError(f"faces must index the {len(self.vertices)} vertices")
        self.normals = (
            normals if normals is None else _checked("normals", normals, np.float32, (count, 3, 3))
        )
        self.uvs = uvs if uvs is None else _checked("uvs", uvs, np.float32, (count, 3, 2))
        self.parts = _checked(
            "parts", np.zeros(count) if parts is None else parts, np.int32, (count,)
        )
        if self.parts.min() < 0:
            raise ValueError("parts must not be negative")


Shape = Primitive | Mesh


def _checked(
    what: str, values: ArrayLike, dtype: type, shape: tuple[int | None, ...]
) -> np.ndarray:
    array = np.asarray(values)
    fits = array.ndim == len(shape) and all(
        n in (None, m) for n, m in zip(shape, array.shape, strict=True)
    )
    if not fits:
        wanted = ", ".join("N" if n is None else str(n) for n in shape)
        raise ValueError(f"{what} must have shape ({wanted}), not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{what} must be finite")
    return np.ascontiguousarray(array, dtype=dtype)


def corner_normals(mesh: Mesh) -> np.ndarray:
    """(F, 3, 3) unit normals: the mesh's own, or smooth ones that keep its creases."""
    if mesh.normals is not None:
        return _unit(mesh.normals)
    corners = mesh.vertices[mesh.faces].astype(np.float64)
    by_area = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    flat = _unit(by_area)
    # Each corner averages those of its vertex's faces that lie within the crease angle of its own.
    order = np.argsort(mesh.faces.ravel(), kind="stable")
    vertex, face = mesh.faces.ravel()[order], order // 3
    total = by_area[face]
    first = np.arange(len(order))
    for apart in range(1, _MAX_FAN):
        first = first[first + apart < len(order)]
        first = first[vertex[first] == vertex[first + apart]]
        alike = first[
            np.einsum("ij,ij->i", flat[face[first]], flat[face[first + apart]]) > _CREASE_COS
        ]
        total[alike] += by_area[face[alike + apart]]
        total[alike + apart] += by_area[face[alike]]
    normals = np.empty_like(total)
    normals[order] = _unit(total)
    return normals.reshape(-1, 3, 3).astype(np.float32)


_CREASE_COS = 0.82
_MAX_FAN = 32  # faces about one vertex that are compared with each other


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def box_mesh(half_size: ArrayLike) -> Mesh:
    """A box as twelve triangles, to be merged with other meshes."""
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    quads = np.array(
        [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    )
    return Mesh(corners * np.asarray(half_size), quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def merge(pieces: Sequence[tuple[Mesh, np.ndarray, np.ndarray, int]]) -> Mesh:
    """One rigid mesh, with default normals, from (mesh, rotation matrix, position, part)."""
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh, *_ in pieces])
    return Mesh(
        np.concatenate([mesh.vertices @ turn.T + pos for mesh, turn, pos, _ in pieces]),
        np.concatenate(
            [piece[0].faces + start for piece, start in zip(pieces, starts, strict=False)]
        ),
        parts=np.concatenate([mesh.parts + part for mesh, _, _, part in pieces]),
    )
