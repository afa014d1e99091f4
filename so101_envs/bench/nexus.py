"""`bench nexus`: our stacking environment beside so101-nexus's, both under random actions."""

import itertools
from typing import Any

from so101_envs._support.progress import waiting
from so101_envs.bench import children, episodes, nexus_child, results
from so101_envs.bench.children import Job
from so101_envs.bench.settings import Nexus
from so101_envs.errors import StepError
from so101_envs.keywords import combine, make_config
from so101_envs.physics.registry import device_for
from so101_envs.scene.config import BUILTIN_CAMERAS
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "Both take random actions, and both render shadows. They differ in their time steps, servos, "
    "cubes and cameras. so101-nexus has Menagerie's arm, so our row on menagerie is the nearest."
)


def run(settings: Nexus) -> results.Results:
    python = children.find_interpreter(settings.python)
    keywords = combine(settings.keywords, {"cameras": (), "track": ()})
    for model in settings.models:
        scene_of(
            make_config(keywords, {"model": model})
        )  # a bad one raises now, and not after the long part
    shared = settings.entries() | {"device": str(device_for("auto", None))}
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
        rows += [
            _row(job, f"so101_envs on {m}", _measure_ours(job, keywords | {"model": m}))
            for m in settings.models
        ]
    entries = settings.entries(make_config(keywords))
    return results.collect("nexus", "control steps/s", entries, rows, NOTE)


def _measure_ours(job: Job, keywords: dict[str, Any]) -> Job:
    cameras = {"cameras": BUILTIN_CAMERAS, "resolution": job["resolution"], "shadows": True}
    env = episodes.make_env(job["worlds"], **keywords | (cameras if job["resolution"] else {}))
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
