"""The environment's cameras."""

import mujoco
import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.vision.bridge import ModelRenderer, segment_names
from so101_renderers.geometry.library import DEFAULT_DETAIL_M

SPECTATOR_SIZE = (480, 640)


class CameraRig:
    """Draws the observation's images from the simulation's body poses, inside its graph.

    Its tables are sized for exactly the rows that it adds once, so they cannot fill up.
    """

    def __init__(self, model: mujoco.MjModel, config: Config, poses: wp.array, final: bool) -> None:
        self._poses = poses
        self._renderer = renderer = ModelRenderer(
            model,
            config.num_envs,
            config.image_sizes,
            config.modalities,
            renderer=config.renderer,
            detail_m=DEFAULT_DETAIL_M if config.detail_m is None else config.detail_m,
            shadows=config.shadows,
            antialias=config.antialias,
        )
        self.segment_names = segment_names(model)
        self.images = renderer._by_name(renderer._renderer.targets)
        self._final_targets = renderer._new_targets() if final else None
        self.final_images = renderer._by_name(self._final_targets) if self._final_targets else {}

    def render(self, worlds: wp.array | None = None) -> None:
        """Draw the worlds marked in a Warp array of bools, or all."""
        self._renderer._draw(self._poses, worlds)

    def render_final(self, worlds: wp.array) -> None:
        """Draw the last images of the worlds that are about to be reset."""
        self._renderer._draw(self._poses, worlds, self._final_targets)


class Spectator:
    """A large picture from the front camera, for people to watch."""

    def __init__(self, model: mujoco.MjModel, poses: wp.array) -> None:
        self._poses = poses
        cameras = {"front": SPECTATOR_SIZE}
        self._renderer = ModelRenderer(
            model, len(poses), cameras, shadows=True, device=poses.device
        )

    def pictures(self) -> np.ndarray:
        self._renderer._draw(self._poses)
        return self._renderer._renderer.targets[0]["rgb"].numpy().copy()
