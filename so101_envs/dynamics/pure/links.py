"""The tree's moving links in levels, with every fixed body folded into the link that carries it.

Level 0 has the world and then each free body: the bases. Every later link has one joint.
"""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from so101_envs.dynamics.description import FIXED, FREE, HINGE, NV
from so101_envs.dynamics.nodes import Node, Nodes


def _skew(vector: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vector)


def _rodrigues(node: Node, offset: np.ndarray) -> np.ndarray:
    """The four matrices that 1, sin q, cos q and q multiply to give parent_from_link."""
    terms = np.zeros((4, 4, 4))
    terms[0] = np.eye(4)
    if node.kind == HINGE:
        terms[1, :3, :3] = _skew(node.axis)
        terms[2] = -terms[1] @ terms[1]
        terms[0] -= terms[2]
    else:
        terms[3, :3, 3] = node.axis
    return offset @ terms


def _quaternion_terms() -> np.ndarray:
    """(4, 4, 3, 3): what each product of two of a unit quaternion's parts adds to its matrix."""
    terms, unit = np.zeros((4, 4, 3, 3)), np.eye(3)
    terms[0, 0] = unit
    for i in range(3):
        terms[0, i + 1] = 2 * _skew(unit[i])
        for j in range(3):
            terms[i + 1, j + 1] = 2 * np.outer(unit[i], unit[j]) - (i == j) * unit
    return terms


class Links:
    """Constants, on the device and in the dtype of `like`."""

    def __init__(self, tree: Nodes, like: Tensor) -> None:
        self._like, nodes = like, tree.nodes
        carriers, offsets, depths, above = [0], [np.eye(4)], {0: 0}, {}
        for index, node in enumerate(nodes[1:], 1):
            carrier, offset = carriers[node.parent], offsets[node.parent] @ node.offset
            if node.kind != FIXED:
                depths[index] = 0 if node.kind == FREE else depths[carrier] + 1
                above[index] = (carrier, offset)
            carriers.append(carrier if node.kind == FIXED else index)
            offsets.append(offset if node.kind == FIXED else np.eye(4))
        order = sorted(depths, key=depths.__getitem__)
        link_of = {index: link for link, index in enumerate(order)}
        self.sizes = np.bincount(list(depths.values())).tolist()
        self.count, self.bases, self.nv = len(order), self.sizes[0], tree.nv
        moving, jointed = [nodes[i] for i in order], order[self.bases :]
        parents = [-1] * self.bases + [link_of[above[index][0]] for index in jointed]

        self.rodrigues = self._real(
            [_rodrigues(nodes[i], above[i][1]) for i in jointed], 4, 1, 4, 4
        )
        axes = [
            np.roll(np.r_[n.axis, 0, 0, 0], 3 * (n.kind != HINGE)) for n in moving[self.bases :]
        ]
        self.axes = self._real(axes, 1, 6)
        self.joint_qpos = self._index([node.qposadr for node in moving[self.bases :]])
        self.joint_dofs = self._index([node.dofadr for node in moving[self.bases :]])
        free = moving[1 : self.bases]
        # Slices, since torch 2.13 compiles the gradient of a transposed gather of these wrongly.
        self.free_qpos = [slice(node.qposadr, node.qposadr + 7) for node in free]
        self.free_dofs = [slice(node.dofadr, node.dofadr + 6) for node in free]
        free_dofs = self._index([node.dofadr + i for node in free for i in range(6)])
        self.dof_order = torch.cat([free_dofs, self.joint_dofs]).argsort()
        self.quaternion_terms = self._real(_quaternion_terms(), 3, 3)
        self.unit = self._real(np.eye(6), 6)

        bodies = [index for index, node in enumerate(nodes) if node.body >= 0]
        self.body_links = self._index([link_of[carriers[index]] for index in bodies])
        self.body_offsets = self._real([offsets[index] for index in bodies], 1, 4, 4)
        self.node_links = [link_of[carrier] for carrier in carriers]
        self.node_offsets = self._real(offsets, 4, 4)
        self._plan_levels(parents)
        self._plan_paths(parents, moving)
        self._plan_mass_matrix(parents, moving)

    def _real(self, values: Any, *shape: int) -> Tensor:
        return torch.tensor(np.reshape(values, (-1, *shape))).to(self._like)

    def _index(self, values: Any) -> Tensor:
        return torch.tensor(np.array(values, dtype=np.int64), device=self._like.device)

    def _plan_levels(self, parents: list[int]) -> None:
        """Each later level's parents, as places in the level before; None if they line up."""
        starts = [0, *itertools.accumulate(self.sizes)]
        self.level_parents: list[Tensor | None] = []
        for before, start, end in zip(starts, starts[1:], starts[2:], strict=False):
            places = [parent - before for parent in parents[start:end]]
            lined_up = places == list(range(start - before))
            self.level_parents.append(None if lined_up else self._index(places))

    def _plan_paths(self, parents: list[int], moving: list[Node]) -> None:
        """Each link's path from its base, and the columns of a Jacobian that are not zero."""
        self.paths: list[list[int]] = []
        for link, parent in enumerate(parents):
            self.paths.append([*(self.paths[parent] if parent >= 0 else ()), link])
        self.path_joints = [self._index([i - self.bases for i in path[1:]]) for path in self.paths]
        self.path_dofs = [
            self._index([moving[i].dofadr + k for i in path for k in range(NV[moving[i].kind])])
            for path in self.paths
        ]

    def _plan_mass_matrix(self, parents: list[int], moving: list[Node]) -> None:
        """`crba` lists its entries in this order, after one zero."""
        joints, places = range(self.bases, self.count), np.zeros((self.nv, self.nv), dtype=int)
        pairs: list[tuple[int, int] | None] = []
        self.climbs = []
        for climbed in range(len(self.sizes) - 1):
            climbers = [link for link in joints if len(self.paths[link]) > climbed + 1]
            reached = [self.paths[link][-1 - climbed] for link in climbers]
            self.climbs.append(self._index([link - self.bases for link in reached]))
            pairs += [
                (moving[a].dofadr, moving[b].dofadr) for a, b in zip(climbers, reached, strict=True)
            ]
        base_of = [self.paths[link][0] for link in joints]
        self.joint_bases = self._index(base_of)
        if self.bases > 1:
            for link, base in zip(joints, base_of, strict=True):
                pairs += [
                    (moving[link].dofadr, moving[base].dofadr + k) if base else None
                    for k in range(6)
                ]
            for at in (node.dofadr for node in moving[1 : self.bases]):
                pairs += [(at + i, at + j) for i in range(6) for j in range(6)]
        for place, pair in enumerate(pairs, 1):
            if pair is not None:
                places[pair] = places[pair[::-1]] = place
        self.mass_entries = self._index(places.ravel())

    def down(self, level: int, above: Tensor) -> Tensor:
        """For each link of a later level, its parent's row of the level before."""
        parents = self.level_parents[level]
        return above if parents is None else above.index_select(0, parents)

    def up(self, level: int, above: Tensor, below: Tensor) -> Tensor:
        """`above`, with each row of a later level added to its parent's."""
        parents = self.level_parents[level]
        return above + below if parents is None else above.index_add(0, parents, below)

    def by_level(self, joints: Tensor) -> tuple[Tensor, ...]:
        """A tensor with a row for each joint, as the later levels."""
        return joints.split(self.sizes[1:]) if len(self.sizes) > 1 else ()
