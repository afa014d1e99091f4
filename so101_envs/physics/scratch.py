"""Scratch memory that outlives a substep, so that a graph holds no allocations.

In a CUDA graph, freeing memory waits for every branch, which would put them back in single file.
"""

from collections import defaultdict

import warp as wp


class Scratch:
    """A Warp allocator that hands a freed block out again, but only after `recycle`."""

    def __init__(self, device: wp.Device) -> None:
        self._device = device
        self._blocks: list[wp.array] = []
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._freed: list[tuple[int, int]] = []

    def allocate(self, size_in_bytes: int) -> int:
        if self._free[size_in_bytes]:
            return self._free[size_in_bytes].pop()
        with wp.ScopedAllocator(self._device, None):
            # Wide rows, since no dimension of a Warp array may reach 2**31.
            shape = (-(-size_in_bytes // 256), 256)
            self._blocks.append(wp.empty(shape, dtype=wp.uint8, device=self._device))
        return self._blocks[-1].ptr

    def deallocate(self, ptr: int, size_in_bytes: int) -> None:
        self._freed.append((ptr, size_in_bytes))

    def recycle(self) -> None:
        """Call once every branch that might still use a freed block has been joined."""
        while self._freed:
            ptr, size = self._freed.pop()
            self._free[size].append(ptr)
