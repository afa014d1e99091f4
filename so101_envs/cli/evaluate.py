"""`so101-envs evaluate`."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from so101_envs._support.progress import COMPILING, bar, waiting
from so101_envs.cli.arguments import Evaluate
from so101_envs.cli.checks import check_lerobot, output_file
from so101_envs.config import Config
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.physics.registry import device_for
from so101_envs.policy import evaluation, video
from so101_envs.policy.evaluation import Episode
from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import GOAL
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.loop import check_deployable
from so101_envs.tasks import registry
from so101_envs.workflow.batch import GPU_WORLDS

_CPU_WORLDS, _DRIVER_EPISODES = 128, 50
_OF_DRIVER = ("calibration", "camera_latency_s", "speed", "clearance_m")


def run(arguments: Evaluate) -> dict[str, Any]:
    for name in ["worlds", "wrong_goals"] if arguments.through_driver else _OF_DRIVER:
        if getattr(arguments, name) != getattr(Evaluate, name):
            verb = "cannot go with" if arguments.through_driver else "needs"
            raise ValueError(f"{arguments.label_of(name)} {verb} --through-driver")
    if arguments.video and arguments.no_video:
        raise ValueError("--video cannot go with --no-video")
    policy = Policy.load(arguments.policy)
    if arguments.wrong_goals and GOAL not in policy.inputs:
        raise ValueError("--wrong-goals needs a pixel policy that takes a goal")
    keywords = policy.keywords(**arguments.keywords) | evaluation.KEYWORDS
    keywords["output"] = "numpy"
    keywords.pop("num_envs", None)
    registry.check_ends(Config(**keywords))
    film = None
    if not arguments.no_video:
        default = arguments.policy.with_suffix(".webp")
        path = output_file("--video", arguments.video, default, arguments.force)
        keywords, film = keywords | video.KEYWORDS, video.Video()

    play = _through_driver if arguments.through_driver else _in_batches
    episodes, report = play(arguments, policy, keywords, film)
    report = evaluation.summarise(episodes) | report | {"overrides": arguments.keywords}
    _print(report)
    if film:
        film.save(path, [episode.success for episode in episodes])
        print(f"saved {path}")
    return report | {"passed": True, "video": str(path) if film else None}


def _in_batches(
    arguments: Evaluate, policy: Policy, keywords: dict[str, Any], film: video.Video | None
) -> tuple[list[Episode], dict[str, Any]]:
    config = Config(**keywords)
    usual = GPU_WORLDS if device_for(config.backend, config.device).is_cuda else _CPU_WORLDS
    seeds = range(arguments.seed, arguments.seed + (arguments.episodes or usual))
    with waiting(COMPILING):
        envs = policy.make_envs(min(arguments.worlds or usual, len(seeds)), **keywords)

    def misled(observation: dict[str, np.ndarray]) -> np.ndarray:
        return policy(observation | {GOAL: np.roll(observation[GOAL], 1, axis=0)})

    with contextlib.closing(envs):
        played = misled if arguments.wrong_goals else policy
        episodes = _counted(evaluation.play(played, envs, seeds, film), len(seeds))
        return episodes, _where(envs)


def _through_driver(
    arguments: Evaluate, policy: Policy, keywords: dict[str, Any], film: video.Video | None
) -> tuple[list[Episode], dict[str, Any]]:
    check_deployable(policy)
    for name in ("control_hz", "action_repeat"):
        if keywords[name] != policy.keyword(name):
            raise ValueError(f"another {arguments.label_of(name)} cannot go with --through-driver")
    if sys.platform == "win32":
        raise ValueError(
            "--through-driver needs a pseudo-terminal, which Windows does not have; run it in WSL. "
            "deploy itself needs none"
        )
    check_lerobot("--through-driver", "rustypot")
    seeds = range(arguments.seed, arguments.seed + (arguments.episodes or _DRIVER_EPISODES))
    with waiting(COMPILING):
        from so101_envs.real.virtual.evaluation import Rig, play

        rig = Rig(policy, arguments.calibration, arguments.camera_latency_s, **keywords)
    with contextlib.closing(rig):
        controller = Controller(
            rig.config, rig.arm.calibration, arguments.speed, arguments.clearance_m
        )
        episodes = _counted(play(policy, rig, controller, seeds, film), len(seeds))
        stops = {each.seed: each.stopped for each in episodes if each.stopped}
        return episodes, _where(rig.env) | {"calibration": rig.arm.calibration.name, "stops": stops}


def _where(envs: TaskVectorEnv) -> dict[str, Any]:
    return {"task": envs.task.name, "backend": envs.backend, "device": envs.device}


def _counted(episodes: Iterable[Episode], total: int) -> list[Episode]:
    found = []
    with bar("episodes", total) as progress:
        for episode in episodes:
            found.append(episode)
            progress.update()
    return sorted(found, key=lambda episode: episode.seed)


def _print(report: dict[str, Any]) -> None:
    low, high = report["interval"]
    path = f", through the driver with {report['calibration']}" if "calibration" in report else ""
    print(
        f"{report['task']}, {report['backend']} on {report['device']}{path}: success "
        f"{report['success']:.1%} of {report['episodes']} episodes "
        f"(95% interval {low:.1%} to {high:.1%})"
    )
    if report["successes"]:
        print(f"a success took {report['seconds_to_succeed']:.2f} s on average")
    if seeds := report["unsuccessful_seeds"]:
        print(f"the first seeds with no success: {', '.join(map(str, seeds[:8]))}")
    for seed, reason in report.get("stops", {}).items():
        print(f"deploy stopped in the episode of seed {seed}: {reason}")
    if report["physics_failures"]:
        print(f"the physics failed in {report['physics_failures']}, which count as no success")
