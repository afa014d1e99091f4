"""What a task gets when it leaves out `reset`, `observe` or `reward`."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import warp as wp

from so101_envs.tasks.world import World, object_state, position

_OF_AN_OBJECT = {"pos": 3, "quat": 4, "linvel": 3, "angvel": 3}


def observed_widths(names: Sequence[str]) -> dict[str, int]:
    """Name the parts: each object's state and the way to it, and then the ways between them."""
    widths: dict[str, int] = {}
    for name in names:
        widths |= {f"{name}_{part}": width for part, width in _OF_AN_OBJECT.items()}
        widths[f"grasp_to_{name}"] = 3
    return widths | {f"{a}_to_{b}": 3 for a, b in itertools.combinations(names, 2)}


@functools.cache
def warp_observe(count: int) -> wp.Function:
    """Make the function for that many objects. It returns the parts as one vector."""
    Parts: Any = wp.types.vector(sum(observed_widths([*map(str, range(count))]).values()), float)

    @wp.func
    def observe(world: World) -> Parts:
        parts, at = Parts(), int(0)
        for item in range(count):
            state = object_state(world, item)
            for i in range(3):
                parts[at + i] = state.pos[i]
                parts[at + 7 + i] = state.linvel[i]
                parts[at + 10 + i] = state.angvel[i]
                parts[at + 13 + i] = state.pos[i] - world.hand.point[i]
            for i in range(4):
                parts[at + 3 + i] = state.quat[i]
            at += 16
        for first in range(count):
            for second in range(first + 1, count):
                for i in range(3):
                    parts[at + i] = position(world, second)[i] - position(world, first)[i]
                at += 3
        return parts

    return observe


def torch_observe(names: Sequence[str], worlds: Any) -> dict[str, Any]:
    parts = []
    for name in names:
        parts += [worlds.position(name), worlds.orientation(name), worlds.velocity(name)]
        parts += [worlds.angular_velocity(name), worlds.position(name) - worlds.hand.point]
    parts += [worlds.position(b) - worlds.position(a) for a, b in itertools.combinations(names, 2)]
    return dict(zip(observed_widths(names), parts, strict=True))


@wp.func
def warp_reward(world: World) -> float:
    return wp.where(world.settled >= 1.0, 1.0, 0.0)


def torch_reward(worlds: Any) -> Any:
    return (worlds.settled >= 1).float()
