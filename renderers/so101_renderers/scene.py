"""A batch of worlds to render: shared shapes and looks, and blink's tables."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import ArrayLike

from so101_renderers.blink import Instances, Views
from so101_renderers.blink.sort import drop_bad_instances
from so101_renderers.blink.table import Table, check_indices
from so101_renderers.contents import Contents
from so101_renderers.geometry.library import DEFAULT_DETAIL_M, make_library
from so101_renderers.geometry.shapes import Mesh, Shape
from so101_renderers.shading import looks
from so101_renderers.shading.lamps import LAMP_QUADS
from so101_renderers.shading.looks import Light, Material
from so101_renderers.shading.textures import make_atlas

DEFAULT_LIGHTS = (
    Light(kind="headlight", ambient=(0.25, 0.25, 0.25), diffuse=(0.3, 0.3, 0.3)),
    Light(direction=(-0.3, 0.4, -1.0), diffuse=(0.55, 0.55, 0.55)),
)
IDENTITY = (1.0, 0.0, 0.0, 0.0)


def fovy_lens(fovy_deg: float) -> tuple[float, float, float, float]:
    """A lens with this vertical field of view, and square pixels in an image of any shape."""
    if not 0 < fovy_deg < 180:
        raise ValueError(f"fovy_deg must lie between 0 and 180, not {fovy_deg}")
    return 0.0, 0.5 / math.tan(math.radians(fovy_deg) / 2), 0.5, 0.5


def pinhole_lens(
    fx: float, fy: float, cx: float, cy: float, width: int, height: int
) -> tuple[float, float, float, float]:
    """A lens from a calibration in pixels, as OpenCV gives it, made at `width` by `height`."""
    if min(fx, fy, width, height) <= 0:
        raise ValueError("fx, fy, width and height must be positive")
    return fx / width, fy / height, (cx + 0.5) / width, (cy + 0.5) / height


_DEFAULT_LENS = fovy_lens(45.0)


class Scene:
    """Any number of worlds, each with its own instances of the same shapes, and its own views.

    Args:
        shapes: What an instance's `shape` indexes. Each is stored once.
        materials: What an instance's `material` indexes.
        worlds: How many there are.
        max_instances: Rows for the instances of all worlds together.
        max_views: Rows for their views.
        max_per_world: The most instances that one world may hold. A small promise here lets the
            renderers take a faster path.
        detail_m: How far a large mesh may move to shed triangles, before scaling; 0 for not at all.
        lights: They shine in every world.
        textures: What a material's `texture` indexes: uint8 (H, W, 3), or cube maps (6, S, S, 3).
        untiled: The flat textures that are laid once, so that no edge blends with the opposite one.
        backgrounds: In the same forms. A cube map is a sky; a flat image fills the frame.
        per_world_looks: Give each world its own row of `materials`, `lights` and `background`.
        device: A Warp device; by default the current one.

    Attributes:
        instances, views: blink's tables, for your kernels.
        materials: A Warp array (1 or worlds, materials), which you may write to.
        lights: Likewise, (1 or worlds, lights).
        background: Likewise, (1 or worlds,) indices into `backgrounds`; -1 for black.
    """

    def __init__(
        self,
        shapes: Sequence[Shape],
        materials: Sequence[Material],
        *,
        worlds: int,
        max_instances: int,
        max_views: int,
        max_per_world: int | None = None,
        detail_m: float = DEFAULT_DETAIL_M,
        lights: Sequence[Light] = DEFAULT_LIGHTS,
        textures: Sequence[np.ndarray] = (),
        untiled: Collection[int] = (),
        backgrounds: Sequence[np.ndarray] = (),
        per_world_looks: bool = False,
        device: Any = None,
    ) -> None:
        self.worlds = worlds
        self.max_per_world = max_instances if max_per_world is None else max_per_world
        sizes = {"worlds": worlds, "max_instances": max_instances, "max_views": max_views}
        for name, size in (sizes | {"max_per_world": self.max_per_world}).items():
            if size < 1:
                raise ValueError(f"{name} must be at least 1, not {size}")
        check_indices(
            "a material's texture", [m.texture for m in materials if m.texture != -1], len(textures)
        )
        if not 0 <= detail_m < math.inf:
            raise ValueError(f"detail_m must be 0 or a distance in metres, not {detail_m!r}")
        if not all(0 <= m.alpha <= 1 for m in materials):
            raise ValueError("a material's alpha must be from 0 to 1")
        self.is_translucent = any(m.alpha < 1 for m in materials)
        self.device = wp.get_device(device)
        cubes = {index for index, image in enumerate(textures) if np.ndim(image) == 4}
        rows = (worlds if per_world_looks else 1, 1)
        with wp.ScopedDevice(self.device):
            self.instance_table = Table(Instances, worlds, max_instances, self.max_per_world)
            self.view_table = Table(Views, worlds, max_views, max_views)
            self.instances, self.views = self.instance_table.columns, self.view_table.columns
            self.materials = wp.array(
                np.tile(looks.material_rows(materials, cubes), rows), dtype=looks.MaterialRow
            )
            self.lights = wp.array(np.tile(looks.light_rows(lights), rows), dtype=looks.LightRow)
            self.background = wp.full(rows[0], 0 if len(backgrounds) else -1, dtype=int)
            parts = [int(s.parts.max()) + 1 if isinstance(s, Mesh) else 1 for s in shapes]
            self._parts = wp.array(parts, dtype=int)
            self.contents = contents = Contents()
            contents.textures = make_atlas(textures, untiled)
            contents.backgrounds = make_atlas(backgrounds, untiled=range(len(backgrounds)))
            contents.alphas = wp.array([m.alpha for m in materials], dtype=float)
            contents.lamps = wp.zeros(LAMP_QUADS * self.lights.size, dtype=wp.vec4)
            contents.library = make_library(shapes, detail_m)
        self.most_triangles = int(contents.library.shapes.numpy()["triangles"].max(initial=0))
        for name in ("instances", "materials", "lights", "background"):
            setattr(contents, name, getattr(self, name))

    def add_instances(
        self,
        world: ArrayLike,
        shape: ArrayLike,
        pos: ArrayLike = (0.0, 0.0, 0.0),
        quat: ArrayLike = IDENTITY,
        *,
        scale: ArrayLike = (1.0, 1.0, 1.0),
        material: ArrayLike = 0,
        segment: ArrayLike = 0,
        tag: ArrayLike = 0,
    ) -> None:
        """Append rows from the host. The arguments broadcast; `quat` is (w, x, y, z)."""
        check_indices("shape", shape, len(self._parts))
        check_indices("material", material, self.materials.shape[1])
        if not np.all(np.asarray(scale) > 0):
            raise ValueError("scale must be positive")
        self.instance_table.append(
            world=world,
            tag=tag,
            pose=_poses(pos, quat),
            shape=shape,
            scale=scale,
            material=material,
            segment=segment,
        )

    def add_views(
        self,
        world: ArrayLike,
        slot: ArrayLike,
        pos: ArrayLike,
        quat: ArrayLike = IDENTITY,
        *,
        lens: ArrayLike = _DEFAULT_LENS,
        target: ArrayLike = 0,
        tag: ArrayLike = 0,
    ) -> None:
        """As `add_instances`. A view looks along its -z axis, with +y up in the image."""
        lens = np.asarray(lens, float)
        if lens.shape[-1:] != (4,) or np.any(lens[..., 0] < 0) or np.any(lens[..., 1] <= 0):
            raise ValueError("lens must come from fovy_lens or pinhole_lens")
        pose = _poses(pos, quat)
        self.view_table.append(world=world, tag=tag, pose=pose, lens=lens, target=target, slot=slot)

    def sort(self, spatial: bool = True) -> None:
        """Group the rows by world and free the deleted ones. Every `render` begins with this.

        Args:
            spatial: Also lay each world's instances along a Morton curve, as its tree needs them.
        """
        with wp.ScopedDevice(self.device):
            inputs = [self.instances, self._parts, self.materials.shape[1]]
            wp.launch(drop_bad_instances, self.instance_table.capacity, inputs)
            self.instance_table.sort(spatial)
            self.view_table.sort()

    def check(self) -> None:
        """Wait for the device, and raise TableError if a row was lost since the last check.

        `render` does this itself, except inside a graph, where the caller must after replaying.
        """
        self.instance_table.check()
        self.view_table.check()


def _poses(pos: ArrayLike, quat: ArrayLike) -> np.ndarray:
    pos, quat = np.asarray(pos, float), np.asarray(quat, float)
    if pos.shape[-1:] != (3,) or quat.shape[-1:] != (4,):
        raise ValueError(
            f"pos must be (..., 3) and quat (..., 4), not {pos.shape} and {quat.shape}"
        )
    length = np.linalg.norm(quat, axis=-1, keepdims=True)
    if not np.all(length > 0):
        raise ValueError("quat must be finite and not zero")
    poses = np.empty((*np.broadcast_shapes(pos.shape[:-1], quat.shape[:-1]), 7))
    poses[..., :3], poses[..., 3:] = pos, np.roll(quat / length, -1, axis=-1)
    return poses
