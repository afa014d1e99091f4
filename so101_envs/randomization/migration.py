"""From a component's table in version 1 of randomization files to today's.

In version 1, some default ranges meant something else than any other range did.
"""

from typing import Any

from so101_envs.randomization.looks import OBJECTS

# Each one's new type, its key then and now, its default, and the cube's value that it was around.
_FOR_CUBES = {
    "cube_mass": ("object_mass", "mass_kg", "mass_kg", [0.04, 0.12], 0.08),
    "cube_size": ("object_size", "edge_m", "size_m", [0.04, 0.048], 0.044),
    "cube_friction": ("object_friction", "friction", "friction", [0.8, 1.5], 1.2),
}
# The ranges that stood for what leaving the key out means now.
_AS_IF_LEFT_OUT: dict[str, Any] = {
    "action_delay": ("steps", [0, 2]),
    "distractors": ("hue", [0.1, 0.45]),
}
_ANY_OBJECTS = ("red_cube", "blue_cube")  # as a pair, in `exclude`


def from_version_1(table: dict[str, Any]) -> dict[str, Any]:
    table = dict(table)
    kind = str(table.get("type"))
    if kind in _FOR_CUBES:
        table["type"], old_key, key, default, own = _FOR_CUBES[kind]
        table["objects"] = table.pop("cubes", "*")
        span = table.pop(old_key, default)
        if span == default:
            table["scale"] = [round(end / own, 12) for end in default]
        else:
            table |= {key: span, "kinds": "cube"}
    if kind in _AS_IF_LEFT_OUT:
        key, default = _AS_IF_LEFT_OUT[kind]
        if table.get(key) == default:
            del table[key]
    exclude = table.get("exclude")
    if isinstance(exclude, list) and all(name in exclude for name in _ANY_OBJECTS):
        table["exclude"] = [name for name in exclude if name not in _ANY_OBJECTS] + [OBJECTS]
    return table
