"""Tasks for the SO-101 arm as Gymnasium environments. Importing this package registers them."""

import importlib
from typing import TYPE_CHECKING, Any

from so101_envs import objects, randomization
from so101_envs.camera import Camera, Intrinsics
from so101_envs.errors import CapacityError, DivergenceError, TaskError
from so101_envs.registration import BUILTIN_TASKS, register_with_gymnasium

if TYPE_CHECKING:
    from so101_envs import learning, tasks
    from so101_envs.env.expert import Expert
    from so101_envs.env.state import State
    from so101_envs.env.statistics import EpisodeStatistics
    from so101_envs.policy.file import Policy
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
    "Policy",
    "State",
    "TaskError",
    "Viewer",
    "learning",
    "objects",
    "randomization",
    "tasks",
]

for _task, (_, _time_limit) in BUILTIN_TASKS.items():
    register_with_gymnasium(_task, _time_limit)

# These pull in MuJoCo and Warp, so they load on first use.
_LAZY = {
    "EpisodeStatistics": "so101_envs.env.statistics",
    "Expert": "so101_envs.env.expert",
    "Follower": "so101_envs.real.follower",
    "ModelRenderer": "so101_envs.rendering.model_renderer",
    "Policy": "so101_envs.policy.file",
    "State": "so101_envs.env.state",
    "Viewer": "so101_envs.viewer.attached",
}


def __getattr__(name: str) -> Any:
    if name in ("learning", "tasks"):
        return importlib.import_module(f"so101_envs.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'so101_envs' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
