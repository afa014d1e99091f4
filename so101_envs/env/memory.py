"""Whether a batch fits in the memory of its device, and of the host."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import psutil
import warp as wp
from gymnasium.vector import AutoresetMode
from PIL import Image

from so101_envs.config import Config, image_size
from so101_envs.physics.registry import Engine
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.visual import effects
from so101_envs.rendering.rig import observation_render_config, video_render_config
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.scene.build import Scene
from so101_renderers.brast.rasteriser import squares_queued
from so101_renderers.images import PIXEL_BYTES
from so101_renderers.randomize import pictures
from so101_renderers.shading.probes import probe_grid

_MAX_ELEMENTS = 2**31 - 1  # Warp counts a launch's threads, and MJWarp its contacts, in int32
_TEXEL_BYTES = 4 * 4 / 3  # a word, and its mipmaps


@dataclass(frozen=True)
class Need:
    """Roughly how many bytes one part takes, and the keywords that would make it smaller."""

    what: str
    keywords: str
    on_device: float
    on_host: float = 0


def physics_bytes(scene: Scene, engine: Engine, nconmax: int, njmax: int) -> int:
    """Roughly what one world takes without cameras, from the sizes of its largest arrays."""
    model = scene.model
    fixed = 400 * model.nbody + 150 * model.nv + 60 * model.ngeom
    return fixed + engine.bytes_for(model.nv, nconmax, njmax)


def _pixels(render_config: RenderConfig) -> list[int]:
    return [height * width for height, width in map(image_size, render_config.cameras.values())]


def _frame_bytes(render_config: RenderConfig) -> int:
    modalities = {*render_config.modalities, *["segmentation"] * bool(render_config.track)}
    return sum(_pixels(render_config)) * sum(PIXEL_BYTES[name] for name in modalities)


def _renderer_bytes(scene: Scene, render_config: RenderConfig) -> int:
    """Add up one world's frame, its share of the scratch buffers, and its rows of the tables."""
    visual = labelled(render_config.randomization, physical=False).values()
    has_effects = any(type(component) in effects.PLANNERS for component in visual)
    scratch = 8 + 12 * (render_config.antialias > 1) + 4 * has_effects  # for each pixel
    tables = scene.model.nbody * (160 + 130 * len(render_config.cameras))
    tables += 180 * scene.model.ngeom * bool(visual) + 8192 * has_effects
    if render_config.renderer != "btrace":
        tables += 16 * squares_queued(max(_pixels(render_config)))
    if render_config.shadows:
        grids = (probe_grid(*image_size(camera)) for camera in render_config.cameras.values())
        lights, is_soft = 7 if visual else 2, render_config.shadows == "soft"
        probe = 2 * lights + 32 * is_soft
        tables += probe * max(rows * columns for _, rows, columns in grids)
    return _frame_bytes(render_config) + scratch * max(_pixels(render_config)) + tables


def _texels(folder: str) -> int:
    """Count those of a folder's pictures once they are shrunk, from their headers alone."""
    with warnings.catch_warnings(action="ignore"):  # loading the folder says what it skips
        paths = pictures.find_pictures(folder)
    total, side = 0.0, pictures.max_side_in(folder)
    for path in paths:
        with contextlib.suppress(Exception), Image.open(path) as image:  # and what is damaged
            total += image.width * image.height * min(side / max(image.size), 1) ** 2
    return int(total)


def needs(config: Config, scene: Scene, engine: Engine, nconmax: int, njmax: int) -> list[Need]:
    worlds, renderers = config.num_envs, 0
    physics = worlds * physics_bytes(scene, engine, nconmax, njmax)
    found = [Need("physics", "num_envs, nconmax or njmax", physics)]
    if config.cameras:
        drawn, renderers = observation_render_config(config), renderers + 1
        frames = worlds * _frame_bytes(drawn)
        same_step = config.autoreset_mode == AutoresetMode.SAME_STEP
        own = worlds * _renderer_bytes(scene, drawn) + frames * same_step
        returned = 2 * frames * (1 + same_step)  # this step's, while the caller holds the last's
        sides = (own + returned, 0) if config.output == "torch" else (own, returned)
        found.append(Need("cameras", "num_envs, resolution or antialias", *sides))
    if config.render_mode:
        drawn, renderers = video_render_config(config), renderers + 1
        count = min(worlds, config.render_worlds)
        sides = (count * _renderer_bytes(scene, drawn), 2 * count * _frame_bytes(drawn))
        found.append(Need("video", "render_worlds or render_resolution", *sides))
    folders = [getattr(item, "folder", None) for item in config.randomization.components]
    if texels := renderers and sum(_texels(folder) for folder in folders if folder):
        # The host holds the pictures, and two copies of the atlas while it builds one.
        atlas = int(texels * _TEXEL_BYTES)
        sides = (renderers * atlas, 3 * texels + 2 * atlas)
        found.append(Need("textures", "the number of pictures", *sides))
    return found


def check_memory(
    config: Config, scene: Scene, engine: Engine, device: wp.Device, nconmax: int, njmax: int
) -> None:
    """Raise ValueError, before anything is allocated, for a batch that cannot fit."""
    parts, on_host = needs(config, scene, engine, nconmax, njmax), psutil.virtual_memory().available
    if device.is_cuda:
        _check_fits(config, device, device.free_memory, {part: part.on_device for part in parts})
    sizes = {part: part.on_host + part.on_device * (not device.is_cuda) for part in parts}
    _check_fits(config, "the host", on_host, sizes)
    pixels = [height * width for height, width in config.image_sizes.values()]
    if config.num_envs * max(0, *pixels, nconmax * engine.pools_contacts) > _MAX_ELEMENTS:
        raise _too_large(config, device, "an array would have more than 2**31 elements")


def _check_fits(config: Config, where: object, free: int, sizes: dict[Need, float]) -> None:
    if (total := sum(sizes.values())) > free:
        most = max(sizes, key=sizes.__getitem__)
        detail = (
            f"it needs about {total / 2**30:,.1f} GiB, of which {sizes[most] / total:.0%} is for "
            f"{most.what}, and {free / 2**30:.1f} GiB is free"
        )
        if most.what in ("physics", "cameras"):
            detail += f", enough for about {int(free / total * config.num_envs):,} worlds"
        raise _too_large(config, where, detail, most.keywords)


@contextlib.contextmanager
def fitting(config: Config, device: wp.Device) -> Iterator[None]:
    """Turn a failure to allocate into a ValueError that says what to lower."""
    try:
        yield
    except MemoryError as error:
        raise _too_large(config, "the host", str(error) or "it ran out") from error
    except RuntimeError as error:
        if not any(words in str(error) for words in ("Failed to allocate", "out of memory")):
            raise
        raise _too_large(config, device, str(error)) from error


def _too_large(
    config: Config,
    where: object,
    detail: str,
    keywords: str = "num_envs, resolution, nconmax or njmax",
) -> ValueError:
    return ValueError(
        f"num_envs={config.num_envs} does not fit in the memory of {where}: {detail}. "
        f"Lower {keywords}."
    )
