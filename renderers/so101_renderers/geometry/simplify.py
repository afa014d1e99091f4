"""Level of detail: fewer triangles, within a stated distance of the original.

Vertices are merged into neighbours, one at a time, so every vertex that remains is an original
one. A merge stands only if the surfaces stay close in both directions:

- every original vertex and face centre, each of which some nearby face keeps in its care;
- the edges of each new face, and a line across it, against the original mesh.

Points between those can stray a little farther, so they are held to a share of the bound.
"""

import numpy as np
import warp as wp

from so101_renderers.geometry.shapes import Mesh

wp.set_module_options({"enable_backward": False})

_CHECKED_SHARE = 0.7
# Cheap merges go first, so that the dearer ones have the whole tolerance to spend.
_ROUNDS = (0.02, 0.1, 0.25, 0.5, 0.75, 1.0, 1.0, 1.0)
_MAX_FAN = 64
_MOST_PROBES = 256.0  # along a line
_MIN_TURN_COS = 0.3
_END = -1


@wp.struct
class _Work:
    original: wp.uint64
    vertices: wp.array[wp.vec3]
    corners: wp.array[int]  # three vertices for each face; the first is _END once it is gone
    first_corner: wp.array[int]  # of each vertex, linked by next_corner
    next_corner: wp.array[int]
    points: wp.array[wp.vec3]
    first_point: wp.array[int]  # of each face, linked by next_point
    next_point: wp.array[int]
    keeper: wp.array[int]  # the face that would take each point, if the merge stands
    own: wp.array[int]  # the corners at the vertex that is to go
    near: wp.array[int]  # the corners at either vertex whose faces would remain


@wp.func
def _segment_distance_sq(offset: wp.vec3, edge: wp.vec3) -> float:
    along = wp.clamp(wp.dot(offset, edge) / wp.max(wp.length_sq(edge), 1e-30), 0.0, 1.0)
    return wp.length_sq(offset - along * edge)


@wp.func
def _is_within(point: wp.vec3, a: wp.vec3, b: wp.vec3, c: wp.vec3, tolerance: float) -> bool:
    normal = wp.cross(b - a, c - a)
    height, limit = wp.dot(point - a, normal), tolerance * tolerance
    if height * height > limit * wp.length_sq(normal):
        return False
    over_ab = wp.dot(wp.cross(b - a, point - a), normal) > 0.0
    over_bc = wp.dot(wp.cross(c - b, point - b), normal) > 0.0
    if over_ab and over_bc and wp.dot(wp.cross(a - c, point - c), normal) > 0.0:
        return True
    nearest = wp.min(_segment_distance_sq(point - a, b - a), _segment_distance_sq(point - b, c - b))
    return wp.min(nearest, _segment_distance_sq(point - c, a - c)) <= limit


@wp.func
def _beside(work: _Work, corner: int, turn: int) -> int:
    """The vertex one or two corners on, around the same face."""
    return work.corners[corner - corner % 3 + (corner + turn) % 3]


@wp.func
def _gather(work: _Work, vertex: int, without: int, into: wp.array[int], start: int) -> int:
    """Append the corners at `vertex` whose faces lack `without`. Returns the count, or _END."""
    count, corner, last = int(start), int(work.first_corner[vertex]), int(_END)
    while corner != _END:
        following = work.next_corner[corner]
        if work.corners[corner - corner % 3] == _END:
            if last == _END:
                work.first_corner[vertex] = following
            else:
                work.next_corner[last] = following
        else:
            last = corner
            if _beside(work, corner, 1) != without and _beside(work, corner, 2) != without:
                if count == _MAX_FAN:
                    return _END
                into[count] = corner
                count += 1
        corner = following
    return count


@wp.func
def _keeper_for(work: _Work, point: wp.vec3, apex: wp.vec3, near: int, tolerance: float) -> int:
    for i in range(near):
        corner = work.near[i]
        b = work.vertices[_beside(work, corner, 1)]
        c = work.vertices[_beside(work, corner, 2)]
        if _is_within(point, apex, b, c, tolerance):
            return corner // 3
    return _END


@wp.func
def _hugs_original(work: _Work, start: wp.vec3, end: wp.vec3, checked: float) -> bool:
    """Each probe vouches for as much of the line as the bound leaves beyond its own distance."""
    bound, length = checked / _CHECKED_SHARE, wp.length(end - start)
    along = float(2.0 * bound - checked)
    while along < length:
        probe = wp.lerp(start, end, along / length)
        found = wp.mesh_query_point_no_sign(work.original, probe, checked)
        if not found.result:
            return False
        nearest = wp.mesh_eval_position(work.original, found.face, found.u, found.v)
        along += wp.max(2.0 * bound - checked - wp.length(nearest - probe), length / _MOST_PROBES)
    return True


@wp.func
def _starts_a_face(work: _Work, vertex: int, moved: int) -> bool:
    for i in range(moved):
        if _beside(work, work.near[i], 1) == vertex:
            return True
    return False


