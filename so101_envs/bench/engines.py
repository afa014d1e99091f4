"""Times one engine on one MJCF, in a process of its own.

This file is run by path, perhaps by an interpreter that has the engine and not this package, so it
imports nothing else of ours.
"""

import importlib.metadata
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Job = dict[str, Any]


@dataclass
class Engine:
    """A batch of worlds at the keyframe.

    Attributes:
        call: Takes `job["steps"]` steps, and returns once they are done.
        qpos: Gives (worlds, nq) positions, in MuJoCo's order and with its quaternions.
        lost: Says what overflowed or diverged during the last call, if anything did.
        first_steps: How many steps it took while it was made.
    """

    call: Callable[[], object]
    qpos: Callable[[], Any]
    lost: Callable[[], str] = lambda: ""
    device: str = "cpu"
    first_steps: int = 0


def _roll_quaternions(job: Job, qpos: Any, shift: int) -> Any:
    """Move each quaternion's w from its front to its back (-1), or the other way (1)."""
    import numpy as np

    qpos = np.array(qpos)
    for at in job["quaternions"]:
        qpos[..., at : at + 4] = np.roll(qpos[..., at : at + 4], shift, axis=-1)
    return qpos


def _mujoco(job: Job) -> Engine:
    import mujoco
    from mujoco.batch import Batch

    batch = Batch(mujoco.MjModel.from_xml_path(job["mjcf"]), job["worlds"])
    batch.qpos, batch.qvel, batch.ctrl = job["qpos"], job["qvel"], job["ctrl"]

    def lost() -> str:
        warned = batch.warning[:, :, 1].any(axis=0).nonzero()[0]
        return ", ".join(mujoco.mjtWarning(int(kind)).name for kind in warned)

    return Engine(lambda: batch.step(nstep=job["steps"]), lambda: batch.qpos, lost)


def _mjbatch(job: Job) -> Engine:
    import mjbatch
    import mujoco
    import numpy as np

    model = mujoco.MjModel.from_xml_path(job["mjcf"])
    batch = mjbatch.Batch(model, job["worlds"])
    for name in ("qpos", "qvel", "ctrl"):
        batch.bind(name)[:] = job[name]
    qpos, warnings = batch.bind("qpos"), batch.bind("warning")
    return Engine(
        lambda: batch.step(nstep=job["steps"]),
        lambda: qpos,
        lambda: "MuJoCo counted a warning" if np.any(warnings[..., 1]) else "",
    )


def _warp_engine(
    job: Job, step: Callable[[int], object], qpos: Callable[[], Any], overflow: Any, graph: bool
) -> Engine:
    """`step` takes the step's index within a call, and `overflow` holds MJWarp's flags."""
    import mujoco_warp as mjw
    import numpy as np
    import warp as wp

    def steps() -> None:
        for index in range(job["steps"]):
            step(index)

    if graph:
        step(0)  # compile first
        with wp.ScopedCapture() as capture:
            steps()

    def call() -> None:
        wp.capture_launch(capture.graph) if graph else steps()
        wp.synchronize()

    def lost() -> str:
        harmless = mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS
        bits = int(np.bitwise_or.reduce(overflow.numpy(), axis=None)) & ~int(harmless)
        return str(mjw.OverflowType(bits).name) if bits else ""

    device = wp.get_device().name if wp.get_device().is_cuda else "cpu"
    return Engine(call, qpos, lost, device, first_steps=int(graph))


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
    return _warp_engine(job, lambda _: mjw.step(model, data), data.qpos.numpy, data.overflow, graph)


def _newton(job: Job) -> Engine:
    import newton
    import numpy as np
    import warp as wp

    one, many = newton.ModelBuilder(), newton.ModelBuilder()
    newton.solvers.SolverMuJoCo.register_custom_attributes(one)
    one.add_mjcf(job["mjcf"], ctrl_direct=True, parse_visuals=False)
    qpos = _roll_quaternions(job, job["qpos"], -1)
    if len(one.joint_q) != len(qpos):
        raise RuntimeError(f"Newton read {len(one.joint_q)} coordinates, and MuJoCo {len(qpos)}")
    one.joint_q[:] = qpos.tolist()
    many.replicate(one, job["worlds"])
    model = many.finalize()
    solver = newton.solvers.SolverMuJoCo(model, nconmax=job["nconmax"], njmax=job["njmax"])
    solver.mjw_model.opt.warn_overflow = False
    state, control = model.state(), model.control()
    newton.eval_fk(model, model.joint_q, model.joint_qd, state)
    if job["ctrl"]:
        control.mujoco.ctrl.assign(np.tile(np.float32(job["ctrl"]), job["worlds"]))
    overflow = wp.zeros((job["steps"], job["worlds"]), dtype=solver.mjw_data.overflow.dtype)

    def step(index: int) -> None:
        solver.step(state, state, control, None, job["timestep"])
        wp.copy(overflow[index], solver.mjw_data.overflow)  # Newton clears it before each step

    def positions() -> Any:
        return _roll_quaternions(job, state.joint_q.numpy().reshape(job["worlds"], -1), 1)

    return _warp_engine(job, step, positions, overflow, graph=model.device.is_cuda)


