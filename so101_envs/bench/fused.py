"""The fused kernel as an engine of `bench physics`. It runs in this process, on our own scenes."""

import dataclasses

import numpy as np
import warp as wp

from so101_envs import __version__
from so101_envs._support import graphs
from so101_envs.bench.engines import Engine, Job, time_engine
from so101_envs.physics.backend import Fault, Inputs, make_motion
from so101_envs.physics.fused.backend import FusedBackend
from so101_envs.physics.registry import FUSED, device_for
from so101_envs.scene.build import Scene
from so101_envs.scene.timing import PHYSICS_HZ


def measure(scene: Scene | None, job: Job) -> Job:
    """Time one batch size. `scene` is None when the benchmark was given some other MJCF."""
    if scene is None:
        return {"status": "unsupported", "detail": "it runs only this package's scenes"}
    if lacking := FUSED.lacks(scene):
        return {"status": "unsupported", "detail": f"it lacks {'; '.join(lacking)}"}
    with wp.ScopedDevice(device_for("fused", None)):
        return time_engine(_make_engine(scene, job), job, __version__)


def _make_engine(scene: Scene, job: Job) -> Engine:
    # One launch takes a call's steps. The other engines have no servo firmware, so it has none.
    scene = dataclasses.replace(scene, control_hz=PHYSICS_HZ / job["steps"], servo=None)
    worlds, device, nq = job["worlds"], wp.get_device(), len(job["qpos"])
    inputs = Inputs(wp.zeros((worlds, 1), dtype=wp.float64), False, wp.zeros((worlds, 1, 1)))
    backend = FusedBackend(scene, job["nconmax"], job["njmax"], inputs)
    motion = make_motion(scene.model, worlds)
    fixed_objects = scene.model.key(0).qpos[nq:]
    motion.qpos.assign(np.tile([*job["qpos"], *fixed_objects], (worlds, 1)))
    motion.ctrl.assign(np.tile(job["ctrl"], (worlds, 1)))
    backend.advance(motion)  # this compiles it, and leaves `motion` as it is

    def launches() -> None:
        backend.advance(motion)
        for name in ("qpos", "qvel", "warmstart"):
            wp.copy(getattr(motion, name), getattr(backend.result, name))

    step = graphs.capture(launches, device) if backend.capturable else launches

    def lost() -> str:
        bits = int(np.bitwise_or.reduce(backend.report.faults.numpy()))
        return str(Fault(bits).name) if bits else ""

    return Engine(
        call=lambda: (step(), wp.synchronize_device(device)),
        qpos=lambda: motion.qpos.numpy()[:, :nq],
        lost=lost,
        device=device.name if device.is_cuda else "cpu",
    )
