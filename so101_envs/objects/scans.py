"""The scans of the YCB Object and Model Set, as elpis-lab/YCB_Dataset has them."""

import csv
import functools
import math
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.checked import checked, field_names
from so101_envs._support.downloads import Source
from so101_envs._support.messages import one_of
from so101_envs.objects.kinds import MASSES_KG, Mesh

SOURCE = Source(
    name="YCB's scans (CC BY 4.0)",
    repository="elpis-lab/YCB_Dataset",
    commit="b7d8884aff05a801df77486fbc87ebdc7716b309",
    folder="ycb",
    variable="SO101_ENVS_YCB",
)
_MATERIAL_SHA256 = (
    "a779e1d8a29bdbc18ee724b7faa2e1e53591cbc2ee451ff38c64df7222c3f31e"  # alike in all
)


@checked
class Scan(Mesh):
    """A mesh that files name by its folder in the set, and not by its path."""

    _: KW_ONLY
    name: str


@functools.cache
def catalogue() -> dict[str, dict[str, str]]:
    """Give each scan's label, mass and hashes, by its name."""
    with Path(__file__).with_name("ycb.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def ycb_names(most_kg: float = math.inf) -> list[str]:
    """List the names that `ycb` takes, of the objects that weigh no more than `most_kg`."""
    return [name for name, row in catalogue().items() if float(row["mass_g"]) / 1000 <= most_kg]


def ycb(name: str, **keywords: Any) -> Mesh:
    """Give one of YCB's scanned objects, with its label and mass. It is downloaded once.

    Args:
        name: A folder's name in elpis-lab/YCB_Dataset, such as "banana" or "a_lego_duplo".
        keywords: Any of `Mesh`'s. With a `scale`, the mass changes as the volume does.

    Raises:
        ValueError: There is no such object. The message names the nearest.
        ConnectionError: It cannot be downloaded.
    """
    one_of("YCB object", name, catalogue())
    for keyword in keywords:
        one_of("keyword", keyword, [each for each in field_names(Mesh) if each != "path"])
    row = catalogue()[name]
    hashes = {
        f"{name}/textured.obj": row["mesh_sha256"],
        f"{name}/textured.mtl": _MATERIAL_SHA256,
        f"{name}/texture_map.png": row["texture_sha256"],
    }
    path = SOURCE.fetch(hashes) / name / "textured.obj"
    scale = Mesh(path, keywords.get("scale", 1.0)).scale
    mass_kg = float(np.clip(float(row["mass_g"]) / 1000 * scale**3, *MASSES_KG))
    usual: dict[str, Any] = {"label": row["label"], "mass_kg": mass_kg}
    return Scan(path, name=name, **usual | keywords)
