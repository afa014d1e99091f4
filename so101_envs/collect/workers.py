"""Where shards are recorded: in this process, or on a Ray cluster."""

import dataclasses
import functools
import math
import os
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import warp as wp

from so101_envs._support.progress import COMPILING, waiting
from so101_envs.collect.job import Job
from so101_envs.collect.recorder import Recorder
from so101_envs.config import BACKENDS
from so101_envs.physics.registry import device_for

Shards = Iterator[tuple[range, bytes]]
_LARGE_PIXELS = 2**17
_RETRIES = 5  # of a shard whose worker dies


def _shard_size(job: Job, worlds: int | None, gpu: bool) -> int:
    """A shard's videos are in memory, so with large images it has fewer episodes."""
    is_large = sum(map(math.prod, job.config.image_sizes.values())) > _LARGE_PIXELS
    on_gpu = 64 if is_large else 256 if job.config.cameras else 2048
    return min(worlds or (on_gpu if gpu else 8), job.episodes)


class LocalWorkers:
    """One environment, one shard after another."""

    def __init__(self, job: Job, worlds: int | None) -> None:
        self.shard_size = _shard_size(
            job, worlds, device_for(job.config.backend, job.config.device).is_cuda
        )
        with waiting(COMPILING):
            self._recorder = Recorder(job, self.shard_size)

    def record(self, ranges: Sequence[range]) -> Shards:
        return ((attempts, self._recorder.record(attempts)) for attempts in ranges)

    def close(self) -> None:
        self._recorder.close()


@functools.lru_cache(maxsize=1)
def _recorder_of(job: bytes, worlds: int) -> Recorder:
    wp.config.log_level = wp.LOG_WARNING
    return Recorder(pickle.loads(job), worlds)


def record_shard(job: bytes, worlds: int, attempts: range) -> bytes:
    """A Ray task. Its process keeps the environment for the next."""
    return _recorder_of(job, worlds).record(attempts)


class RayWorkers:
    """A task for each shard. The shards come back through Ray, so the nodes share no disk."""

    def __init__(self, job: Job, worlds: int | None, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        options = {}
        if address == "local":
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps it on loopback
            options = {"include_dashboard": False}
        import ray

        with waiting(f"reaching Ray at {address}"):
            ray.init(address, logging_level="error", **options)
        self._ray, config = ray, job.config
        may_use_gpu = BACKENDS.get(config.backend, True) and config.device != "cpu"
        gpu = may_use_gpu and "GPU" in ray.cluster_resources()
        self._resource, self.shard_size = "GPU" if gpu else "CPU", _shard_size(job, worlds, gpu)
        config = dataclasses.replace(config, device="cuda" if gpu else "cpu")
        self._job = pickle.dumps(dataclasses.replace(job, config=config))
        self._task = ray.remote(num_cpus=1, num_gpus=int(gpu), max_retries=_RETRIES)(record_shard)

    def record(self, ranges: Sequence[range]) -> Shards:
        """In the order in which they finish. Only a few are under way for each worker."""
        queue, running = deque(ranges), dict[Any, range]()
        while queue or running:
            workers = int(self._ray.cluster_resources().get(self._resource, 0))
            while queue and len(running) < 2 * max(workers, 1):
                attempts = queue.popleft()
                running[self._task.remote(self._job, self.shard_size, attempts)] = attempts
            [finished], _ = self._ray.wait(list(running))
            try:
                shard = self._ray.get(finished)
            except self._ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except self._ray.exceptions.RayError as error:
                raise ChildProcessError(f"Ray lost a shard for good: {error}") from error
            yield running.pop(finished), shard

    def close(self) -> None:
        self._ray.shutdown()
