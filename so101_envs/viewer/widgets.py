"""Small pieces of the page."""

import html
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

GOOD, BAD, QUIET = "#2b8a3e", "#c92a2a", "#868e96"
_LINES = ("#1c7ed6", "#f08c00", "#7048e8", "#2b8a3e")


def paragraph(text: str, colour: str = QUIET, size: str = "0.8em") -> str:
    style = f"margin:0.3em 0.75em;font-size:{size};color:{colour};overflow-wrap:anywhere"
    return f'<p style="{style}">{html.escape(text)}</p>'


def fixed_height(content: str, height: str) -> str:
    """Keep the controls below from moving under the pointer when the content changes."""
    return f'<div style="height:{height};overflow-y:auto">{content}</div>'


def checklist(rows: Sequence[tuple[str, str, str, bool | None]]) -> str:
    """Each row has a name, a value, its limit, and whether it holds."""
    lines = []
    for name, value, limit, holds in rows:
        mark, colour = {True: ("yes", GOOD), False: ("no", BAD), None: ("", "inherit")}[holds]
        lines.append(
            f'<tr><td>{html.escape(name)}</td><td style="text-align:right;color:{colour}">{value}'
            f'</td><td style="color:{QUIET};padding-left:0.8em">{limit}</td>'
            f'<td style="text-align:right;font-weight:600;color:{colour}">{mark}</td></tr>'
        )
    style = "width:calc(100% - 1.5em);margin:0.3em 0.75em;font-size:0.8em;table-layout:fixed"
    widths = "".join(f'<col style="width:{share}%">' for share in (42, 23, 26, 9))
    return f'<table style="{style}">{widths}{"".join(lines)}</table>'


def _round_up(size: float) -> float:
    """To 1, 2 or 5 times a power of ten, so that an axis seldom changes."""
    if not 0 < size < math.inf:
        return 0.0
    power = 10.0 ** math.floor(math.log10(size))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= size)


class Chart:
    """Lines over `times`, the seconds before now. Without a `top`, the y axis follows them.

    viser keeps the first x axis that it is sent, so the chart always spans all of `times`, with a
    gap before a line begins. Its own choice of a y axis fails at such a gap.
    """

    def __init__(
        self,
        gui: Any,
        title: str,
        names: Sequence[str],
        times: np.ndarray,
        top: float | None = None,
    ) -> None:
        self._times, self._top = times, top
        lines = [
            {"label": n, "stroke": c, "width": 2} for n, c in zip(names, itertools.cycle(_LINES))
        ]
        legend = " ".join(
            f'<b style="color:{line["stroke"]}">{html.escape(name)}</b>'
            for name, line in zip(names, lines, strict=True)
        )
        legend = f'<p style="margin:0 0.75em;font-size:0.8em">{legend}</p>'
        self._title = gui.add_html(paragraph(title, "inherit", "0.85em") + legend)
        empty = np.zeros((0, len(names)))
        self._plot = gui.add_uplot(
            self._data(empty),
            ({"label": "seconds"}, *lines),
            scales=self._scales(empty),
            axes=({"show": False}, {}),
            legend={"show": False},
            height=130,
            padding=(10, 12, 10, 0),  # for a label at the very top or bottom
        )
        # The chart's own time axis stays empty if new data arrive just as it is laid out.
        marks = "".join(f"<span>{-each:.2g} s ago</span>" for each in (times[0], times[0] / 2))
        style = "display:flex;justify-content:space-between;margin:-0.4em 1em 0.5em 3.5em"
        self._axis = gui.add_html(
            f'<div style="{style};font-size:0.8em">{marks}<span>now</span></div>'
        )

    def _data(self, lines: np.ndarray) -> tuple[np.ndarray, ...]:
        columns = np.full((lines.shape[1], len(self._times)), np.nan)
        columns[:, len(self._times) - len(lines) :] = lines.T
        return self._times, *columns

    def _scales(self, lines: np.ndarray) -> dict[str, Any]:
        low, high = -_round_up(-lines.min(initial=0)), _round_up(lines.max(initial=0))
        span = (0.0, self._top) if self._top else (low, high if high > low else 1.0)
        return {"x": {"time": False}, "y": {"range": span}}

    def show(self, lines: np.ndarray) -> None:
        """`lines` has a row for each of the last few steps, oldest first. With none, it hides."""
        self._title.visible = self._plot.visible = self._axis.visible = len(lines) > 0
        if (scales := self._scales(lines)) != self._plot.scales:  # each one sent rebuilds the chart
            self._plot.scales = scales
        self._plot.data = self._data(lines)
