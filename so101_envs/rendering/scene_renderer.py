"""One MuJoCo model in many worlds, from body poses to images, with nothing a graph cannot hold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np
import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.config import image_size
from so101_envs.physics.kinematics import make_tree, transforms
from so101_envs.randomization.collection import Randomization, labelled
from so101_envs.randomization.visual.instances import DISTRACTOR_SHAPES
from so101_envs.randomization.visual.plan import Plan, SeedState
from so101_envs.randomization.visual.randomizer import Randomizer, plan_components
from so101_envs.rendering import appearance, geoms, mounts
from so101_envs.rendering.choice import RENDERERS, faster_renderer
from so101_envs.rendering.tracker import Tracker
from so101_envs.scene import naming
from so101_renderers import Images, LensModel, Scene, fovy_lens
from so101_renderers.geometry.library import DEFAULT_DETAIL_M
from so101_renderers.geometry.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class RenderConfig:
    """What to render, and how: the arguments of `ModelRenderer`."""

    cameras: Mapping[str, int | tuple[int, int]]
    modalities: Sequence[str] = ("rgb",)
    track: Sequence[str] = ()
    randomization: Randomization = field(default_factory=Randomization)
    renderer: str = "btrace"
    detail_m: float = DEFAULT_DETAIL_M
    shadows: bool | str = False
    antialias: int = 1
    groups: Collection[int] = (0, 1, 2)
    opaque: bool = False


@dataclass(frozen=True)
class FrameBuffers:
    """Somewhere for a frame to go. `arrays` has each camera's images, and tracks, by name."""

    targets: list[Images]
    tracks: list[wp.array]
    arrays: dict[str, wp.array]


