"""`bench nexus`: our stacking environment beside so101-nexus's, both under random actions."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from so101_envs._support.progress import waiting
from so101_envs.bench import children, episodes, nexus_child, results
from so101_envs.bench.children import Job
from so101_envs.config import BUILTIN_CAMERAS
from so101_envs.errors import StepError
from so101_envs.physics.registry import device_for
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "Both take random actions, and both render shadows. They differ in their time steps, servos, "
    "cubes and cameras. so101-nexus has Menagerie's arm, so our row on menagerie is the nearest."
)


@dataclass(frozen=True)
class NexusSettings:
    task: str = "PickAndStack-v1"
    models: Sequence[str] = ("menagerie", "builtin")
    worlds: Sequence[int] = (2048,)
    resolutions: Sequence[int] = (0, 64)  # of both cameras; 0 for none
    steps: int = 100
    repeats: int = 3
    python: str = sys.executable  # the interpreter that has so101-nexus
    timeout_s: float = 1800.0


def run(settings: NexusSettings) -> results.Results:
    python = children.find_interpreter(settings.python)
    for model in settings.models:
        scene_of(settings.task, model=model)  # a bad one raises now, and not after the long part
    shared = asdict(settings) | {"device": str(device_for("auto", None))}
    sizes = itertools.product(settings.worlds, settings.resolutions)
    jobs = [shared | {"worlds": worlds, "resolution": side} for worlds, side in sizes]
    with waiting("so101-nexus"):
        answers = list(children.answers(python, nexus_child.__file__, jobs, settings.timeout_s))
    rows = []
    for job, answer in zip(jobs, answers, strict=True):
        if answer["status"] == "missing":
            raise ValueError(
                f"{settings.python} cannot import {answer['detail']}. so101-nexus needs Python "
                "3.12 and MuJoCo 3, so run `pip install 'so101-nexus[warp]'` in another virtual "
                "environment, and pass that one's interpreter as --python"
            )
        rows.append(_row(job, "so101-nexus", answer))
        rows += [_row(job, f"so101_envs on {m}", _measure_ours(job, m)) for m in settings.models]
    entries = {name: value for name, value in asdict(settings).items() if name != "python"}
    return results.collect("nexus", "control steps/s", entries, rows, NOTE)


def _measure_ours(job: Job, model: str) -> Job:
    cameras = {"cameras": BUILTIN_CAMERAS, "resolution": job["resolution"], "shadows": True}
    env = episodes.make_env(
        job["task"], job["worlds"], model=model, **(cameras if job["resolution"] else {})
    )
    try:
        runs = [
            episodes.time_episodes(env, "random", job["steps"], seed)[0]
            for seed in range(job["repeats"])
        ]
        scene = env.simulation.scene
        return {
            "status": "ok",
            "seconds": [float(each.sum()) for each in runs],
            "control_step_s": 1 / scene.control_hz,
            "substeps": scene.substeps,
            "backend": env.simulation.engine.name,
        }
    except StepError as error:
        return {"status": "overflowed", "detail": str(error)}
    finally:
        env.close()


def _row(job: Job, name: str, answer: Job) -> results.Row:
    side, worlds = job["resolution"], job["worlds"]
    case = f"{worlds} worlds, " + (f"two {side}x{side} cameras" if side else "state only")
    if answer["status"] != "ok":
        return results.failed_row(case, name, worlds, answer["status"], answer["detail"])
    about: dict[str, Any] = {k: v for k, v in answer.items() if k not in ("status", "seconds")}
    row = results.timed_row(case, name, worlds, job["steps"], answer["seconds"], **about)
    simulated = row["rate"] * row["control_step_s"]
    engine = row.get("backend") or f"MJWarp {row['versions']['mujoco-warp']}"
    detail = f"{simulated:,.1f} simulated s/s; {row['substeps']} substeps on {engine}"
    return row | {"simulated_rate": simulated, "detail": detail}
