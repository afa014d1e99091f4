"""Arrays that are slow to make, kept on disk under a hash of what they were made from."""

import contextlib
import hashlib
import os
import secrets
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

VARIABLE = "SO101_RENDERERS_CACHE"
# Part of every key. Raise it whenever a cached array's layout, or the way it is made, changes.
VERSION = 1

Arrays = dict[str, np.ndarray]


def folder() -> Path:
    if named := os.environ.get(VARIABLE):
        return Path(named).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "so101_renderers"


def _digest(values: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        else:
            digest.update(repr(value).encode())
    return digest.hexdigest()


def _seal(key: str, arrays: Arrays) -> str:
    return _digest([key, *(item for name in sorted(arrays) for item in (name, arrays[name]))])


def cached(sources: Iterable[Any], make: Callable[[], Arrays]) -> Arrays:
    """What `make` returns. A missing, damaged or unwritable cache costs only time."""
    key = _digest([VERSION, *sources])
    path = folder() / f"{key[:32]}.npz"
    damage = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
    with contextlib.suppress(*damage), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        arrays = {n[:-4]: np.lib.format.read_array(archive.open(n)) for n in archive.namelist()}
        if str(arrays.pop("seal")) == _seal(key, arrays):
            return arrays
    arrays = make()
    partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as out:
                entries: dict[str, Any] = arrays | {"seal": np.array(_seal(key, arrays))}
                np.savez(out, **entries)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return arrays
