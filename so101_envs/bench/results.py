"""A benchmark's results: their file format, their table and their plot."""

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
    """`status` is "missing", "crashed" or "overflowed". Such a row has no number."""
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


def _cases(results: Results) -> dict[str, list[Row]]:
    cases: dict[str, list[Row]] = {}
    for row in results["rows"]:
        cases.setdefault(row["case"], []).append(row)
    return cases


def _title(results: Results) -> str:
    device = results["device"]
    hardware = ", ".join([*device["gpus"][:1], f"{device['cores']} CPU cores"])
    return f"bench {results['benchmark']}: {results['unit']} ({hardware})"


def table(results: Results) -> str:
    lines = [_title(results)]
    width = max(len(row["name"]) for row in results["rows"])
    for case, rows in _cases(results).items():
        lines.append(f"\n{case}")
        for row in rows:
            if row["status"] != "ok":
                lines.append(f"  {row['name']:{width}}  {row['status']}: {row['detail']}")
                continue
            deviation = row["seconds"]["deviation"]
            spread = "" if deviation is None else f"±{deviation / row['seconds']['mean']:.1%}"
            first = rows[0].get("rate")
            ratio = f"{row['rate'] / first:.2f}x" if first and row is not rows[0] else ""
            line = f"  {row['name']:{width}}  {row['rate']:>12,.0f} {spread:7} {ratio:>7}"
            lines.append(f"{line}  {row.get('detail', '')}".rstrip())
    return "\n".join([*lines, "", results["note"]])


def plot(results: Results, path: Path) -> None:
    """Bars for each case, with the slowest and fastest repeat as whiskers."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    cases = _cases(results)
    heights = [len(rows) + 1.5 for rows in cases.values()]
    figure = Figure(figsize=(9, 0.6 + 0.27 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(cases), squeeze=False, height_ratios=heights)[:, 0]
    colours = {name: f"C{i % 10}" for i, name in enumerate({r["name"]: 0 for r in results["rows"]})}
    short = EngFormatter(places=1, sep="")
    for axes, (case, rows) in zip(panels, cases.items(), strict=True):
        for y, row in enumerate(rows):
            label, end = row["status"], 0.0
            if row["status"] == "ok":
                work = row["rate"] * row["seconds"]["mean"]
                label, end = short(row["rate"]), work / row["seconds"]["min"]
                axes.barh(y, row["rate"], color=colours[row["name"]])
                axes.plot([work / row["seconds"]["max"], end], [y, y], color="black", linewidth=1)
            axes.text(end, y, f" {label}", va="center", fontsize=8)
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows], fontsize=8)
        axes.set(xticks=[], ylim=(len(rows) - 0.4, -0.6))
        axes.set_xlim(0, 1.1 * max(axes.get_xlim()[1], 1.0))
        axes.set_title(case, loc="left", fontsize=9, fontweight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(_title(results), fontsize=11)
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=90)
