"""Any MuJoCo model, in many worlds, in our renderers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs._support.messages import as_list, whole_number
from so101_envs._support.runtime import locked
from so101_envs.config import names_in
from so101_envs.physics.backend import zeroed
from so101_envs.physics.kinematics import update_poses
from so101_envs.randomization.collection import resolve
from so101_envs.randomization.rng import keys_of_seeds
from so101_envs.randomization.visual.plan import SeedState
from so101_envs.rendering.scene_renderer import RenderConfig, SceneRenderer
from so101_renderers.geometry.library import DEFAULT_DETAIL_M


class QposRenderer:
    """A scene renderer whose worlds are rows of `qpos`, with keys in `seed_state`."""

    def __init__(
        self, model: mujoco.MjModel, worlds: int, render_config: RenderConfig, device: Any
    ) -> None:
        with wp.ScopedDevice(wp.get_device(device)):
            self.scene_renderer = SceneRenderer(model, worlds, render_config)
            self.qpos = wp.zeros((worlds, model.nq), dtype=wp.float64)
            self.seed_state = zeroed(SeedState, worlds)
            self._poses = wp.zeros((worlds, model.nbody), dtype=wp.transform)

    def draw(self, due: wp.array | None = None) -> None:
        scene_renderer, poses = self.scene_renderer, self._poses
        inputs = [scene_renderer.tree, self.qpos, poses]
        wp.launch(update_poses, len(poses), inputs, block_dim=32, device=scene_renderer.device)
        scene_renderer.draw(poses, self.seed_state, due)


class ModelRenderer:
    """Renders a batch of states of one MuJoCo model, through that model's cameras.

    Args:
        model: Any `MjModel`.
        worlds: How many states are rendered at once.
        cameras: Each camera's name, and its images' (height, width), or one number for both.
        modalities: Some of "rgb", "depth", "segmentation" (geom ids) and "normals".
        track: Names of bodies or geoms to find in each image.
        randomization: As the environment's keyword. Physical components change nothing here.
        renderer: "btrace", "brast", or "auto" for the one that is faster on this scene.
        detail_m: How far a mesh's surface may move when it is simplified. 0 keeps it exact.
        shadows: True gives hard shadows. "soft" softens them, and adds light from the surroundings.
        antialias: Each pixel of "rgb" is the average of an n by n grid of points, with n up to 4.
        groups: The geom groups to render.
        opaque: Render translucent geoms as if they were solid.
        device: A Warp device. The default is the current one.

    Attributes:
        segment_names: The name of each id in a segmentation image.

    Raises:
        ValueError: An argument is wrong, or the model has something that cannot be rendered. The
            message names it.
    """

    @locked
    def __init__(
        self,
        model: mujoco.MjModel,
        worlds: int,
        cameras: Mapping[str, int | tuple[int, int]],
        modalities: Sequence[str] = ("rgb",),
        *,
        track: Sequence[str] = (),
        randomization: Any = None,
        renderer: str = "btrace",
        detail_m: float = DEFAULT_DETAIL_M,
        shadows: bool | str = False,
        antialias: int = 1,
        groups: Collection[int] = (0, 1, 2),
        opaque: bool = False,
        device: Any = None,
    ) -> None:
        render_config = RenderConfig(
            cameras=cameras,
            modalities=names_in("modalities", modalities),
            track=names_in("track", track),
            randomization=resolve(randomization),
            renderer=renderer,
            detail_m=detail_m,
            shadows=shadows,
            antialias=antialias,
            groups=groups,
            opaque=opaque,
        )
        self.qpos_renderer = QposRenderer(
            model, whole_number("worlds", worlds), render_config, device
        )
        self.qpos_renderer.seed_state.key.assign(keys_of_seeds(range(worlds)))
        self.segment_names = self.qpos_renderer.scene_renderer.segment_names

    @locked
    def render(self, qpos: Any, seeds: Sequence[int] | None = None) -> dict[str, wp.array]:
        """Render a state for each world. Mocap bodies stand where the model puts them.

        Args:
            qpos: (worlds, nq) positions, as a NumPy array or a Warp array on the device.
            seeds: One for each world, which then looks as an environment would just after a reset
                with that seed. They stay until others are given, and begin as 0, 1, 2 and so on.

        Returns:
            A Warp array (worlds, H, W, channels) for each `<camera>_<modality>`, and with `track`
                one for each `<camera>_tracks`. The next call overwrites them.

        Raises:
            ValueError: An argument has the wrong shape, or a NumPy `qpos` is not finite.
        """
        qpos_renderer = self.qpos_renderer
        if not isinstance(qpos, wp.array):
            qpos = np.asarray(qpos, dtype=np.float64)
            if not np.isfinite(qpos).all():
                raise ValueError("qpos must be finite")
        if tuple(qpos.shape) != qpos_renderer.qpos.shape:
            raise ValueError(
                f"qpos must have shape {qpos_renderer.qpos.shape}, not {tuple(qpos.shape)}"
            )
        if seeds is not None:
            if np.shape(seeds) != qpos_renderer.seed_state.key.shape:
                raise ValueError(f"seeds must be {len(qpos_renderer.seed_state.key)} whole numbers")
            qpos_renderer.seed_state.key.assign(
                keys_of_seeds([whole_number("seed", s, 0) for s in as_list(seeds)])
            )
        if qpos_renderer.qpos.size and isinstance(qpos, wp.array):
            wp.utils.array_cast(qpos, qpos_renderer.qpos)
        elif qpos_renderer.qpos.size:
            qpos_renderer.qpos.assign(qpos)
        qpos_renderer.draw()
        return dict(qpos_renderer.scene_renderer.buffers.arrays)

    @locked
    def drawn(self) -> dict[str, np.ndarray]:
        """Return the values that were sampled for the last `render`, with a row for each world."""
        return self.qpos_renderer.scene_renderer.drawn()
