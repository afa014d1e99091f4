"""Which back end and device to use, and whether the batch fits there."""

import contextlib
from collections.abc import Iterator

import psutil
import warp as wp

from so101_envs.config import Config
from so101_envs.scene.build import Scene
from so101_renderers.images import PIXEL_BYTES

_MAX_ELEMENTS = 2**31 - 1  # Warp counts a launch's threads, and MJWarp its contacts, in int32


def choose(config: Config) -> tuple[str, wp.Device]:
    """The back end's name and the Warp device."""
    if config.backend == "mujoco":
        return "mujoco", wp.get_device("cpu")
    gpus = wp.get_cuda_device_count()
    name = config.device or ("cuda" if gpus else "cpu")
    if name != "cpu":
        ordinal = int(name.partition(":")[2] or 0)
        if ordinal >= gpus:
            raise ValueError(
                f"device={name!r} is not there: this machine has {gpus} CUDA device(s)"
            )
        return "warp", wp.get_cuda_device(ordinal)
    return ("warp" if config.backend == "warp" else "mujoco"), wp.get_device("cpu")


def device_for(backend: str, device: str | None) -> wp.Device:
    """The one that an environment with these two keywords would use."""
    return choose(Config(backend=backend, device=device))[1]


def physics_bytes(scene: Scene, backend: str, nconmax: int, njmax: int) -> int:
    """Roughly what one world takes without cameras, from the sizes of its largest arrays."""
    model = scene.model
    fixed = 400 * model.nbody + 150 * model.nv + 60 * model.ngeom
    if backend == "mujoco":
        return fixed
    return fixed + 250 * nconmax + (4 * model.nv + 70) * njmax


def check_memory(
    config: Config, scene: Scene, backend: str, device: wp.Device, nconmax: int, njmax: int
) -> None:
    """Raise ValueError, before anything is allocated, for a batch that cannot fit."""
    pixels = [height * width for height, width in config.image_sizes.values()]
    copies = 3  # the renderer's own, the one being returned, and the one that the caller holds
    images = copies * sum(pixels) * sum(PIXEL_BYTES[name] for name in config.modalities)
    per_world = physics_bytes(scene, backend, nconmax, njmax) + images
    free = device.free_memory if device.is_cuda else psutil.virtual_memory().available
    if per_world * config.num_envs > free:
        raise _too_large(
            config,
            device,
            f"it needs about {per_world * config.num_envs / 2**30:,.1f} GiB and "
            f"{free / 2**30:.1f} GiB is free, enough for about {free // per_world:,} worlds",
        )
    if config.num_envs * max(0, *pixels, nconmax if backend == "warp" else 0) > _MAX_ELEMENTS:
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
