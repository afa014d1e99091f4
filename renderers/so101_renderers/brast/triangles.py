"""Triangles into the visibility buffer.

One thread takes a triangle. Most cover no sample and end at once, and small ones are drawn on
the spot. The rest are cut into squares and queued, and several threads share each square.

Edges are tested in homogeneous coordinates (Olano and Greer, 1997), so a triangle that crosses
the near plane needs no new vertices: its bounds are clipped, and then each sample's depth.
"""

import warp as wp

from so101_renderers.brast.culling import CHUNK, LANES, VisibleMeshes
from so101_renderers.contents import NEAR_M
from so101_renderers.geometry.library import Library
from so101_renderers.geometry.primitives import reciprocal
from so101_renderers.intrinsics import FAR, as_int, load4, quotient, regroup, xyz
from so101_renderers.viewing import at_near_plane, on_screen
from so101_renderers.visibility import KERNEL_OPTIONS, Frame, surface_id, with_depth

wp.set_module_options(KERNEL_OPTIONS)

SHARERS = 8  # threads to a queued square, a row each
_SQUARE = 32
_SMALL_ROWS, _SMALL_AREA = 6.0, 48.0  # what is no larger is not queued
_SLACK = 1e-4  # pixels by which triangles overlap, so that no sample slips between two


@wp.struct
class Queue:
    squares: wp.array[wp.vec4i]  # visible row, triangle in the library, in its mesh, x | y << 16
    count: wp.array[int]


@wp.struct
class _Corners:
    """Each is (x depth, y depth, depth), as in `Projection`; or a corner and its two edges."""

    a: wp.vec3
    b: wp.vec3
    c: wp.vec3


@wp.func
def _fetch(library: Library, triangle: int) -> _Corners:
    at, table = 3 * triangle, library.triangles
    return _Corners(xyz(load4(table, at)), xyz(load4(table, at + 1)), xyz(load4(table, at + 2)))


@wp.func
def _project(visible: VisibleMeshes, entry: int, edges: _Corners) -> _Corners:
    at, table = 4 * entry, visible.rows
    x, y, z = load4(table, at), load4(table, at + 1), load4(table, at + 2)
    matrix = wp.matrix_from_rows(xyz(x), xyz(y), xyz(z))
    a = matrix @ edges.a + wp.vec3(x[3], y[3], z[3])
    return _Corners(a, a + matrix @ edges.b, a + matrix @ edges.c)


@wp.func
def _grow(box: wp.vec4, point: wp.vec2) -> wp.vec4:
    x, y = point[0], point[1]
    return wp.vec4(wp.min(box[0], x), wp.min(box[1], y), wp.max(box[2], x), wp.max(box[3], y))


@wp.func
def _grow_clipped(box: wp.vec4, start: wp.vec3, end: wp.vec3) -> wp.vec4:
    grown = wp.vec4(box)
    if start[2] >= NEAR_M:
        grown = _grow(grown, on_screen(start))
    if (start[2] >= NEAR_M) != (end[2] >= NEAR_M):
        grown = _grow(grown, at_near_plane(start, end))
    return grown


@wp.func
def _bounds(frame: Frame, p: _Corners) -> wp.vec4:
    """The first and last column and row of samples that it might cover: x0, y0, x1, y1."""
    first = on_screen(p.a)
    box = _grow(
        _grow(wp.vec4(first[0], first[1], first[0], first[1]), on_screen(p.b)), on_screen(p.c)
    )
    if wp.min(wp.min(p.a[2], p.b[2]), p.c[2]) < NEAR_M:
        box = _grow_clipped(wp.vec4(FAR, FAR, -FAR, -FAR), p.a, p.b)
        box = _grow_clipped(_grow_clipped(box, p.b, p.c), p.c, p.a)
    return wp.vec4(
        wp.max(wp.ceil(box[0] - _SLACK), 0.0),
        wp.max(wp.ceil(box[1] - _SLACK), 0.0),
        wp.min(wp.floor(box[2] + _SLACK), float(frame.width - 1)),
        wp.min(wp.floor(box[3] + _SLACK), float(frame.height - 1)),
    )


@wp.func
def _from(p: _Corners, x: float, y: float) -> _Corners:
    """With the origin at a nearby sample, a tiny triangle's edges keep their precision."""
    origin = wp.vec3(x, y, 0.0)
    return _Corners(p.a - p.a[2] * origin, p.b - p.b[2] * origin, p.c - p.c[2] * origin)


@wp.func
def _volume(p: _Corners) -> float:
    """Positive if it faces the camera."""
    return wp.dot(p.a, wp.cross(p.c, p.b))


