"""`bench serve`: frames delivered to client processes, beside rendering and transport alone."""

import contextlib
import functools
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from so101_envs._support.progress import COMPILING, waiting
from so101_envs.bench import results
from so101_envs.bench.settings import SERVE_DEFAULTS, Serve
from so101_envs.keywords import keywords_of, make_config
from so101_envs.randomization.collection import resolve
from so101_envs.scene.config import SceneConfig
from so101_envs.serve import RenderClient

# The clients import this module, so whatever loads Warp or MuJoCo is imported where it is used.

NOTE = (
    "Rendering alone includes the copy to the host. Transport alone is the same server and "
    "clients, sending one finished batch again and again."
)


class _Replayer:
    """Stands in for an engine, with no rendering."""

    def __init__(self, engine: Any, arrays: dict[str, np.ndarray]) -> None:
        self.model, self.cameras, self._arrays = engine.model, engine.cameras, arrays

    @contextlib.contextmanager
    def render(self, *request: object) -> Iterator[tuple[dict[str, np.ndarray], dict[str, str]]]:
        yield self._arrays, {}


def _fetch(address: str, qpos: np.ndarray, side: int, first_seed: int, batches: int) -> int:
    """What a client process does. Returns how many frames arrived."""
    starts = range(first_seed, first_seed + batches * len(qpos), len(qpos))
    work = ((qpos, range(start, start + len(qpos))) for start in starts)
    with RenderClient(address) as client:
        frames = client.stream(work, cameras="front", resolution=side)
        return sum(len(batch["front_rgb"]) for batch in frames)


def _timed(case: str, name: str, repeats: int, work: Callable[[], int]) -> results.Row:
    seconds = []
    with waiting(f"{case}: {name}"):
        frames = work()  # untimed
        for _ in range(repeats):
            began = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - began)
    return results.timed_row(case, name, 1, frames, seconds)


def _compare(
    settings: Serve, engine: Any, qpos: np.ndarray, pool: ProcessPoolExecutor
) -> Iterator[results.Row]:
    from so101_envs.randomization.rng import keys_of_seeds
    from so101_envs.serve.engine import ImageRequest
    from so101_envs.serve.server import Listener, Server
    from so101_envs.serve.service import Limits, Service

    side, clients, batch = settings.resolution, settings.clients, len(qpos)
    randomization = (SERVE_DEFAULTS | settings.keywords)["randomization"]
    case = f"{side}x{side} RGB, {randomization}, batches of {batch}"
    order, keys = ImageRequest(("front",), (side, side)), keys_of_seeds(range(batch))
    each = max(settings.frames // (batch * clients), 1)

    def render_alone() -> int:
        for _ in range(each * clients):
            with engine.render(order, qpos, keys):
                pass
        return each * clients * batch

    def deliver(address: str) -> int:
        seeds = range(0, clients * each * batch, each * batch)
        jobs = [pool.submit(_fetch, address, qpos, side, first, each) for first in seeds]
        return sum(job.result() for job in jobs)

    with engine.render(order, qpos, keys) as (arrays, _):
        replayer: Any = _Replayer(engine, {name: array.copy() for name, array in arrays.items()})
    for name, source in (
        (f"delivered to {clients} clients", engine),
        ("transport alone", replayer),
    ):
        server = Server(Service(source, resolve(None), Limits(), None), Limits(), Listener())
        try:
            yield _timed(case, name, settings.repeats, functools.partial(deliver, server.address))
        finally:
            server.stop()
    yield _timed(case, "rendering alone", settings.repeats, render_alone)


def run(settings: Serve) -> results.Results:
    from so101_envs.bench import episodes
    from so101_envs.rendering.scene_renderer import RenderConfig
    from so101_envs.serve.engine import Engine

    config = make_config(SERVE_DEFAULTS, settings.keywords)
    render_config = RenderConfig(
        cameras={}, randomization=config.randomization, renderer=config.renderer
    )
    scene = keywords_of(config, SceneConfig) | {"task": config.task, "objects": config.objects}
    env = episodes.make_env(8, backend="mujoco", **scene)
    poses = episodes.time_episodes(env, episodes.best_policy(env), 80)[1].qpos.reshape(
        -1, env.mj_model.nq
    )
    with waiting(COMPILING):
        engine = Engine(env.mj_model, render_config, None)
    rows: list[results.Row] = []
    with ProcessPoolExecutor(settings.clients, multiprocessing.get_context("spawn")) as pool:
        for batch in settings.batches:
            qpos = np.random.default_rng(0).choice(poses, batch).astype(np.float64)
            rows += _compare(settings, engine, qpos, pool)
    return results.collect(
        "serve", "frames/s", SERVE_DEFAULTS | settings.entries(config), rows, NOTE
    )
