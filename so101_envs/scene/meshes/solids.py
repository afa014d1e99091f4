"""The solid that a mesh's triangles enclose, with the mending that it takes to have one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from so101_envs.scene.meshes.surfaces import Surface

SHELL_M = 0.002  # the thickness that an open surface is given
_SMALL_HOLES = 0.02  # holes up to this share of the area are closed
_THINNEST_M = 5e-5  # a solid that is thinner than this on average is a surface with two sides
_WELD_SHARE = 1e-6  # of the longest side: vertices this near are one


@dataclass(frozen=True, eq=False)
class Solid:
    """A closed mesh whose triangles face outwards. A shell was made from an open surface."""

    vertices: np.ndarray
    faces: np.ndarray
    is_shell: bool = False

    @property
    def triangles(self) -> np.ndarray:
        return self.vertices[self.faces]

    @property
    def volume_m3(self) -> float:
        return float(cone_volumes(self.triangles).sum())


def cone_volumes(triangles: np.ndarray) -> np.ndarray:
    """Give the signed volume between each triangle and the origin."""
    return np.einsum("ij,ij->i", triangles[:, 0], vector_areas(triangles)) / 3


def vector_areas(triangles: np.ndarray) -> np.ndarray:
    return np.cross(*np.diff(triangles, axis=1).swapaxes(0, 1)) / 2


def welded(surfaces: Sequence[Surface]) -> tuple[np.ndarray, np.ndarray]:
    """Join surfaces into one mesh, in which no two vertices coincide and each has a face."""
    corners = np.concatenate([surface.vertices[surface.faces.ravel()] for surface in surfaces])
    step = _WELD_SHARE * np.ptp(corners, axis=0).max() or 1.0
    cells = np.round((corners - corners.min(axis=0)) / step).astype(np.int64)
    _, first, faces = np.unique(cells @ (1, 2**21, 2**42), return_index=True, return_inverse=True)
    faces = faces.reshape(-1, 3)
    return corners[first], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]


def _edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each face's three edges in turn, with each one's undirected key and its uses."""
    edges = np.column_stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()]).astype(np.int64)
    keys = edges.min(axis=1) << 32 | edges.max(axis=1)
    _, index, uses = np.unique(keys, return_inverse=True, return_counts=True)
    return edges, keys, uses[index]


def has_holes(faces: np.ndarray) -> bool:
    return bool((_edges(faces)[2] % 2).any())


def labels_of(count: int, links: np.ndarray) -> np.ndarray:
    """Number the connected sets of that many nodes, given (n, 2) links."""
    graph = coo_array((np.ones(len(links), bool), links.T), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def bodies_of(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Give each vertex the number of its connected body."""
    return labels_of(len(vertices), np.vstack([faces[:, :2], faces[:, 1:]]))


def solid_of(surfaces: Sequence[Surface]) -> Solid:
    """Close a mesh's small holes. If it has large ones, or no inside, give it a thickness."""
    vertices, faces = welded(surfaces)
    faces = _wound_alike(faces)
    area = np.linalg.norm(vector_areas(vertices[faces]), axis=1).sum()
    rim = _rim(faces)
    loops = np.unique(labels_of(len(vertices), rim)[rim[:, 0]], return_inverse=True)[1]
    middles = _sums(loops, vertices[rim[:, 0]]) / np.bincount(loops)[:, None]
    caps = np.column_stack([rim[:, ::-1], len(vertices) + loops])
    capped = np.vstack([vertices, middles])
    if np.linalg.norm(_sums(loops, vector_areas(capped[caps])), axis=1).sum() < _SMALL_HOLES * area:
        solid = Solid(capped, _facing_out(capped, np.vstack([faces, caps])))
        if solid.volume_m3 > _THINNEST_M * area / 2:
            return solid
    one_side = np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1]
    return _shell(vertices, _wound_alike(faces[one_side]))


def _sums(labels: np.ndarray, vectors: np.ndarray, count: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(labels, column, count) for column in vectors.T])


def _rim(faces: np.ndarray) -> np.ndarray:
    edges, _, uses = _edges(faces)
    return edges[uses == 1]


def _wound_alike(faces: np.ndarray) -> np.ndarray:
    """Flip those faces that run against most of their patch."""
    edges, keys, uses = _edges(faces)
    shared, count = np.flatnonzero(uses == 2), len(faces)
    first, second = shared[np.argsort(keys[shared], kind="stable")].reshape(-1, 2).T
    disagree = edges[first, 0] == edges[second, 0]
    if not disagree.any():
        return faces
    # A node for each face as it is, and one for it flipped. Links join those that agree.
    links = np.column_stack([first // 3, second // 3 + count * disagree])
    labels = labels_of(2 * count, np.vstack([links, (links + count) % (2 * count)]))
    votes = np.bincount(labels[:count], minlength=2 * count)
    ranks = votes[labels] * 2 * count + labels  # the labels break a tie
    flipped = ranks[count:] > ranks[:count]
    return np.where(flipped[:, None], faces[:, ::-1], faces)


def _facing_out(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Turn each body right side out, but for a void within the largest."""
    of_vertex = bodies_of(vertices, faces)
    of_face = of_vertex[faces[:, 0]]
    volumes = np.bincount(of_face, cone_volumes(vertices[faces]), of_vertex.max() + 1)
    largest = np.abs(volumes).argmax()
    own = vertices[of_vertex == largest]
    is_beyond = ((vertices <= own.min(axis=0)) | (vertices >= own.max(axis=0))).any(axis=1)
    is_within = np.bincount(of_vertex, is_beyond) == 0
    flipped = np.where(is_within, volumes[largest] < 0, volumes < 0)
    return np.where(flipped[of_face, None], faces[:, ::-1], faces)


def _shell(vertices: np.ndarray, faces: np.ndarray) -> Solid:
    """Move the surface out to either side, and join the two along their rims."""
    import trimesh

    normals = trimesh.Trimesh(vertices, faces, process=False).vertex_normals
    both = np.vstack([vertices + normals * SHELL_M / 2, vertices - normals * SHELL_M / 2])
    (start, end), count = _rim(faces).T, len(vertices)
    walls = [(end, start, start + count), (end, start + count, end + count)]
    parts = [faces, faces[:, ::-1] + count, *map(np.column_stack, walls)]
    return Solid(both, np.vstack(parts), is_shell=True)
