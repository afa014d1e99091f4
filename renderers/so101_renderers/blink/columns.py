"""The two tables, as a kernel sees them: an array for each column, with rows of all worlds."""

import warp as wp

# Bits of a table's `problems`.
FULL = 1
BAD_ROW = 2
CROWDED = 4
UNSIGHTED = 8  # the rasteriser had no room to list an instance that a view sees


@wp.struct
class Rows:
    """What both tables have. Rows from `count[0]` on are free."""

    count: wp.array[int]
    problems: wp.array[int]  # one element, sticky until checked
    offsets: wp.array[int]  # after a sort, world w has rows offsets[w] to offsets[w + 1]


@wp.struct
class Instances:
    rows: Rows
    world: wp.array[int]  # -1 for a deleted or free row
    tag: wp.array[int]  # the simulator's own
    pose: wp.array[wp.transform]  # world_from_shape
    shape: wp.array[int]
    scale: wp.array[wp.vec3]  # positive, along the shape's axes
    material: wp.array[int]
    segment: wp.array[int]


@wp.struct
class Views:
    rows: Rows
    world: wp.array[int]
    tag: wp.array[int]
    pose: wp.array[wp.transform]  # world_from_camera; it looks along -z, with +y up
    lens: wp.array[wp.vec4]  # fx, fy, cx, cy over the image's size; fx 0 for square pixels
    target: wp.array[int]  # which batch of images it is drawn into
    slot: wp.array[int]  # which image of that batch


@wp.func
def _claim(rows: Rows, capacity: int) -> int:
    row = wp.atomic_add(rows.count, 0, 1)
    if row >= capacity:
        wp.atomic_or(rows.problems, 0, FULL)
        return -1
    return row


@wp.func
def add_instance(
    table: Instances,
    world: int,
    tag: int,
    pose: wp.transform,
    shape: int,
    scale: wp.vec3,
    material: int,
    segment: int,
) -> int:
    """Append a row and return it, or -1 if the table is full, which `Scene.check` then raises."""
    row = _claim(table.rows, table.world.shape[0])
    if row >= 0:
        table.world[row] = world
        table.tag[row] = tag
        table.pose[row] = pose
        table.shape[row] = shape
        table.scale[row] = scale
        table.material[row] = material
        table.segment[row] = segment
    return row


@wp.func
def add_view(
    table: Views, world: int, tag: int, pose: wp.transform, lens: wp.vec4, target: int, slot: int
) -> int:
    """As `add_instance`."""
    row = _claim(table.rows, table.world.shape[0])
    if row >= 0:
        table.world[row] = world
        table.tag[row] = tag
        table.pose[row] = pose
        table.lens[row] = lens
        table.target[row] = target
        table.slot[row] = slot
    return row
