"""Results as a picture. This module needs matplotlib."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from so101_envs._support.files import write_atomically
from so101_envs.bench.results import Results, cases, grouped, title


def save(results: Results, path: Path) -> None:
    """Write a PNG: curves for engines timed at several batch sizes, and bars for the rest."""
    sizes = {row["worlds"] for row in results["rows"] if row["status"] == "ok"}
    has_curves = results["benchmark"] == "physics" and len(sizes) > 1
    figure = _curves(results) if has_curves else _bars(results)
    figure.suptitle(title(results), fontsize=11)
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=90)


def _colours(results: Results) -> dict[str, str]:
    return {name: f"C{i % 10}" for i, name in enumerate(grouped(results["rows"], "name"))}


def _curves(results: Results) -> Figure:
    """Plot rate against worlds, with a panel for each run. An engine on the CPU is dashed."""
    runs, colours = grouped(results["rows"], "run"), _colours(results)
    figure = Figure(figsize=(max(5.5 * len(runs), 8), 5.5), layout="constrained")
    panels = figure.subplots(1, len(runs), squeeze=False, sharey=True)[0]
    for axes, (run, rows) in zip(panels, runs.items(), strict=True):
        for name, own in grouped(rows, "name").items():
            timed = [row for row in own if row["status"] == "ok"]
            failures = sorted({row["status"] for row in own} - {"ok"})
            on_cpu = any(row["device"] == "cpu" for row in timed)
            remarks = ", ".join(["CPU"] * on_cpu + failures)
            axes.plot(
                *([row[key] for row in timed] for key in ("worlds", "rate")),
                ("o--" if on_cpu else "o-") if timed else " ",
                color=colours[name],
                label=f"{name} ({remarks})" if remarks else name,
            )
        sizes = list(grouped(rows, "worlds"))
        axes.set(xscale="log", yscale="log", xlabel="Worlds", title=run)
        axes.set_xticks(sizes, map(str, sizes))
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=EngFormatter(sep="")
        )
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, frameon=False)
    panels[0].set_ylabel(results["unit"])
    return figure


def _bars(results: Results) -> Figure:
    """Plot bars for each case, with the slowest and fastest repeat as whiskers."""
    groups = cases(results)
    heights = [len(rows) + 1.5 for rows in groups.values()]
    figure = Figure(figsize=(9, 0.6 + 0.27 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    colours, short = _colours(results), EngFormatter(places=1, sep="")
    for axes, (case, rows) in zip(panels, groups.items(), strict=True):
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
    return figure