def _motrixsim(job: Job) -> Engine:
    import motrixsim

    model = motrixsim.load_model(job["mjcf"])
    data = motrixsim.SceneData(model, batch=[job["worlds"]])
    if job["keyframe"] is not None:
        model.keyframes[job["keyframe"]].apply(data)
    return Engine(
        lambda: model.step_n(data, job["steps"]), lambda: _roll_quaternions(job, data.dof_pos, 1)
    )


def _genesis(job: Job, static: bool) -> Engine:
    import genesis as gs
    import numpy as np
    import torch

    gs.destroy()  # what the last batch size left
    # It falls back to the CPU by itself. No other engine is asked to be deterministic on a GPU.
    speed = {"performance_mode": static, "use_deterministic_algorithms": False}
    gs.init(backend=gs.gpu, logging_level="warning", **speed)
    scene = gs.Scene(sim_options=gs.options.SimOptions(dt=job["timestep"]), show_viewer=False)
    entity = scene.add_entity(gs.morphs.MJCF(file=job["mjcf"], visualization=False))
    scene.build(n_envs=job["worlds"])
    # Genesis has an order of its own.
    columns = [i for name in job["joints"] for i in entity.get_joint(name).qs_idx_local]
    entity.set_qpos(np.tile(job["qpos"], (job["worlds"], 1)), columns)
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
        return ""

    device = gs.device.type if gs.device.type != "cuda" else torch.cuda.get_device_name(gs.device)
    return Engine(call, lambda: entity.get_qpos().cpu().numpy()[:, columns], lost, device)


# Each engine's module, the distribution that has its version, and its adapter.
ENGINES: dict[str, tuple[str, str, Callable[[Job], Engine]]] = {
    "mujoco": ("mujoco", "mujoco-core", _mujoco),
    "mjwarp-eager": ("mujoco_warp", "mujoco-warp", lambda job: _mjwarp(job, graph=False)),
    "mjwarp-graph": ("mujoco_warp", "mujoco-warp", lambda job: _mjwarp(job, graph=True)),
    "mjbatch": ("mjbatch", "mjbatch", _mjbatch),
    "motrixsim": ("motrixsim", "motrixsim", _motrixsim),
    "newton": ("newton", "newton", _newton),
    "genesis": ("genesis", "genesis-world", lambda job: _genesis(job, static=False)),
    "genesis-static": ("genesis", "genesis-world", lambda job: _genesis(job, static=True)),
}


def measure(job: Job) -> Job:
    """Time the engine that the job names, if it is installed."""
    module, distribution, adapter = ENGINES[job["engine"]]
    if importlib.util.find_spec(module) is None:
        return {"status": "missing", "detail": f"{distribution} is not installed"}
    versions = [found.version for found in importlib.metadata.distributions(name=distribution)]
    return time_engine(adapter(job), job, versions[0] if versions else "unknown")


def time_engine(engine: Engine, job: Job, version: str) -> Job:
    """Give each timed call's seconds, and where the first and the last world ended."""
    import numpy as np

    seconds, calls = [], job["warmups"] + job["calls"]
    for _ in range(calls):
        began = time.perf_counter()
        engine.call()
        seconds.append(time.perf_counter() - began)
        if lost := engine.lost():
            return {"status": "overflowed", "detail": lost}
    if not np.isfinite(qpos := engine.qpos()).all():
        return {"status": "overflowed", "detail": "the state is not finite"}
    return {
        "status": "ok",
        "seconds": seconds[job["warmups"] :],
        "device": engine.device,
        "version": version,
        "qpos": qpos[[0, -1]].tolist(),
        "steps_taken": engine.first_steps + calls * job["steps"],
    }
