"""The checks and benchmarks, and the way to the other commands.

Each command prints as it goes, and returns its report for --json.
"""

import importlib
import importlib.util
import re
import tempfile
from pathlib import Path
from typing import Any

import warp as wp

from so101_envs.bench import results, tables
from so101_envs.bench.settings import Benchmark, Show
from so101_envs.cli.arguments import Accuracy, Capacity, Parity, Run
from so101_envs.cli.checks import check_file, output_file
from so101_envs.config import Config
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.flags import Command
from so101_envs.keywords import Keywords, combine
from so101_envs.physics.registry import MUJOCO, batched_engines, device_for
from so101_envs.tasks import registry
from so101_envs.workflow import accuracy, batch, capacity, parity, reference
from so101_envs.workflow.rollouts import ROLLOUTS

Report = dict[str, Any]
_CPU_ROLLOUT_WORLDS = 64


def dispatch(arguments: Command) -> Report:
    wp.config.log_level = wp.LOG_WARNING  # we show progress ourselves
    if plot := getattr(arguments, "plot", None):
        check_file("--plot", plot, ".png", vars(arguments)["force"])
        if not importlib.util.find_spec("matplotlib"):
            raise ValueError("--plot needs matplotlib: install it, or this package's `plot` extra")
    commands: dict[type, Any] = {
        Run: _run,
        Parity: _parity,
        Accuracy: _over_rollouts,
        Benchmark: _bench,
    }
    for kind, command in commands.items():
        if isinstance(arguments, kind):
            return command(arguments)
    return importlib.import_module(f"so101_envs.cli.{_name(arguments)}").run(arguments)


def _name(arguments: Command) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(arguments).__name__).lower()


def _say(report: Report) -> Report:
    for line in report.pop("lines"):
        print(line, flush=True)
    return report


def _keywords(arguments: Run | Parity | Accuracy) -> tuple[Keywords, str]:
    """Give a check's keywords and its device. Only `capacity` runs on a back end of choice."""
    fixed = {"on_failure": "raise", "terminate_on_success": True, "autoreset_mode": "NextStep"}
    keywords = combine(arguments.keywords, fixed)
    if not isinstance(arguments, Capacity):
        keywords.pop("backend", None)
    registry.check_ends(config := Config(**keywords))
    for name in ("device", "output", "num_envs"):
        keywords.pop(name, None)
    return keywords, str(device_for(config.backend, config.device))


def _others(cpu: TaskVectorEnv, device: str, keywords: Keywords) -> list[TaskVectorEnv]:
    """One world on each back end that is held to CPU MuJoCo. MJWarp's is first."""
    engines, notes = batched_engines(cpu.simulation.scene)
    for note in notes:
        print(note)
    return [reference.one_world(backend=e.name, device=device, **keywords) for e in engines]


def _as_one(reports: dict[str, Report]) -> Report:
    """MJWarp's report, with each other back end's under its name, and the verdict of them all."""
    first, *others = reports
    verdict = {"passed": all(report["passed"] for report in reports.values())}
    return reports[first] | {name: reports[name] for name in others} | verdict


def _run(arguments: Run) -> Report:
    keywords, device = _keywords(arguments)
    out = arguments.out or Path(tempfile.mkdtemp(prefix="so101-envs-"))
    pictures = {
        key: output_file("--out", None, out / name, arguments.force)
        for key, name in batch.PICTURES.items()
    }
    cpu, reports = reference.one_world(backend=MUJOCO.name, **keywords), {}
    print("[1/3] CPU MuJoCo", flush=True)
    episode = reference.run(cpu, arguments.seed)
    stages = {"reference": _say(reference.report(episode))}
    if stages["reference"]["passed"]:
        for env in _others(cpu, device, keywords):
            print(f"[2/3] one world of {env.simulation.engine.title} on {device}, same controls")
            reports[env.backend] = _say(parity.compare(cpu, episode, env).report)
            env.close()
        stages["parity"] = _as_one(reports)
    if all(stage["passed"] for stage in stages.values()):
        print("[3/3] many worlds with cameras", flush=True)
        keywords |= {"worlds": arguments.worlds, "seed": arguments.seed, "device": device}
        last = list(reports)[-1]  # the fastest, whose pictures are kept
        stages["batch"] = _as_one(
            {
                name: _say(
                    batch.run(backend=name, out=pictures if name == last else {}, **keywords)
                )
                for name in reports
            }
        )
        stages["batch"] |= pictures
    passed = all(stage["passed"] for stage in stages.values())
    print("all three stages passed" if passed else f"stopped at stage {len(stages)}")
    return {"passed": passed, "stages": stages}


def _parity(arguments: Parity) -> Report:
    keywords, device = _keywords(arguments)
    # The reference has all the room that it wants: the limits under test are the others'.
    roomy: dict[str, Any] = {"nconmax": 2**20, "njmax": 2**20}
    cpu = reference.one_world(backend=MUJOCO.name, **keywords | roomy)
    others, comparisons, reports = _others(cpu, device, keywords), {}, []
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        episode, of_seed = reference.run(cpu, seed), {}
        print(f"seed {seed}, CPU MuJoCo\n{episode.check}")
        for env in others:
            print(f"{(name := f'seed {seed}, {env.simulation.engine.title}')} on {device}")
            comparisons[name] = parity.compare(cpu, episode, env)
            of_seed[env.backend] = _say(comparisons[name].report)
        reports.append({"seed": seed} | _as_one(of_seed))
    if arguments.plot:
        parity.plot(comparisons, cpu.config.action_period_s, arguments.plot)
        print(f"saved {arguments.plot}")
    passed = sum(report["passed"] for report in reports)
    print(f"parity holds for {passed} of {len(reports)} seeds")
    return {"passed": passed == len(reports), "seeds": reports}


def _over_rollouts(arguments: Accuracy) -> Report:
    """`capacity`, which runs on one back end, or `accuracy`, which compares them."""
    keywords, device = _keywords(arguments)
    measure = capacity.measure if isinstance(arguments, Capacity) else accuracy.measure
    worlds = arguments.worlds or (_CPU_ROLLOUT_WORLDS if device == "cpu" else batch.GPU_WORLDS)
    has_expert = registry.get(Config(**keywords).task).expert is not None
    rollouts = arguments.rollouts or [kind for kind in ROLLOUTS if kind != "expert" or has_expert]
    return _say(
        measure(rollouts, worlds, arguments.steps, arguments.seed, device=device, **keywords)
    )


def _bench(arguments: Benchmark) -> Report:
    if arguments.out:
        check_file("--out", arguments.out, None, arguments.force)
    if isinstance(arguments, Show):
        if not arguments.files or (arguments.out and len(arguments.files) > 1):
            raise ValueError(
                "name one or more files of results; --out holds one run, so it takes one file"
            )
        found = results.load_together(arguments.files)
    else:
        found = importlib.import_module(f"so101_envs.bench.{_name(arguments)}").run(arguments)
    print(tables.markdown(found) if arguments.markdown else tables.plain(found))
    if arguments.out:
        results.save(found, arguments.out)
        print(f"saved {arguments.out}")
    if arguments.plot:
        from so101_envs.bench import plots

        plots.save(found, arguments.plot)
        print(f"saved {arguments.plot}")
    # An engine that is not installed, or cannot run the scene, is no failure.
    failed = any(row["status"] in ("crashed", "overflowed") for row in found["rows"])
    return found | {"passed": not failed}
