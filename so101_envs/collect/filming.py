"""Rendering episodes from their states, as fast as the encoders can take the frames.

Each core has an episode, and asks for a few of its frames at a time. So no raw frame waits in
memory or on disk, and no episode is rendered unless it is kept.
"""

import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np

from so101_envs.collect.codec import Codec
from so101_envs.collect.video import Encoder, join
from so101_envs.config import Config
from so101_envs.env.state import State
from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import make_envs
from so101_envs.physics.registry import device_for

_SAMPLE_SIDE = 12  # frames, rows and columns in the sample of an episode's pixels
_PIXELS_AT_ONCE = {False: 2**17, True: 2**23}  # on the CPU, and on a GPU
_MOST_AT_ONCE = {False: 8, True: 128}


def _spread(length: int) -> np.ndarray:
    return ((np.arange(_SAMPLE_SIDE) + 0.5) * length / _SAMPLE_SIDE).astype(int)


class Filming:
    def __init__(self, config: Config, codecs: Mapping[str, Codec]) -> None:
        self._config, self._codecs = config, codecs
        self._fps = Fraction(config.control_hz).limit_denominator(1001) / config.action_repeat
        on_gpu = device_for(config.backend, config.device).is_cuda
        pixels = sum(map(math.prod, config.image_sizes.values()))
        count = np.clip(_PIXELS_AT_ONCE[on_gpu] // pixels, 1, _MOST_AT_ONCE[on_gpu])
        output = "torch" if on_gpu else "numpy"  # so that each thread copies its own to the host
        self._envs = make_envs(
            config, num_envs=int(count), output=output, modalities="rgb", track=()
        )

    def film(self, episodes: Sequence[State]) -> dict[str, np.ndarray]:
        """Give a shard's `video/` and `pixels/` entries. An episode has a row for each step."""
        longest_first = sorted(range(len(episodes)), key=lambda index: -len(episodes[index]))
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            jobs = {index: pool.submit(self._film, episodes[index]) for index in longest_first}
            filmed = [jobs[index].result() for index in range(len(episodes))]
        finally:
            pool.shutdown(cancel_futures=True)
        entries = {}
        for name in self._config.camera_names:
            videos, samples = zip(*(each.pop(name) for each in filmed), strict=True)
            entries[f"video/{name}"] = np.frombuffer(join(videos, self._fps), np.uint8)
            entries[f"pixels/{name}"] = np.stack(samples)
        return entries

    def _film(self, episode: State) -> dict[str, tuple[bytes, np.ndarray]]:
        """Give each camera's video, and (pixels, 3) from all over it for the statistics."""
        sizes, count, length = self._config.image_sizes, self._envs.num_envs, len(episode)
        encoders = {n: Encoder(self._codecs.get(n, Codec()), sizes[n], self._fps) for n in sizes}
        samples: dict[str, list[np.ndarray]] = {name: [] for name in sizes}
        for first in range(0, length, count):
            steps, sampled = np.arange(first, first + count), _spread(length) - first
            shown = steps.clip(max=length - 1) // self._config.camera_period
            observation, _ = self._envs.set_state(episode[shown * self._config.camera_period])
            for name, encoder in encoders.items():
                encoder.add(frames := to_numpy(observation[f"{name}_rgb"][: length - first]))
                within = sampled[(sampled >= 0) & (sampled < count)]
                samples[name].append(frames[np.ix_(within, *map(_spread, sizes[name]))])
        return {n: (encoders[n].finish(), np.concatenate(samples[n]).reshape(-1, 3)) for n in sizes}

    def close(self) -> None:
        self._envs.close()
