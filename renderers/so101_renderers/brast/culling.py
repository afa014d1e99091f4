"""Frustum culling: which mesh instances each image sees, grouped by mesh.

Threads that move together then test the same triangle, each for its own image. One fetch serves
them all, and the triangle is about as large for each.
"""

import warp as wp

from so101_renderers.blink.columns import UNSIGHTED
from so101_renderers.contents import Contents
from so101_renderers.geometry.primitives import MESH
from so101_renderers.intrinsics import as_float, as_int, load4, with_w, xyz
from so101_renderers.viewing import in_view, load_eye, outline_box, project_instance
from so101_renderers.visibility import Frame

wp.set_module_options({"enable_backward": False, "fast_math": True})

LANES = 32  # visible instances in a job, a thread each
CHUNK = 32  # triangles in a job, a bit each
_ENTRY_QUADS = 5


@wp.struct
class Entry:
    """One mesh instance in one image."""

    matrix: wp.mat33  # these two are its `Projection`, on a screen of size 1 with a sample at 0
    shift: wp.vec3
    eye: wp.vec3  # the camera's position, in the mesh's frame
    place: int  # of the instance, within its world
    slot: int


@wp.struct
class VisibleMeshes:
    rows: wp.array[wp.vec4]  # packed entries
    counts: wp.array[int]  # for each shape; zero between frames
    starts: wp.array[int]  # each shape's first row, and then the end
    jobs: wp.array[wp.int64]  # likewise its first job


def make_visible_meshes(shapes: int, capacity: int) -> VisibleMeshes:
    visible = VisibleMeshes()
    visible.rows = wp.empty(_ENTRY_QUADS * capacity, dtype=wp.vec4)
    visible.counts = wp.zeros(shapes, dtype=int)
    visible.starts = wp.zeros(shapes + 1, dtype=int)
    visible.jobs = wp.zeros(shapes + 1, dtype=wp.int64)
    return visible


def find_visible_meshes(
    scene: Contents, eyes: wp.array, frame: Frame, images: int, out: VisibleMeshes
) -> None:
    wp.launch(_cull, (images, LANES), [scene, eyes, frame, False, out], block_dim=64)
    wp.launch(_lay_out, 1, [scene, out], block_dim=64)
    wp.launch(_cull, (images, LANES), [scene, eyes, frame, True, out], block_dim=64)


@wp.func
def load_entry(visible: VisibleMeshes, row: int) -> Entry:
    rows, at = visible.rows, _ENTRY_QUADS * row
    x, y, z, owner = load4(rows, at), load4(rows, at + 1), load4(rows, at + 2), load4(rows, at + 4)
    matrix, shift = wp.matrix_from_rows(xyz(x), xyz(y), xyz(z)), wp.vec3(x[3], y[3], z[3])
    return Entry(matrix, shift, xyz(load4(rows, at + 3)), as_int(owner[0]), as_int(owner[1]))


@wp.kernel
def _cull(
    scene: Contents, eyes: wp.array[wp.vec4], frame: Frame, write: bool, out: VisibleMeshes
) -> None:
    """Count each shape's visible instances; or, once they have places, write them."""
    slot, lane = wp.tid()
    eye = load_eye(eyes, frame.first_image + slot)
    for place in range(lane, eye.count, LANES):
        index = scene.instances.shape[eye.first + place]
        shape = scene.library.shapes[index]
        if shape.kind != MESH:
            continue
        projection = project_instance(scene, eye, eye.first + place)
        if not in_view(outline_box(projection, shape.lower, shape.upper, eye.size)):
            continue
        row = out.starts[index] + wp.atomic_add(out.counts, index, wp.where(write, -1, 1)) - 1
        if write and row < out.starts[index + 1]:
            at = _ENTRY_QUADS * row
            depth = with_w(projection.matrix[2], projection.shift[2])
            for i in range(2):
                across = with_w(projection.matrix[i], projection.shift[i])
                out.rows[at + i] = (across - frame.offset[i] * depth) / frame.sides[i]
            out.rows[at + 2] = depth
            shape_from_world = wp.transform_inverse(scene.instances.pose[eye.first + place])
            origin = wp.transform_point(shape_from_world, eye.origin)
            scale = scene.instances.scale[eye.first + place]
            out.rows[at + 3] = with_w(wp.cw_div(origin, scale), 0.0)
            out.rows[at + 4] = wp.vec4(as_float(place), as_float(slot), 0.0, 0.0)


@wp.kernel
def _lay_out(scene: Contents, out: VisibleMeshes) -> None:
    capacity, row, job = out.rows.shape[0] // _ENTRY_QUADS, int(0), wp.int64(0)
    for shape in range(out.counts.shape[0]):
        count = wp.min(out.counts[shape], capacity - row)
        if count < out.counts[shape]:
            wp.atomic_or(scene.instances.rows.problems, 0, UNSIGHTED)
        chunks = (scene.library.shapes[shape].triangles + CHUNK - 1) // CHUNK
        row += count
        job += wp.int64(chunks) * wp.int64((count + LANES - 1) // LANES)
        out.starts[shape + 1] = row
        out.jobs[shape + 1] = job
