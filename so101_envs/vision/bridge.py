"""Any MuJoCo model, in many worlds, in our renderers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs.config import image_size
from so101_envs.messages import one_of
from so101_envs.physics.kinematics import make_tree, update_poses
from so101_envs.vision import appearance, geoms, mounts
from so101_renderers import BRast, BTrace, Images, Scene
from so101_renderers.geometry.library import DEFAULT_DETAIL_M
from so101_renderers.renderer import Renderer

RENDERERS: dict[str, Callable[..., Renderer]] = {"btrace": BTrace, "brast": BRast}


def segment_names(model: mujoco.MjModel) -> tuple[str, ...]:
    """A name for each geom id: the geom's own, or its body's and its number."""
    return tuple(
        model.geom(geom).name or f"{model.body(model.geom_bodyid[geom]).name}/{geom}"
        for geom in range(model.ngeom)
    )


class ModelRenderer:
    """Draws a batch of states of one MuJoCo model, through that model's cameras.

    Args:
        model: Any `MjModel`. What cannot be drawn raises ValueError, by name.
        worlds: How many states are drawn at once.
        cameras: Each camera's name, and its images' (height, width), or one number for both.
        modalities: Some of "rgb", "depth", "segmentation" (geom ids) and "normals".
        renderer: "btrace" or "brast".
        detail_m: How far a large mesh may move to shed triangles; 0 for not at all.
        shadows: Trace shadows.
        antialias: Average this many samples, squared, for each pixel of "rgb".
        groups: The geom groups to draw.
        opaque: Draw translucent geoms as if they were solid, instead of refusing them.
        device: A Warp device; by default the current one.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        worlds: int,
        cameras: Mapping[str, int | tuple[int, int]],
        modalities: Sequence[str] = ("rgb",),
        *,
        renderer: str = "btrace",
        detail_m: float = DEFAULT_DETAIL_M,
        shadows: bool = False,
        antialias: int = 1,
        groups: Collection[int] = (0, 1, 2),
        opaque: bool = False,
        device: Any = None,
    ) -> None:
        one_of("renderer", renderer, RENDERERS)
        for name in cameras:
            one_of("camera", name, [model.camera(camera).name for camera in range(model.ncam)])
        camera_ids = [model.camera(name).id for name in cameras]
        visible = geoms.visible_geoms(model, groups)
        if refused := appearance.undrawable(model, visible, camera_ids, opaque):
            raise ValueError(f"the renderer cannot draw {', '.join(refused)}")
        if not cameras or not visible:
            raise ValueError(f"nothing to draw: it takes a camera, and a geom in groups {groups}")
        sizes = {name: image_size(size) for name, size in cameras.items()}
        self._model, self._cameras, self._modalities = model, sizes, modalities
        self._device = wp.get_device(device)
        with wp.ScopedDevice(self._device):
            self._scene = self._make_scene(worlds, visible, camera_ids, detail_m)
            targets = self._new_targets()
            self._renderer = RENDERERS[renderer](
                self._scene, targets, shadows=shadows, antialias=antialias
            )
            self._tree = make_tree(model)
            self._qpos = wp.zeros((worlds, model.nq), dtype=wp.float64)
            self._poses = wp.zeros((worlds, model.nbody), dtype=wp.transform)

    def render(self, qpos: Any) -> dict[str, wp.array]:
        """Draw (worlds, nq) joint positions: a NumPy array, or a Warp array on the device.

        Returns a Warp array (worlds, H, W, channels) for each `<camera>_<modality>`. The next call
        overwrites them. Mocap bodies stand where the model puts them.
        """
        if not isinstance(qpos, wp.array):
            qpos = np.asarray(qpos, dtype=np.float64)
            if not np.isfinite(qpos).all():
                raise ValueError("qpos must be finite")
        if tuple(qpos.shape) != self._qpos.shape:
            raise ValueError(f"qpos must have shape {self._qpos.shape}, not {tuple(qpos.shape)}")
        with wp.ScopedDevice(self._device):
            if self._qpos.size and isinstance(qpos, wp.array):
                wp.utils.array_cast(qpos, self._qpos)
            elif self._qpos.size:
                self._qpos.assign(qpos)
            wp.launch(
                update_poses, len(self._poses), [self._tree, self._qpos, self._poses], block_dim=32
            )
        self._draw(self._poses)
        return self._by_name(self._renderer.targets)

    def _make_scene(
        self, worlds: int, visible: list[int], cameras: list[int], detail_m: float
    ) -> Scene:
        model = self._model
        shapes, pieces = geoms.make_pieces(model, visible)
        materials, textures = appearance.materials_and_textures(model, visible)
        lit = np.flatnonzero(model.light_active)
        self._lights_move = bool((model.light_bodyid[lit] > 0).any() or model.light_mode[lit].any())
        scene = Scene(
            shapes,
            materials,
            worlds=worlds,
            max_instances=worlds * len(pieces),
            max_views=worlds * len(cameras),
            max_per_world=len(pieces),
            detail_m=detail_m,
            lights=appearance.lights(model),
            textures=textures,
            backgrounds=appearance.skies(model),
            per_world_looks=self._lights_move,
        )
        world, geom = np.arange(worlds)[:, None], [piece.geom for piece in pieces]
        scene.add_instances(
            world,
            [piece.shape for piece in pieces],
            scale=[piece.scale for piece in pieces],
            material=geom,
            segment=geom,
            tag=np.arange(len(pieces)),
        )
        lenses, index = [appearance.lens(model, c) for c in cameras], np.arange(len(cameras))
        scene.add_views(world, world, (0.0, 0.0, 0.0), lens=lenses, target=index, tag=index)
        frames = (np.array([getattr(piece, part) for piece in pieces]) for part in ("pos", "quat"))
        self._piece_mounts = mounts.fixed_mounts([piece.body for piece in pieces], *frames)
        self._camera_mounts = mounts.model_mounts(model, "cam", cameras)
        self._light_mounts = mounts.model_mounts(model, "light", lit.tolist())
        return scene

    def _new_targets(self) -> list[Images]:
        return [
            Images(self._scene.worlds, *size, self._modalities, self._device)
            for size in self._cameras.values()
        ]

    def _by_name(self, targets: Sequence[Images]) -> dict[str, wp.array]:
        return {
            f"{camera}_{modality}": images[modality]
            for camera, images in zip(self._cameras, targets, strict=True)
            for modality in images.modalities
        }

    def _draw(
        self, poses: wp.array, worlds: wp.array | None = None, into: Sequence[Images] | None = None
    ) -> None:
        """From (worlds, nbody) world_from_body. The other arguments are `Renderer.render`'s."""
        scene, tree = self._scene, self._tree
        with wp.ScopedDevice(self._device):
            instances, views = scene.instances, scene.views
            wp.launch(
                mounts.pose_instances, len(instances.world), [self._piece_mounts, poses, instances]
            )
            wp.launch(
                mounts.pose_views, len(views.world), [self._camera_mounts, tree, poses, views]
            )
            if self._lights_move:
                shape = (scene.worlds, len(self._light_mounts))
                wp.launch(
                    mounts.pose_lights, shape, [self._light_mounts, tree, poses, scene.lights]
                )
        self._renderer.render(worlds, into)
