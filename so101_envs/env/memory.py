"""Whether a batch fits in its device's memory."""

import contextlib
from collections.abc import Iterator

import psutil
import warp as wp

from so101_envs.config import Config
from so101_envs.physics.registry import Engine
from so101_envs.scene.build import Scene
from so101_renderers.images import PIXEL_BYTES

_MAX_ELEMENTS = 2**31 - 1  # Warp counts a launch's threads, and MJWarp its contacts, in int32


def physics_bytes(scene: Scene, engine: Engine, nconmax: int, njmax: int) -> int:
    """Roughly what one world takes without cameras, from the sizes of its largest arrays."""
    model = scene.model
    fixed = 400 * model.nbody + 150 * model.nv + 60 * model.ngeom
    return fixed + engine.bytes_for(model.nv, nconmax, njmax)


def check_memory(
    config: Config, scene: Scene, engine: Engine, device: wp.Device, nconmax: int, njmax: int
) -> None:
    """Raise ValueError, before anything is allocated, for a batch that cannot fit."""
    pixels = [height * width for height, width in config.image_sizes.values()]
    copies = 3  # the renderer's own, the one being returned, and the one that the caller holds
    images = copies * sum(pixels) * sum(PIXEL_BYTES[name] for name in config.modalities)
    per_world = physics_bytes(scene, engine, nconmax, njmax) + images
    free = device.free_memory if device.is_cuda else psutil.virtual_memory().available
    if per_world * config.num_envs > free:
        raise _too_large(
            config,
            device,
            f"it needs about {per_world * config.num_envs / 2**30:,.1f} GiB and "
            f"{free / 2**30:.1f} GiB is free, enough for about {free // per_world:,} worlds",
        )
    if config.num_envs * max(0, *pixels, nconmax * engine.pools_contacts) > _MAX_ELEMENTS:
        raise _too_large(config, device, "an array would have more than 2**31 elements")


@contextlib.contextmanager
def fitting(config: Config, device: wp.Device) -> Iterator[None]:
    """Turn a failure to allocate into a ValueError that says what to lower."""
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in ("Failed to allocate", "out of memory")):
            raise
        raise _too_large(config, device, str(error)) from error


def _too_large(config: Config, device: wp.Device, detail: str) -> ValueError:
    return ValueError(
        f"num_envs={config.num_envs} does not fit in the memory of {device}: {detail}. "
        "Lower num_envs, resolution, nconmax or njmax."
    )
