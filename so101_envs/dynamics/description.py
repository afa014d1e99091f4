"""A robot as its file describes it, whichever kind of file that is."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

FIXED, HINGE, SLIDE, FREE = range(4)
NQ = {FIXED: 0, HINGE: 1, SLIDE: 1, FREE: 7}
NV = {FIXED: 0, HINGE: 1, SLIDE: 1, FREE: 6}


def pose(pos: object = (0.0, 0.0, 0.0), turn: Rotation | None = None) -> np.ndarray:
    """A 4 by 4 transform."""
    matrix = np.eye(4)
    matrix[:3, 3] = np.asarray(pos)
    if turn is not None:
        matrix[:3, :3] = turn.as_matrix()
    return matrix


@dataclass(kw_only=True)
class Joint:
    """Its axis and anchor are in its body's frame. At `ref` the body has its stated pose."""

    name: str
    kind: int
    axis: np.ndarray = field(default_factory=lambda: np.zeros(3))
    anchor: np.ndarray = field(default_factory=lambda: np.zeros(3))
    ref: float = 0.0
    armature: np.ndarray | float = 0.0


@dataclass(kw_only=True)
class Body:
    name: str
    parent: int  # comes before it; the world is 0, and its own parent
    parent_from_body: np.ndarray = field(default_factory=pose)
    joints: list[Joint] = field(default_factory=list)
    mass: float = 0.0
    com: np.ndarray = field(default_factory=lambda: np.zeros(3))
    inertia: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))  # about com, body's axes
    sites: dict[str, np.ndarray] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)  # what it has that we cannot represent


@dataclass
class Description:
    bodies: list[Body]
    gravity: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, -9.81]))
