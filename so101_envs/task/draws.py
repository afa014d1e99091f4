"""Random numbers as a hash of (seed, world, episode, draw), the same on every device."""

import numpy as np
import warp as wp


def keys_for(seed: int | None, count: int) -> np.ndarray:
    """uint64 keys of the first `count` worlds under `seed`; a longer batch only appends."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


@wp.func
def _mix(value: wp.uint64) -> wp.uint64:
    """One step of SplitMix64 (Steele, Lea and Flood)."""
    z = value + wp.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> wp.uint64(30))) * wp.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> wp.uint64(27))) * wp.uint64(0x94D049BB133111EB)
    return z ^ (z >> wp.uint64(31))


@wp.func
def substream(stream: wp.uint64, index: int) -> wp.uint64:
    return _mix(_mix(stream) + wp.uint64(index))


@wp.func
def uniform(stream: wp.uint64, index: int, low: wp.float64, high: wp.float64) -> wp.float64:
    bits = substream(stream, index) >> wp.uint64(11)
    return low + (high - low) * wp.float64(bits) / wp.float64(wp.uint64(0x20000000000000))
