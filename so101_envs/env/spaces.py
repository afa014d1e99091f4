"""Observation and action spaces."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from so101_envs.env.simulation import Simulation
from so101_envs.rendering import tracker

_FLOAT_MAX = np.finfo(np.float32).max


class UnboundedBox(spaces.Box):
    """A float32 Box that reaches infinity, and is equal to one that stops at the largest float32.

    The first release's spaces stopped there, and Stable-Baselines3 loads a saved model only into
    an environment whose spaces equal the saved ones.
    """

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, spaces.Box) or (other.shape, other.dtype) != (self.shape, "f4"):
            return False
        pairs = ((self.low, other.low), (self.high, other.high))
        return all(np.array_equal(*np.clip(pair, -_FLOAT_MAX, _FLOAT_MAX)) for pair in pairs)


def action_space(simulation: Simulation) -> spaces.Box:
    return spaces.Box(-1.0, 1.0, simulation.actions.shape[1:], np.float32)


def observation_space(simulation: Simulation) -> spaces.Space:
    """One world's."""
    readings, config = simulation.readings, simulation.config
    state, proprio = (
        UnboundedBox(-np.inf, np.inf, vector.shape[1:])
        for vector in (readings.state, readings.proprio)
    )
    if simulation.cameras is None:
        return state
    bounds: dict[str, tuple[float, float, int, Any]] = {
        "rgb": (0, 255, 3, np.uint8),
        "depth": (0.0, np.inf, 1, np.float32),
        "segmentation": (-1, len(simulation.cameras.renderer.segment_names) - 1, 1, np.int32),
        "normals": (-1.0, 1.0, 3, np.float32),
    }
    parts: dict[str, spaces.Space] = {"proprio": proprio}
    if config.include_state:
        parts["state"] = state
    if simulation.task.goal:
        parts["goal"] = spaces.Box(0.0, 1.0, readings.goal.shape[1:])
    if config.history_s:
        width = len(config.history_s) * len(simulation.scene.servos)
        parts["history"] = UnboundedBox(-np.inf, np.inf, (width,))
    for camera, size in config.image_sizes.items():
        for modality in config.modalities:
            low, high, channels, dtype = bounds[modality]
            kind = UnboundedBox if high == np.inf else spaces.Box
            parts[f"{camera}_{modality}"] = kind(low, high, (*size, channels), dtype)
        if config.track:
            shape = (len(config.track), len(tracker.COLUMNS))
            parts[f"{camera}_tracks"] = UnboundedBox(-np.inf, np.inf, shape)
    return spaces.Dict(parts)


def batched(space: spaces.Space, count: int) -> spaces.Space:
    """Equal to Gymnasium's `batch_space`, whose bounds for many images would take gigabytes."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: batched(part, count) for name, part in space.items()})
    assert isinstance(space, spaces.Box)
    batch = copy.deepcopy(space)
    batch._shape = (count, *space.shape)  # noqa: SLF001 (the constructor would copy the bounds)
    for bound in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batch, bound, np.broadcast_to(getattr(space, bound), batch.shape))
    return batch
