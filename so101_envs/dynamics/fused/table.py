"""The nodes as bytes, laid out as the kernels' `Node`."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from so101_envs.dynamics.nodes import Nodes

_WHOLE = ("parent", "kind", "qposadr", "dofadr", "body")


def make_table(tree: Nodes, like: Tensor) -> Tensor:
    """On the device of `like`, and for its dtype."""
    real = f"f{like.element_size()}"
    layout = [("offset", real, 7), ("axis", real, 3), *((name, "i4") for name in _WHOLE)]
    rows = np.zeros(len(tree.nodes), np.dtype(layout, align=True))
    for row, node in zip(rows, tree.nodes, strict=True):
        row["offset"] = [*node.offset[:3, 3], *Rotation.from_matrix(node.offset[:3, :3]).as_quat()]
        for name in ("axis", *_WHOLE):
            row[name] = getattr(node, name)
    return torch.tensor(rows.view(np.uint8), device=like.device)
