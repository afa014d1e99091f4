"""The reader of CSV: every row comes back, or an error names the line."""

import csv
import io

import numpy as np
import pytest

from helpers import scene_of
from so101_envs.real.calibration.correspondences import read_correspondences
from so101_envs.real.table import Table

COLUMNS = list("abcdef")
NOTES = ["", "pose 9", '5" up', 'a "b"', "two\nlines, 1, 2", "x;y|z", "höher", "'", "=1+1"]


def read(path):
    table = Table(path, COLUMNS)
    return [[table.number(row, column) for column in COLUMNS] for row in table.rows]


def sheet(random, notes):
    """Return numbers, and rows that hold them with a note, in a random order of columns."""
    numbers, order = random.normal(0, 30, (12, 6)).round(3).tolist(), random.permutation(7)
    rows = [[*COLUMNS, "note"], *([*map(str, row), str(random.choice(notes))] for row in numbers)]
    return numbers, [[row[at] for at in order] for row in rows]


def test_whatever_a_csv_writer_saves_is_read_whole(tmp_path):
    for seed in range(150):
        random, text = np.random.default_rng(seed), io.StringIO()
        numbers, rows = sheet(random, NOTES)
        if random.random() < 0.5:
            rows = [[cell.replace(".", ",") for cell in row] for row in rows]
        rows.insert(random.integers(len(rows)), [""] * random.integers(8))
        csv.writer(
            text,
            delimiter=str(random.choice(list(",;\t"))),
            lineterminator=str(random.choice(["\n", "\r\n"])),
            quoting=int(random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        ).writerows([["A title"]] * random.integers(2) + rows)
        encoding = random.choice(["utf-8", "utf-8-sig", "cp1252"])
        (tmp_path / "a.csv").write_bytes(text.getvalue().encode(encoding))
        assert read(tmp_path / "a.csv") == numbers, seed


def test_stray_quotation_marks_never_lose_a_row(tmp_path):
    refused = 0
    for seed in range(300):
        random = np.random.default_rng(seed)
        numbers, rows = sheet(random, ["pose"])
        spoilt = sorted(random.choice(range(1, 13), random.integers(1, 4), replace=False))
        for row in spoilt:
            rows[row][rows[0].index("note")] = str(random.choice(['"', '"same', '"a" "']))
        delimiter = str(random.choice(list(",;\t")))
        (tmp_path / "a.csv").write_text("".join(delimiter.join(row) + "\n" for row in rows))
        try:
            assert read(tmp_path / "a.csv") == numbers, seed
        except ValueError as error:
            assert any(f"line {row + 1}" in str(error) for row in spoilt), seed
            refused += 1
    assert refused > 100


def test_rows_sorted_above_the_headings_are_not_lost(tmp_path):
    _, rows = sheet(np.random.default_rng(0), ["pose"])
    (tmp_path / "a.csv").write_text("".join(",".join(row) + "\n" for row in rows[3:] + rows[:3]))
    with pytest.raises(ValueError, match="line 1 is a row of numbers above the headings"):
        read(tmp_path / "a.csv")


def test_an_offset_in_another_spelling_is_never_ignored(tmp_path):
    scene = scene_of()

    def point(heading):
        header = ",".join([*scene.robot.servos, "point", "x", "y", heading])
        (tmp_path / "a.csv").write_text(f"{header}\n0,0,0,0,0,0,world,1,1,0.25\n", "utf-8")
        return read_correspondences(tmp_path / "a.csv", scene, "world", "radians", (9, 9)).points

    for heading in ("offset_x", "Offset X", "OFFSET-x"):
        assert point(heading).tolist() == [[0.25, 0, 0]]
    for heading in ("note", "time_offset", "depth", "day", "index"):
        assert not point(heading).any()
    others = "x_offset,OffsetX,X offset (mm),ofset_x,off_x,dx,dZ [m],Δx,marker.offset.x,offest_y"
    for heading in others.split(","):
        with pytest.raises(ValueError, match=r"the column .* looks like an offset"):
            point(heading)
