"""What a policy file records of its environment, and the way back to that environment's keywords.

docs/policies.md lists the entries.
"""

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gymnasium import spaces

from so101_envs import __version__, objects
from so101_envs._support.messages import one_of
from so101_envs.config import BUILTIN_TASKS
from so101_envs.control.limits import step_and_lead
from so101_envs.env.observation import PROPRIO_PARTS
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.randomization import collection
from so101_envs.rendering.camera import from_text, to_text
from so101_envs.robots.servos import IDEAL, ServoModel
from so101_envs.robots.sources import MODELS
from so101_envs.tasks import registry

KEY, VERSION = "so101_envs", 1
STATE, PROPRIO = "state", "proprio"

_PLAIN_KEYWORDS = (
    *("robot", "control_hz", "action_mode", "action_repeat", "modalities", "track"),
    *("detail_m", "shadows", "antialias", "camera_period"),
)
_ENTRIES = ("task", "inputs", "layout", "actions", "joints", "keywords")


def observed_parts(env: TaskVectorEnv) -> dict[str, spaces.Space]:
    """Give the space of each part that a policy can take. A state vector begins with `proprio`."""
    space = env.single_observation_space
    if isinstance(space, spaces.Dict):
        return dict(space)
    assert isinstance(space, spaces.Box)
    width = env.observation_layout[PROPRIO_PARTS[-1]].stop
    return {STATE: space, PROPRIO: spaces.Box(space.low[:width], space.high[:width])}


def layout_of(env: TaskVectorEnv, inputs: Sequence[str]) -> dict[str, list[int]]:
    """Give where each part of the vector inputs starts and stops."""
    names = env.observation_layout if STATE in inputs else PROPRIO_PARTS
    return {n: [env.observation_layout[n].start, env.observation_layout[n].stop] for n in names}


def describe(env: TaskVectorEnv, inputs: Sequence[str], folder: Path) -> dict[str, Any]:
    """Make the metadata for a file in `folder`."""
    config, scene, parts = env.config, env.simulation.scene, observed_parts(env)
    for name in inputs:
        one_of("input", name, parts)
    step, lead = step_and_lead(scene, config.joint_step_rad, config.joint_lead_rad)
    keywords = {name: getattr(config, name) for name in _PLAIN_KEYWORDS} | {
        "model": config.model if config.model in MODELS else _locate(config.model, folder),
        "servo": IDEAL if scene.servo is None else dataclasses.asdict(scene.servo),
        "joint_step_rad": step.tolist(),
        "joint_lead_rad": lead.tolist(),
        "cameras": [c if isinstance(c, str) else {"toml": to_text(c)} for c in config.cameras],
        "resolution": config.image_sizes,
        "include_state": bool(config.cameras) and STATE in inputs,
        "objects": {n: _describe_object(o, folder) for n, o in (config.objects or {}).items()},
        "randomization": collection.to_text(config.randomization),
    }
    return {
        "version": VERSION,
        "written_by": __version__,
        "task": _describe_task(config.task, folder) | {"instruction": env.task.sentence},
        "inputs": {n: {"shape": parts[n].shape, "dtype": str(parts[n].dtype)} for n in inputs},
        "layout": layout_of(env, inputs),
        "actions": env.simulation.actions.shape[1],
        "joints": {
            "names": scene.robot.servos,
            "limits": scene.servo_limits.tolist(),
            "home": scene.model.key_ctrl[0, scene.servos].tolist(),
        },
        "keywords": keywords,
    }


def parse(text: str) -> dict[str, Any]:
    metadata = json.loads(text)
    found = metadata.get("version") if isinstance(metadata, dict) else None
    if found != VERSION:
        newer = isinstance(found, int) and found > VERSION
        raise ValueError(
            f"it has format version {found!r} and this release reads version {VERSION}"
            + ("; upgrade so101-envs" if newer else "")
        )
    if missing := [name for name in _ENTRIES if name not in metadata]:
        raise ValueError(f"its metadata lacks {', '.join(missing)}")
    return metadata


def keyword(metadata: Mapping[str, Any], name: str, folder: Path) -> Any:
    """Give the value of `task` or of one of the stored keywords, for a file in `folder`.

    Each is read alone, so that a missing file matters only to those who need it.
    """
    if name == "task":
        task = metadata["task"]
        if "file" not in task:
            return task["id"]
        return f"{_find(task['file'], folder, 'task')}:{task['variable']}"
    readers: dict[str, Callable[[Any], Any]] = {
        "model": lambda model: model if isinstance(model, str) else _find(model, folder, "model"),
        "servo": lambda servo: servo if isinstance(servo, str) else ServoModel(**servo),
        "cameras": lambda each: [c if isinstance(c, str) else from_text(c["toml"]) for c in each],
        "objects": lambda each: {n: _read_object(o, folder) for n, o in each.items()} or None,
        "randomization": lambda text: collection.from_text(text, folder),
    }
    value = metadata["keywords"][name]
    return readers[name](value) if name in readers else value


def _describe_task(reference: str, folder: Path) -> dict[str, Any]:
    """A user's task is found again through the file that holds it, unless that is the program."""
    task = registry.get(reference)
    if task.name not in BUILTIN_TASKS:
        for name, module in list(sys.modules.items()):
            contents = getattr(module, "__dict__", {})
            if name in ("__main__", "__mp_main__") or not contents.get("__file__"):
                continue
            for variable, value in list(contents.items()):
                if value is task:
                    file = _locate(contents["__file__"], folder)
                    return {"id": task.name, "file": file, "variable": variable}
    return {"id": task.name}


def _locate(path: str | os.PathLike[str], folder: Path) -> dict[str, str]:
    """Keep both, so that the policy may move alone, or together with the file."""
    found = Path(path).expanduser().resolve()
    return {"relative": os.path.relpath(found, folder), "absolute": str(found)}


def _find(location: Mapping[str, str], folder: Path, what: str) -> str:
    places = [(folder / location["relative"]).resolve(), Path(location["absolute"])]
    for place in places:
        if place.is_file():
            return str(place)
    tried = " or ".join(dict.fromkeys(map(str, places)))
    raise ValueError(f"the policy's {what} is in a file, and there is none at {tried}")


def _describe_object(item: objects.Object, folder: Path) -> dict[str, Any]:
    entries = {"type": type(item).__name__} | dataclasses.asdict(item)
    if isinstance(item, objects.Mesh):
        entries["path"] = _locate(item.path, folder)
    return entries


def _read_object(entries: Mapping[str, Any], folder: Path) -> objects.Object:
    fields = dict(entries)
    one_of("kind of object", kind := fields.pop("type"), objects.__all__)
    if "path" in fields:
        fields["path"] = _find(fields["path"], folder, "mesh")
    return getattr(objects, kind)(**fields)
