"""CSV as spreadsheets save it."""

import csv
import io
import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_NOTE_NUMBERS = 3


def plain(name: str) -> str:
    """A name with its case, its spacing and LeRobot's suffix taken out of account."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold()).removesuffix(".pos")


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]


class Table:
    """The rows under the line whose cells name the most of `landmarks`."""

    def __init__(self, path: str | os.PathLike[str], landmarks: Collection[str]) -> None:
        try:
            # Whatever is not ASCII can only be in a title or a note, so it need not be right.
            text = Path(path).read_bytes().decode("utf-8-sig", errors="replace")
        except OSError as error:
            raise ValueError(error.strerror) from error
        if "\0" in text:
            raise ValueError('it is not UTF-8 text; save it as "CSV UTF-8"')
        self._mark: tuple[str, int] | None = (
            None  # the decimal mark, and the line that first had it
        )
        readings = [_split(text, delimiter) for delimiter in ",;\t|"]
        found, at, lines = max(
            (
                (len({*map(plain, cells)} & {*landmarks}), at, lines)
                for lines in readings
                for at, (_, cells) in enumerate(lines)
            ),
            key=lambda candidate: candidate[0],
            default=(0, 0, []),
        )
        if found < 2:
            raise ValueError(f"it has no header row with the columns {', '.join(landmarks)}")
        self.columns = [plain(cell) for cell in lines[at][1]]
        for line, cells in lines[:at]:
            if len(cells) == len(self.columns) and 2 * _count_numbers(cells) > len(cells):
                raise ValueError(f"line {line} is a row of numbers above the headings")
        self.rows = self._rows(lines[at + 1 :])

    def _rows(self, lines: list[tuple[int, list[str]]]) -> list[Row]:
        rows = []
        for line, cells in lines:
            if any(cell.strip() for cell in cells[len(self.columns) :]):
                raise ValueError(
                    f"line {line} has {len(cells)} cells under {len(self.columns)} headings; "
                    "decimal commas need quotes, or semicolons between the cells"
                )
            if [plain(cell) for cell in cells] != self.columns:  # two files, pasted together
                rows.append(Row(line, dict(zip(self.columns, map(str.strip, cells), strict=False))))
        return rows

    def number(self, row: Row, column: str, default: float | None = None) -> float:
        cell = row.cells.get(column, "").replace("\u2212", "-")
        if not cell and default is not None:
            return default
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
            raise ValueError(f"line {row.line}: {column} is {cell!r}, which is not a plain number")
        for mark in set(cell) & set(".,"):
            self._mark = self._mark or (mark, row.line)
            if mark != self._mark[0]:
                raise ValueError(
                    f"line {row.line}: {column} is {cell!r}, but line {self._mark[1]} has "
                    f"{self._mark[0]!r} as its decimal mark; use one, and no thousands separator"
                )
        return value


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _split(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Return each row that has something in it, with the line on which it begins."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            # A quoted note may run over several lines, but it does not hold a row's numbers.
            if any("\n" in c and _count_numbers(c.split(delimiter)) > _NOTE_NUMBERS for c in cells):
                raise ValueError(
                    f"line {line} opens a quotation mark that takes in the cells after it; "
                    "close it or remove it"
                )
            if "".join(cells).strip() and not cells[0].startswith("# "):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not CSV: {error}") from error
    return rows
