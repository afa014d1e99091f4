"""Random numbers as a hash of (seed, world, episode, draw), the same on every device."""

import hashlib
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import warp as wp

# The substreams of an episode.
LAYOUT, RANDOMIZATION, ENCODERS, GRAIN, TASK, CLUTTER, GOAL, NAMES = range(8)


@wp.struct
class Draw:
    """How one randomized value is drawn."""

    salt: wp.uint64  # from its name, so that no other draw moves it
    low: wp.float64
    high: wp.float64
    step: wp.float64  # it is rounded to a multiple of this, unless this is 0
    whole: int
    every_frame: int


def keys_for(seed: int | None, count: int) -> np.ndarray:
    """uint64 keys of the first `count` worlds under `seed`; a longer batch only appends."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


def _scrambler(state: int, multiplier: int) -> Callable[[np.ndarray], np.ndarray]:
    def scramble(words: np.ndarray) -> np.ndarray:
        nonlocal state
        before, state = state, state * multiplier % 2**32
        words = (words ^ np.uint32(before)) * np.uint32(state)
        return words ^ words >> 16

    return scramble


def keys_of_seeds(seeds: Sequence[int]) -> np.ndarray:
    """The key that a single world has under each seed.

    This is SeedSequence's hash (O'Neill's) of all the seeds at once. One by one they take four
    times as long, which the render server would feel.
    """
    if len(seeds) < 16 or max(seeds) >= 2**64:
        return np.array([keys_for(seed, 1)[0] for seed in seeds], dtype=np.uint64)
    words = np.zeros((4, len(seeds)), np.uint32)
    words[:2] = np.array(seeds, "<u8").view("<u4").reshape(-1, 2).T
    inwards, outwards = _scrambler(0x43B0D7E5, 0x931E8875), _scrambler(0x8B51F9DD, 0x58F38DED)
    pool = [inwards(word) for word in words]
    for source, target in itertools.permutations(range(4), 2):
        mixed = np.uint32(0xCA01F9DD) * pool[target] - np.uint32(0x4973F715) * inwards(pool[source])
        pool[target] = mixed ^ mixed >> 16
    low, high = (outwards(word).astype(np.uint64) for word in pool[:2])
    return low | high << 32


def salt_of(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


def describe(
    name: str, span: tuple[float, float], whole: bool, every: str, step: float = 0.0
) -> tuple[float, ...]:
    """A row of `Draw.numpy_dtype()`."""
    return salt_of(name), *span, step, whole, every == "frame"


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
def episode_stream(key: wp.uint64, episode: int, purpose: int) -> wp.uint64:
    return substream(substream(key, episode), purpose)


@wp.func
def uniform(stream: wp.uint64, index: int, low: wp.float64, high: wp.float64) -> wp.float64:
    bits = substream(stream, index) >> wp.uint64(11)
    return low + (high - low) * wp.float64(bits) / wp.float64(wp.uint64(0x20000000000000))


@wp.func
def normal(stream: wp.uint64, index: int) -> float:
    """By Box and Muller. It uses the indices 2 * index and the next."""
    share = float(uniform(stream, 2 * index, wp.float64(1e-12), wp.float64(1.0)))
    angle = float(uniform(stream, 2 * index + 1, wp.float64(0.0), wp.float64(math.tau)))
    return wp.sqrt(-2.0 * wp.log(share)) * wp.cos(angle)


@wp.func
def drawn_value(draw: Draw, key: wp.uint64, episode: int, step: int) -> wp.float64:
    stream = episode_stream(key, episode, RANDOMIZATION) ^ draw.salt
    index = wp.where(draw.every_frame != 0, step, 0)
    # Snapped to a grid that makes the product exact, so that a fused multiply-add changes nothing.
    share = wp.float64(substream(stream, index) >> wp.uint64(40)) / wp.float64(16777216.0)
    if draw.whole != 0:  # where low and high are both a fraction, it is the chance of a 1
        return wp.floor(draw.low + (draw.high - draw.low + wp.float64(1.0)) * share)
    width = wp.float64(float(draw.high - draw.low))
    value = wp.min(draw.low + width * share, draw.high)
    if draw.step > wp.float64(0.0):
        return wp.round(value / draw.step) * draw.step
    return value
