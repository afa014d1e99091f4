"""The checks and benchmarks, and the way to the other commands.

Each command prints as it goes, and returns its report for --json.
"""

import dataclasses
import importlib
import importlib.util
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import warp as wp

from so101_envs import tasks
from so101_envs.bench import results, tables
from so101_envs.cli.checks import check_file, check_writable
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.physics.registry import MUJOCO, batched_engines, device_for
from so101_envs.workflow import accuracy, batch, capacity, parity, reference
from so101_envs.workflow.rollouts import ROLLOUTS

Report = dict[str, Any]
_CPU_ROLLOUT_WORLDS = 64


def dispatch(arguments: Namespace) -> Report:
    wp.config.log_level = wp.LOG_WARNING  # we show progress ourselves
    if plot := getattr(arguments, "plot", None):
        check_file("--plot", plot, ".png")
        if not importlib.util.find_spec("matplotlib"):
            raise ValueError("--plot needs matplotlib: install it, or this package's `plot` extra")
    commands = {"run": _run, "parity": _parity, "bench": _bench}
    commands |= dict.fromkeys(("capacity", "accuracy"), _over_rollouts)
    if arguments.command in commands:
        return commands[arguments.command](arguments)
    return importlib.import_module(f"so101_envs.cli.{arguments.command}").run(arguments)


def _say(report: Report) -> Report:
    for line in report.pop("lines"):
        print(line, flush=True)
    return report


def _scene_keywords(arguments: Namespace) -> dict[str, Any]:
    names = ("task", "robot", "model", "servo", "control_hz", "nconmax", "njmax")
    return {name: getattr(arguments, name) for name in names}


def _device(arguments: Namespace) -> str:
    return str(device_for("auto", arguments.device))


def _others(cpu: TaskVectorEnv, device: str, keywords: dict[str, Any]) -> list[TaskVectorEnv]:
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


def _run(arguments: Namespace) -> Report:
    keywords, device = _scene_keywords(arguments), _device(arguments)
    if arguments.out:
        check_writable(arguments.out)
    cpu, reports = reference.one_world(backend=MUJOCO.name, **keywords), {}
    print("[1/3] CPU MuJoCo", flush=True)
    episode = reference.run(cpu, arguments.seed)
    stages = {"stack": _say(reference.report(episode))}
    if stages["stack"]["passed"]:
        for env in _others(cpu, device, keywords):
            print(f"[2/3] one world of {env.simulation.engine.title} on {device}, same controls")
            reports[env.backend] = _say(parity.compare(cpu, episode, env).report)
            env.close()
        stages["parity"] = _as_one(reports)
    if all(stage["passed"] for stage in stages.values()):
        print("[3/3] many worlds with cameras", flush=True)
        out = arguments.out or Path(tempfile.mkdtemp(prefix="so101-envs-"))
        keywords |= {"worlds": arguments.worlds, "seed": arguments.seed, "device": device}
        last = list(reports)[-1]  # the fastest, whose pictures are kept
        stages["batch"] = _as_one(
            {
                name: _say(batch.run(backend=name, out=out if name == last else None, **keywords))
                for name in reports
            }
        )
        stages["batch"] |= {key: str(out / name) for key, name in batch.PICTURES.items()}
    passed = all(stage["passed"] for stage in stages.values())
    print("all three stages passed" if passed else f"stopped at stage {len(stages)}")
    return {"passed": passed, "stages": stages}


def _parity(arguments: Namespace) -> Report:
    keywords, device = _scene_keywords(arguments), _device(arguments)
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
        parity.plot(comparisons, arguments.control_hz, arguments.plot)
        print(f"saved {arguments.plot}")
    passed = sum(report["passed"] for report in reports)
    print(f"parity holds for {passed} of {len(reports)} seeds")
    return {"passed": passed == len(reports), "seeds": reports}


def _over_rollouts(arguments: Namespace) -> Report:
    """`capacity`, which runs on one back end, or `accuracy`, which compares them."""
    keywords, measure = _scene_keywords(arguments), accuracy.measure
    keywords["randomization"] = arguments.randomization
    if arguments.command == "capacity":
        keywords["backend"], measure = arguments.backend, capacity.measure
    keywords["device"] = device = str(device_for(keywords.get("backend", "auto"), arguments.device))
    worlds = arguments.worlds or (_CPU_ROLLOUT_WORLDS if device == "cpu" else batch.GPU_WORLDS)
    task = keywords.pop("task")
    possible = [kind for kind in ROLLOUTS if kind != "expert" or tasks.get(task).expert]
    rollouts = arguments.rollouts or possible
    return _say(measure(task, rollouts, worlds, arguments.steps, arguments.seed, **keywords))


def _bench(arguments: Namespace) -> Report:
    if arguments.out:
        check_file("--out", arguments.out)
    if arguments.benchmark == "show":
        if arguments.out and len(arguments.files) > 1:
            raise ValueError("--out holds one run, so it takes one file")
        found = results.load_together(arguments.files)
    else:
        module = importlib.import_module(f"so101_envs.bench.{arguments.benchmark}")
        kind = getattr(module, f"{arguments.benchmark.title()}Settings")
        fields = {field.name for field in dataclasses.fields(kind)}
        settings = {name: value for name, value in vars(arguments).items() if name in fields}
        if "interpreters" in settings:
            settings["interpreters"] = dict(settings["interpreters"])
        found = module.run(kind(**settings))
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
