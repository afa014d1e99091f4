"""From the options that were given, and any checkpoint, to a run's settings and environment."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from so101_envs._support.checked import field_names
from so101_envs._support.messages import one_of
from so101_envs.config import Config, Description
from so101_envs.env.history import oldest_frame_s
from so101_envs.errors import TaskError
from so101_envs.keywords import combine, keywords_of, make_config, map_files
from so101_envs.learning import ranks
from so101_envs.learning.checkpoint import Checkpoint
from so101_envs.learning.settings import (
    DECISIONS_HZ,
    FIXED_ON_RESUME,
    HISTORY_S,
    Settings,
    defaults_for,
)
from so101_envs.physics.registry import device_for
from so101_envs.policy import environment, evaluation
from so101_envs.tasks import registry

CHECKPOINT, POLICY = "checkpoint.pt", "policy.onnx"
_OF_THIS_START = ("out", "resume", "start_from")


def plan(options: Mapping[str, Any]) -> tuple[Settings, Config, Checkpoint, Path]:
    """Give the settings, the evaluations' keywords, the state to begin with, and the folder."""
    for name in options:
        one_of("option", name, [*field_names(Settings), *field_names(Config), "setup"])
    given = {name: x for name, x in options.items() if name in field_names(Settings)}
    keywords = {name: x for name, x in options.items() if name not in given}
    asked = Settings(**given)
    out = (asked.out or Path("runs", asked.algorithm)).expanduser()
    if asked.resume and asked.start_from:
        raise ValueError("--start-from begins a new run, so it cannot go with --resume")
    if not asked.resume and any((out / name).exists() for name in (CHECKPOINT, POLICY)):
        raise ValueError(
            f"{out} holds another run, which is never replaced; pass --resume to go on with it, "
            "or name another --out"
        )
    source = out / CHECKPOINT if asked.resume else asked.start_from
    saved = Checkpoint.load(source) if source else Checkpoint(settings={}, environment={})
    flags = combine(keywords)
    stored = {}
    if source:
        names = set(field_names(Description)) - (flags.keys() - {"cameras"})
        stored = environment.restore(saved.environment, source.resolve().parent, names)

    device = _device(flags)
    algorithm = (saved.settings | given).get("algorithm", asked.algorithm)
    usual_settings, usual_keywords = defaults_for(algorithm, device != "cpu")
    settings = Settings(**usual_settings | saved.settings | given)
    layers = (usual_keywords, stored, keywords)
    config = make_config(*layers, {"num_envs": settings.worlds, "device": device})
    if "action_repeat" not in stored | flags:
        repeat = max(round(config.control_hz / DECISIONS_HZ[algorithm]), 1)
        config = dataclasses.replace(config, action_repeat=repeat)
    if "history_s" not in stored | flags and oldest_frame_s(config):
        config = dataclasses.replace(config, history_s=HISTORY_S)
    _check(settings, config)

    kept = {n: x for n, x in keywords_of(settings, Settings).items() if n not in _OF_THIS_START}
    kept["demos"] = settings.demos and str(settings.demos.expanduser().resolve())
    now = Checkpoint(settings=kept, environment=environment.store(config, out.resolve()))
    if asked.resume:
        _check_same_run(saved, now, out)
        now = dataclasses.replace(saved, settings=kept, environment=now.environment)
    now.network = saved.network
    limit = registry.time_limit(config, in_actions=True)
    fixed = evaluation.KEYWORDS | {"output": "torch", "max_episode_steps": limit}
    return settings, make_config(keywords_of(config), fixed), now, out


def _device(keywords: Mapping[str, Any]) -> str:
    if (named := keywords.get("device")) is None and not torch.cuda.is_available():
        named = "cpu"
    device = device_for(keywords.get("backend", "auto"), named)
    is_any_gpu = device.is_cuda and ":" not in str(named)
    return f"cuda:{ranks.LOCAL_RANK}" if is_any_gpu else str(device)


def _check(settings: Settings, config: Config) -> None:
    if settings.algorithm == "dagger" and (task := registry.get(config.task)).expert is None:
        raise TaskError(task.name, "it has no expert for DAgger to imitate; use SAC")
    if settings.algorithm == "dagger" and settings.demos:
        raise ValueError("DAgger imitates the task's expert, so --demos needs SAC")
    if settings.layouts < ranks.RANKS:
        raise ValueError(f"layouts must be at least {ranks.RANKS}, the number of processes")
    registry.check_ends(config)
    if config.cameras and "rgb" not in config.modalities:
        raise ValueError("the policy learns from the cameras' rgb, so modalities must include it")
    for height, width in config.image_sizes.values():
        if height % 2 or width % 2:
            raise ValueError(f"training needs an even width and height, not {width}x{height}")


def _check_same_run(saved: Checkpoint, now: Checkpoint, out: Path) -> None:
    before, after = (_defining(each) for each in (saved, now))
    if ":" in before["task"]:  # the first checkpoints name a task's file, and not its ID
        del before["task"]
    if changed := [name for name, value in before.items() if value != after[name]]:
        raise ValueError(
            f"the run in {out} has another {', '.join(changed)}. Leave that out to resume it; or "
            f"begin a new run, with another --out and perhaps --start-from {out / CHECKPOINT}"
        )


def _defining(checkpoint: Checkpoint) -> dict[str, Any]:
    """Give what makes it the same run. A file counts by its contents, wherever it is."""
    stored = checkpoint.environment
    keywords = map_files(stored["keywords"], lambda at: at if isinstance(at, str) else at["sha256"])
    settings = {name: x for name, x in checkpoint.settings.items() if name in FIXED_ON_RESUME}
    return settings | {"task": stored["task"]["id"]} | keywords
