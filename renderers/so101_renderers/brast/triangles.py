"""Triangles into the visibility buffer.

One thread takes a chunk of triangles in one image, and first rules out those that it can. It fills
the small ones among the rest. Large ones are cut into squares and queued, and several threads
share each square.

Edges are tested in homogeneous coordinates (Olano and Greer, 1997), so a triangle that crosses
the near plane needs no new vertices: its bounds are clipped, and then each sample's depth.
"""

import warp as wp

from so101_renderers.brast.candidates import (
    Corners,
    find_candidates,
    prefetch_face,
    project,
    triangle_of,
)
from so101_renderers.brast.culling import CHUNK, LANES, Entry, VisibleMeshes, load_entry
from so101_renderers.contents import NEAR_M
from so101_renderers.geometry.library import Library
from so101_renderers.geometry.primitives import reciprocal
from so101_renderers.intrinsics import FAR, in_any_lane, lower_long, lowest_bit, quotient
from so101_renderers.viewing import at_near_plane, on_screen
from so101_renderers.visibility import KERNEL_OPTIONS, Frame, surface_id, with_depth

wp.set_module_options(KERNEL_OPTIONS)

SHARERS = 8  # threads to a queued square, a row each
_SQUARE = 32
_SMALL_ROWS, _SMALL_AREA = 6.0, 48.0  # what is no larger is not queued
_SLACK = 1e-4  # pixels by which triangles overlap, so that no sample slips between two


@wp.struct
class Queue:
    squares: wp.array[wp.vec4i]  # visible row, face, x, y
    count: wp.array[int]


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
def _bounds(frame: Frame, p: Corners) -> wp.vec4:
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
def _from(p: Corners, x: float, y: float) -> Corners:
    """With the origin at a nearby sample, a tiny triangle's edges keep their precision."""
    origin = wp.vec3(x, y, 0.0)
    return Corners(p.a - p.a[2] * origin, p.b - p.b[2] * origin, p.c - p.c[2] * origin)


@wp.func
def _volume(p: Corners) -> float:
    """Positive if it faces the camera."""
    return wp.dot(p.a, wp.cross(p.c, p.b))


@wp.func
def _fill(
    frame: Frame, entry: Entry, triangle: int, p: Corners, box: wp.vec4, first_row: int, step: int
) -> None:
    """Every `step`th row of the box. `p` is measured from the box's corner."""
    # A sample (x, y) is inside where all three of slope x + rise y + level are positive.
    edges = wp.matrix_from_cols(wp.cross(p.c, p.b), wp.cross(p.a, p.c), wp.cross(p.b, p.a))
    slope, rise, level = edges[0], edges[1], edges[2]
    run, volume, total = -reciprocal(slope), _volume(p), edges @ wp.vec3(1.0)
    nearest = wp.min(wp.min(p.a[2], p.b[2]), p.c[2])
    farthest = wp.max(wp.max(p.a[2], p.b[2]), p.c[2])
    surface = surface_id(frame, entry.place, triangle)
    corner = (entry.slot * frame.height + int(box[1])) * frame.width + int(box[0])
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
                lower_long(frame.seen, pixel, with_depth(frame, depth, surface))
            x += 1.0
        row += step


@wp.func
def _enqueue(queue: Queue, row: int, face: int, box: wp.vec4) -> bool:
    """False if there was no room for all of it."""
    y = int(box[1])
    while y <= int(box[3]):
        x = int(box[0])
        while x <= int(box[2]):
            at = wp.atomic_add(queue.count, 0, 1)
            if at >= queue.squares.shape[0]:
                wp.atomic_min(queue.count, 0, queue.squares.shape[0])  # it must never wrap
                return False
            queue.squares[at] = wp.vec4i(row, face, x, y)
            x += _SQUARE
        y += _SQUARE
    return True


@wp.func
def _rasterise(
    faces: wp.array[wp.vec4], frame: Frame, queue: Queue, entry: Entry, row: int, face: int
) -> None:
    p = project(faces, face, entry, frame.sides)
    box = _bounds(frame, p)
    if box[0] <= box[2] and box[1] <= box[3]:
        p = _from(p, box[0], box[1])
        if _volume(p) > 0.0:
            rows = box[3] - box[1] + 1.0
            here = rows <= _SMALL_ROWS and rows * (box[2] - box[0] + 1.0) <= _SMALL_AREA
            if not here:
                here = not _enqueue(queue, row, face, box)  # a full queue costs time, never pixels
            if here:
                _fill(frame, entry, triangle_of(faces, face), p, box, 0, 1)


@wp.kernel
def fill_triangles(
    library: Library,
    faces: wp.array[wp.vec4],
    frame: Frame,
    visible: VisibleMeshes,
    workers: int,
    queue: Queue,
) -> None:
    """Each of `workers` sets of LANES threads takes every `workers`th job."""
    thread = wp.tid()
    job, lane, shape = wp.int64(quotient(thread, LANES)), thread & (LANES - 1), int(0)
    while job < visible.jobs[visible.counts.shape[0]]:
        while job >= visible.jobs[shape + 1]:
            shape += 1
        start, end = visible.starts[shape], visible.starts[shape + 1]
        groups, within = quotient(end - start + LANES - 1, LANES), job - visible.jobs[shape]
        chunk = int(wp.uint64(within) / wp.uint64(groups))
        group = int(within - wp.int64(chunk) * wp.int64(groups))
        first = library.shapes[shape].first_triangle + chunk * CHUNK
        count = library.shapes[shape].triangles - chunk * CHUNK
        prefetch_face(faces, first + wp.min(lane, count - 1))
        row = start + LANES * group + lane
        entry = load_entry(visible, wp.min(row, end - 1))
        left = find_candidates(faces, first, wp.where(row < end, count, 0), frame, entry)
        while in_any_lane(left != wp.uint32(0)):
            if left != wp.uint32(0):
                _rasterise(faces, frame, queue, entry, row, first + lowest_bit(left))
                left &= left - wp.uint32(1)
        job += wp.int64(workers)


@wp.kernel
def fill_squares(
    faces: wp.array[wp.vec4], frame: Frame, visible: VisibleMeshes, workers: int, queue: Queue
) -> None:
    thread = wp.tid()
    at, first_row = quotient(thread, SHARERS), thread & (SHARERS - 1)
    while at < wp.min(queue.count[0], queue.squares.shape[0]):
        square = queue.squares[at]
        entry, face = load_entry(visible, square[0]), square[1]
        p = project(faces, face, entry, frame.sides)
        whole, x, y = _bounds(frame, p), float(square[2]), float(square[3])
        reach = float(_SQUARE - 1)
        box = wp.vec4(x, y, wp.min(x + reach, whole[2]), wp.min(y + reach, whole[3]))
        _fill(frame, entry, triangle_of(faces, face), _from(p, x, y), box, first_row, SHARERS)
        at += workers
