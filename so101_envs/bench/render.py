"""`bench render`: our two renderers beside MJWarp's, on the task's poses and on other scenes."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from so101_envs._support import graphs
from so101_envs._support.messages import one_of
from so101_envs._support.progress import counted, waiting
from so101_envs.bench import episodes, generated, recipe, results
from so101_envs.bench.settings import Render
from so101_envs.camera import Camera
from so101_envs.config import Config
from so101_envs.keywords import keywords_of
from so101_envs.physics.mjwarp import put_model
from so101_envs.rendering.choice import RENDERERS
from so101_envs.rendering.model_renderer import ModelRenderer
from so101_envs.scene.config import BUILTIN_CAMERAS
from so101_envs.tasks.scenes import scene_of
from so101_renderers import BTrace, Images
from so101_renderers.btrace.top_level import build_top_level

NOTE = (
    "RGB and depth, Blinn-Phong with smooth normals. Ours includes posing the bodies, blink and "
    "any top-level tree; MJWarp's includes its refit."
)
MOVED_M = 0.002
_MODALITIES = ("rgb", "depth")
_EPISODE_STEPS = 96  # about one stack

Sizes = Mapping[str, tuple[int, int]]


def task_poses(config: Config, worlds: int) -> np.ndarray:
    """(worlds, nq): each world has its own layout and its own moment of the expert's episodes."""
    env = episodes.make_env(worlds, **keywords_of(config))
    act = episodes.make_policy(env, episodes.best_policy(env), 0)
    moment = np.arange(worlds) * 37 % _EPISODE_STEPS
    env.reset(seed=0)
    qpos = env.get_state().qpos
    for step in counted(range(1, _EPISODE_STEPS), "posing"):
        env.step(act())
        qpos[moment == step] = env.get_state().qpos[moment == step]
    return qpos


def time_calls(launches: Callable[[], object], frames: int, calls: int) -> list[float]:
    """Seconds for each of `calls` sets of `frames` replays of a graph of `launches`."""
    launches()
    replay, seconds = graphs.capture(launches, wp.get_device()), []
    for count in (1, *[frames] * calls):
        wp.synchronize()
        began = time.perf_counter()
        for _ in range(count):
            replay()
        wp.synchronize()
        seconds.append(time.perf_counter() - began)
    return seconds[1:]


