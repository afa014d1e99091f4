"""A blink table's storage, its sort, and appending to it from the host."""

from typing import Any

import numpy as np
import warp as wp
from numpy.typing import ArrayLike

from so101_renderers.blink import sort
from so101_renderers.blink.columns import BAD_ROW, CROWDED, FULL, UNSIGHTED, Instances, Rows


class TableError(RuntimeError):
    """A table was full or was given an impossible row, so something was not rendered."""


class Table:
    """`Instances` or `Views` on the current device. `columns` is what kernels take."""

    def __init__(self, struct: Any, worlds: int, capacity: int, most_per_world: int) -> None:
        self.capacity, self.worlds = capacity, worlds
        self._name = "instances" if struct is Instances else "views"
        self._move = sort.move_instances if struct is Instances else sort.move_views
        self._names = [name for name in struct.vars if name != "rows"]
        self.columns, self._spare = struct(), struct()
        for table in (self.columns, self._spare):
            for name in self._names:
                setattr(table, name, wp.zeros(capacity, dtype=struct.vars[name].type.dtype))
            table.world.fill_(-1)
        rows = Rows()
        rows.count, rows.problems = wp.zeros(1, dtype=int), wp.zeros(1, dtype=int)
        rows.offsets = wp.zeros(worlds + 1, dtype=int)
        self.columns.rows = rows

        self.sorting = sorting = sort.Sorting()
        sorting.keys = wp.zeros(2 * capacity, dtype=wp.uint32)
        sorting.order = wp.zeros(2 * capacity, dtype=int)
        sorting.lower = wp.full((worlds, 3), sort.LARGEST, dtype=int)
        sorting.upper = wp.full((worlds, 3), -sort.LARGEST, dtype=int)
        sorting.most_per_world = most_per_world
        self._row_bits = most_per_world.bit_length() if struct is Instances else 0

    def _lay_out_keys(self, spatial: bool) -> int:
        """Share out a key's bits, and return how many it has. Each 8 cost the sort a pass."""
        sorting, world_bits, row_bits = self.sorting, self.worlds.bit_length(), self._row_bits
        wanted = 3 * min(10, row_bits // 2 + 1) if spatial else 0  # cells that the rows can use
        sorting.morton_bits = min(wanted, (32 - world_bits) // 3 * 3)
        sorting.tag_bits = min(row_bits, 32 - world_bits - sorting.morton_bits)
        return world_bits + sorting.morton_bits + sorting.tag_bits

    def sort(self, spatial: bool = False) -> None:
        """Make each world's rows contiguous, fill `offsets`, and free the deleted rows.

        If `spatial`, a world's rows follow a Morton curve.
        """
        table, sorting, rows = self.columns, self.sorting, self.capacity
        key_bits = self._lay_out_keys(spatial)
        wp.launch(sort.measure, rows, [table.rows, table.world, table.pose, sorting])
        wp.launch(sort.make_keys, rows, [table.world, table.tag, table.pose, sorting])
        wp.utils.radix_sort_pairs(sorting.keys, sorting.order, rows, end_bit=key_bits)
        wp.launch(self._move, rows, [table, sorting.order, self._spare])
        wp.launch(self._move, rows, [self._spare, None, table])
        wp.launch(sort.find_offsets, self.worlds, [sorting, table.rows])

    def append(self, **columns: ArrayLike) -> None:
        """Add rows from the host, broadcasting the columns against each other. All or none."""
        arrays = {name: getattr(self.columns, name) for name in self._names}
        values = {name: np.asarray(columns[name]) for name in self._names}
        widths = {name: arrays[name][:1].numpy().shape[1:] for name in self._names}
        try:
            shape = np.broadcast_shapes(
                *(v.shape[: v.ndim - len(widths[n])] for n, v in values.items())
            )
            values = {
                n: np.broadcast_to(v, shape + widths[n]).reshape(-1, *widths[n])
                for n, v in values.items()
            }
        except ValueError as error:
            given = ", ".join(f"{name} {np.shape(value)}" for name, value in columns.items())
            raise ValueError(f"the columns' shapes do not fit together: {given}") from error
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise ValueError(f"{name} must be finite")
        check_indices("world", values["world"], self.worlds)
        first = min(int(self.columns.rows.count.numpy()[0]), self.capacity)
        end = first + len(values["world"])
        if end > self.capacity:
            raise TableError(self._full_message() + f" ({end} rows were needed)")
        if end > first:
            for name, array in arrays.items():
                array[first:end].assign(np.array(values[name]))
        self.columns.rows.count.fill_(end)

    def check(self) -> None:
        """Wait for the device, and raise for anything that went wrong since the last check."""
        problems = int(self.columns.rows.problems.numpy()[0])
        if not problems:
            return
        self.columns.rows.problems.zero_()
        messages = {
            FULL: self._full_message(),
            BAD_ROW: f"a row of {self._name} was dropped: it named a world, shape, material, "
            "target or slot that does not exist, or had a scale that is not positive",
            CROWDED: f"a world has more than {self.sorting.most_per_world} {self._name}; "
            "raise max_per_world",
            UNSIGHTED: "the views see more instances than the rasteriser has room to list; "
            "raise max_instances, or use BTrace",
        }
        raise TableError("; ".join(text for bit, text in messages.items() if problems & bit))

    def _full_message(self) -> str:
        return f"the table of {self._name} is full at {self.capacity} rows; raise max_{self._name}"


def check_indices(what: str, indices: ArrayLike, count: int) -> None:
    values = np.asarray(indices)
    if values.size and (values.dtype.kind not in "iu" or values.min() < 0 or values.max() >= count):
        raise ValueError(f"{what} must be whole numbers from 0 to {count - 1}")
