"""A list of components, and its file format."""

import dataclasses
import glob
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from so101_envs._support import documents
from so101_envs._support.messages import one_of
from so101_envs.randomization.component import KINDS, Component, from_entries, kind_of
from so101_envs.randomization.migration import from_version_1
from so101_envs.randomization.optics import CameraDelay, OnCameras
from so101_envs.randomization.physical import Physical
from so101_envs.randomization.presets import PRESETS

VERSION = 2
MAX_COMPONENTS = 128


@dataclass(frozen=True, init=False)
class Randomization:
    """A list of components, for `randomization=`. Each acts on what the earlier ones left.

    `a + b` joins two lists, or adds a component to one.

    Args:
        components: Up to 128 of this module's components. Anything else raises ValueError.
    """

    components: tuple[Component, ...]

    def __init__(self, components: Iterable[Component] = ()) -> None:
        if not isinstance(components, Iterable) or isinstance(components, str):
            raise ValueError(f"components must be a list, not {components!r}")
        object.__setattr__(self, "components", tuple(components))
        for item in self.components:
            if type(item) not in KINDS.values():
                raise ValueError(f"{item!r} is not one of so101_envs.randomization's components")
        if len(self.components) > MAX_COMPONENTS:
            raise ValueError(f"{len(self.components)} components are over {MAX_COMPONENTS}")

    def __add__(self, other: "Randomization | Component") -> "Randomization":
        more = other.components if isinstance(other, Randomization) else (other,)
        return Randomization((*self.components, *more))

    def without(self, *kinds: type[Component]) -> "Randomization":
        """Return a copy with no component of these classes."""
        for kind in kinds:
            if kind not in KINDS.values():
                raise ValueError(f"without takes classes, such as Distractors, not {kind!r}")
        return Randomization(item for item in self.components if not isinstance(item, kinds))

    @classmethod
    def preset(cls, name: str) -> "Randomization":
        """Return the preset "visual", "physics" or "sim2real", which adds late cameras to both."""
        one_of("preset", name, PRESETS)
        return cls(PRESETS[name])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write TOML, atomically. A folder within the file's own is written relative to it."""
        documents.save(path, to_entries(self, Path(os.path.abspath(path)).parent), VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Randomization":
        """Read TOML. Raises ValueError, naming whatever is wrong with it."""
        with documents.loading("randomization", path):
            return from_text(documents.read_text(path), Path(path).parent)


def without_cameras(randomization: Randomization, gone: Iterable[str]) -> Randomization:
    """Take those cameras' names out of the components, and drop any that acted on no other."""
    kept, spellings = [], {each for name in gone for each in (name, glob.escape(name))}
    for item in randomization.components:
        if not isinstance(item, OnCameras) or item.cameras is None:
            kept.append(item)
        elif left := tuple(name for name in item.cameras if name not in spellings):
            kept.append(dataclasses.replace(item, cameras=left))
    return Randomization(kept)


def to_entries(randomization: Randomization, home: Path | None = None) -> dict[str, Any]:
    tables = []
    for item in randomization.components:
        table = {"type": kind_of(item)} | dataclasses.asdict(item)
        if home and table.get("folder") and Path(table["folder"]).is_relative_to(home):
            table["folder"] = Path(table["folder"]).relative_to(home).as_posix()
        tables.append(table)
    return {"component": tables}


def to_text(randomization: Randomization) -> str:
    return documents.to_text(to_entries(randomization), VERSION)


def from_text(text: str, home: Path) -> Randomization:
    version, entries = documents.parse(text, VERSION)
    return _from_table(entries, home, version)


def _from_table(entries: dict[str, Any], home: Path, version: int) -> Randomization:
    """Folders are relative to `home`."""
    for key in entries:
        one_of("key", key, ("version", "preset", "component"))
    tables = entries.get("component", [])
    if not isinstance(tables, list | tuple) or not all(isinstance(t, dict) for t in tables):
        raise ValueError("each component must begin with the line [[component]]")
    found = Randomization.preset(entries["preset"]) if "preset" in entries else Randomization()
    if version == 1:
        found = found.without(CameraDelay)  # no preset had it then
    for place, table in enumerate(tables, 1):
        if table.get("folder") and isinstance(table["folder"], str):
            table = table | {"folder": home / os.path.expanduser(table["folder"])}
        try:
            found += from_entries(from_version_1(table) if version == 1 else table)
        except ValueError as error:
            raise ValueError(f"component {place}: {error}") from error
    return found


def resolve(value: Any) -> Randomization:
    """From any of the forms that `randomization=` takes."""
    if isinstance(value, Randomization):
        return value
    if value is None or value == "none":
        return Randomization()
    if isinstance(value, dict):
        return _from_table(value, Path(), VERSION)
    if isinstance(value, Component | list | tuple):
        return Randomization([value] if isinstance(value, Component) else value)
    if not isinstance(value, str | os.PathLike):
        raise ValueError(
            "randomization must be None, a preset's name, a Randomization or the path of a TOML "
            f"file, not {value!r}"
        )
    if isinstance(value, str) and (
        value in PRESETS or not (Path(value).suffix or os.path.isfile(value))
    ):
        return Randomization.preset(value)
    return Randomization.load(value)


def labelled(randomization: Randomization, physical: bool) -> dict[str, Component]:
    """The physical or the visual components, as "color", then "color_2", and so on."""
    counts: Counter[str] = Counter()
    found = {}
    for item in randomization.components:
        if isinstance(item, Physical) == physical:
            kind = kind_of(item)
            counts[kind] += 1
            found[kind if counts[kind] == 1 else f"{kind}_{counts[kind]}"] = item
    return found