class _Bench:
    def __init__(self, settings: Render) -> None:
        self.settings = settings
        ring = [
            Camera(
                f"ring{i}",
                (0.15 + 0.5 * math.cos(a), 0.5 * math.sin(a), 0.4),
                look_at=(0.15, 0, 0.08),
            )
            for i, a in enumerate(np.arange(8) * math.pi / 4)
        ]
        self.ring = [camera.name for camera in ring]
        self.model: mujoco.MjModel = scene_of(settings.config(cameras=ring)).model
        self.small = [side for side in settings.resolutions if side <= 128] or settings.resolutions[
            :1
        ]

    @functools.cached_property
    def qpos(self) -> wp.array:
        config = self.settings.config(model="builtin", backend="mujoco", device="cpu")
        return wp.array(task_poses(config, self.settings.worlds), dtype=wp.float64)

    def row(
        self, case: str, name: str, launches: Callable[[], object], views: int = 1, worlds: int = 0
    ) -> results.Row:
        frames = self.settings.frames
        with waiting(f"{case}, {name}"):
            seconds = time_calls(launches, frames, self.settings.calls)
        return results.timed_row(
            case, name, worlds or self.settings.worlds, frames * views, seconds
        )

    def mjwarp(self, case: str, sizes: Sizes, shadows: bool = False) -> results.Row:
        model, data = (
            put_model(self.model),
            mjw.make_data(self.model, len(self.qpos), nconmax=1, njmax=1),
        )
        wp.utils.array_cast(self.qpos, data.qpos)
        mjw.fwd_kinematics(model, data)
        render = recipe.mjwarp_renderer(self.model, model, data, sizes, True, shadows)
        return self.row(case, "mjw.render", render, len(sizes))

    def ours(self, sizes: Sizes, **options: object) -> ModelRenderer:
        with waiting("preparing meshes"):
            return ModelRenderer(self.model, len(self.qpos), sizes, _MODALITIES, **options)  # type: ignore[arg-type]

    def both(self, case: str, sizes: Sizes, **options: object) -> Iterator[results.Row]:
        for name in RENDERERS:
            renderer = self.ours(sizes, renderer=name, **options)
            yield self.row(case, name, functools.partial(renderer.render, self.qpos), len(sizes))

    def cameras(self) -> Iterator[results.Row]:
        for side in self.settings.resolutions:
            for camera in BUILTIN_CAMERAS:
                case, sizes, exact = f"{camera} {side}x{side}", {camera: (side, side)}, None
                yield self.mjwarp(case, sizes)
                for suffix, options in ((", exact meshes", {"detail_m": 0.0}), ("", {})):
                    for name in RENDERERS:
                        render = functools.partial(
                            self.ours(sizes, renderer=name, **options).render, self.qpos
                        )
                        row = self.row(case, name + suffix, render)
                        depth = render()[f"{camera}_depth"].numpy().copy()
                        if exact is None:
                            exact = depth
                        else:
                            row["moved"] = float(np.mean(np.abs(depth - exact) > MOVED_M))
                            row["detail"] = f"{row['moved']:.3%} of pixels moved over 2 mm"
                        yield row

    def shadows(self) -> Iterator[results.Row]:
        for side in self.small:
            for camera in BUILTIN_CAMERAS:
                case, sizes = f"{camera} {side}x{side} with shadows", {camera: (side, side)}
                yield self.mjwarp(case, sizes, shadows=True)
                yield from self.both(case, sizes, shadows=True)
                for row in self.both(case, sizes, shadows="soft"):
                    yield row | {"name": f"{row['name']}, soft"}

    def views(self) -> Iterator[results.Row]:
        side = min(self.settings.resolutions)
        for count in (1, 2, 4, 8):
            case = f"{count} view(s) a world, {side}x{side}"
            sizes = dict.fromkeys(self.ring[:count], (side, side))
            yield self.mjwarp(case, sizes)
            yield from self.both(case, sizes)

    def stages(self) -> Iterator[results.Row]:
        side = max(self.small)
        for camera in BUILTIN_CAMERAS:
            case = f"{camera} {side}x{side} through the top-level tree"
            bridge = self.ours({camera: (side, side)})
            bridge.render(self.qpos)
            scene_renderer = bridge.qpos_renderer.scene_renderer
            scene = scene_renderer.scene
            tracer = BTrace(scene, scene_renderer.buffers.targets, top_level=True)
            yield (whole := self.row(case, "btrace", tracer.render))
            build = functools.partial(build_top_level, scene, tracer.top_level)
            for name, launches in (("blink's sort alone", scene.sort), ("tree build alone", build)):
                row = self.row(case, name, launches)
                yield row | {"detail": f"{whole['rate'] / row['rate']:.1%} of the frame"}

    def scenes(self) -> Iterator[results.Row]:
        side, worlds = max(self.small), self.settings.worlds
        for make, count in ((generated.swarm, worlds), (generated.boulders, max(worlds // 8, 1))):
            scene, advance = make(count)
            for name, renderer in RENDERERS.items():
                render = renderer(scene, [Images(count, side, side, _MODALITIES)]).render
                case = f"{make.__name__}, {count} worlds, {side}x{side}"
                yield self.row(case, name, lambda: (advance(), render()), worlds=count)  # noqa: B023
                scene.check()


def run(settings: Render) -> results.Results:
    for part in settings.parts:
        one_of("part", part, Render.parts)
    bench = _Bench(settings)
    rows = [row for part in settings.parts for row in getattr(bench, part)()]
    return results.collect("render", "frames/s", settings.entries(settings.config()), rows, NOTE)
