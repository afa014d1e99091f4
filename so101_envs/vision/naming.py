"""Finding geoms and cameras by the names that users give."""

from collections import defaultdict
from collections.abc import Sequence

import mujoco

from so101_envs.messages import matching
from so101_envs.randomization.looks import OnGeoms
from so101_envs.randomization.presets import CUBES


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


def geom_groups(
    model: mujoco.MjModel, visible: Sequence[int], label: str, component: OnGeoms
) -> dict[str, list[int]]:
    """The chosen geoms that share each draw, under the name of what they have in common."""
    own, aliases = geom_names(model), {}
    for geom in visible:
        body, material = int(model.geom_bodyid[geom]), int(model.geom_matid[geom])
        aliases[geom] = {
            "material": model.mat(material).name if material >= 0 else own[geom],
            "body": model.body(body).name or f"body {body}",
            "geom": own[geom],
        }
    known = dict.fromkeys(names[per] for per in aliases[visible[0]] for names in aliases.values())
    chosen = matching(f"name in {label}.names:", component.names, known)
    # The presets spare the cubes, and must also serve a scene that has none.
    exclude = [name for name in component.exclude if name in known or name not in CUBES]
    spared = matching(f"name in {label}.exclude:", exclude, known)
    groups = defaultdict(list)
    for geom, names in aliases.items():
        if chosen.intersection(names.values()) and spared.isdisjoint(names.values()):
            groups[names[component.per]].append(geom)
    return dict(groups)
