"""The TOML files that users keep and edit, each with a format version."""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from so101_envs._support.files import write_atomically


@contextlib.contextmanager
def loading(what: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the file in any ValueError that is raised within."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load a {what} from {path}: {error}") from error


def read_text(path: str | os.PathLike[str]) -> str:
    """A file's UTF-8 text, less any byte order mark."""
    try:
        return Path(path).read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text; save it with that encoding") from error
    except OSError as error:
        raise ValueError(error.strerror) from error


def parse(text: str, newest: int) -> tuple[int, dict[str, Any]]:
    """Give the document's version, which may be up to `newest`, and its other entries."""
    try:
        entries = tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not valid TOML: {error}") from error
    if "version" not in entries:
        raise ValueError(f"it has no version; begin it with the line `version = {newest}`")
    return check_version(entries.pop("version"), newest), entries


def check_version(found: Any, newest: int) -> int:
    if isinstance(found, bool) or found not in range(1, newest + 1):
        newer = isinstance(found, int) and found > newest
        raise ValueError(
            f"it has format version {found!r} and this release reads up to version {newest}"
            + ("; upgrade so101-envs" if newer else "")
        )
    return int(found)


def to_text(entries: dict[str, Any], version: int) -> str:
    """TOML for plain values, tables and lists of tables. A None is left out."""
    import tomlkit

    return tomlkit.dumps({"version": version} | _without_none(entries))


def save(path: str | os.PathLike[str], entries: dict[str, Any], version: int) -> None:
    text = to_text(entries, version)
    with write_atomically(path) as file:
        file.write(text.encode())


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_without_none(item) for item in value]
    return value
