"""The kernels of blink's sort: by world, then along a Morton curve, with deleted rows last."""

import warp as wp

from so101_renderers.blink.columns import BAD_ROW, CROWDED, Instances, Rows, Views
from so101_renderers.intrinsics import as_float, as_int

wp.set_module_options({"enable_backward": False})

LARGEST = 2**31 - 1


@wp.struct
class Sorting:
    keys: wp.array[wp.uint32]  # twice the capacity, as the radix sort needs
    order: wp.array[int]
    lower: wp.array2d[int]  # each world's box about its rows' positions, as `_ordered` bits
    upper: wp.array2d[int]
    morton_bits: int  # what the world leaves of 32 bits; a multiple of 3
    tag_bits: int  # they break ties, so that the order does not depend on a table's history
    most_per_world: int


@wp.func
def _spread(value: wp.uint32) -> wp.uint32:
    """Ten bits, with two zeros after each."""
    x = (value | (value << wp.uint32(16))) & wp.uint32(0x030000FF)
    x = (x | (x << wp.uint32(8))) & wp.uint32(0x0300F00F)
    x = (x | (x << wp.uint32(4))) & wp.uint32(0x030C30C3)
    return (x | (x << wp.uint32(2))) & wp.uint32(0x09249249)


@wp.func
def _ordered(bits: int) -> int:
    """A float's bits, to and from ints that sort as it does. Integer atomics are much faster."""
    return wp.where(bits < 0, bits ^ LARGEST, bits)


@wp.func
def _corner(bounds: wp.array2d[int], world: int) -> wp.vec3:
    corner = wp.vec3()
    for axis in range(3):
        corner[axis] = as_float(_ordered(bounds[world, axis]))
    return corner


@wp.kernel
def measure(
    rows: Rows, world: wp.array[int], pose: wp.array[wp.transform], sorting: Sorting
) -> None:
    row = wp.tid()
    owner = world[row]
    if owner >= sorting.lower.shape[0]:
        wp.atomic_or(rows.problems, 0, BAD_ROW)
        world[row] = -1
    elif owner >= 0 and sorting.morton_bits > 0:
        position = wp.transform_get_translation(pose[row])
        for axis in range(3):
            wp.atomic_min(sorting.lower, owner, axis, _ordered(as_int(position[axis])))
            wp.atomic_max(sorting.upper, owner, axis, _ordered(as_int(position[axis])))


@wp.kernel
def drop_bad_instances(table: Instances, parts: wp.array[int], materials: int) -> None:
    """A row that points outside the scene's arrays must not reach a renderer."""
    row = wp.tid()
    if table.world[row] < 0:
        return
    shape, material = table.shape[row], table.material[row]
    sound = shape >= 0 and shape < parts.shape[0] and wp.min(table.scale[row]) > 0.0
    if sound:
        sound = material >= 0 and material + parts[shape] <= materials
    if not sound:
        wp.atomic_or(table.rows.problems, 0, BAD_ROW)
        table.world[row] = -1


@wp.kernel
def make_keys(
    world: wp.array[int], tag: wp.array[int], pose: wp.array[wp.transform], sorting: Sorting
) -> None:
    row = wp.tid()
    owner = world[row]
    code = wp.uint32(0)
    if owner < 0:
        owner = sorting.lower.shape[0]
    elif sorting.morton_bits > 0:
        lower = _corner(sorting.lower, owner)
        cells = float(1 << (sorting.morton_bits // 3))
        extent = wp.max(wp.max(_corner(sorting.upper, owner) - lower), 1e-12)
        place = (wp.transform_get_translation(pose[row]) - lower) * (cells / extent)
        for axis in range(3):
            cell = wp.clamp(int(place[axis]), 0, int(cells) - 1)
            code |= _spread(wp.uint32(cell)) << wp.uint32(axis)
    code |= wp.uint32(owner) << wp.uint32(sorting.morton_bits)
    tie = wp.uint32(tag[row] & ((1 << sorting.tag_bits) - 1))
    sorting.keys[row] = (code << wp.uint32(sorting.tag_bits)) | tie
    sorting.order[row] = row


@wp.func
def _first_row_of(world: int, sorting: Sorting) -> int:
    key = wp.uint32(world) << wp.uint32(sorting.morton_bits + sorting.tag_bits)
    low, high = int(0), sorting.keys.shape[0] // 2
    while low < high:
        middle = (low + high) // 2
        if sorting.keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@wp.kernel
def find_offsets(sorting: Sorting, rows: Rows) -> None:
    world = wp.tid()
    first, end = _first_row_of(world, sorting), _first_row_of(world + 1, sorting)
    rows.offsets[world] = first
    if end - first > sorting.most_per_world:
        wp.atomic_or(rows.problems, 0, CROWDED)
    if world == sorting.lower.shape[0] - 1:
        rows.offsets[world + 1] = end
        rows.count[0] = end
    for axis in range(3):
        sorting.lower[world, axis] = LARGEST
        sorting.upper[world, axis] = -LARGEST


@wp.kernel
def move_instances(source: Instances, order: wp.array[int], target: Instances) -> None:
    """Gather rows in `order`, or without one copy them."""
    row = wp.tid()
    old = row
    if order.shape[0] > 0:
        old = order[row]
    target.world[row] = source.world[old]
    target.tag[row] = source.tag[old]
    target.pose[row] = source.pose[old]
    target.shape[row] = source.shape[old]
    target.scale[row] = source.scale[old]
    target.material[row] = source.material[old]
    target.segment[row] = source.segment[old]


@wp.kernel
def move_views(source: Views, order: wp.array[int], target: Views) -> None:
    row = wp.tid()
    old = row
    if order.shape[0] > 0:
        old = order[row]
    target.world[row] = source.world[old]
    target.tag[row] = source.tag[old]
    target.pose[row] = source.pose[old]
    target.lens[row] = source.lens[old]
    target.target[row] = source.target[old]
    target.slot[row] = source.slot[old]
