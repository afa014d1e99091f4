"""Reading a real arm's recording: a CSV, or a LeRobot dataset's folder."""

import contextlib
import importlib.util
import itertools
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.documents import read_text
from so101_envs._support.messages import one_of
from so101_envs.real.table import Table, plain
from so101_envs.real.units import (
    TICK_DEG,
    UNRECORDED,
    Calibration,
    CalibrationChoice,
    calibration_named,
)
from so101_envs.robots.profiles import SO101

JOINTS = SO101.servos
UNITS = ("degrees", "normalised")
_COMMANDS, _READINGS = ([f"{kind}.{joint}" for joint in JOINTS] for kind in ("action", "state"))
_LONGEST_PERIOD_S, _LONGEST_GAP_S = 0.25, 1.0
_BEYOND_STOP_RAD = 0.35  # no calibration is out by more
_MOST_RADIANS = 3.2  # no joint reads more, and any real motion in degrees does
_COPIED_RAD, _MOST_SHIFT = 1e-5, 10
_LFS_POINTER = b"version https://git-lfs"
_OLDER_ZEROS = (
    "from before LeRobot changed its calibration (its pull request 1207), when joints had other "
    "zeros and directions; record it again with a current LeRobot"
)


@dataclass(frozen=True)
class Episode:
    """An unbroken stretch of a recording, with a row for each sample. Angles are in radians.

    Attributes:
        time_s: (T,), from 0.
        command: (T, 6) the targets that were sent. Where none was, it is the reading.
        reading: (T, 6).
        commanded: (6,) which joints have a command.
        limits: (6, 2) the arm's stops, to which its firmware also holds the targets.
        number, start_s: Which of a dataset's episodes it is from, and when in that it begins.
    """

    time_s: np.ndarray
    command: np.ndarray
    reading: np.ndarray
    commanded: np.ndarray
    limits: np.ndarray
    number: int = 0
    start_s: float = 0.0

    def between(self, start_s: float, stop_s: float) -> "Episode":
        rows = slice(*np.searchsorted(self.time_s, [start_s, stop_s]))
        time_s = self.time_s[rows] - self.time_s[rows.start]
        part = {"time_s": time_s, "command": self.command[rows], "reading": self.reading[rows]}
        return replace(self, **part, start_s=self.start_s + self.time_s[rows.start])


@dataclass(frozen=True)
class Log:
    """A recording, and a sentence that says how its numbers were understood."""

    episodes: list[Episode]
    units: str
    calibration: Calibration
    note: str


def read_log(
    path: Path, units: str | None = None, calibration: CalibrationChoice | None = None
) -> Log:
    """Raises ValueError, with the cause. With no `units` or `calibration`, the readings tell."""
    if units is not None:
        one_of("units", units, UNITS)
    given = None if calibration is None else calibration_named(calibration)
    try:
        check_downloaded(path)
        time_s, numbers, command, reading = (
            _read_dataset(path) if path.is_dir() else _read_csv(path)
        )
        _check_rows(time_s, command, reading)
        recorded, recorded_units = _recorded_units(path)
        ticks = np.array([_tick(column) for column in reading.T])
        units, reason = _units(units or recorded_units, reading, ticks)
        arm = given or recorded or _from_ticks(ticks, units)
        command, reading = (arm.to_radians(x, units == "normalised") for x in (command, reading))
        episodes = _episodes(time_s, numbers, command, reading, arm)
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    return Log(episodes, units, arm, f"read in {units}{reason}, with the calibration {arm.name!r}")


def check_downloaded(path: Path) -> None:
    files = [path, *path.glob("meta/*.json"), *path.glob("data/*/*.parquet")]
    for file in filter(Path.is_file, files):
        with contextlib.suppress(OSError), file.open("rb") as opened:  # its reader says why
            if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise ValueError(
                    f"{file.name} is only a Git LFS pointer to the data; install Git LFS, and run "
                    "`git lfs pull` in its repository"
                )


