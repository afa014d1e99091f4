"""Checks on what a command will write and import, before the long part and not after it."""

import importlib.util
import sys
import tempfile
from pathlib import Path

from so101_envs._support.files import unused_path


def check_lerobot(what: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, ("lerobot", *modules))):
        python = "" if sys.version_info >= (3, 12) else ", which needs Python 3.12 or later"
        raise ValueError(f"{what} needs this package's `lerobot` extra{python}")


def check_file(flag: str, path: Path, suffix: str | None, force: bool) -> Path:
    """Check a file that the user has named, which is replaced only by force."""
    if path.is_dir():
        raise ValueError(f"{flag} names a file, and {path} is a folder")
    if suffix and path.suffix.lower() != suffix:
        raise ValueError(f"{flag} must end in {suffix}: {path}")
    if path.exists() and not force:
        raise ValueError(f"{path} exists; choose another {flag}, or pass --force to replace it")
    check_writable(path.parent)
    return path


def output_file(flag: str, named: Path | None, default: Path, force: bool) -> Path:
    """Choose and check a picture's path. If none is named, it is numbered to replace nothing."""
    path = named or (default if force else unused_path(default))
    return check_file(flag, path, default.suffix, force)


def check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"cannot write into {folder}: {error.strerror}") from error
