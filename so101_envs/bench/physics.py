"""`bench physics`: stepping alone, engine by engine, by one protocol."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import mujoco

from so101_envs._support.messages import one_of
from so101_envs._support.progress import waiting
from so101_envs.bench import engines, results
from so101_envs.config import ENV_ID
from so101_envs.scene.build import keep_log_out_of_cwd
from so101_envs.scene.engine import export_mjcf
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "The engines are not numerically equivalent: they differ in precision, solvers, contact "
    "models and the MJCF features that they honour."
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
    engines: Sequence[str] = tuple(engines.ENGINES)
    interpreters: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float = 1800.0


def run(settings: PhysicsSettings) -> results.Results:
    for engine in (*settings.engines, *settings.interpreters):
        one_of("engine", engine, engines.ENGINES)
    for interpreter in settings.interpreters.values():
        if shutil.which(interpreter) is None:
            raise ValueError(f"{interpreter} is not a program that can be run")
    with tempfile.TemporaryDirectory() as scratch:
        mjcf = Path(settings.mjcf or Path(scratch) / "scene.xml").resolve()
        if settings.mjcf is None:
            export_mjcf(scene_of(settings.task, settings.robot, settings.model), mjcf)
        job = asdict(settings) | _describe(mjcf, settings.keyframe)
        rows = [row for engine in settings.engines for row in _run_engine(settings, job, engine)]
    rows.sort(key=lambda row: row["worlds"])
    entries = asdict(settings) | {"mjcf": settings.mjcf and mjcf.name}
    del entries["interpreters"]
    return results.collect("physics", "physics steps/s", entries, rows, NOTE)


def _describe(mjcf: Path, keyframe: str | None) -> engines.Job:
    """The starting state, as MuJoCo reads it, for engines that do not read keyframes."""
    keep_log_out_of_cwd()
    try:
        model = mujoco.MjModel.from_xml_path(str(mjcf))
    except ValueError as error:
        raise ValueError(f"cannot read {mjcf}: {error}") from error
    names, data = [model.key(key).name for key in range(model.nkey)], mujoco.MjData(model)
    if keyframe is not None:
        one_of("keyframe", keyframe, names)
    key = (0 if keyframe is None else names.index(keyframe)) if names else None
    if key is not None:
        mujoco.mj_resetDataKeyframe(model, data, key)
    starts = [*model.jnt_qposadr.tolist(), model.nq]
    turns = {_J.mjJNT_FREE: 3, _J.mjJNT_BALL: 0}
    kinds = [_J(kind) for kind in model.jnt_type]
    servos = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & (
        model.actuator_biasprm[:, 1] < 0
    )
    return {
        "mjcf": str(mjcf),
        "keyframe": key,
        "timestep": model.opt.timestep,
        **{name: getattr(data, name).tolist() for name in ("qpos", "qvel", "ctrl")},
        "quaternions": [starts[j] + turns[kind] for j, kind in enumerate(kinds) if kind in turns],
        "joints": {n: starts[j : j + 2] for j in range(model.njnt) if (n := model.joint(j).name)},
        "servos": {
            model.joint(model.actuator_trnid[a, 0]).name: a for a in servos.nonzero()[0].tolist()
        },
    }


def _run_engine(settings: PhysicsSettings, job: engines.Job, engine: str) -> Iterator[results.Row]:
    """One process for all the batch sizes; after a crash, another for those that are left."""
    python = Path(shutil.which(settings.interpreters.get(engine, sys.executable)) or "").absolute()
    # run_path keeps this folder's modules from shadowing the engine's own.
    code = f"import runpy; runpy.run_path({engines.__file__!r}, run_name='__main__')"
    left = list(settings.worlds)
    while left:
        with tempfile.TemporaryDirectory() as answers, waiting(engine):
            argument = json.dumps(job | {"engine": engine, "worlds": left, "answers": answers})
            ending = _run_child([str(python), "-c", code, argument], answers, settings.timeout_s)
            while left:
                worlds = left.pop(0)
                answer, identity = (
                    Path(answers) / f"{worlds}.json",
                    (f"{worlds} worlds", engine, worlds),
                )
                if not answer.exists():
                    yield results.failed_row(*identity, "crashed", ending)
                    break
                yield _row(identity, settings.steps, json.loads(answer.read_text()))


def _run_child(command: list[str], folder: str, timeout_s: float) -> str:
    """Returns how it ended, for any answer that it did not give."""
    try:
        child = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {timeout_s:g} s"
    last = (child.stderr.strip().splitlines() or ["no message"])[-1]
    return f"exit status {child.returncode}: {last}"


def _row(identity: tuple[str, str, int], steps: int, answer: engines.Job) -> results.Row:
    if answer["status"] != "ok":
        return results.failed_row(*identity, answer["status"], answer["detail"])
    about = {key: answer[key] for key in ("version", "device")}
    detail = f"{about['version']} on {about['device']}"
    return results.timed_row(*identity, steps, answer["seconds"], detail=detail, **about)
