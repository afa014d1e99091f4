"""Which geoms a component acts on."""

from collections import defaultdict
from collections.abc import Sequence

import mujoco

from so101_envs._support.messages import matching
from so101_envs.randomization.looks import OBJECTS, OnGeoms
from so101_envs.scene.naming import geom_names, object_names

# The SO-101's CAD models name these two materials differently, or not at all.
_MATERIAL_OF_MESH = {"sts3215": "servo", "so101": "printed"}


def geom_groups(
    model: mujoco.MjModel, visible: Sequence[int], label: str, component: OnGeoms
) -> dict[str, list[int]]:
    """The chosen geoms that share each draw, under the name of what they have in common."""
    own = geom_names(model)
    aliases = {geom: _aliases(model, geom, own[geom]) for geom in visible}
    known = dict.fromkeys(names[per] for per in aliases[visible[0]] for names in aliases.values())
    objects = set(object_names(model))

    def named(field: str) -> set[str]:
        found = matching(f"name in {label}.{field}:", getattr(component, field), [*known, OBJECTS])
        return found | objects if OBJECTS in found else found

    chosen, spared = named("names"), named("exclude")
    groups = defaultdict(list)
    for geom, names in aliases.items():
        if chosen.intersection(names.values()) and spared.isdisjoint(names.values()):
            by_part = component.per == "material" and names["part"] in component.names
            groups[names["part" if by_part else component.per]].append(geom)
    return dict(groups)


def _aliases(model: mujoco.MjModel, geom: int, own: str) -> dict[str, str]:
    body, material = int(model.geom_bodyid[geom]), int(model.geom_matid[geom])
    worn = model.mat(material).name if material >= 0 else own
    is_mesh = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH
    mesh = model.mesh(model.geom_dataid[geom]).name if is_mesh else ""
    return {
        "material": worn,
        "part": next((name for word, name in _MATERIAL_OF_MESH.items() if word in mesh), worn),
        "body": model.body(body).name or f"body {body}",
        "geom": own,
    }
