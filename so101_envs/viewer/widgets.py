"""Small pieces of the page."""

import html
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

GOOD, BAD, QUIET = "#2b8a3e", "#c92a2a", "#868e96"
_LINES = ("#1c7ed6", "#f08c00", "#7048e8", "#2b8a3e")


def paragraph(text: str, colour: str = QUIET, size: str = "0.8em") -> str:
    style = f"margin:0.3em 0.75em;font-size:{size};color:{colour};overflow-wrap:anywhere"
    return f'<p style="{style}">{html.escape(text)}</p>'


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
    style = "width:calc(100% - 1.5em);margin:0.3em 0.75em;font-size:0.85em;table-layout:fixed"
    widths = "".join(f'<col style="width:{share}%">' for share in (42, 21, 29, 8))
    return f'<table style="{style}">{widths}{"".join(lines)}</table>'


class Chart:
    """Lines over `times`, the seconds before now. viser keeps the first x axis that it is sent, so
    the chart always spans them all, with a gap before a line begins, or without a `top`, zeros."""

    def __init__(
        self,
        gui: Any,
        title: str,
        names: Sequence[str],
        times: np.ndarray,
        top: float | None = None,
    ) -> None:
        self._times, self._filler = times, 0.0 if top is None else np.nan
        gui.add_html(paragraph(title, "inherit", "0.85em"))
        lines = [
            {"label": n, "stroke": c, "width": 2} for n, c in zip(names, itertools.cycle(_LINES))
        ]
        self._plot = gui.add_uplot(
            self._data(np.zeros((0, len(names)))),
            ({"label": "seconds"}, *lines),
            scales={"x": {"time": False}, "y": {} if top is None else {"range": (0, top)}},
            legend={"live": False},
            height=170,
            padding=(10, 12, 0, 0) if top is None else None,  # for a label at the very top
        )

    def _data(self, lines: np.ndarray) -> tuple[np.ndarray, ...]:
        columns = np.full((lines.shape[1], len(self._times)), self._filler)
        columns[:, len(self._times) - len(lines) :] = lines.T
        return self._times, *columns

    def show(self, lines: np.ndarray) -> None:
        """`lines` has a row for each of the last few steps, oldest first."""
        self._plot.data = self._data(lines)
