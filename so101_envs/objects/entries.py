"""Objects as the tables that files and flags hold: a `type`, and that kind's keywords."""

from collections.abc import Callable
from typing import Any

from so101_envs._support.messages import one_of
from so101_envs.objects.kinds import KINDS, Object, OneOf
from so101_envs.objects.scans import Scan, ycb

_MAKERS: dict[str, Callable[..., Object]] = {**KINDS, "one_of": OneOf, "ycb": ycb}


def from_entries(entries: Any) -> Object:
    """Make the object that a table describes."""
    if isinstance(entries, Object):
        return entries
    if not isinstance(entries, dict) or "type" not in entries:
        raise ValueError(
            f"an object must be from so101_envs.objects, or a table whose type is one of "
            f"{', '.join(_MAKERS)}, not {entries!r}"
        )
    keywords = dict(entries)
    kind = str(keywords.pop("type")).lower()
    one_of("type of object", kind, _MAKERS)
    if kind == "ycb":
        keywords.setdefault("name", "")
    if kind == "one_of" and isinstance(keywords.get("options"), list | tuple):
        keywords["options"] = [from_entries(option) for option in keywords["options"]]
    return _MAKERS[kind](**keywords)


def to_entries(item: Object) -> dict[str, Any]:
    """Describe an object. One of YCB's goes by its name, so that any machine can find it."""
    entries = {"type": item.kind} | vars(item)
    if isinstance(item, OneOf):
        entries |= {"type": "one_of", "options": [to_entries(each) for each in item.options]}
    if isinstance(item, Scan):
        entries["type"] = "ycb"
        del entries["path"]
    if not entries.get("pieces"):
        entries.pop("pieces", None)
    return entries


def map_files(entries: Any, function: Callable[[Any], Any]) -> Any:
    """Copy a table, with a function applied to each entry that stands for a file."""
    if not isinstance(entries, dict):
        return entries
    found = dict(entries)
    if found.get("path"):
        found["path"] = function(found["path"])
    if pieces := found.get("pieces"):
        found["pieces"] = [*map(function, pieces if isinstance(pieces, list | tuple) else [pieces])]
    if isinstance(found.get("options"), list | tuple):
        found["options"] = [map_files(option, function) for option in found["options"]]
    return found
