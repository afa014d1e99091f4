"""Cameras on the task's worlds, whose objects may differ in size."""

import math

import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.parameters import SIZE, Parameters
from so101_envs.randomization.visual.plan import SeedState
from so101_envs.rendering.geoms import Piece
from so101_envs.rendering.scene_renderer import FrameBuffers, RenderConfig, SceneRenderer
from so101_envs.scene.build import Scene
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


@wp.struct
class _Resizable:
    """A piece of an object, at the object's own size."""

    body: int
    size_column: int  # -1 for a piece of anything else
    longest_m: float
    scale: wp.vec3


@wp.kernel
def _resize_objects(
    pieces: wp.array[_Resizable],
    poses: wp.array2d[wp.transform],
    physics: wp.array2d[wp.float64],
    table: Instances,
) -> None:
    row = wp.tid()
    world, tag = table.world[row], table.tag[row]
    if world < 0 or tag < 0 or tag >= pieces.shape[0] or pieces[tag].size_column < 0:
        return
    piece, pose = pieces[tag], table.pose[row]
    factor = float(physics[world, piece.size_column]) / piece.longest_m
    middle = wp.transform_get_translation(poses[world, piece.body])
    position = middle + factor * (wp.transform_get_translation(pose) - middle)
    table.pose[row] = wp.transform(position, wp.transform_get_rotation(pose))
    table.scale[row] = factor * piece.scale


def _resizable_pieces(scene: Scene, pieces: list[Piece]) -> wp.array:
    first = Parameters.of_scene(scene).column(SIZE)
    sizes = {
        scene.model.body(name).id: (first + index, shape.size_m.max())
        for index, (name, shape) in enumerate(scene.shapes.items())
    }
    rows = [(piece.body, *sizes.get(piece.body, (-1, 0.0)), piece.scale) for piece in pieces]
    return wp.array(np.array(rows, _Resizable.numpy_dtype()), dtype=_Resizable)


class CameraRig:
    """Renders the first `len(poses)` worlds, straight from the simulation's own arrays."""

    def __init__(
        self,
        scene: Scene,
        render_config: RenderConfig,
        poses: wp.array,
        seed_state: SeedState,
        physics: wp.array,
    ) -> None:
        with wp.ScopedDevice(poses.device):
            self.scene_renderer = SceneRenderer(scene.model, len(poses), render_config)
            self._pieces = _resizable_pieces(scene, self.scene_renderer.pieces)
        self._poses, self._seed_state, self._physics = poses, seed_state, physics
        self._sizes_differ = bool(labelled(render_config.randomization, physical=True))

    def render(self, due: wp.array | None = None, into: FrameBuffers | None = None) -> None:
        """Render the worlds marked in a Warp array of bools, or all."""
        adjust = self._resize if self._sizes_differ else None
        self.scene_renderer.draw(self._poses, self._seed_state, due, into, adjust)

    def _resize(self) -> None:
        table = self.scene_renderer.scene.instances
        inputs = [self._pieces, self._poses, self._physics, table]
        wp.launch(_resize_objects, len(table.world), inputs)
