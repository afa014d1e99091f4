"""Batched, differentiable rigid-body dynamics in PyTorch. docs/dynamics.md shows how to use it.

Units are SI, and conventions are MuJoCo's. Every tensor must have the model's device and dtype. A
wrong shape, device, dtype or name raises ValueError.
"""

from so101_envs.dynamics.functions import aba, crba, forward_kinematics, jacobian, rnea
from so101_envs.dynamics.loading import load
from so101_envs.dynamics.model import Model
from so101_envs.dynamics.pure.kinematics import KinematicsCache

__all__ = [
    "KinematicsCache",
    "Model",
    "aba",
    "crba",
    "forward_kinematics",
    "jacobian",
    "load",
    "rnea",
]
