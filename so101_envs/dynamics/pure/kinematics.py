"""The cache of all that depends on the positions alone."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.linalg import cross

from so101_envs.dynamics.pure.spatial import blocks, compose, outer

if TYPE_CHECKING:
    from so101_envs.dynamics.model import Model


class KinematicsCache:
    """Positions of a model, to pass in place of `q` so that several queries share their work.

    It fills three tiers, each when it is first needed: the joints' local transforms, their spatial
    adjoints, and the links' world poses. It keeps its own copy of `q`, and stays valid across
    `Model.replace`. The fused kernels take only its `q`: they have no use for the rest.

    Args:
        model: The robot, from `load`.
        q: (batch, nq) positions.
    """

    def __init__(self, model: "Model", q: Tensor) -> None:
        model.check_positions(q)
        self.links, self.q = model.links, q.clone()
        self._tiers: dict[str, tuple[Tensor, Tensor]] = {}
        self._with_gradient = torch.is_grad_enabled()

    def tier(self, name: str) -> tuple[Tensor, Tensor]:
        """The bases' part, and the joints'."""
        if name not in self._tiers:
            make = {"local": self._local, "adjoint": self._adjoint, "world": self._world}[name]
            with torch.set_grad_enabled(self._with_gradient):  # whichever query comes first
                self._tiers[name] = make()
        return self._tiers[name]

    def _local(self) -> tuple[Tensor, Tensor]:
        """parent_from_link, 4 by 4."""
        links, q = self.links, self.q.T
        angle, terms = q.index_select(0, links.joint_qpos)[..., None, None], links.rodrigues
        joints = torch.addcmul(terms[:, 0], terms[:, 1], angle.sin())
        joints = torch.addcmul(torch.addcmul(joints, terms[:, 2], angle.cos()), terms[:, 3], angle)
        bases = links.unit[:4, :4].expand(1, q.shape[1], 4, 4)
        if links.bases > 1:
            free = torch.stack([self.q[:, columns] for columns in links.free_qpos])
            products = (
                outer(free[..., 3:], free[..., 3:])
                / free[..., 3:].square().sum(-1)[..., None, None]
            )
            turn = (products.flatten(-2)[..., None, None] * links.quaternion_terms).sum(-3)
            last_row = links.unit[3, :4].expand(*turn.shape[:2], 1, 4)
            placed = torch.cat([torch.cat([turn, free[..., :3, None]], -1), last_row], -2)
            bases = torch.cat([bases, placed])
        return bases, joints

    def _adjoint(self) -> tuple[Tensor, Tensor]:
        """6 by 6: a base's motion from its joint's velocity; a link's from its parent's motion."""
        bases, joints = self.tier("local")
        back = joints[..., :3, :3].mT
        lever = cross(joints[..., None, :3, 3], back)
        adjoints = blocks(back, torch.zeros_like(back), lever, back)
        back = bases[..., :3, :3].mT
        zero = torch.zeros_like(back)
        return blocks(zero, zero + self.links.unit[:3, :3], back, zero), adjoints

    def _world(self) -> tuple[Tensor, Tensor]:
        """world_from_link, 4 by 4."""
        links, (bases, joints) = self.links, self.tier("local")
        poses = [bases]
        for level, local in enumerate(links.by_level(joints)):
            poses.append(compose(links.down(level, poses[-1]), local))
        return bases, torch.cat([joints[:0], *poses[1:]])

    def pose(self, node: int) -> Tensor:
        links = self.links
        link, (bases, joints) = links.node_links[node], self.tier("world")
        carrier = bases[link] if link < links.bases else joints[link - links.bases]
        return compose(carrier, links.node_offsets[node])
