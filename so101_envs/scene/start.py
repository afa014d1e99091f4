"""A start pose that is like those of some recorded episodes."""

import itertools
from dataclasses import replace

import numpy as np

from so101_envs.scene.build import build_scene
from so101_envs.scene.config import SceneConfig

_MOST_STARTS = 8


def start_pose(starts: np.ndarray, config: SceneConfig) -> tuple[float, ...] | None:
    """Give the middle one of some first poses, or else the nearest that the scene allows."""
    limits, middle = build_scene(config).servo_limits, np.median(starts, axis=0)
    nearest = starts[np.argsort(np.linalg.norm(starts - middle, axis=1))]
    for pose in itertools.chain([middle], nearest[:_MOST_STARTS]):
        home = tuple(pose.clip(limits[:, 0] + 1e-3, limits[:, 1] - 1e-3).round(3).tolist())
        try:
            build_scene(replace(config, home_rad=home))
        except ValueError:
            continue
        return home
    return None