def _read_csv(path: Path) -> tuple[np.ndarray, ...]:
    table = Table(path, ("time_s", *_COMMANDS, *_READINGS))
    for column in table.columns:
        if column.startswith(("action", "state")):  # a misspelt one would silently go unscored
            one_of("column", column, (*_COMMANDS, *_READINGS))
    for column in ("time_s", *_READINGS, *_COMMANDS):
        if (count := table.columns.count(column)) > 1 or not (count or column in _COMMANDS):
            raise ValueError(f"it needs one column named {column!r} and has {count}")

    def numbers(column: str) -> list[float]:
        is_absent = column in _COMMANDS and not any(row.cells.get(column) for row in table.rows)
        return [np.nan if is_absent else table.number(row, column) for row in table.rows]

    time_s = np.array(numbers("time_s"))
    # Time that starts over is a second recording, pasted below the first.
    starts = np.flatnonzero(np.diff(time_s) < 0) + 1
    for at in starts:
        if time_s[at] > time_s[0] + _LONGEST_PERIOD_S or at < 3 or at - 1 in starts:
            raise ValueError(f"line {table.rows[at].line}: time_s goes backwards")
    joints = (np.transpose([*map(numbers, columns)]) for columns in (_COMMANDS, _READINGS))
    return time_s, np.searchsorted(starts, np.arange(len(time_s)), "right"), *joints


def _read_dataset(root: Path) -> tuple[np.ndarray, ...]:
    if not importlib.util.find_spec("pyarrow"):
        raise ValueError("reading a dataset needs pyarrow, from this package's `real` extra")
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not (root / "meta" / "info.json").is_file():
        raise ValueError("it is a folder with no meta/info.json, so it is not a LeRobot dataset")
    features = json.loads(read_text(root / "meta" / "info.json")).get("features", {})
    columns, parts = ["episode_index", "timestamp", "action", "observation.state"], []
    for path in sorted(root.glob("data/*/*.parquet")):
        try:
            table = pq.read_table(path, columns=columns)
        except pa.ArrowException as error:
            raise ValueError(f"{path.relative_to(root)}: {error}") from error
        parts.append([np.array(table[name].to_pylist(), float) for name in columns])
    if not parts:
        raise ValueError("it has no data/*/*.parquet")
    episode, time_s, *joints = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((time_s, episode))
    command, reading = (
        _by_joint(name, joint_names(features.get(name, {})), values[order])
        for name, values in zip(columns[2:], joints, strict=True)
    )
    return time_s[order], episode[order].astype(int), command, reading


def joint_names(feature: dict[str, Any]) -> list[str]:
    """Give the joint in each column of one of a dataset's features."""
    if isinstance(
        names := feature.get("names"), dict
    ):  # {"motors": [names]}, or {name: its column}
        lists = [each for each in names.values() if isinstance(each, list)]
        is_indexed = all(isinstance(each, int) for each in names.values())
        names = sorted(names, key=names.__getitem__) if is_indexed else itertools.chain(*lists)
    return [plain(str(name)) for name in names or ()]


def _by_joint(feature: str, names: list[str], values: np.ndarray) -> np.ndarray:
    if any(name.startswith("main") for name in names):
        raise ValueError(f"its joints are named main_*, so it is {_OLDER_ZEROS}")
    wanted = JOINTS if feature != "action" else [joint for joint in JOINTS if joint in names]
    if not wanted or not set(wanted) <= set(names) or values.shape[1:] != (len(names),):
        raise ValueError(
            f"its {feature} must name {', '.join(f'{joint}.pos' for joint in JOINTS)}, as an "
            f"SO-101 follower's does, and it names {', '.join(names) or 'nothing'}"
        )
    absent = np.full(len(values), np.nan)
    return np.transpose([values[:, names.index(j)] if j in names else absent for j in JOINTS])


def _recorded_units(path: Path) -> tuple[Calibration | None, str | None]:
    """Those of a dataset from `collect`."""
    if not (record := path / "meta" / "so101_envs.json").is_file():
        return None, None
    try:
        settings = json.loads(read_text(record))["settings"]
        units = UNITS[bool(settings.get("like") and settings["like"]["normalised"])]
        return Calibration.of_travel(**settings.get("calibration", UNRECORDED)), units
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{record} is damaged: {error!r}") from error


def _tick(readings: np.ndarray) -> float:
    """The encoder's step, in whatever unit these are; NaN if they do not show one."""
    gaps = np.diff(np.unique(readings))
    near = gaps[gaps < 4.5 * gaps.min(initial=np.inf)]
    if len(near) < 12 or np.abs((counts := near / near.min()) - counts.round()).max() > 0.02:
        return np.nan
    return float(near.sum() / counts.round().sum())


