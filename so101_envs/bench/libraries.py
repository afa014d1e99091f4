"""Each dynamics library behind one interface: the five algorithms, from fresh positions."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from so101_envs import dynamics

ALGORITHMS = ("forward_kinematics", "jacobian", "rnea", "crba", "aba")
Call = Callable[[Tensor, Tensor, Tensor], Tensor]  # from q, qd, and qdd or tau
Calls = dict[str, Call]


@dataclass(frozen=True)
class Robot:
    path: str
    floating: bool
    model: dynamics.Model
    frame: str
    batch: int


def _ours(robot: Robot, backend: str, compiled: bool = False) -> Calls:
    model, frame = robot.model, robot.frame
    calls: Calls = {
        "forward_kinematics": lambda q, v, x: dynamics.forward_kinematics(
            model, q, frame, backend=backend
        ),
        "jacobian": lambda q, v, x: dynamics.jacobian(model, q, frame, backend=backend),
        "rnea": lambda q, v, x: dynamics.rnea(model, q, v, x, backend=backend),
        "crba": lambda q, v, x: dynamics.crba(model, q, backend=backend),
        "aba": lambda q, v, x: dynamics.aba(model, q, v, x, backend=backend),
    }
    wrap = functools.partial(torch.compile, fullgraph=True, dynamic=False, disable=not compiled)
    return {name: wrap(call) for name, call in calls.items()}


def _bard(robot: Robot, compiled: bool = False, direct: bool = False) -> Calls:
    """Through its kinematics update; or, for the two that can go without, `direct` from q."""
    bard = importlib.import_module("bard")
    model = bard.build_model_from_urdf(robot.path, floating_base=robot.floating)
    model.to(dtype=robot.model.dtype, device=robot.model.device)
    model.enable_compilation(compiled)
    kept, frame = bard.create_data(model, robot.batch), model.get_frame_id(robot.frame)
    gravity = robot.model.gravity

    def data(q: Tensor) -> Any:
        """Its buffers become part of autograd's graph, so each backward pass needs new ones."""
        return bard.create_data(model, robot.batch) if q.requires_grad else kept

    def updated(q: Tensor, qd: Tensor | None = None) -> Any:
        return bard.update_kinematics(model, data(q), q, qd)

    if direct:
        return {
            "forward_kinematics": lambda q, v, x: bard.forward_kinematics(model, kept, frame, q=q),
            "jacobian": lambda q, v, x: bard.jacobian(model, data(q), frame, q=q),
        }
    return {
        "forward_kinematics": lambda q, v, x: bard.forward_kinematics(model, updated(q), frame),
        "jacobian": lambda q, v, x: bard.jacobian(model, updated(q), frame),
        "rnea": lambda q, v, x: bard.rnea(model, updated(q, v), x, gravity=gravity),
        "crba": lambda q, v, x: bard.crba(model, updated(q)),
        "aba": lambda q, v, x: bard.aba(model, updated(q, v), x, gravity=gravity),
    }


def _pinocchio(robot: Robot) -> Calls:
    """One CPU core and a row at a time, with the copies to and from the device."""
    pin = importlib.import_module("pinocchio")
    model = pin.buildModelFromUrdf(robot.path, *([pin.JointModelFreeFlyer()] * robot.floating))
    data, frame = model.createData(), model.getFrameId(robot.frame)
    if model.nq != robot.model.nq:
        raise NotImplementedError("this adapter does not convert continuous joints")

    def pose(q: np.ndarray, *_: np.ndarray) -> np.ndarray:
        pin.forwardKinematics(model, data, q)
        return pin.updateFramePlacement(model, data, frame).homogeneous

    def batched(one: Callable[..., np.ndarray]) -> Call:
        def call(*state: Tensor) -> Tensor:
            rows = zip(*(part.detach().cpu().double().numpy() for part in state), strict=True)
            return torch.from_numpy(np.array([one(*row) for row in rows])).to(state[0])

        return call

    axes = pin.LOCAL_WORLD_ALIGNED
    return {
        "forward_kinematics": batched(pose),
        "jacobian": batched(lambda q, v, x: pin.computeFrameJacobian(model, data, q, frame, axes)),
        "rnea": batched(functools.partial(pin.rnea, model, data)),
        "crba": batched(lambda q, v, x: pin.crba(model, data, q)),
        "aba": batched(functools.partial(pin.aba, model, data)),
    }


def _adam(robot: Robot) -> Calls:
    """Its base always floats, and its inverse dynamics take no accelerations."""
    model, frame = robot.model, robot.frame
    names = list(model.joint_names[robot.floating :])
    made: Any = importlib.import_module("adam.pytorch").KinDynComputationsBatch(
        robot.path, names, device=model.device, dtype=model.dtype
    )
    base = torch.eye(4).to(model.q0).repeat(robot.batch, 1, 1)
    still, n = base.new_zeros(robot.batch, 6), len(names)
    return {
        "forward_kinematics": lambda q, v, x: made.forward_kinematics(frame, base, q[:, -n:]),
        "jacobian": lambda q, v, x: made.jacobian(frame, base, q[:, -n:]),
        "rnea": lambda q, v, x: made.bias_force(base, q[:, -n:], still, v[:, -n:]),
        "crba": lambda q, v, x: made.mass_matrix(base, q[:, -n:]),
        "aba": lambda q, v, x: made.aba(base, q[:, -n:], still, v[:, -n:], x[:, -n:]),
    }


OURS = ("torch", "torch-compiled", "fused")
LIBRARIES: dict[str, Callable[[Robot], Calls]] = {
    "bard": _bard,
    "bard-compiled": functools.partial(_bard, compiled=True),
    "bard-direct": functools.partial(_bard, direct=True),
    "bard-direct-compiled": functools.partial(_bard, compiled=True, direct=True),
    "pinocchio": _pinocchio,
    "adam": _adam,
    "torch": functools.partial(_ours, backend="torch"),
    "torch-compiled": functools.partial(_ours, backend="torch", compiled=True),
    "fused": functools.partial(_ours, backend="warp"),
}
