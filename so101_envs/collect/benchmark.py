"""The benchmark's training set: a dataset for each task, and then all of them as one."""

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from so101_envs._support.progress import waiting
from so101_envs.collect.job import Job
from so101_envs.collect.run import collect
from so101_envs.integrations.lerobot import benchmark
from so101_envs.keywords import Keywords, combine

MERGED = "all"
_OF_SUITES = ("task", "objects", "instruction", "randomization")


def collect_benchmark(
    given: Keywords, options: dict[str, Any], out: Path, worlds: int | None, ray: str | None
) -> dict[str, Any]:
    """Each task resumes by itself, so repeating the command finishes what is left."""
    flags = [name for name in _OF_SUITES if name in combine(given)]
    if flags := flags + [name for name in ("policy", "like", "demos") if name in options]:
        raise ValueError(f"--benchmark decides what --{flags[0]} would, so leave that out")
    names = [*benchmark.TASKS, MERGED, f"{MERGED}.partial"]
    if out.is_dir() and any(path.name not in names for path in out.iterdir()):
        raise ValueError(f"{out} is not empty, and collect never overwrites")
    totals = Counter[str]()
    for task in benchmark.TASKS:
        keywords = combine(benchmark.suite(task), given)
        job = Job.checked(keywords, None, **options)
        if not (report := collect(job, out / task, worlds, ray))["passed"]:
            return report
        totals.update({name: report[name] for name in ("episodes", "attempts", "frames")})
    if not (out / MERGED).exists():
        with waiting("merging the tasks"):
            _merge(out)
    print(f"{out / MERGED} is complete: {totals['episodes']} episodes, {totals['frames']} frames")
    return {"passed": True, "out": str(out / MERGED), **totals}


def _merge(out: Path) -> None:
    from lerobot.datasets.aggregate import aggregate_datasets

    if (partial := out / f"{MERGED}.partial").exists():
        shutil.rmtree(partial)
    names = [f"local/{task}" for task in benchmark.TASKS]
    roots = [out / task for task in benchmark.TASKS]
    aggregate_datasets(names, "local/benchmark", roots=roots, aggr_root=partial)
    partial.rename(out / MERGED)
