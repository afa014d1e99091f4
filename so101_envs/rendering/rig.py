"""Cameras on the task's worlds, whose objects may differ in shape and size."""

import math

import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.physics.kinematics import transforms
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.parameters import CHOICE, SIZE, Parameters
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
class _ObjectPiece:
    """A piece of an object, at the object's own size. A OneOf has one for each option in turn."""

    body: int
    size_column: int
    choice_column: int  # or -1
    longest_m: float
    local: wp.transform
    scale: wp.vec3
    shape: int
    geom: int


@wp.kernel
def _fit_objects(
    first_of_tag: wp.array[int],
    pieces: wp.array[_ObjectPiece],
    poses: wp.array2d[wp.transform],
    physics: wp.array2d[wp.float64],
    table: Instances,
) -> None:
    row = wp.tid()
    world, tag = table.world[row], table.tag[row]
    if world < 0 or tag < 0 or tag >= first_of_tag.shape[0] or first_of_tag[tag] < 0:
        return
    index = int(first_of_tag[tag])
    if pieces[index].choice_column >= 0:
        index += int(physics[world, pieces[index].choice_column])
    piece = pieces[index]
    factor = float(physics[world, piece.size_column]) / piece.longest_m
    position = factor * wp.transform_get_translation(piece.local)
    local = wp.transform(position, wp.transform_get_rotation(piece.local))
    table.pose[row] = poses[world, piece.body] * local
    table.scale[row] = factor * piece.scale
    table.shape[row] = piece.shape
    table.material[row] = piece.geom
    table.segment[row] = piece.geom


def _object_pieces(scene: Scene, pieces: list[Piece]) -> tuple[wp.array, wp.array]:
    """Give each tag's first row, or -1 if it is not an object's; and the rows."""
    table, slots = Parameters.of_scene(scene), list(scene.shapes.values())
    indices = {scene.model.body(name).id: index for index, name in enumerate(scene.shapes)}
    firsts: list[int] = []
    rows: list[tuple[object, ...]] = []
    for first in pieces:
        firsts.append(len(rows) if first.body in indices else -1)
        if (index := indices.get(first.body)) is None:
            continue
        choice = table.column(CHOICE) + index if slots[index].options else -1
        for piece, shape in zip((first, *first.others), slots[index].choices, strict=True):
            columns = (table.column(SIZE) + index, choice)
            placed = (shape.size_m.max(), transforms(piece.pos, piece.quat), piece.scale)
            rows.append((piece.body, *columns, *placed, piece.shape, piece.geom))
    return wp.array(firsts, int), wp.array(np.array(rows, _ObjectPiece.numpy_dtype()), _ObjectPiece)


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
            self.scene_renderer = SceneRenderer(scene.model, len(poses), render_config, True)
            self._pieces = _object_pieces(scene, self.scene_renderer.pieces)
        self._poses, self._seed_state, self._physics = poses, seed_state, physics
        self._objects_differ = bool(labelled(render_config.randomization, physical=True))
        self._objects_differ |= any(shape.options for shape in scene.shapes.values())

    def render(self, due: wp.array | None = None, into: FrameBuffers | None = None) -> None:
        """Render the worlds marked in a Warp array of bools, or all."""
        adjust = self._fit if self._objects_differ else None
        self.scene_renderer.draw(self._poses, self._seed_state, due, into, adjust)

    def _fit(self) -> None:
        table = self.scene_renderer.scene.instances
        inputs = [*self._pieces, self._poses, self._physics, table]
        wp.launch(_fit_objects, len(table.world), inputs)
