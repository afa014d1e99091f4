"""`bench physics`: stepping alone, engine by engine, by one protocol."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import mujoco
import numpy as np

from so101_envs._support.messages import one_of
from so101_envs._support.progress import waiting
from so101_envs.bench import children, engines, fused, results
from so101_envs.config import ENV_ID
from so101_envs.scene.build import Scene, keep_log_out_of_cwd
from so101_envs.scene.engine import export_mjcf
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "The engines are not numerically equivalent: they differ in precision, solvers, contact "
    "models and the MJCF features that they honour. 'Off by' is the largest difference from plain "
    "MuJoCo in any coordinate of qpos, after the last call."
)
ENGINES = ("fused", *engines.ENGINES)
DEFAULT_ENGINES = (
    *("mujoco", "mjwarp-eager", "mjwarp-graph", "fused"),
    *("mjbatch", "motrixsim", "newton", "genesis"),
)
_J = mujoco.mjtJoint


@dataclass(frozen=True)
class PhysicsSettings:
    """Each call takes `steps` physics steps from the keyframe on, with its controls held."""

    task: str = ENV_ID
    mjcf: str | None = None  # by default, our scene for `task`, `robot` and `model`
    robot: str = "so101"
    model: str = "builtin"
    keyframe: str | None = None  # by default, the first
    worlds: Sequence[int] = (1024, 2048, 4096, 8192)
    steps: int = 20
    warmups: int = 2
    calls: int = 3
    nconmax: int = 256
    njmax: int = 256
    engines: Sequence[str] = DEFAULT_ENGINES
    interpreters: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float = 1800.0


def run(settings: PhysicsSettings) -> results.Results:
    for engine in (*settings.engines, *settings.interpreters):
        one_of("engine", engine, ENGINES)
    if "fused" in settings.interpreters:
        raise ValueError("fused is part of this package, so it takes no other interpreter")
    for interpreter in settings.interpreters.values():
        children.find_interpreter(interpreter)
    rows, scene = [], None
    with tempfile.TemporaryDirectory() as scratch:
        mjcf = Path(settings.mjcf or Path(scratch) / "scene.xml").resolve()
        if settings.mjcf is None:
            export_mjcf(scene := scene_of(settings.task, settings.robot, settings.model), mjcf)
        model = _load(mjcf)
        job = asdict(settings) | {"mjcf": str(mjcf)} | _describe(model, settings.keyframe)
        for engine in settings.engines:
            jobs = [job | {"engine": engine, "worlds": worlds} for worlds in settings.worlds]
            with waiting(engine):
                answers = list(_answers(settings, scene, engine, jobs))
            rows += [_row(model, *pair) for pair in zip(jobs, answers, strict=True)]
    rows.sort(key=lambda row: row["worlds"])
    entries = asdict(settings) | {"mjcf": settings.mjcf and mjcf.name}
    del entries["interpreters"]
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
    settings: PhysicsSettings, scene: Scene | None, engine: str, jobs: list[engines.Job]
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
