"""Cameras on the task's worlds, whose cubes may differ in size."""

import math

import mujoco
import warp as wp

from so101_envs.config import Config
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.parameters import CUBES, EDGE
from so101_envs.randomization.visual.plan import SeedState
from so101_envs.rendering.scene_renderer import FrameBuffers, RenderConfig, SceneRenderer
from so101_renderers.blink import Instances
from so101_renderers.geometry.library import DEFAULT_DETAIL_M

wp.set_module_options({"enable_backward": False})

VIDEO_SIZE = (480, 640)
_FULL_SIZE_WORLDS = 16


def observation_render_config(config: Config) -> RenderConfig:
    return RenderConfig(
        cameras=config.image_sizes,
        modalities=config.modalities,
        track=config.track,
        randomization=config.randomization,
        renderer=config.renderer,
        detail_m=DEFAULT_DETAIL_M if config.detail_m is None else config.detail_m,
        shadows=config.shadows,
        antialias=config.antialias,
    )


def video_render_config(config: Config) -> RenderConfig:
    """The front camera, for people to watch. Video wrappers tile a frame for every world, so in a
    large batch each is small."""
    shrink = min(math.sqrt(_FULL_SIZE_WORLDS / config.num_envs), 1.0)
    height, width = (2 * max(int(side * shrink / 2), 1) for side in VIDEO_SIZE)  # codecs want even
    cameras = {"front": config.render_resolution or (height, width)}
    return RenderConfig(cameras=cameras, randomization=config.randomization, shadows=True)


@wp.kernel
def _resize_cubes(geoms: wp.vec2i, physics: wp.array2d[wp.float64], table: Instances) -> None:
    row = wp.tid()
    for cube in range(2):
        if table.world[row] >= 0 and table.segment[row] == geoms[cube]:
            table.scale[row] = wp.vec3(0.5 * float(physics[table.world[row], EDGE + cube]))


class CameraRig:
    """Draws the first `len(poses)` worlds, straight from the simulation's own arrays."""

    def __init__(
        self,
        model: mujoco.MjModel,
        render_config: RenderConfig,
        poses: wp.array,
        seed_state: SeedState,
        physics: wp.array,
    ) -> None:
        with wp.ScopedDevice(poses.device):
            self.scene_renderer = SceneRenderer(model, len(poses), render_config)
        self._poses, self._seed_state, self._physics = poses, seed_state, physics
        self._cubes = wp.vec2i(*(model.geom(name).id for name in CUBES))
        self._sizes_differ = bool(labelled(render_config.randomization, physical=True))

    def render(self, due: wp.array | None = None, into: FrameBuffers | None = None) -> None:
        """Draw the worlds marked in a Warp array of bools, or all."""
        adjust = self._resize if self._sizes_differ else None
        self.scene_renderer.draw(self._poses, self._seed_state, due, into, adjust)

    def _resize(self) -> None:
        table = self.scene_renderer.scene.instances
        wp.launch(_resize_cubes, len(table.world), [self._cubes, self._physics, table])