@wp.func
def _fill(
    frame: Frame, visible: VisibleMeshes, entry: int, triangle: int,
    p: _Corners, box: wp.vec4, first_row: int, row_step: int,
) -> None:  # fmt: skip
    """Every `row_step`th row of the box. `p` is measured from the box's corner."""
    # A sample (x, y) is inside where all three of slope x + rise y + level are positive.
    edges = wp.matrix_from_cols(wp.cross(p.c, p.b), wp.cross(p.a, p.c), wp.cross(p.b, p.a))
    slope, rise, level = edges[0], edges[1], edges[2]
    run, volume, total = -reciprocal(slope), _volume(p), edges @ wp.vec3(1.0)
    nearest = wp.min(wp.min(p.a[2], p.b[2]), p.c[2])
    farthest = wp.max(wp.max(p.a[2], p.b[2]), p.c[2])
    owner = load4(visible.rows, 4 * entry + 3)
    surface = surface_id(frame, as_int(owner[0]), triangle)
    corner = (as_int(owner[1]) * frame.height + int(box[1])) * frame.width + int(box[0])
    row = int(first_row)
    while float(row) <= box[3] - box[1]:
        crossing = wp.cw_mul(rise * float(row) + level + _SLACK * wp.abs(rise), run)
        left, right = float(0.0), box[2] - box[0]
        for i in range(3):
            left = wp.max(left, wp.where(run[i] < 0.0, crossing[i] - _SLACK, 0.0))
            right = wp.min(right, wp.where(run[i] < 0.0, FAR, crossing[i] + _SLACK))
        x = wp.ceil(left)
        while x <= right:
            depth = wp.clamp(volume / wp.dot(total, wp.vec3(x, float(row), 1.0)), nearest, farthest)
            if depth > NEAR_M:
                pixel = corner + row * frame.width + int(x)
                wp.atomic_min(frame.seen, pixel, with_depth(frame, depth, surface))
            x += 1.0
        row += row_step


@wp.func
def _enqueue(queue: Queue, entry: wp.vec3i, box: wp.vec4) -> bool:
    """False if there was no room for all of it."""
    y = int(box[1])
    while y <= int(box[3]):
        x = int(box[0])
        while x <= int(box[2]):
            at = wp.atomic_add(queue.count, 0, 1)
            if at >= queue.squares.shape[0]:
                wp.atomic_min(queue.count, 0, queue.squares.shape[0])  # it must never wrap
                return False
            queue.squares[at] = wp.vec4i(entry[0], entry[1], entry[2], x | (y << 16))
            x += _SQUARE
        y += _SQUARE
    return True


@wp.func
def _draw(
    frame: Frame, visible: VisibleMeshes, queue: Queue, entry: wp.vec3i, edges: _Corners
) -> None:
    p = _project(visible, entry[0], edges)
    box = _bounds(frame, p)
    if box[0] <= box[2] and box[1] <= box[3]:
        p = _from(p, box[0], box[1])
        if _volume(p) > 0.0:
            rows = box[3] - box[1] + 1.0
            here = rows <= _SMALL_ROWS and rows * (box[2] - box[0] + 1.0) <= _SMALL_AREA
            if not here:
                here = not _enqueue(queue, entry, box)  # a full queue costs time, never pixels
            if here:
                _fill(frame, visible, entry[0], entry[2], p, box, 0, 1)


@wp.kernel
def draw_triangles(
    library: Library, frame: Frame, visible: VisibleMeshes, workers: int, queue: Queue
) -> None:
    """Each of `workers` sets of LANES threads takes every `workers`th job."""
    thread = wp.tid()
    job, shape = wp.int64(quotient(thread, LANES)), int(0)
    while job < visible.jobs[visible.counts.shape[0]]:
        while job >= visible.jobs[shape + 1]:
            shape += 1
        first, end = visible.starts[shape], visible.starts[shape + 1]
        groups, within = quotient(end - first + LANES - 1, LANES), job - visible.jobs[shape]
        chunk = int(wp.uint64(within) / wp.uint64(groups))
        triangle = chunk * CHUNK
        last = wp.min(triangle + CHUNK, library.shapes[shape].triangles)
        base = library.shapes[shape].first_triangle
        entry = (
            first
            + LANES * int(within - wp.int64(chunk) * wp.int64(groups))
            + (thread & (LANES - 1))
        )
        while triangle < last:
            if entry < end:
                _draw(
                    frame,
                    visible,
                    queue,
                    wp.vec3i(entry, base + triangle, triangle),
                    _fetch(library, base + triangle),
                )
            regroup()
            triangle += 1
        job += wp.int64(workers)


@wp.kernel
def draw_squares(
    library: Library, frame: Frame, visible: VisibleMeshes, workers: int, queue: Queue
) -> None:
    thread = wp.tid()
    at = quotient(thread, SHARERS)
    while at < wp.min(queue.count[0], queue.squares.shape[0]):
        square = queue.squares[at]
        p = _project(visible, square[0], _fetch(library, square[1]))
        whole, x, y = _bounds(frame, p), float(square[3] & 0xFFFF), float(square[3] >> 16)
        reach = float(_SQUARE - 1)
        box = wp.vec4(x, y, wp.min(x + reach, whole[2]), wp.min(y + reach, whole[3]))
        _fill(
            frame,
            visible,
            square[0],
            square[2],
            _from(p, x, y),
            box,
            thread & (SHARERS - 1),
            SHARERS,
        )
        at += workers