class SceneRenderer:
    """Lives on the device that is current when it is made.

    Its tables have a row for everything that could ever be in them, so they cannot fill up.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        worlds: int,
        render_config: RenderConfig,
        all_options: bool = False,
    ) -> None:
        one_of("renderer", render_config.renderer, ("auto", *RENDERERS))
        for name in render_config.cameras:
            one_of("camera", name, naming.camera_names(model))
        cameras = [model.camera(name).id for name in render_config.cameras]
        visible = geoms.visible_geoms(model, render_config.groups, all_options)
        if refused := appearance.undrawable(model, visible):
            raise ValueError(f"the renderer cannot render {', '.join(refused)}")
        if not cameras or not visible:
            raise ValueError(
                f"nothing to render: it takes a camera, and a geom in groups {render_config.groups}"
            )
        self._render_config, self.device, self.tree = (
            render_config,
            wp.get_device(),
            make_tree(model),
        )
        self._sizes = {name: image_size(size) for name, size in render_config.cameras.items()}
        translucent = set() if render_config.opaque else geoms.translucent_geoms(model, visible)
        plan = _plain_plan(model, visible, translucent, self._sizes)
        has_sky, components = (
            bool(plan.backgrounds),
            labelled(render_config.randomization, physical=False),
        )
        plan_components(plan, components)
        self.segment_names = naming.geom_names(model) + tuple(
            f"distractor/{slot}" for slot in range(plan.distractors)
        )
        segments = len(self.segment_names)
        lens_models = [appearance.lens_model(model, camera) for camera in cameras]
        self._tracker = None
        if render_config.track:
            self._tracker = Tracker(model, render_config.track, segments, lens_models)

        shapes, self.pieces = geoms.make_pieces(
            model, visible, translucent, plan.hidden + plan.apart
        )
        self.scene = self._make_scene(plan, worlds, shapes, cameras, bool(components))
        self.scene.background.fill_(0 if has_sky else -1)
        self.buffers = self.new_buffers()
        self.renderer_name = self._choose_renderer(lens_models)
        self.renderer = RENDERERS[self.renderer_name](
            self.scene,
            self.buffers.targets,
            shadows=render_config.shadows,
            antialias=render_config.antialias,
            effects=plan.has_effects,
            lens_models=lens_models,
            green_screens=[np.isin(range(len(plan.materials)), row) for row in plan.green_screens],
        )
        self.randomizer = None
        if components:
            self.randomizer = Randomizer(plan, self.renderer, self.pieces, len(shapes))

    def _choose_renderer(self, lens_models: list[LensModel]) -> str:
        if self._render_config.renderer != "auto":
            return self._render_config.renderer
        triangles = self.scene.contents.library.shapes.numpy()["triangles"]
        cameras = zip(self._sizes.values(), lens_models, strict=True)
        return faster_renderer(
            sum(int(triangles[piece.shape]) for piece in self.pieces),
            [height * width for (height, width), lens in cameras if lens.is_pinhole],
        )

    def _make_scene(
        self, plan: Plan, worlds: int, shapes: list[Shape], cameras: list[int], randomized: bool
    ) -> Scene:
        model, pieces, lit = plan.model, self.pieces, plan.model_lights
        self._lights_move = bool((model.light_bodyid[lit] > 0).any() or model.light_mode[lit].any())
        tags = len(pieces) + plan.distractors
        scene = Scene(
            [*shapes, *(DISTRACTOR_SHAPES if plan.distractors else ())],
            plan.materials,
            worlds=worlds,
            max_instances=worlds * tags,
            max_views=worlds * len(cameras),
            max_per_world=tags,
            detail_m=self._render_config.detail_m,
            lights=plan.lights,
            textures=plan.textures,
            untiled=plan.untiled,
            backgrounds=plan.backgrounds,
            per_world_looks=self._lights_move or randomized,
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
        lenses = [
            appearance.lens(model, *c) for c in zip(cameras, self._sizes.values(), strict=True)
        ]
        index = np.arange(len(cameras))
        scene.add_views(world, world, (0.0, 0.0, 0.0), lens=lenses, target=index, tag=index)
        frames = (np.array([getattr(piece, part) for piece in pieces]) for part in ("pos", "quat"))
        self._piece_mounts = mounts.fixed_mounts([piece.body for piece in pieces], *frames)
        self._camera_mounts = mounts.model_mounts(model, "cam", cameras)
        self._light_mounts = mounts.model_mounts(model, "light", lit)
        return scene

    def new_buffers(self) -> FrameBuffers:
        worlds, asked, buffers = (
            self.scene.worlds,
            self._render_config.modalities,
            FrameBuffers([], [], {}),
        )
        needed = (
            [*asked, "segmentation"] if self._tracker and "segmentation" not in asked else asked
        )
        with wp.ScopedDevice(self.device):
            for camera, size in self._sizes.items():
                buffers.targets.append(images := Images(worlds, *size, needed))
                buffers.arrays.update({f"{camera}_{name}": images[name] for name in asked})
                if self._tracker:
                    buffers.tracks.append(self._tracker.make_tracks(worlds))
                    buffers.arrays[f"{camera}_tracks"] = buffers.tracks[-1]
        return buffers

    def draw(
        self,
        poses: wp.array,
        seed_state: SeedState,
        due: wp.array | None = None,
        into: FrameBuffers | None = None,
        adjust: Callable[[], object] | None = None,
    ) -> None:
        """Render the `due` worlds, or all, from (worlds, nbody) world_from_body.

        `adjust` may launch last changes to blink's table of instances.
        """
        scene, tree, into = self.scene, self.tree, into or self.buffers
        instances, views = scene.instances, scene.views
        with wp.ScopedDevice(self.device):
            if self.randomizer:
                self.randomizer.begin(seed_state, due)
            inputs = [self._camera_mounts, tree, poses, views]
            wp.launch(mounts.pose_views, len(views.world), inputs)
            if self._lights_move:
                inputs = [self._light_mounts, tree, poses, scene.lights]
                wp.launch(mounts.pose_lights, (scene.worlds, len(self._light_mounts)), inputs)
            if self.randomizer:
                self.randomizer.apply(poses)
            inputs = [self._piece_mounts, poses, instances]
            wp.launch(mounts.pose_instances, len(instances.world), inputs)
            if adjust:
                adjust()
            self.renderer.render(due, into.targets)
            if self._tracker:
                for camera, images in enumerate(into.targets):
                    segments, tracks = images["segmentation"], into.tracks[camera]
                    self._tracker.track(poses, views, camera, segments, due, tracks)

    def move_camera(self, pos: np.ndarray, quat: np.ndarray, fovy_deg: float | None) -> None:
        """Give the only camera another pose on its body, and any other field of view."""
        mount = self._camera_mounts.numpy().copy()
        mount["local"] = transforms(pos, quat)
        self._camera_mounts.assign(mount)
        if fovy_deg is not None:
            self.scene.views.lens.fill_(wp.vec4(*fovy_lens(fovy_deg)))

    def drawn(self) -> dict[str, np.ndarray]:
        """The visual components' values in each world's latest frame."""
        return self.randomizer.drawn() if self.randomizer else {}


def _plain_plan(
    model: mujoco.MjModel,
    visible: list[int],
    translucent: set[int],
    cameras: dict[str, tuple[int, int]],
) -> Plan:
    materials, textures = appearance.materials_and_textures(model, visible, translucent)
    return Plan(
        model=model,
        visible=visible,
        cameras=cameras,
        materials=materials,
        textures=textures,
        backgrounds=appearance.skies(model),
        lights=appearance.lights(model),
        model_lights=np.flatnonzero(model.light_active).tolist(),
    )
