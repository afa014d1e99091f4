"""`bench physics`: stepping alone, engine by engine, by one protocol."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np

from so101_envs._support.messages import one_of
from so101_envs._support.progress import waiting
from so101_envs.bench import children, engines, fused, results
from so101_envs.bench.settings import Physics
from so101_envs.keywords import make_config
from so101_envs.scene.build import Scene, keep_log_out_of_cwd
from so101_envs.scene.engine import export_mjcf
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "The engines are not numerically equivalent: they differ in precision, solvers, contact "
    "models and the MJCF features that they honour. 'Off by' is the largest difference from plain "
    "MuJoCo in any coordinate of qpos, after the last call."
)
ENGINES = ("fused", *engines.ENGINES)
_J = mujoco.mjtJoint


def run(settings: Physics) -> results.Results:
    for engine in (*settings.engines, *settings.interpreters):
        one_of("engine", engine, ENGINES)
    if "fused" in settings.interpreters:
        raise ValueError("fused is part of this package, so it takes no other interpreter")
    for interpreter in settings.interpreters.values():
        children.find_interpreter(interpreter)
    rows, scene, config = [], None, make_config(settings.keywords)
    with tempfile.TemporaryDirectory() as scratch:
        mjcf = Path(settings.mjcf or Path(scratch) / "scene.xml").resolve()
        if settings.mjcf is None:
            export_mjcf(scene := scene_of(config), mjcf)
        model = _load(mjcf)
        job = settings.entries() | {"mjcf": str(mjcf)} | _describe(model, settings.keyframe)
        for engine in settings.engines:
            jobs = [job | {"engine": engine, "worlds": worlds} for worlds in settings.worlds]
            with waiting(engine):
                answers = list(_answers(settings, scene, engine, jobs))
            rows += [_row(model, *pair) for pair in zip(jobs, answers, strict=True)]
    rows.sort(key=lambda row: row["worlds"])
    entries = settings.entries(config) | {"mjcf": settings.mjcf and mjcf.name}
    return results.collect("physics", "physics steps/s", entries, rows, NOTE)


def _load(mjcf: Path) -> mujoco.MjModel:
    keep_log_out_of_cwd()
    try:
        return mujoco.MjModel.from_xml_path(str(mjcf))
    except ValueError as error:
        raise ValueError(f"cannot read {mjcf}: {error}") from error


def _data_at(model: mujoco.MjModel, key: int | None) -> mujoco.MjData:
    data = mujoco.MjData(model)
    if key is not None:
        mujoco.mj_resetDataKeyframe(model, data, key)
    return data


def _describe(model: mujoco.MjModel, keyframe: str | None) -> engines.Job:
    """The starting state, as MuJoCo reads it, for engines that do not read keyframes."""
    names = [model.key(key).name for key in range(model.nkey)]
    if keyframe is not None:
        one_of("keyframe", keyframe, names)
    key = (0 if keyframe is None else names.index(keyframe)) if names else None
    data = _data_at(model, key)
    starts = model.jnt_qposadr.tolist()
    turns = {_J.mjJNT_FREE: 3, _J.mjJNT_BALL: 0}
    kinds = [_J(kind) for kind in model.jnt_type]
    # Genesis, which goes by names, gives a joint without one its body's.
    joints = [model.joint(j).name or model.body(b).name for j, b in enumerate(model.jnt_bodyid)]
    servos = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & (
        model.actuator_biasprm[:, 1] < 0
    )
    return {
        "keyframe": key,
        "timestep": model.opt.timestep,
        **{name: getattr(data, name).tolist() for name in ("qpos", "qvel", "ctrl")},
        "quaternions": [starts[j] + turns[kind] for j, kind in enumerate(kinds) if kind in turns],
        "joints": joints,
        "servos": {joints[model.actuator_trnid[a, 0]]: a for a in servos.nonzero()[0].tolist()},
    }


def _answers(
    settings: Physics, scene: Scene | None, engine: str, jobs: list[engines.Job]
) -> Iterator[engines.Job]:
    if engine == "fused":
        return (fused.measure(scene, job) for job in jobs)
    python = children.find_interpreter(settings.interpreters.get(engine, sys.executable))
    return children.answers(python, engines.__file__, jobs, settings.timeout_s)


def _row(model: mujoco.MjModel, job: engines.Job, answer: engines.Job) -> results.Row:
    identity = (f"{job['worlds']} worlds", job["engine"], job["worlds"])
    if answer["status"] != "ok":
        return results.failed_row(*identity, answer["status"], answer["detail"])
    about = {key: answer[key] for key in ("version", "device")}
    about["qpos_error"] = error = _error_against_mujoco(model, job, answer)
    detail = f"{about['version']} on {about['device']}, off by {error:.1e}"
    return results.timed_row(*identity, job["steps"], answer["seconds"], detail=detail, **about)


def _error_against_mujoco(model: mujoco.MjModel, job: engines.Job, answer: engines.Job) -> float:
    data, qpos = _data_at(model, job["keyframe"]), np.array(answer["qpos"])
    mujoco.mj_step(model, data, nstep=answer["steps_taken"])
    for turn in (slice(at, at + 4) for at in job["quaternions"]):  # q and -q are one rotation
        qpos[qpos[:, turn] @ data.qpos[turn] < 0, turn] *= -1
    return float(np.abs(qpos - data.qpos).max(initial=0))
