"""SO-101 cube stacking as a Gymnasium environment. Importing this package registers it."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from so101_envs import randomization
from so101_envs.config import ENV_ID, MAX_EPISODE_STEPS
from so101_envs.errors import CapacityError, DivergenceError
from so101_envs.rendering.camera import Camera, Intrinsics

if TYPE_CHECKING:
    from so101_envs.env.expert import Expert
    from so101_envs.env.state import State
    from so101_envs.env.statistics import EpisodeStatistics
    from so101_envs.real.follower import Follower
    from so101_envs.rendering.model_renderer import ModelRenderer
    from so101_envs.viewer.attached import Viewer

__version__ = "0.1.0"
__all__ = [
    "Camera",
    "CapacityError",
    "DivergenceError",
    "EpisodeStatistics",
    "Expert",
    "Follower",
    "Intrinsics",
    "ModelRenderer",
    "State",
    "Viewer",
    "randomization",
]

gymnasium.register(
    ENV_ID,
    entry_point="so101_envs.env.single:PickAndStackEnv",
    vector_entry_point="so101_envs.env.vector:PickAndStackVectorEnv",
    max_episode_steps=MAX_EPISODE_STEPS,
)

# These pull in MuJoCo and Warp, so they load on first use.
_LAZY = {
    "EpisodeStatistics": "so101_envs.env.statistics",
    "Expert": "so101_envs.env.expert",
    "Follower": "so101_envs.real.follower",
    "ModelRenderer": "so101_envs.rendering.model_renderer",
    "State": "so101_envs.env.state",
    "Viewer": "so101_envs.viewer.attached",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'so101_envs' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