def _units(given: Any, reading: np.ndarray, ticks: np.ndarray) -> tuple[str, str]:
    seen = ticks[:-1][np.isfinite(ticks[:-1])]
    steps_in_radians = len(seen) and np.allclose(seen, np.radians(TICK_DEG), rtol=0.01)
    has_tick = ((seen > 0.04) & (seen < 0.2)).any()
    if steps_in_radians or (
        0 < np.abs(reading[:, :-1]).max(initial=0) < _MOST_RADIANS and not has_tick
    ):
        raise ValueError("its readings look like radians; they must be degrees or normalised")
    if given:
        return given, ""
    seen = seen[(seen > 0.04) & (seen < 0.2)]  # the rest is rounding
    if np.abs(reading[:, :-1]).max(initial=0) > 100.001:
        return "degrees", " (some readings pass 100)"
    if len(seen) and np.allclose(seen, TICK_DEG, rtol=5e-4):
        return "degrees", " (the readings step by one encoder tick)"
    if len(seen) > 1 and np.ptp(seen) > 5e-4 * TICK_DEG:
        return "normalised", " (each joint's readings step by a different amount)"
    raise ValueError(
        "its readings do not show their units; pass --units degrees, or --units normalised if it "
        "was recorded with use_degrees=false"
    )


def _from_ticks(ticks: np.ndarray, units: str) -> Calibration:
    """Where a joint's range is 100 or 200, the size of a tick gives its travel."""
    typical = calibration_named(None)
    spans = np.array([200.0 if units == "normalised" else np.nan] * 5 + [100.0])
    travel = spans / ticks * TICK_DEG
    known = np.abs(travel / typical.travel_deg - 1) < 0.3
    if not known.any():
        return typical
    name = "typical, with the travel that the readings' steps show"
    return Calibration.of_travel(name, np.where(known, travel, typical.travel_deg))


def _check_rows(time_s: np.ndarray, command: np.ndarray, reading: np.ndarray) -> None:
    if not np.isfinite(np.column_stack([time_s, reading])).all():
        raise ValueError("one of its times or readings is not finite")
    commanded = np.isfinite(command).any(axis=0)
    if len(time_s) < 2 or not commanded.any():
        raise ValueError("it needs two rows or more, and a command for at least one joint")
    if not np.isfinite(command[:, commanded]).all():
        raise ValueError("one of its commands is not finite")
    if not 0 < (period := np.median(np.diff(time_s))) <= _LONGEST_PERIOD_S:
        raise ValueError(
            f"its samples are {period:g} apart; times must be in seconds, and above 0 and at "
            f"most {_LONGEST_PERIOD_S:g} apart"
        )


def _episodes(
    time_s: np.ndarray,
    numbers: np.ndarray,
    command: np.ndarray,
    reading: np.ndarray,
    arm: Calibration,
) -> list[Episode]:
    commanded = np.isfinite(command).any(axis=0)
    beyond = np.maximum(arm.limits_rad[:, 0] - reading, reading - arm.limits_rad[:, 1]).max(axis=0)
    if beyond.max() > _BEYOND_STOP_RAD:
        # With the older zeros, the lift and the elbow read from about 0 to 190.
        is_older = beyond[1:3].max() > _BEYOND_STOP_RAD and reading[:, 1:3].min() > -0.5
        cause = f"it seems to be {_OLDER_ZEROS}" if is_older else "check --units and --calibration"
        raise ValueError(
            f"{JOINTS[beyond.argmax()]} reads {np.degrees(beyond.max()):.0f} degrees beyond its "
            f"stop; {cause}"
        )
    _check_targets(command[:, commanded], reading[:, commanded])
    reached = np.vstack([reading, arm.limits_rad.T])
    limits = np.column_stack([reached.min(axis=0), reached.max(axis=0)])
    command = np.where(commanded, command, reading)
    breaks = np.flatnonzero((np.diff(numbers) != 0) | (np.diff(time_s) > _LONGEST_GAP_S)) + 1
    pieces = zip(*(np.split(x, breaks) for x in (time_s, command, reading, numbers)), strict=True)
    return [
        Episode(t - t[0], c, r, commanded, limits, int(n[0]), t[0])
        for t, c, r, n in pieces
        if len(t) > 1
    ]


def _check_targets(command: np.ndarray, reading: np.ndarray) -> None:
    """No moving servo reads exactly what it was sent, but hand-guided recordings are saved so."""
    for shift in range(min(_MOST_SHIFT + 1, len(reading) - 1)):
        sent, later = command[: len(command) - shift], reading[shift:]
        is_moving = np.diff(later, axis=0).any(axis=1)
        is_copy = (np.abs(sent - later)[1:] < _COPIED_RAD).all(axis=1)
        if is_moving.sum() >= 10 and is_copy[is_moving].mean() > 0.8:
            raise ValueError(
                f"its actions are only copies of the readings {shift} row(s) later, so it holds no "
                "targets. An arm that is guided by hand is often recorded so; record with a leader"
            )
