"""The five algorithms: their arguments' checks, and the choice of path.

Each takes `q` as a (batch, nq) tensor or as a `KinematicsCache`, and `backend` as "warp" for the
fused kernels, "torch" for plain PyTorch, or "auto", which is "warp" on CUDA.
"""

import torch
from torch import Tensor

from so101_envs._support.messages import one_of
from so101_envs.dynamics.fused import operations
from so101_envs.dynamics.model import Model
from so101_envs.dynamics.pure import algorithms
from so101_envs.dynamics.pure.kinematics import KinematicsCache

Positions = Tensor | KinematicsCache
_BACKENDS = ("auto", "torch", "warp")


def forward_kinematics(model: Model, q: Positions, frame: str, *, backend: str = "auto") -> Tensor:
    """Compute the pose of a body or a site.

    Args:
        model: The robot, from `load`.
        q: (batch, nq) positions, or a `KinematicsCache`.
        frame: One of `model.frame_names`.
        backend: "warp", "torch", or "auto", which is "warp" on CUDA and "torch" elsewhere.

    Returns:
        (batch, 4, 4) transforms from that frame to the world's, in metres.
    """
    values, node = _positions(model, q), _node(model, frame)
    if _is_fused(values, backend):
        return operations.run("forward_kinematics", model.table, node, model.nv, [values])
    return _cached(model, q).pose(node)


def jacobian(model: Model, q: Positions, frame: str, *, backend: str = "auto") -> Tensor:
    """Compute the Jacobian of a body or a site. The arguments are those of `forward_kinematics`.

    Returns:
        (batch, 6, nv) matrices that map the joints' velocities to the linear and then the angular
            velocity of the frame's origin, in the world's axes.
    """
    values, node = _positions(model, q), _node(model, frame)
    if _is_fused(values, backend):
        return operations.run("jacobian", model.table, node, model.nv, [values])
    return algorithms.jacobian(_cached(model, q), node)


def rnea(
    model: Model,
    q: Positions,
    qd: Tensor,
    qdd: Tensor,
    external: Tensor | None = None,
    *,
    backend: str = "auto",
) -> Tensor:
    """Compute inverse dynamics: the joint forces that give these accelerations.

    Args:
        model: The robot, from `load`.
        q: (batch, nq) positions, or a `KinematicsCache`.
        qd: (batch, nv) velocities.
        qdd: (batch, nv) accelerations.
        external: (batch, bodies, 6): a force at each centre of mass and then a torque, in the
            world's axes, as MuJoCo's `xfrc_applied`.
        backend: "warp", "torch", or "auto", which is "warp" on CUDA and "torch" elsewhere.

    Returns:
        (batch, nv) forces, in N·m for a hinge and N for a slide.
    """
    values = _positions(model, q)
    inputs = _dynamic_inputs(model, len(values), qd, "qdd", qdd, external)
    if _is_fused(values, backend):
        return operations.run(
            "rnea", model.table, model.nodes.carrying, model.nv, [values, *inputs]
        )
    return algorithms.rnea(_cached(model, q), *inputs)


def crba(model: Model, q: Positions, *, backend: str = "auto") -> Tensor:
    """Compute the mass matrix. The arguments are as for `rnea`.

    Returns:
        (batch, nv, nv) matrices, with the armature on their diagonals.
    """
    values = _positions(model, q)
    inputs = model.checked_parameters(len(values))[:-1]
    if _is_fused(values, backend):
        return operations.run(
            "crba", model.table, model.nodes.carrying, model.nv, [values, *inputs]
        )
    return algorithms.crba(_cached(model, q), *inputs)


def aba(
    model: Model,
    q: Positions,
    qd: Tensor,
    tau: Tensor,
    external: Tensor | None = None,
    *,
    backend: str = "auto",
) -> Tensor:
    """Compute forward dynamics: the accelerations that these joint forces give. It inverts `rnea`.

    Args:
        model: The robot, from `load`.
        q: (batch, nq) positions, or a `KinematicsCache`.
        qd: (batch, nv) velocities.
        tau: (batch, nv) joint forces, in N·m for a hinge and N for a slide.
        external: (batch, bodies, 6) forces and torques, as for `rnea`.
        backend: "warp", "torch", or "auto", which is "warp" on CUDA and "torch" elsewhere.

    Returns:
        (batch, nv) accelerations. They are not finite for a joint that moves no mass.
    """
    values = _positions(model, q)
    inputs = _dynamic_inputs(model, len(values), qd, "tau", tau, external)
    if _is_fused(values, backend):
        return operations.run("aba", model.table, model.nodes.carrying, model.nv, [values, *inputs])
    return algorithms.aba(_cached(model, q), *inputs)


def _is_fused(q: Tensor, backend: str) -> bool:
    if backend == "torch" or (backend == "auto" and not q.is_cuda):
        return False
    one_of("backend", backend, _BACKENDS)
    # Under torch.func or forward-mode AD a tensor holds more than a kernel could see.
    # Torch has no public way to ask for either.
    transformed = not torch.compiler.is_compiling() and (
        torch._C._are_functorch_transforms_active()  # noqa: SLF001
        or torch.autograd.forward_ad._current_level >= 0  # noqa: SLF001
    )
    if transformed and backend == "warp":
        raise ValueError("torch.func and forward-mode derivatives need backend='torch'")
    return not transformed


def _positions(model: Model, q: Positions) -> Tensor:
    if not isinstance(model, Model):
        raise ValueError(f"model must come from dynamics.load, and is a {type(model).__name__}")
    if isinstance(q, KinematicsCache):
        if q.links is not model.links:
            raise ValueError("that KinematicsCache was made for another model")
        return q.q
    model.check_positions(q)
    return q


def _cached(model: Model, q: Positions) -> KinematicsCache:
    return q if isinstance(q, KinematicsCache) else KinematicsCache(model, q)


def _node(model: Model, frame: str) -> int:
    one_of("frame", frame, model.nodes.frames)
    return model.nodes.frames[frame]


def _dynamic_inputs(
    model: Model, batch: int, qd: Tensor, name: str, given: Tensor, external: Tensor | None
) -> list[Tensor]:
    """In the order of `operations.INPUTS`, after `q`."""
    wanted = [("qd", qd, (batch, model.nv)), (name, given, (batch, model.nv))]
    forces = [] if external is None else [("external", external, (batch, len(model.body_names), 6))]
    for what, value, shape in (*wanted, *forces):
        model.check_tensor(what, value)
        if value.shape != shape:
            raise ValueError(f"{what} must have shape {shape}, not {tuple(value.shape)}")
    return [*model.checked_parameters(batch), qd, given, *([] if external is None else [external])]
