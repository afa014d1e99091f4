"""A dataset's folder while it is being filled.

Its `unfinished` folder has the job's settings and a file for each shard, every one written
atomically. The dataset is built from those and moved up, `meta` last, and only then do they go.
So whenever the process dies, the folder says what is left to do.
"""

import contextlib
import itertools
import os
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from so101_envs._support.files import write_atomically
from so101_envs.collect.record import RECORD, read_record, write_record

_PARTS = ("videos", "data", "meta")


class Folder:
    """One job's folder.

    Attributes:
        shards: The file of each range of attempts that has been played.
        totals: Over those: `layouts`, `attempts`, `episodes`, `frames`, `successes` and `failed`.
            A layout has several attempts only with demonstrations.
    """

    def __init__(self, root: Path, settings: dict[str, Any]) -> None:
        self.root, self.work, self.settings = root, root / "unfinished", settings
        self.shards: dict[range, Path] = {}
        self.totals: Counter[str] = Counter()

    @property
    def is_complete(self) -> bool:
        return (self.root / "meta" / RECORD).exists()

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Raises ValueError if the folder holds anything but this job, or is in use."""
        self._check_ours()
        self.work.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.work / "lock").acquire(blocking=False)
        except Timeout as error:
            raise ValueError(f"another process is collecting into {self.root}") from error
        with lock:
            self._check_ours()
            if not self.is_complete:
                write_record(self.work / RECORD, settings=self.settings)
                for path in self.work.glob("shard-*.npz"):
                    self._count(path)
            yield
        if self.is_complete:  # only now, since Windows cannot delete a lock that is held
            shutil.rmtree(self.work)

    def _check_ours(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise ValueError(f"{self.root} is a file, not a folder")
        begun = (self.work / RECORD).exists() and any(self.work.glob("shard-*.npz"))
        if self.is_complete or begun:
            path = (self.root / "meta" if self.is_complete else self.work) / RECORD
            theirs = read_record(path)["settings"]
            changes = [
                f"another {name}"
                if isinstance(theirs[name], dict | list)
                else f"{name} {theirs.get(name)!r}"
                for name, value in self.settings.items()
                if theirs.get(name, value) != value
            ]
            if changes:
                kind = "a dataset" if self.is_complete else "an unfinished dataset"
                remedy = "" if self.is_complete else "pass --resume to keep its settings, or "
                raise ValueError(
                    f"{self.root} holds {kind} with {', '.join(changes)}. It is never "
                    f"overwritten: {remedy}name another folder"
                )
        elif self.root.exists():
            names = {path.name for path in (*self.root.glob("*"), *self.work.glob("*"))}
            ours = {self.work.name, RECORD, "lock"}
            if any(name not in ours and not name.endswith(".partial") for name in names):
                raise ValueError(f"{self.root} is not empty, and collect never overwrites")

    def add(self, attempts: range, shard: bytes) -> None:
        path = self.work / f"shard-{attempts.start}-{attempts.stop}.npz"
        with write_atomically(path) as file:
            file.write(shard)
        self._count(path)

    def _count(self, path: Path) -> None:
        try:
            attempts = range(*map(int, path.stem.split("-")[1:]))
            with np.load(path) as shard:
                lengths, successes, failed = (shard[n] for n in ("lengths", "successes", "failed"))
                tries = int(shard.get("tries", len(attempts)))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is damaged; delete it, and it is recorded again") from error
        self.shards[attempts] = path
        self.totals.update(
            layouts=len(attempts),
            attempts=tries,
            episodes=len(lengths),
            frames=int(lengths.sum()),
            successes=int(successes.sum()),
            failed=int(failed),
        )

    def missing(self, size: int) -> list[range]:
        """The attempts that would complete the dataset if all were kept, `size` at a time."""
        end = self.settings["episodes"] + self.totals["layouts"] - self.totals["episodes"]
        played = [range(0), *sorted(self.shards, key=lambda r: r.start), range(end, end)]
        return [
            range(start, min(start + size, after.start, end))
            for before, after in itertools.pairwise(played)
            for start in range(before.stop, min(after.start, end), size)
        ]

    @contextlib.contextmanager
    def building(self) -> Iterator[Path]:
        """Gives a path at which to build the dataset, which then takes its place."""
        built = self.work / "dataset"
        for leftover in (built, *(self.root / part for part in _PARTS[:-1])):
            if leftover.exists():
                shutil.rmtree(leftover)
        yield built
        for path in built.rglob("*"):
            if path.is_file():  # on disk before the shards go
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        for part in _PARTS:
            if (built / part).exists():
                (built / part).rename(self.root / part)
