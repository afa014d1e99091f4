"""Cameras on the task's worlds, whose cubes may differ in size."""

import math

import mujoco
import warp as wp

from so101_envs.config import Config
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.parameters import CUBES, EDGE
from so101_envs.randomization.visual.plan import Clock
from so101_envs.rendering.scene_renderer import Prints, Shoot, Studio
from so101_renderers.blink import Instances
from so101_renderers.geometry.library import DEFAULT_DETAIL_M

wp.set_module_options({"enable_backward": False})

SPECTATOR_SIZE = (480, 640)
_FULL_SIZE_WORLDS = 16


def observed_shoot(config: Config) -> Shoot:
    return Shoot(
        cameras=config.image_sizes,
        modalities=config.modalities,
        track=config.track,
        randomization=config.randomization,
        renderer=config.renderer,
        detail_m=DEFAULT_DETAIL_M if config.detail_m is None else config.detail_m,
        shadows=config.shadows,
        antialias=config.antialias,
    )


def spectator_shoot(config: Config) -> Shoot:
    """The front camera, for people to watch. Video wrappers tile a frame for every world, so in a
    large batch each is small."""
    shrink = min(math.sqrt(_FULL_SIZE_WORLDS / config.num_envs), 1.0)
    height, width = (
        2 * max(int(side * shrink / 2), 1) for side in SPECTATOR_SIZE
    )  # codecs want even
    cameras = {"front": config.render_resolution or (height, width)}
    return Shoot(cameras=cameras, randomization=config.randomization, shadows=True)


@wp.kernel
def _resize_cubes(geoms: wp.vec2i, physics: wp.array2d[wp.float64], table: Instances) -> None:
    row = wp.tid()
    for cube in range(2):
        if table.world[row] >= 0 and table.segment[row] == geoms[cube]:
            table.scale[row] = wp.vec3(0.5 * float(physics[table.world[row], EDGE + cube]))


class CameraRig:
    """Draws the first `len(poses)` worlds, straight from the simulation's own arrays."""

    def __init__(
        self, model: mujoco.MjModel, shoot: Shoot, poses: wp.array, clock: Clock, physics: wp.array
    ) -> None:
        with wp.ScopedDevice(poses.device):
            self.studio = Studio(model, len(poses), shoot)
        self._poses, self._clock, self._physics = poses, clock, physics
        self._cubes = wp.vec2i(*(model.geom(name).id for name in CUBES))
        self._sizes_differ = bool(labelled(shoot.randomization, physical=True))

    def render(self, due: wp.array | None = None, into: Prints | None = None) -> None:
        """Draw the worlds marked in a Warp array of bools, or all."""
        adjust = self._resize if self._sizes_differ else None
        self.studio.draw(self._poses, self._clock, due, into, adjust)

    def _resize(self) -> None:
        table = self.studio.scene.instances
        wp.launch(_resize_cubes, len(table.world), [self._cubes, self._physics, table])
