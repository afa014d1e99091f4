"""Cutting a concave solid into convex pieces, once."""

import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.progress import bar
from so101_envs.scene.hulls import is_solid
from so101_envs.scene.meshes.solids import Solid
from so101_renderers import Mesh
from so101_renderers.geometry.cache import cached
from so101_renderers.geometry.simplify import simplify

MOST_PIECES = 32
_SETTINGS: dict[str, Any] = {
    "max_convex_hull": MOST_PIECES,
    "resolution": 1000,
    "mcts_iterations": 30,
    "mcts_max_depth": 2,
    "mcts_nodes": 10,
    "decimate": True,
    "max_ch_vertex": 32,
    "seed": 0,
}
_THRESHOLDS = (0.01, 0.05)  # the hollow that a piece may hide, over half of the mesh's length
_FEW_TRIANGLES, _DETAIL = 2000, 0.001  # more are simplified, to this share of the length


def convex_pieces(name: str, solid: Solid, hollow_m: float = 0.0) -> list[np.ndarray]:
    """Give each piece's corners, keeping any hollow of that depth. Raises ValueError on failure."""
    vertices, length_m = solid.vertices, np.ptp(solid.vertices, axis=0).max()
    threshold = np.clip(0.6 * (hollow_m or length_m) / length_m, *_THRESHOLDS)
    settings = _SETTINGS | {"threshold": round(float(threshold), 2)}
    sources = ["coacd", version("coacd"), settings, vertices, solid.faces]
    found = cached(sources, lambda: decompose(name, solid, settings))
    # A piece may bulge past the mesh, which would then start sunk in the table.
    clipped = [found[key].clip(vertices.min(0), vertices.max(0)) for key in sorted(found)]
    return [corners for corners in clipped if is_solid(corners)]


def decompose(name: str, solid: Solid, settings: dict[str, Any]) -> dict[str, np.ndarray]:
    """Give each piece's corners, under names that sort."""
    mesh = Mesh(solid.vertices, solid.faces)
    if len(solid.faces) > _FEW_TRIANGLES:
        mesh = simplify(mesh, _DETAIL * np.ptp(solid.vertices, axis=0).max())
    used, faces = np.unique(mesh.faces, return_inverse=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mesh.npz"
        np.savez(path, vertices=mesh.vertices[used], faces=faces.reshape(-1, 3))
        # CoACD's own mending swells thin walls, so it is kept for a mesh that fails without it.
        for mending in ("off", "on"):
            if not (failure := _run_coacd(name, path, settings | {"preprocess_mode": mending})):
                with np.load(path) as pieces:
                    return dict(pieces)
    raise ValueError(f"cannot cut the {name} into convex pieces: {failure}")


def _run_coacd(name: str, path: Path, settings: dict[str, Any]) -> str:
    """Show its rounds as they go, and give the cause of any failure."""
    script = Path(__file__).with_name("run_coacd.py")
    command = [sys.executable, "-P", str(script), str(path), repr(settings)]
    output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    line = ""
    with (
        subprocess.Popen(command, text=True, errors="replace", **output) as child,
        bar(f"cutting the {name} into convex pieces, once; parts examined") as progress,
    ):
        for line in child.stdout or ():
            progress.update(len(re.findall(r"Processing \[(?!100)", line)))
    return f"CoACD ended with status {child.returncode}: {line.strip()}" * bool(child.returncode)
