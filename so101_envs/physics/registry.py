"""The back ends: what each can run, how it is made, and which one "auto" takes."""

from collections.abc import Callable
from dataclasses import dataclass

import warp as wp

from so101_envs.config import BACKENDS, Config
from so101_envs.keywords import make_config
from so101_envs.physics import gpus
from so101_envs.physics.backend import Backend, Inputs
from so101_envs.robots.profiles import MODELS
from so101_envs.scene.build import Scene
from so101_envs.scene.engine import engine_model, lean_model


@dataclass(frozen=True, kw_only=True)
class Engine:
    """One back end. Its module is imported only when it is asked about a scene, or made.

    Attributes:
        name, title: Its value of `backend=`, and what a sentence calls it.
        pools_contacts: Whether all worlds share one budget of `nconmax` contacts each.
        bytes_for: Roughly what the contacts and rows of one world take, from (nv, nconmax, njmax).
        lacks: Lists what a scene uses and it cannot run.
        make: Makes it on the current device, from (scene, config, nconmax, njmax, inputs).
    """

    name: str
    title: str
    pools_contacts: bool = False
    bytes_for: Callable[[int, int, int], int]
    lacks: Callable[[Scene], list[str]] = lambda scene: []
    make: Callable[[Scene, Config, int, int, Inputs], Backend]


def _make_mujoco(scene: Scene, config: Config, nconmax: int, njmax: int, inputs: Inputs) -> Backend:
    from so101_envs.physics.cpu import MujocoBackend

    if config.model not in MODELS:
        from so101_envs.physics.mjwarp import put_model

        put_model(engine_model(scene, sensors=True))  # what the CPU proves must also run on a GPU
    return MujocoBackend(scene, nconmax, njmax, inputs)


def _make_mjwarp(scene: Scene, config: Config, nconmax: int, njmax: int, inputs: Inputs) -> Backend:
    from so101_envs.physics.mjwarp import WarpBackend

    return WarpBackend(scene, nconmax, njmax, inputs, deterministic=bool(config.deterministic))


def _make_fused(scene: Scene, config: Config, nconmax: int, njmax: int, inputs: Inputs) -> Backend:
    from so101_envs.physics.fused.backend import FusedBackend

    return FusedBackend(scene, nconmax, njmax, inputs)


def _fused_bytes(nv: int, nconmax: int, njmax: int) -> int:
    from so101_envs.physics.fused.source import CONTACT_WORDS

    return 4 * CONTACT_WORDS * nconmax


def _fused_lacks(scene: Scene) -> list[str]:
    from so101_envs.physics.fused.support import missing_features

    model = lean_model(scene)
    has_own_mocap = model.nmocap > len(scene.shapes) - len(scene.free_objects)
    return missing_features(model) + ["mocap bodies in the arm's MJCF"] * has_own_mocap


MUJOCO = Engine(
    name="mujoco",
    title="CPU MuJoCo",
    bytes_for=lambda nv, nconmax, njmax: 0,  # each thread has one arena, for all of its worlds
    make=_make_mujoco,
)
MJWARP = Engine(
    name="warp",
    title="MJWarp",
    pools_contacts=True,
    bytes_for=lambda nv, nconmax, njmax: 250 * nconmax + (4 * nv + 70) * njmax,
    make=_make_mjwarp,
)
FUSED = Engine(
    name="fused",
    title="the fused kernel",
    bytes_for=_fused_bytes,
    lacks=_fused_lacks,
    make=_make_fused,
)
ENGINES = {engine.name: engine for engine in (MUJOCO, MJWARP, FUSED)}


def device_for(backend: str, device: str | None) -> wp.Device:
    """Give the device that those two keywords lead to. Raises ValueError if it is not there."""
    config, count = make_config({"backend": backend, "device": device}), gpus.count()
    name = config.device or (
        "cuda" if BACKENDS.get(backend, True) and gpus.can_use_first() else "cpu"
    )
    if name == "cpu":
        return wp.get_device("cpu")
    ordinal = int(name.partition(":")[2] or 0)
    if reason := gpus.why_unusable(ordinal):
        raise ValueError(f"device={name!r} is not there: {reason}")
    if ordinal >= count:
        raise ValueError(f"device={name!r} is not there: this machine has {count} CUDA device(s)")
    return wp.get_cuda_device(ordinal)


def choose(backend: str, device: wp.Device, scene: Scene) -> tuple[Engine, str]:
    """Give the back end for that keyword, and a phrase that says why "auto" took it."""
    general = MJWARP if device.is_cuda else MUJOCO
    engine = FUSED if backend == "auto" else ENGINES[backend]
    if not (lacking := engine.lacks(scene)):
        return engine, "the fastest"
    reason = f"{engine.title} lacks what this scene has: {'; '.join(lacking)}"
    if backend != "auto":
        raise ValueError(f"backend={backend!r} cannot run it: {reason}. Pass backend='auto'")
    return general, f"since {reason}"


def batched_engines(scene: Scene) -> tuple[list[Engine], list[str]]:
    """Give those that are held to CPU MuJoCo on a scene, and a sentence for each that is not."""
    lacking = {engine: engine.lacks(scene) for engine in (MJWARP, FUSED)}
    notes = [f"{e.title} is left out: it lacks {'; '.join(x)}" for e, x in lacking.items() if x]
    return [engine for engine, features in lacking.items() if not features], notes
