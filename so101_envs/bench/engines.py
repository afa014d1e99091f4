"""Times one engine on one MJCF, in a process of its own.

This file is run by path, perhaps by an interpreter that has the engine and not this package, so it
imports nothing else of ours. The job is JSON in argv, and its "answers" names their folder.
"""

import importlib.metadata
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Job = dict[str, Any]


@dataclass
class Engine:
    """A batch of worlds at the keyframe."""

    call: Callable[[], object]  # job["steps"] steps; returns once they are done
    lost: Callable[[], str]  # what has overflowed or diverged, if anything
    device: str = "cpu"


def _not_finite(qpos: Any) -> str:
    import numpy as np

    return "" if np.isfinite(qpos).all() else "the state is not finite"


def _mujoco(job: Job) -> Engine:
    import mujoco
    from mujoco.batch import Batch

    batch = Batch(mujoco.MjModel.from_xml_path(job["mjcf"]), job["worlds"])
    batch.qpos, batch.qvel, batch.ctrl = job["qpos"], job["qvel"], job["ctrl"]

    def lost() -> str:
        warned = batch.warning[:, :, 1].any(axis=0).nonzero()[0]
        return ", ".join(mujoco.mjtWarning(int(kind)).name for kind in warned)

    return Engine(lambda: batch.step(nstep=job["steps"]), lost)


def _mjbatch(job: Job) -> Engine:
    import mjbatch
    import mujoco
    import numpy as np

    model = mujoco.MjModel.from_xml_path(job["mjcf"])
    batch = mjbatch.Batch(model, job["worlds"])
    for name in ("qpos", "qvel", "ctrl"):
        batch.bind(name)[:] = job[name]
    warnings = batch.bind("warning")
    return Engine(
        lambda: batch.step(nstep=job["steps"]),
        lambda: "MuJoCo counted a warning" if np.any(warnings[..., 1]) else "",
    )


def _warp_engine(job: Job, step: Callable[[], object], data: Any, graph: bool) -> Engine:
    import mujoco_warp as mjw
    import numpy as np
    import warp as wp

    def steps() -> None:
        for _ in range(job["steps"]):
            step()

    if graph:
        step()  # compile first
        with wp.ScopedCapture() as capture:
            steps()

    def call() -> None:
        wp.capture_launch(capture.graph) if graph else steps()
        wp.synchronize()

    def lost() -> str:
        harmless = mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS
        bits = int(np.bitwise_or.reduce(data.overflow.numpy())) & ~int(harmless)
        return str(mjw.OverflowType(bits).name) if bits else _not_finite(data.qpos.numpy())

    return Engine(call, lost, wp.get_device().name if wp.get_device().is_cuda else "cpu")


def _mjwarp(job: Job, graph: bool) -> Engine:
    import mujoco
    import mujoco_warp as mjw
    import numpy as np

    host = mujoco.MjModel.from_xml_path(job["mjcf"])
    model = mjw.put_model(host)
    model.opt.warn_overflow = False
    data = mjw.make_data(host, job["worlds"], nconmax=job["nconmax"], njmax=job["njmax"])
    for name in ("qpos", "qvel", "ctrl"):
        if job[name]:
            getattr(data, name).assign(np.tile(np.float32(job[name]), (job["worlds"], 1)))
    return _warp_engine(job, lambda: mjw.step(model, data), data, graph)


def _newton(job: Job) -> Engine:
    import newton
    import numpy as np

    one, many = newton.ModelBuilder(), newton.ModelBuilder()
    newton.solvers.SolverMuJoCo.register_custom_attributes(one)
    one.add_mjcf(job["mjcf"], ctrl_direct=True, parse_visuals=False)
    qpos = np.array(job["qpos"])
    for at in job["quaternions"]:
        qpos[at : at + 4] = np.roll(qpos[at : at + 4], -1)
    if len(one.joint_q) != len(qpos):
        raise RuntimeError(f"Newton read {len(one.joint_q)} coordinates, and MuJoCo {len(qpos)}")
    one.joint_q[:] = qpos.tolist()
    many.replicate(one, job["worlds"])
    model = many.finalize()
    solver = newton.solvers.SolverMuJoCo(model, nconmax=job["nconmax"], njmax=job["njmax"])
    state, control = model.state(), model.control()
    newton.eval_fk(model, model.joint_q, model.joint_qd, state)
    if job["ctrl"]:
        control.mujoco.ctrl.assign(np.tile(np.float32(job["ctrl"]), job["worlds"]))

    def step() -> None:
        solver.step(state, state, control, None, job["timestep"])

    return _warp_engine(job, step, solver.mjw_data, graph=model.device.is_cuda)


