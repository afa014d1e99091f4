"""The names by which users know a model's geoms, cameras and bodies."""

import json
import re

import mujoco

_OBJECTS = "so101_envs/objects"


def geom_names(model: mujoco.MjModel) -> tuple[str, ...]:
    """A name for each geom id: the geom's own, or its body's and its number."""
    return tuple(
        model.geom(geom).name or f"{model.body(model.geom_bodyid[geom]).name}/{geom}"
        for geom in range(model.ngeom)
    )


def camera_names(model: mujoco.MjModel) -> list[str]:
    return [name for camera in range(model.ncam) if (name := model.camera(camera).name)]


def body_names(model: mujoco.MjModel) -> list[str]:
    return [name for body in range(model.nbody) if (name := model.body(body).name)]


def record_objects(spec: mujoco.MjSpec, names: list[str]) -> None:
    """Note which bodies are the task's objects, for whatever is given the model alone."""
    spec.add_text(name=_OBJECTS, data=json.dumps(names))


def object_names(model: mujoco.MjModel) -> list[str]:
    """Those that `record_objects` noted. Any other model has none."""
    text = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TEXT, _OBJECTS)
    if text < 0:
        return []
    return json.loads(model.text_data[model.text_adr[text] :][: model.text_size[text] - 1])


def clutter_name(index: int) -> str:
    return f"clutter_{index}"


def is_clutter(name: str) -> bool:
    return bool(re.fullmatch(r"clutter_\d+", name))


def option_prefix(name: str, option: int) -> str:
    """What the names of the geoms and the meshes of one of a `OneOf`'s options begin with."""
    return f"{name}/option_{option}"


def option_of(geom_name: str) -> int:
    """Give the option of a `OneOf` that a geom shows, or -1 if it is in every episode."""
    found = re.match(r"\w+/option_(\d+)/", geom_name)
    return int(found[1]) if found else -1
