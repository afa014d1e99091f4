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
from so101_envs.bench import results
from so101_envs.cli.checks import check_file, check_writable
from so101_envs.env import devices
from so101_envs.workflow import batch, capacity, parity, reference

Report = dict[str, Any]
_CPU_CAPACITY_WORLDS = 64


def dispatch(arguments: Namespace) -> Report:
    wp.config.log_level = wp.LOG_WARNING  # we show progress ourselves
    if plot := getattr(arguments, "plot", None):
        check_file("--plot", plot, ".png")
        if not importlib.util.find_spec("matplotlib"):
            raise ValueError("--plot needs matplotlib: install it, or this package's `plot` extra")
    commands = {"run": _run, "parity": _parity, "capacity": _capacity, "bench": _bench}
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


def _device(arguments: Namespace, backend: str = "warp") -> str:
    return str(devices.device_for(backend, arguments.device))


def _run(arguments: Namespace) -> Report:
    keywords, device = _scene_keywords(arguments), _device(arguments)
    if arguments.out:
        check_writable(arguments.out)
    cpu = reference.one_world(backend="mujoco", **keywords)
    print("[1/3] CPU MuJoCo", flush=True)
    episode = reference.run(cpu, arguments.seed)
    stages = {"stack": _say(reference.report(episode))}
    if stages["stack"]["passed"]:
        print(f"[2/3] one MJWarp world on {device}, same controls", flush=True)
        warp = reference.one_world(backend="warp", device=device, **keywords)
        stages["parity"] = _say(parity.compare(cpu, episode, warp).report)
        warp.close()
    if all(stage["passed"] for stage in stages.values()):
        print("[3/3] many worlds with cameras", flush=True)
        out = arguments.out or Path(tempfile.mkdtemp(prefix="so101-envs-"))
        stages["batch"] = _say(
            batch.run(
                worlds=arguments.worlds, seed=arguments.seed, out=out, device=device, **keywords
            )
        )
    passed = all(stage["passed"] for stage in stages.values())
    print("all three stages passed" if passed else f"stopped at stage {len(stages)}")
    return {"passed": passed, "stages": stages}


def _parity(arguments: Namespace) -> Report:
    keywords, device = _scene_keywords(arguments), _device(arguments)
    # The reference has all the room that it wants: the limits under test are MJWarp's.
    roomy: dict[str, Any] = {"nconmax": 2**20, "njmax": 2**20}
    cpu = reference.one_world(backend="mujoco", **keywords | roomy)
    warp = reference.one_world(backend="warp", device=device, **keywords)
    comparisons = {}
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        episode = reference.run(cpu, seed)
        print(f"seed {seed}, CPU MuJoCo\n{episode.check}\nseed {seed}, MJWarp on {device}")
        comparisons[seed] = parity.compare(cpu, episode, warp)
        _say(comparisons[seed].report)
    if arguments.plot:
        parity.plot(comparisons, arguments.control_hz, arguments.plot)
        print(f"saved {arguments.plot}")
    reports = [{"seed": seed, **comparison.report} for seed, comparison in comparisons.items()]
    passed = sum(report["passed"] for report in reports)
    print(f"parity holds for {passed} of {len(reports)} seeds")
    return {"passed": passed == len(reports), "seeds": reports}


def _capacity(arguments: Namespace) -> Report:
    device = _device(arguments, arguments.backend)
    worlds = arguments.worlds or (_CPU_CAPACITY_WORLDS if device == "cpu" else batch.GPU_WORLDS)
    keywords = _scene_keywords(arguments) | {"backend": arguments.backend, "device": device}
    task = keywords.pop("task")
    possible = [kind for kind in capacity.ROLLOUTS if kind != "expert" or tasks.get(task).expert]
    rollouts = arguments.rollouts or possible
    return _say(
        capacity.measure(task, rollouts, worlds, arguments.steps, arguments.seed, **keywords)
    )


def _bench(arguments: Namespace) -> Report:
    if arguments.out:
        check_file("--out", arguments.out)
    if arguments.benchmark == "show":
        found = results.load(arguments.file)
    else:
        module = importlib.import_module(f"so101_envs.bench.{arguments.benchmark}")
        kind = getattr(module, f"{arguments.benchmark.title()}Settings")
        fields = {field.name for field in dataclasses.fields(kind)}
        settings = {name: value for name, value in vars(arguments).items() if name in fields}
        if "interpreters" in settings:
            settings["interpreters"] = dict(settings["interpreters"])
        found = module.run(kind(**settings))
    print(results.table(found))
    for path, write in ((arguments.out, results.save), (arguments.plot, results.plot)):
        if path:
            write(found, path)
            print(f"saved {path}")
    # An engine that is not installed is no failure; one that crashed or overflowed is.
    return found | {"passed": all(row["status"] in ("ok", "missing") for row in found["rows"])}