def _motrixsim(job: Job) -> Engine:
    import motrixsim

    model = motrixsim.load_model(job["mjcf"])
    data = motrixsim.SceneData(model, batch=[job["worlds"]])
    if job["keyframe"] is not None:
        model.keyframes[job["keyframe"]].apply(data)
    return Engine(lambda: model.step_n(data, job["steps"]), lambda: _not_finite(data.dof_pos))


def _genesis(job: Job) -> Engine:
    import genesis as gs
    import numpy as np

    gs.destroy()  # what the last batch size left
    gs.init(backend=gs.gpu, logging_level="warning")  # it falls back to the CPU by itself
    scene = gs.Scene(sim_options=gs.options.SimOptions(dt=job["timestep"]), show_viewer=False)
    entity = scene.add_entity(gs.morphs.MJCF(file=job["mjcf"], visualization=False))
    scene.build(n_envs=job["worlds"])
    for name, (start, end) in job["joints"].items():  # Genesis has an order of its own
        joint = entity.get_joint(name)
        values = np.tile(job["qpos"][start:end], (job["worlds"], 1))
        entity.set_qpos(values, joint.qs_idx_local)
    for name, actuator in job["servos"].items():
        targets = np.full((job["worlds"], 1), job["ctrl"][actuator])
        entity.control_dofs_position(targets, entity.get_joint(name).dofs_idx_local)

    def call() -> None:
        for _ in range(job["steps"]):
            scene.step(update_visualizer=False)
        entity.get_qpos(envs_idx=[0]).cpu()  # waits, whichever device it is on

    def lost() -> str:
        try:
            scene.rigid_solver.check_errno()
        except gs.GenesisException as error:
            return str(error)
        return _not_finite(entity.get_qpos().cpu().numpy())

    return Engine(call, lost, str(gs.device))


# Each engine's module, the distribution that has its version, and its adapter.
ENGINES: dict[str, tuple[str, str, Callable[[Job], Engine]]] = {
    "mujoco": ("mujoco", "mujoco-core", _mujoco),
    "mjwarp-eager": ("mujoco_warp", "mujoco-warp", lambda job: _mjwarp(job, graph=False)),
    "mjwarp-graph": ("mujoco_warp", "mujoco-warp", lambda job: _mjwarp(job, graph=True)),
    "mjbatch": ("mjbatch", "mjbatch", _mjbatch),
    "motrixsim": ("motrixsim", "motrixsim", _motrixsim),
    "newton": ("newton", "newton", _newton),
    "genesis": ("genesis", "genesis-world", _genesis),
}


def measure(job: Job) -> Job:
    module, distribution, adapter = ENGINES[job["engine"]]
    if importlib.util.find_spec(module) is None:
        return {"status": "missing", "detail": f"{distribution} is not installed"}
    engine, seconds = adapter(job), []
    for _ in range(job["warmups"] + job["calls"]):
        began = time.perf_counter()
        engine.call()
        seconds.append(time.perf_counter() - began)
    if lost := engine.lost():
        return {"status": "overflowed", "detail": lost}
    versions = [found.version for found in importlib.metadata.distributions(name=distribution)]
    return {
        "status": "ok",
        "seconds": seconds[job["warmups"] :],
        "device": engine.device,
        "version": versions[0] if versions else "unknown",
    }


if __name__ == "__main__":
    _job = json.loads(sys.argv[1])
    for _worlds in _job["worlds"]:  # an answer at a time, so that a crash loses no earlier one
        _answer = measure(_job | {"worlds": _worlds})
        (Path(_job["answers"]) / f"{_worlds}.json").write_text(json.dumps(_answer))
