"""Checks on what a command will write and import, before the long part and not after it."""

import importlib.util
import sys
import tempfile
from pathlib import Path


def check_lerobot(what: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, ("lerobot", *modules))):
        python = "" if sys.version_info >= (3, 12) else ", which needs Python 3.12 or later"
        raise ValueError(f"{what} needs this package's `lerobot` extra{python}")


def check_file(flag: str, path: Path, suffix: str | None = None) -> None:
    if path.is_dir():
        raise ValueError(f"{flag} names a file, and {path} is a folder")
    if suffix and path.suffix.lower() != suffix:
        raise ValueError(f"{flag} must end in {suffix}: {path}")
    check_writable(path.parent)


def check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"cannot write into {folder}: {error.strerror}") from error
