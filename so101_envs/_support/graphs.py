"""Recording Warp launches once, to replay them with no Python in between."""

import functools
import gc
import itertools
from collections.abc import Callable, Sequence

import warp as wp

from so101_envs._support.runtime import locked


@locked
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


def capture_runs(
    stages: Sequence[tuple[Callable[[], None], bool]], device: wp.Device
) -> list[Callable[[], None]]:
    """Replace each run of the stages that are marked as capturable with one graph."""

    @functools.cache
    def graph_of(run: tuple[Callable[[], None], ...]) -> Callable[[], None]:
        return capture(lambda: [stage() for stage in run], device)

    replayed: list[Callable[[], None]] = []
    for capturable, group in itertools.groupby(stages, key=lambda stage: stage[1]):
        run = tuple(stage for stage, _ in group)
        replayed += [graph_of(run)] if capturable else run
    return replayed
