"""What the environment is measured against: the bare engines, fed a recording's controls.

"The tutorial's recipe" is `mjw.step` ten times in one graph, with nconmax 128 and njmax 300, and
for images MJWarp's own renderer. It computes no reward or observation and checks nothing.
"""

import time
from collections.abc import Callable, Mapping

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp
from mujoco.batch import Batch

from so101_envs._support import graphs
from so101_envs._support.progress import COMPILING, waiting
from so101_envs.bench.episodes import Recording
from so101_envs.physics.mjwarp import lost_buffers, put_model
from so101_envs.scene.build import Scene
from so101_envs.scene.engine import engine_model, set_qpos

wp.set_module_options({"enable_backward": False})


class Overflowed(RuntimeError):
    """The engine lost contacts or constraints, or diverged, so its time means nothing."""


def mjwarp_renderer(
    host: mujoco.MjModel,
    model: mjw.Model,
    data: mjw.Data,
    cameras: Mapping[str, tuple[int, int]],
    depth: bool = False,
    shadows: bool = False,
) -> Callable[[], None]:
    """A function that refits MJWarp's tree and renders, with the shading that ours has."""
    names = sorted(cameras, key=lambda name: host.camera(name).id)
    context = mjw.create_render_context(
        host,
        nworld=data.nworld,
        cam_active=names,
        cam_res=[cameras[name][::-1] for name in names],
        render_rgb=True,
        render_depth=depth,
        render_seg=False,
        use_textures=False,
        use_shadows=shadows,
    )

    def render() -> None:
        mjw.refit_bvh(model, data, context)
        mjw.render(model, data, context)

    return render


@wp.struct
class _Tape:
    step: wp.array[int]
    ctrl: wp.array3d[float]
    restart: wp.array2d[bool]
    qpos: wp.array3d[float]


@wp.kernel
def _play(
    tape: _Tape, ctrl: wp.array2d[float], qpos: wp.array2d[float], qvel: wp.array2d[float]
) -> None:
    world, i = wp.tid()
    step = tape.step[0]
    if i < ctrl.shape[1]:
        ctrl[world, i] = tape.ctrl[step, world, i]
    if tape.restart[step, world]:
        qpos[world, i] = tape.qpos[step, world, i]
        if i < qvel.shape[1]:
            qvel[world, i] = 0.0


@wp.kernel
def _place_fixed(tape: _Tape, pos: wp.array2d[wp.vec3], quat: wp.array2d[wp.quat]) -> None:
    world, back = wp.tid()
    row, mocap = tape.qpos[tape.step[0], world], pos.shape[1] - 1 - back
    at = row.shape[0] - 7 * (back + 1)
    pos[world, mocap] = wp.vec3(row[at], row[at + 1], row[at + 2])
    quat[world, mocap] = wp.quat(row[at + 3], row[at + 4], row[at + 5], row[at + 6])


@wp.kernel
def _wind(tape: _Tape) -> None:
    tape.step[0] = tape.step[0] + 1


def time_mjwarp(
    scene: Scene, recording: Recording, cameras: Mapping[str, tuple[int, int]], device: str
) -> float:
    """Seconds for the whole recording, with no wait between steps."""
    host = engine_model(scene, sensors=False)
    steps, worlds = recording.restart.shape
    with wp.ScopedDevice(device), waiting(COMPILING):
        model = put_model(host)
        nconmax, njmax = scene.default_capacity
        data = mjw.make_data(host, worlds, nconmax=nconmax, njmax=njmax)
        render = mjwarp_renderer(host, model, data, cameras) if cameras else lambda: None
        tape = _Tape()
        tape.step = wp.zeros(1, dtype=int)
        tape.restart = wp.array(recording.restart, dtype=bool)
        tape.ctrl, tape.qpos = (wp.array(a, dtype=float) for a in (recording.ctrl, recording.qpos))

        def launches() -> None:
            wp.launch(_play, data.qpos.shape, [tape, data.ctrl, data.qpos, data.qvel])
            if fixed := (scene.model.nq - host.nq) // 7:
                wp.launch(_place_fixed, (worlds, fixed), [tape, data.mocap_pos, data.mocap_quat])
            wp.launch(_wind, 1, [tape])
            for _ in range(scene.substeps):
                mjw.step(model, data)
            render()

        def rewind() -> None:
            mjw.reset_data(model, data)
            data.qpos.assign(np.ascontiguousarray(recording.start[:, : host.nq]))
            tape.step.zero_()

        rewind()
        launches()
        step = graphs.capture(launches, wp.get_device())
        rewind()
        step()
        rewind()
        wp.synchronize_device()
    began = time.perf_counter()
    for _ in range(steps):
        step()
    wp.synchronize_device(device)
    seconds = time.perf_counter() - began
    if lost := lost_buffers(data.overflow.numpy()):
        raise Overflowed(", ".join(lost))
    return seconds


def time_mujoco(scene: Scene, recording: Recording) -> float:
    """Seconds that `mujoco.batch` spends stepping through the whole recording."""
    batch = Batch(engine_model(scene, sensors=False), len(recording.start))
    set_qpos(batch, recording.start)
    seconds, width = 0.0, batch.qpos.shape[1]
    for ctrl, restart, qpos in zip(recording.ctrl, recording.restart, recording.qpos, strict=True):
        batch.ctrl = ctrl
        batch.qpos[restart], batch.qvel[restart] = qpos[restart, :width], 0.0
        set_qpos(batch, np.hstack([batch.qpos, qpos[:, width:]]))
        began = time.perf_counter()
        batch.step(nstep=scene.substeps)
        seconds += time.perf_counter() - began
    if batch.warning[:, :, 1].any():
        raise Overflowed("MuJoCo counted a warning")
    return seconds
