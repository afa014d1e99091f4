"""Small batched algebra. Spatial vectors are angular, then linear.

Products are written as a multiply and a sum, not `matmul`: that fuses when compiled, and neither
TF32 nor autocast can lower its precision.
"""

import torch
from torch import Tensor
from torch.linalg import cross


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector.unsqueeze(-2)).sum(-1)


def apply_transposed(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector.unsqueeze(-1)).sum(-2)


def compose(first: Tensor, second: Tensor) -> Tensor:
    return (first.unsqueeze(-1) * second.unsqueeze(-3)).sum(-2)


def congruent(adjoint: Tensor, inertia: Tensor) -> Tensor:
    """An inertia in the frame from which `adjoint` takes motions."""
    return compose(adjoint.mT, compose(inertia, adjoint))


def outer(first: Tensor, second: Tensor) -> Tensor:
    return first.unsqueeze(-1) * second.unsqueeze(-2)


def skew(vector: Tensor) -> Tensor:
    x, y, z = vector.unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


def blocks(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return torch.cat([torch.cat([a, b], -1), torch.cat([c, d], -1)], -2)


def cross_motion(motion: Tensor, other: Tensor) -> Tensor:
    (w, v), (a, b) = motion.split(3, -1), other.split(3, -1)
    return torch.cat([cross(w, a), cross(w, b) + cross(v, a)], -1)


def cross_force(motion: Tensor, force: Tensor) -> Tensor:
    (w, v), (n, f) = motion.split(3, -1), force.split(3, -1)
    return torch.cat([cross(w, n) + cross(v, f), cross(w, f)], -1)


def solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """For small positive definite matrices, by elimination, which never waits for the device."""
    rows = torch.cat([matrix, vector.unsqueeze(-1)], -1)
    unit = torch.eye(vector.shape[-1], dtype=rows.dtype, device=rows.device)
    for i in range(vector.shape[-1]):
        rows = rows - outer(rows[..., i] - unit[i], rows[..., i, :] / rows[..., i, i, None])
    return rows[..., -1]
