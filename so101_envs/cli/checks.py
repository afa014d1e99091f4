"""Checks on the paths that a command will write, before the long part and not after it."""

import tempfile
from pathlib import Path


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
