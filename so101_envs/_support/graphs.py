"""Recording Warp launches once, to replay them with no Python in between."""

import gc
from collections.abc import Callable

import warp as wp


def capture(launches: Callable[[], object], device: wp.Device) -> Callable[[], None]:
    """Record `launches` without running them. The result replays them on the current stream."""
    # A collection could free some other object's device memory into the middle of the graph.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with wp.ScopedDevice(device), wp.ScopedCapture(device, force_module_load=False) as scope:
            launches()
    finally:
        if collecting:
            gc.enable()
    graph = scope.graph
    return lambda: wp.capture_launch(graph)
