"""A benchmark's results, and their file format."""

import contextlib
import importlib.metadata
import json
import os
import platform
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from so101_envs._support.files import write_atomically

FORMAT = "so101_envs.bench"
VERSION = 1
_PACKAGES = (
    "so101-envs",
    "mujoco",
    "mujoco-core",
    "mujoco-warp",
    "warp-lang",
    "gymnasium",
    "torch",
)

Row = dict[str, Any]
Results = dict[str, Any]


def timed_row(
    case: str, name: str, worlds: int, work: int, seconds: Sequence[float], **more: Any
) -> Row:
    """`seconds` has a time for each repeat, in which each world did `work` steps or frames."""
    mean = statistics.fmean(seconds)
    deviation = statistics.stdev(seconds) if len(seconds) > 1 else None
    return {
        "case": case,
        "name": name,
        "worlds": worlds,
        "status": "ok",
        "seconds": {"mean": mean, "deviation": deviation, "min": min(seconds), "max": max(seconds)},
        "rate": worlds * work / mean,
        "rate_per_world": work / mean,
        **more,
    }


def failed_row(case: str, name: str, worlds: int, status: str, detail: str) -> Row:
    """`status` is "missing", "unsupported", "crashed" or "overflowed". Such a row has no number."""
    return {"case": case, "name": name, "worlds": worlds, "status": status, "detail": detail}


def collect(
    benchmark: str, unit: str, settings: dict[str, Any], rows: list[Row], note: str
) -> Results:
    """The first row of each case is the one that the others are compared with."""
    import warp as wp

    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {
        "format": FORMAT,
        "version": VERSION,
        "benchmark": benchmark,
        "unit": unit,
        "note": note,
        "settings": settings,
        "device": {
            "gpus": [device.name for device in wp.get_cuda_devices()],
            "cpu": platform.processor() or platform.machine(),
            "cores": os.cpu_count(),
        },
        "versions": versions,
        "rows": rows,
    }


def save(results: Results, path: Path) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps(results, indent=1).encode() + b"\n")


def load(path: Path) -> Results:
    try:
        results = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    if not isinstance(results, dict) or results.get("format") != FORMAT:
        raise ValueError(f"{path} was not written by so101-envs bench")
    if results.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {results.get('version')} and this release reads version "
            f"{VERSION}; upgrade so101-envs"
        )
    return results


def load_together(paths: Sequence[Path]) -> Results:
    """Read several runs as one, in which each row has its file's stem as its `run`.

    Raises ValueError unless they are of one benchmark and one kind of machine.
    """
    first, *_ = runs = [load(path) for path in paths]
    if len(runs) == 1:
        return first
    for path, run in zip(paths, runs, strict=True):
        if title(run) != title(first):
            raise ValueError(
                f"{path} holds '{title(run)}' and {paths[0]} holds '{title(first)}'; "
                "show them one at a time"
            )
    named = {path.stem: run for path, run in zip(paths, runs, strict=True)}
    if len(named) < len(runs):
        raise ValueError("the files' names label their rows, so no two may be the same")
    return first | {
        "note": " ".join(dict.fromkeys(run["note"] for run in runs)),
        "settings": {name: run["settings"] for name, run in named.items()},
        "rows": [row | {"run": name} for name, run in named.items() for row in run["rows"]],
    }


def grouped(rows: Sequence[Row], key: str) -> dict[Any, list[Row]]:
    """Sort rows by one entry, in order of first appearance. Those without it go under ""."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.get(key, ""), []).append(row)
    return groups


def cases(results: Results) -> dict[str, list[Row]]:
    """Give the rows that are compared with each other, under a label for each such group."""
    return {
        f"{run}: {case}" if run else case: rows
        for run, in_run in grouped(results["rows"], "run").items()
        for case, rows in grouped(in_run, "case").items()
    }


def title(results: Results) -> str:
    device = results["device"]
    hardware = ", ".join([*device["gpus"][:1], f"{device['cores']} CPU cores"])
    return f"bench {results['benchmark']}: {results['unit']} ({hardware})"
