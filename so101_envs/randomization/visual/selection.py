"""Which geoms a component acts on."""

from collections import defaultdict
from collections.abc import Sequence

import mujoco

from so101_envs._support.messages import matching
from so101_envs.randomization.looks import OnGeoms
from so101_envs.randomization.presets import CUBES
from so101_envs.scene.naming import geom_names, object_names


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
    exclude = [name for name in component.exclude if name in known or name not in CUBES]
    if set(CUBES).issubset(component.exclude):
        exclude += object_names(model)
    spared = matching(f"name in {label}.exclude:", exclude, known)
    groups = defaultdict(list)
    for geom, names in aliases.items():
        if chosen.intersection(names.values()) and spared.isdisjoint(names.values()):
            groups[names[component.per]].append(geom)
    return dict(groups)
