"""A frame from start to finish, but for the way in which meshes' surfaces are found."""

import abc
from collections.abc import Sequence

import numpy as np
import warp as wp

from so101_renderers import viewing
from so101_renderers.btrace import shortlist
from so101_renderers.btrace.search import search
from so101_renderers.btrace.top_level import TopLevel, build_top_level, make_top_level
from so101_renderers.effects.film import Film, develop, make_film
from so101_renderers.effects.settings import make_rows
from so101_renderers.images import MODALITIES, Images
from so101_renderers.lenses import LensModel
from so101_renderers.scene import Scene
from so101_renderers.shading.green_screen import GreenScreens
from so101_renderers.shading.lamps import pack_lights
from so101_renderers.shading.probes import Probes, make_probes
from so101_renderers.shading.probing import probing, probing_threads
from so101_renderers.shading.shader import Blend, Features, shader
from so101_renderers.visibility import BLOCK, Frame, make_frame

MAX_ANTIALIAS = 4


class Renderer(abc.ABC):
    """Renders a scene's views into batches of images.

    Args:
        scene: What to render.
        targets: What a view's `target` indexes.
        shadows: Trace a ray to every light that casts them. "soft" traces many, to lights that
            have a size and to the surroundings, from which the ambient light and the headlight
            then come.
        antialias: Average this many samples, squared, for each pixel of "rgb".
        top_level: Send rays through each world's top-level tree even when the scene's
            `max_per_world` is small enough for a list, which is faster. The images are the same.
        effects: Give each image a row of `effects`, for your kernels to write: blur, bloom,
            grain and the other fields of `EffectsRow`. The rows count on through `targets`.
        lens_models: One for each target; by default, pinholes. Any other lens bends straight
            edges or has no one centre, so both renderers trace rays for it.
        green_screens: For each, a bool for each material. Give an image's row of
            `green_screens.chosen` a flat background and one of these. It then shows that picture
            in place of its background and those materials, darkened by the shadows on them.
    """

    _traces_meshes: bool

    def __init__(
        self,
        scene: Scene,
        targets: Sequence[Images],
        *,
        shadows: bool | str = False,
        antialias: int = 1,
        top_level: bool = False,
        effects: bool = False,
        lens_models: Sequence[LensModel] | None = None,
        green_screens: Sequence[Sequence[bool]] = (),
    ) -> None:
        if isinstance(shadows, str) and shadows != "soft":
            raise ValueError(f"shadows must be False, True or 'soft', not {shadows!r}")
        if any(len(row) != scene.materials.shape[1] for row in green_screens):
            raise ValueError("each of green_screens must have a bool for each material")
        if antialias not in range(1, MAX_ANTIALIAS + 1):
            raise ValueError(f"antialias must be from 1 to {MAX_ANTIALIAS}, not {antialias!r}")
        if not isinstance(targets, Sequence):
            raise ValueError("targets must be a list of Images, even if there is only one")
        if not targets or any(images.device != scene.device for images in targets):
            raise ValueError(f"targets must be one or more Images on the scene's {scene.device}")
        lenses = [LensModel()] * len(targets) if lens_models is None else list(lens_models)
        if len(lenses) != len(targets):
            raise ValueError(f"lens_models must have one for each of the {len(targets)} targets")
        self.scene, self.targets = scene, tuple(targets)
        self._pinholes = [lens.is_pinhole for lens in lenses]
        self._shadows, self._antialias = bool(shadows), int(antialias)
        self._soft = shadows == "soft"
        self._through_tree = bool(top_level) or scene.max_per_world > shortlist.MAX_LISTED
        more_rays = self._shadows or scene.is_translucent or not all(self._pinholes)
        self._needs_tree = self._through_tree or more_rays
        *firsts, self._image_count = np.cumsum([0, *(t.count for t in targets)]).tolist()
        batches = list(zip(firsts, targets, strict=True))
        pixels = max(t.count * t.height * t.width for t in targets)
        with wp.ScopedDevice(scene.device):
            self._layout = wp.array([(f, t.count, t.width, t.height) for f, t in batches], wp.vec4i)
            self._eyes = wp.zeros(viewing.EYE_QUADS * self._image_count, dtype=wp.vec4)
            self.top_level = make_top_level(scene) if self._needs_tree else TopLevel()
            listed = 0 if self._through_tree else scene.max_per_world
            self._shortlist = shortlist.make_shortlist(self._image_count, listed)
            seen = wp.empty(pixels, dtype=wp.uint64)
            self._frames = [
                make_frame(scene, seen, *batch, lens)
                for batch, lens in zip(batches, lenses, strict=True)
            ]
            sizes = [(t.count, t.height, t.width) for t in targets]
            self._probes = [Probes()] * len(targets)
            if shadows:
                self._probes = make_probes(sizes, scene.lights.shape[1], self._soft)
            self._blend = Blend()
            self._blend.total = wp.empty(pixels if antialias > 1 else 0, dtype=wp.vec3)
            self.effects = make_rows(self._image_count) if effects else None
            most = max(t.count for t in targets)
            self._film = make_film(self.effects, most, pixels) if effects else Film()
            self.green_screens = screens = GreenScreens()
            screens.chosen = wp.full(self._image_count, wp.vec2i(-1, 0))
            shape = (len(green_screens), scene.materials.shape[1])
            screens.replaced = wp.array(np.reshape(green_screens, shape), dtype=bool)
            self._allocate()

    def render(self, worlds: wp.array | None = None, into: Sequence[Images] | None = None) -> None:
        """Render every view. It can be captured in a graph, once it has run outside one.

        Args:
            worlds: A Warp array of a bool for each world. The others' images keep their pixels.
            into: Batches of the same sizes as `targets`, to render into instead.
        """
        scene, into = self.scene, self.targets if into is None else into
        if [_size(images) for images in into] != [_size(images) for images in self.targets]:
            raise ValueError("into must match the targets in count, height, width and device")
        if worlds is not None and worlds.shape != (scene.worlds,):
            raise ValueError(f"worlds must have shape ({scene.worlds},), not {worlds.shape}")
        with wp.ScopedDevice(scene.device):
            scene.sort(spatial=self._needs_tree)
            if self._needs_tree:
                build_top_level(scene, self.top_level)
            wp.launch(pack_lights, scene.lights.shape, [scene.lights, scene.contents.lamps])
            wp.launch(viewing.clear_eyes, self._image_count, [self._eyes])
            inputs = [scene.views, scene.instances.rows.offsets, self._layout, worlds, self._eyes]
            wp.launch(viewing.aim_eyes, len(scene.views.world), inputs)
            shortlist.fill_shortlist(
                scene.contents, self._eyes, self._traces_meshes, self._shortlist
            )
            for batch in zip(self._frames, into, self._pinholes, self._probes, strict=True):
                self._draw(*batch)
        if not scene.device.is_capturing:
            scene.check()

    def _draw(self, frame: Frame, images: Images, pinhole: bool, probes: Probes) -> None:
        contents, blend = self.scene.contents, self._blend
        rgb, *others = (name in images.modalities for name in MODALITIES)
        depth, segmentation, normals = others
        side = self._antialias if rgb else 1
        effects = self.effects is not None
        features = Features(
            rgb=rgb,
            depth=depth,
            segmentation=segmentation,
            normals=normals,
            textured=rgb and len(contents.textures.images) > 0,
            shadows=rgb and self._shadows,
            effects=effects,
            antialias=side,
            pinhole=pinhole,
            soft=rgb and self._soft,
            probed=rgb and probes.spacing > 0,
            translucent=rgb and self.scene.is_translucent,
            green_screen=rgb and len(self.green_screens.replaced) > 0,
        )
        kernel = shader(features)
        offsets = [((x + 0.5) / side, (y + 0.5) / side) for y in range(side) for x in range(side)]
        if any(others) and (0.5, 0.5) not in offsets:
            offsets.append((0.5, 0.5))
        for sample, offset in enumerate(offsets):
            frame.offset = wp.vec2(*offset)
            blend.sample, blend.at_centre = sample, offset == (0.5, 0.5)
            if pinhole:
                self._find_surfaces(frame, images.count)
            else:
                self._trace(frame, images.count, pinhole=False)
            if features.probed:
                inputs = [contents, self.top_level, self._eyes, frame, probes]
                threads = probing_threads(probes, images.count)
                wp.launch(probing(self._soft, pinhole), threads, inputs, block_dim=BLOCK)
            inputs = [
                contents,
                self.top_level,
                self._eyes,
                frame,
                blend,
                self._film,
                self.green_screens,
                probes,
                images.buffers,
            ]
            wp.launch(kernel, images.count * frame.tiles * BLOCK, inputs, block_dim=BLOCK)
        if effects and rgb:
            develop(self._film, self._eyes, frame, images.count, images.buffers.rgb)

    def _trace(self, frame: Frame, images: int, pinhole: bool = True) -> None:
        """Fill the visibility buffer with what rays find."""
        kernel = search(
            self._through_tree or not pinhole, self._traces_meshes or not pinhole, pinhole
        )
        inputs = [self.scene.contents, self.top_level, self._shortlist, self._eyes, frame]
        wp.launch(kernel, images * frame.tiles * BLOCK, inputs, block_dim=BLOCK)

    def _allocate(self) -> None:  # noqa: B027 (optional)
        """Make the renderer's own buffers."""

    @abc.abstractmethod
    def _find_surfaces(self, frame: Frame, images: int) -> None:
        """Fill the frame's visibility buffer, for that many images."""


def _size(images: Images) -> tuple[object, ...]:
    return images.count, images.height, images.width, images.device