@wp.func
def _may_merge(
    work: _Work, gone: int, kept: int, own: int, tolerance: float, checked: float
) -> bool:
    moved = _gather(work, gone, kept, work.near, 0)
    near = _gather(work, kept, gone, work.near, moved)
    old, apex = work.vertices[gone], work.vertices[kept]
    if near == _END:
        return False
    for i in range(moved):
        b = work.vertices[_beside(work, work.near[i], 1)]
        c = work.vertices[_beside(work, work.near[i], 2)]
        before, after = wp.cross(b - old, c - old), wp.cross(b - apex, c - apex)
        if wp.dot(before, after) < _MIN_TURN_COS * wp.length(before) * wp.length(after):
            return False
    if _keeper_for(work, old, apex, near, tolerance) == _END:
        return False
    for i in range(own):
        point = int(work.first_point[work.own[i] // 3])
        while point != _END:
            work.keeper[point] = _keeper_for(work, work.points[point], apex, near, tolerance)
            if work.keeper[point] == _END:
                return False
            point = work.next_point[point]
    for i in range(moved):
        b = work.vertices[_beside(work, work.near[i], 1)]
        c = work.vertices[_beside(work, work.near[i], 2)]
        if not _hugs_original(work, apex, b, checked):
            return False
        is_rim = not _starts_a_face(work, _beside(work, work.near[i], 2), moved)
        if is_rim and not _hugs_original(work, apex, c, checked):
            return False
        if not _hugs_original(work, apex, 0.5 * (b + c), checked):
            return False
    return True


@wp.func
def _merge(work: _Work, gone: int, kept: int, own: int) -> None:
    loose = int(_END)
    for i in range(own):
        corner = work.own[i]
        point = int(work.first_point[corner // 3])
        work.first_point[corner // 3] = _END
        while point != _END:
            following = work.next_point[point]
            work.next_point[point] = loose
            loose, point = point, following
        if _beside(work, corner, 1) == kept or _beside(work, corner, 2) == kept:
            work.corners[corner - corner % 3] = _END
        else:
            work.corners[corner] = kept
            work.next_corner[corner] = work.first_corner[kept]
            work.first_corner[kept] = corner
    work.first_corner[gone] = _END
    while loose != _END:
        following = work.next_point[loose]
        work.next_point[loose] = work.first_point[work.keeper[loose]]
        work.first_point[work.keeper[loose]] = loose
        loose = following


@wp.kernel
def _round(work: _Work, order: wp.array[int], tolerance: float, checked: float) -> None:
    """Offer each vertex to its neighbours, nearest first, which keeps triangles stout."""
    for turn in range(order.shape[0]):
        gone = order[turn]
        own = _gather(work, gone, _END, work.own, 0)
        tried = float(-1.0)
        for _ in range(own):
            kept, nearest = int(_END), float(wp.inf)
            for i in range(own):
                other = _beside(work, work.own[i], 1)
                distance = wp.length_sq(work.vertices[other] - work.vertices[gone])
                if distance > tried and distance < nearest:
                    kept, nearest = other, distance
            if kept == _END:
                break
            if _may_merge(work, gone, kept, own, tolerance, checked):
                _merge(work, gone, kept, own)
                break
            tried = nearest


def _linked(owners: np.ndarray, count: int) -> tuple[wp.array, wp.array]:
    """The first item of each owner, and each item's next."""
    order = np.argsort(owners, kind="stable")
    same = owners[order[:-1]] == owners[order[1:]]
    first, following = np.full(count, _END), np.full(len(owners), _END)
    following[order[:-1][same]] = order[1:][same]
    heads = order[np.concatenate([[True], ~same])]
    first[owners[heads]] = heads
    return wp.array(first, dtype=int), wp.array(following, dtype=int)


def simplify(mesh: Mesh, bound_m: float) -> Mesh:
    """`mesh` must have neither normals nor texture coordinates of its own."""
    labelled = np.column_stack([mesh.vertices[mesh.faces.ravel()], np.repeat(mesh.parts, 3)])
    welded, faces = np.unique(labelled, axis=0, return_inverse=True)
    vertices, faces = welded[:, :3].astype(np.float32), faces.reshape(-1, 3)
    proper = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    if not proper.any():
        return mesh
    faces, parts = faces[proper], mesh.parts[proper]
    used, first_use = np.unique(faces, return_index=True)
    with wp.ScopedDevice("cpu"):
        work = _Work()
        work.vertices = wp.array(vertices, dtype=wp.vec3)
        work.corners = wp.array(faces.ravel(), dtype=int)
        original = wp.Mesh(work.vertices, wp.clone(work.corners))
        work.original = original.id
        work.first_corner, work.next_corner = _linked(faces.ravel(), len(vertices))
        work.points = wp.array(np.concatenate([vertices[used], vertices[faces].mean(1)]), wp.vec3)
        keepers = np.concatenate([first_use // 3, np.arange(len(faces))])
        work.first_point, work.next_point = _linked(keepers, len(faces))
        work.keeper = wp.empty(len(keepers), dtype=int)
        work.own, work.near = (wp.empty(_MAX_FAN, dtype=int) for _ in range(2))
        # In space's order, one vertex would swallow a whole row of others.
        order = wp.array(np.random.default_rng(0).permutation(used), dtype=int)
        checked = _CHECKED_SHARE * bound_m
        for share in _ROUNDS:
            wp.launch(_round, 1, [work, order, share * checked, checked])
    faces = work.corners.numpy().reshape(-1, 3)
    remain = faces[:, 0] != _END
    return Mesh(vertices, faces[remain], parts=parts[remain])
