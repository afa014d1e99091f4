"""Keywords as plain data: writing them, reading them, and laying one set over another.

Setup files, policies, datasets and checkpoints differ only in how they name a file.
"""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from so101_envs._support import documents
from so101_envs._support.checked import check_field, field_names
from so101_envs._support.messages import one_of
from so101_envs.config import Config, Description, names_in
from so101_envs.objects import entries as object_entries
from so101_envs.randomization import collection
from so101_envs.registration import RegisteredLimit
from so101_envs.robots.servos import IDEAL
from so101_envs.scene.config import is_camera_file

SETUP_VERSION = 1

Keywords = dict[str, Any]


def keywords_of(config: Any, kind: type = Config) -> Keywords:
    """Give those of a config's keywords that a class declares."""
    return {name: getattr(config, name) for name in field_names(kind)}


def make_config(*layers: Mapping[str, Any]) -> Config:
    """Check some sets of keywords, of which the later win."""
    return Config(**combine(*layers))


def combine(*layers: Mapping[str, Any]) -> Keywords:
    """Merge sets of keywords, of which the later win. A set's `setup` file goes just below it."""
    merged: Keywords = {}
    for layer in layers:
        given = {k: v for k, v in layer.items() if not isinstance(v, RegisteredLimit)}
        for keyword in given:
            one_of("keyword", keyword, [*field_names(Config), "setup"])
        if (setup := given.pop("setup", None)) is not None:
            merged = _override(merged, read_setup(setup))
        merged = _override(merged, given)
    return merged


def _override(below: Keywords, given: Keywords) -> Keywords:
    """Names in `cameras` pick among the cameras below, which keep their sizes and variation."""
    merged = below | given
    if "cameras" in given and "cameras" in below:
        known = {getattr(camera, "name", camera): camera for camera in _cameras(below)}
        cameras = names_in("cameras", given["cameras"])
        merged["cameras"] = [known.get(c, c) if isinstance(c, str) else c for c in cameras]
        names = [getattr(camera, "name", camera) for camera in _cameras(merged)]
        if "resolution" not in given and isinstance(sizes := below.get("resolution"), dict):
            merged["resolution"] = {name: sizes[name] for name in names if name in sizes}
        if "randomization" not in given and "randomization" in below and known.keys() - names:
            varied = collection.resolve(below["randomization"])
            merged["randomization"] = collection.without_cameras(varied, known.keys() - names)
    return merged


def _cameras(keywords: Keywords) -> tuple[Any, ...]:
    return check_field(Config, "cameras", keywords["cameras"])


def read_setup(path: Any) -> Keywords:
    """Read a setup file's keywords. Raises ValueError, naming whatever is wrong with it."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"setup must be the path of a TOML file, not {path!r}")
    path = Path(path).expanduser()
    with documents.loading("setup", path):
        _, entries = documents.parse(documents.read_text(path), SETUP_VERSION)
        folder = path.absolute().parent
        entries = map_files(entries, lambda name: str(folder / os.path.expanduser(str(name))))
        config = Config(**entries)
        check_task_id(config.task)
    return {name: getattr(config, name) for name in entries}


def check_task_id(task: str) -> str:
    """Refuse a task that a file names as FILE.py:NAME, since finding that task would run code."""
    if ":" in task:
        raise ValueError(
            f"its task is in a Python file, which runs only if you name it yourself, as in "
            f"--task {task}"
        )
    return task


def to_entries(config: Description, name_file: Callable[[str], Any]) -> Keywords:
    """Write a description, less its task, as JSON's values. `name_file` converts each path."""
    servo = config.servo_model
    objects = {name: object_entries.to_entries(x) for name, x in (config.objects or {}).items()}
    entries = keywords_of(config, Description) | {
        "servo": IDEAL if servo is None else servo,
        "resolution": config.image_sizes,
        "objects": objects or None,
        "clutter": [*map(object_entries.to_entries, config.clutter)],
        "randomization": collection.to_entries(config.randomization),
    }
    del entries["task"]
    text = json.dumps(entries, default=lambda x: str(x) if isinstance(x, Path) else vars(x))
    return map_files(json.loads(text), name_file)


def map_files(entries: Mapping[str, Any], function: Callable[[Any], Any]) -> Keywords:
    """Copy plain keywords, with a function applied to each that stands for a file or a folder."""

    def at(table: Any, key: str) -> Any:
        has_file = isinstance(table, dict) and table.get(key)
        return table | {key: function(table[key])} if has_file else table

    found = dict(entries)
    if not _is_name(found.get("model")):
        found = at(found, "model")
    for keyword in ("servo", "randomization"):
        if isinstance(found.get(keyword), str) and not _is_name(found[keyword]):
            found = at(found, keyword)
    if "cameras" in found:
        cameras = names_in("cameras", found["cameras"])
        found["cameras"] = [function(c) if is_camera_file(c) else c for c in cameras]
    if isinstance(objects := found.get("objects"), dict):
        found["objects"] = {n: object_entries.map_files(x, function) for n, x in objects.items()}
    if clutter := found.get("clutter"):
        tables = clutter if isinstance(clutter, list | tuple) else [clutter]
        found["clutter"] = [object_entries.map_files(table, function) for table in tables]
    table = found.get("randomization")
    if isinstance(table, dict) and isinstance(components := table.get("component"), list):
        found["randomization"] = table | {"component": [at(c, "folder") for c in components]}
    return found


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and not Path(value).suffix
