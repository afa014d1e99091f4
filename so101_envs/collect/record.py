"""A dataset's record of how it was made, `so101_envs.json`, in each of its versions."""

import json
from pathlib import Path
from typing import Any

from so101_envs._support.documents import check_version
from so101_envs._support.files import write_atomically
from so101_envs.config import Config
from so101_envs.keywords import to_entries
from so101_envs.randomization import collection
from so101_envs.real.units import UNRECORDED, Calibration
from so101_envs.registration import DEFAULT_TASK, FIRST_TASK
from so101_envs.robots.profiles import MODELS
from so101_envs.robots.servos import IDEAL

VERSION = 3
RECORD = "so101_envs.json"  # in `unfinished`, and at last in `meta`
# Versions 1 and 2 left these out, and only a policy file could have changed them.
_OF_POLICIES = (
    "objects",
    "modalities",
    "track",
    "camera_period",
    "shadows",
    "antialias",
    "detail_m",
)


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        if check_version(record["version"], VERSION) < VERSION:
            record["settings"] = _migrated(record["settings"])
        record["settings"] = {"like": None, "demos": None} | record["settings"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot read {path}: {error!r}") from error
    return record


def write_record(path: Path, **entries: Any) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps({"version": VERSION} | entries, indent=1).encode())


def _migrated(old: dict[str, Any]) -> dict[str, Any]:
    defaults = to_entries(Config(), str)
    if ".onnx@" in str(old["policy"]).lower():
        defaults = {name: x for name, x in defaults.items() if name not in _OF_POLICIES}
    settings = defaults | {"task": FIRST_TASK, "servo": IDEAL, "calibration": UNRECORDED} | old
    settings["randomization"] = collection.to_entries(
        collection.from_text(old["randomization"], Path())
    )
    if settings["task"] == FIRST_TASK:
        settings["task"] = DEFAULT_TASK
        if settings["model"] in MODELS:  # its joints had the MJCF's own travel
            settings["joint_limits_rad"] = (
                Calibration.of_travel(**UNRECORDED).limits_rad.round(6).tolist()
            )
    return json.loads(json.dumps(settings))
