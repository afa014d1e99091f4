"""An environment as a policy or a checkpoint stores it, and the way back to its keywords.

What is stored is data. Reading it runs no code, and takes no file but the one that was used.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from so101_envs._support.files import digest_of
from so101_envs.config import Description
from so101_envs.keywords import Keywords, check_task_id, map_files, to_entries
from so101_envs.tasks import registry


def store(config: Description, folder: Path) -> dict[str, Any]:
    """Make the entries `task` and `keywords`, for a file in `folder`."""
    task = registry.get(config.task)
    entry: dict[str, Any] = {"id": task.name}
    if found := registry.file_of(task):
        entry |= {"file": _locate(found[0], folder), "variable": found[1]}
    return {"task": entry, "keywords": to_entries(config, lambda path: _locate(path, folder))}


def restore(stored: Mapping[str, Any], folder: Path, names: Collection[str]) -> Keywords:
    """Give those of the keywords, so that a missing file matters only to those who need it."""
    keywords = {"task": _task(stored["task"], folder)} if "task" in names else {}
    for name in stored["keywords"].keys() & names:
        try:
            keywords |= map_files({name: stored["keywords"][name]}, lambda at: _find(at, folder))
        except ValueError as error:
            raise ValueError(f"{error}; put it back, or name it again with --{name}") from error
    return keywords


def _task(entry: Mapping[str, Any], folder: Path) -> str:
    name = check_task_id(entry["id"])
    if registry.is_known(name):
        return name
    if "file" not in entry:
        raise ValueError(f"its task, {name}, is not registered; name it with --task FILE.py:NAME")
    try:
        file = _find(entry["file"], folder)
    except ValueError:
        file = entry["file"]["absolute"]
    return check_task_id(f"{file}:{entry['variable']}")


def _locate(path: str, folder: Path) -> Any:
    """Keep both paths, so that what is stored may move alone, or together with the file."""
    found = Path(path).expanduser().resolve()
    if not found.is_file():
        return str(found)
    is_near = found.drive == folder.drive
    relative = Path(os.path.relpath(found, folder)).as_posix() if is_near else str(found)
    return {"relative": relative, "absolute": str(found), "sha256": digest_of(found)}


def _find(location: Any, folder: Path) -> str:
    if isinstance(location, str):
        return location
    places = dict.fromkeys([(folder / location["relative"]).resolve(), Path(location["absolute"])])
    by_digest = {digest_of(place): place for place in places if place.is_file()}
    wanted = location.get("sha256")
    if wanted is None and len(by_digest) == 1:  # version 1 of policy files has no digest
        (wanted,) = by_digest
    if wanted not in by_digest:
        cause = "has changed, or is another" if by_digest else "is missing"
        raise ValueError(
            f"the file that it was trained with {cause}: {' or '.join(map(str, places))}"
        )
    return str(by_digest[wanted])
