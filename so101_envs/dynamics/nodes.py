"""The tree as both paths walk it: nodes that each have at most one joint, at their own origin."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from so101_envs.dynamics.description import FIXED, FREE, NQ, NV, SLIDE, Description, Joint, pose


@dataclass(frozen=True)
class Node:
    parent: int  # comes before it; node 0 is the world
    kind: int
    offset: np.ndarray  # parent_from_node, with the joint at zero
    axis: np.ndarray
    qposadr: int
    dofadr: int
    body: int  # whose frame and inertia it has; -1 for none


@dataclass(frozen=True)
class Nodes:
    nodes: list[Node]
    carrying: int  # the rest are sites, which the dynamics need not visit
    frames: dict[str, int]
    nq: int
    nv: int


def _to_zero(joint: Joint) -> np.ndarray:
    if joint.kind == SLIDE:
        return pose(-joint.ref * joint.axis)
    return pose(turn=Rotation.from_rotvec(-joint.ref * joint.axis))


def make_nodes(description: Description) -> Nodes:
    nodes, of_body, nq, nv = [Node(0, FIXED, pose(), np.zeros(3), 0, 0, 0)], [0], 0, 0
    for index, body in enumerate(description.bodies[1:], 1):
        parent, offset = of_body[body.parent], body.parent_from_body
        for joint in body.joints:
            anchor = np.zeros(3) if joint.kind == FREE else joint.anchor
            offset = pose() if joint.kind == FREE else offset @ pose(anchor) @ _to_zero(joint)
            is_body = joint is body.joints[-1] and not anchor.any()
            nodes.append(
                Node(parent, joint.kind, offset, joint.axis, nq, nv, index if is_body else -1)
            )
            parent, offset = len(nodes) - 1, pose(-anchor)
            nq, nv = nq + NQ[joint.kind], nv + NV[joint.kind]
        if nodes[-1].body != index:
            nodes.append(Node(parent, FIXED, offset, np.zeros(3), nq, nv, index))
        of_body.append(len(nodes) - 1)
    carrying, sites = len(nodes), {}
    for body, node in zip(description.bodies, of_body, strict=True):
        for name, offset in body.sites.items():
            sites[name] = len(nodes)
            nodes.append(Node(node, FIXED, offset, np.zeros(3), nq, nv, -1))
    frames = {body.name: node for body, node in zip(description.bodies, of_body, strict=True)}
    frames |= {f"site:{name}" if name in frames else name: node for name, node in sites.items()}
    return Nodes(nodes, carrying, frames, nq, nv)
