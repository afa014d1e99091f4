"""CoACD, which cuts a concave mesh into convex pieces, in a process of its own.

Its wheel has a C++ runtime linked in. Once that is loaded, other libraries in the process, such as
Pinocchio's URDF reader, can no longer parse numbers.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

SETTINGS: dict[str, Any] = {
    "threshold": 0.05,
    "max_convex_hull": 32,
    "mcts_iterations": 40,
    "mcts_max_depth": 2,
    "mcts_nodes": 10,
    "decimate": True,
    "max_ch_vertex": 32,
    "seed": 0,
}


def decompose(vertices: np.ndarray, faces: np.ndarray) -> dict[str, np.ndarray]:
    """Give each piece's corners, under names that sort. Raises ValueError if CoACD fails."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mesh.npz"
        np.savez(path, vertices=vertices, faces=faces)
        child = subprocess.run([sys.executable, "-P", __file__, path], capture_output=True)
        if child.returncode:
            said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"CoACD ended with status {child.returncode}: {said}")
        with np.load(path) as pieces:
            return dict(pieces)


if __name__ == "__main__":
    import coacd

    with np.load(sys.argv[1]) as mesh:
        found = coacd.run_coacd(coacd.Mesh(mesh["vertices"], mesh["faces"]), **SETTINGS)
    np.savez(sys.argv[1], **{f"{index:03}": corners for index, (corners, _) in enumerate(found)})
