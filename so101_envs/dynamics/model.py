"""A robot's constants and inertial parameters, on one device and in one dtype."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from so101_envs._support.messages import one_of
from so101_envs.dynamics.description import FREE, NV, Description
from so101_envs.dynamics.fused.table import make_table
from so101_envs.dynamics.nodes import Nodes, make_nodes
from so101_envs.dynamics.pure.links import Links

PARAMETERS = ("mass", "com", "inertia", "armature", "gravity")


@dataclass(eq=False, repr=False, kw_only=True)
class Model:
    """A robot's structure and inertial parameters. Get one from `load`.

    Each of the five parameters, from `mass` to `gravity`, may also have a leading batch axis.

    Attributes:
        nq: The number of positions.
        nv: The number of velocities, and of forces.
        joint_names: In the order of `q`. A free joint takes 7 positions and 6 velocities.
        body_names: In the order of the parameters, with the world first.
        frame_names: The bodies, then the sites.
        q0: (nq,) the pose that the file describes.
        mass: (bodies,) in kg.
        com: (bodies, 3) centres of mass, in metres in the bodies' frames.
        inertia: (bodies, 3, 3) about those centres, in kg·m² in the bodies' axes.
        armature: (nv,) what is added to the mass matrix's diagonal.
        gravity: (3,) in m/s².
    """

    nq: int
    nv: int
    joint_names: tuple[str, ...]
    body_names: tuple[str, ...]
    frame_names: tuple[str, ...]
    q0: Tensor
    mass: Tensor
    com: Tensor
    inertia: Tensor
    armature: Tensor
    gravity: Tensor
    nodes: Nodes
    links: Links  # for the PyTorch path
    table: Tensor  # for the fused one

    @property
    def device(self) -> torch.device:
        return self.q0.device

    @property
    def dtype(self) -> torch.dtype:
        return self.q0.dtype

    def __repr__(self) -> str:
        return f"Model(nq={self.nq}, nv={self.nv}, device={self.device}, dtype={self.dtype})"

    def to(self, device: Any = None, dtype: torch.dtype | None = None) -> "Model":
        """Return a copy on that device, in float32 or float64. Either may be left out."""
        if isinstance(device, torch.dtype):
            device, dtype = dtype, device
        if dtype not in (None, torch.float32, torch.float64):
            raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")
        moved = self._copy()
        for name in ("q0", *PARAMETERS):
            setattr(moved, name, getattr(self, name).to(device=device, dtype=dtype))
        moved.links = Links(self.nodes, moved.q0)
        moved.table = make_table(self.nodes, moved.q0)
        return moved

    def replace(self, **parameters: Tensor) -> "Model":
        """Return a copy with another `mass`, `com`, `inertia`, `armature` or `gravity`.

        Each may have a batch axis, and may require gradients. A wrong shape raises ValueError.
        """
        changed = self._copy()
        for name, value in parameters.items():
            one_of("parameter", name, PARAMETERS)
            setattr(changed, name, value)
        changed.checked_parameters(None)
        return changed

    def _copy(self) -> "Model":
        """`torch.compile` cannot trace `copy.copy` in torch 2.11."""
        return Model(**{name: getattr(self, name) for name in _FIELDS})

    def checked_parameters(self, batch: int | None) -> list[Tensor]:
        bodies, values = len(self.body_names), [getattr(self, name) for name in PARAMETERS]
        shapes = ((bodies,), (bodies, 3), (bodies, 3, 3), (self.nv,), (3,))
        for name, value, shape in zip(PARAMETERS, values, shapes, strict=True):
            self.check_tensor(name, value)
            if value.shape != shape and (
                value.shape[1:] != shape or batch not in (None, len(value))
            ):
                raise ValueError(
                    f"{name} must have shape {shape}, or that after a batch axis"
                    f"{'' if batch is None else f' of {batch}'}, not {tuple(value.shape)}"
                )
        return values

    def check_positions(self, q: Tensor) -> None:
        self.check_tensor("q", q)
        if q.ndim != 2 or q.shape[1] != self.nq:
            raise ValueError(f"q must have shape (batch, {self.nq}), not {tuple(q.shape)}")

    def check_tensor(self, name: str, value: object) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"{name} must be a torch tensor, not a {type(value).__name__}")
        if value.dtype != self.q0.dtype or value.device != self.q0.device:
            raise ValueError(
                f"{name} is {value.dtype} on {value.device}, and the model is {self.dtype} on "
                f"{self.device}; convert one, as with model = model.to(q.device, q.dtype)"
            )


_FIELDS = tuple(field.name for field in fields(Model))


def make_model(description: Description) -> Model:
    bodies, nodes = description.bodies, make_nodes(description)
    if nodes.nv == 0:
        raise ValueError("it has no joint that moves")
    joints = [joint for body in bodies for joint in body.joints]
    q0: list[float] = []
    for body in bodies:
        turn = Rotation.from_matrix(body.parent_from_body[:3, :3])
        placed = [*body.parent_from_body[:3, 3], *turn.as_quat(canonical=True, scalar_first=True)]
        for joint in body.joints:
            q0 += placed if joint.kind == FREE else [joint.ref]
    arrays = {
        "q0": q0,
        "armature": np.concatenate([np.broadcast_to(j.armature, NV[j.kind]) for j in joints]),
        "gravity": description.gravity,
        **{name: [getattr(body, name) for body in bodies] for name in ("mass", "com", "inertia")},
    }
    tensors = {name: torch.tensor(np.array(values, dtype=float)) for name, values in arrays.items()}
    return Model(
        nq=nodes.nq,
        nv=nodes.nv,
        joint_names=tuple(joint.name for joint in joints),
        body_names=tuple(body.name for body in bodies),
        frame_names=tuple(nodes.frames),
        nodes=nodes,
        links=Links(nodes, tensors["q0"]),
        table=make_table(nodes, tensors["q0"]),
        **tensors,
    )
