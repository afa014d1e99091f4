"""All the visual components together. Each frame starts from the model's own looks, so a picture
depends on nothing but its world's state and seed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import warp as wp

from so101_envs.randomization.component import Component
from so101_envs.randomization.rng import Draw, drawn_value, salt_of
from so101_envs.randomization.visual import (
    cameras,
    effects,
    green_screen,
    instances,
    lights,
    surfaces,
)
from so101_envs.randomization.visual.plan import Plan, SeedState, Stage
from so101_renderers.renderer import Renderer

if TYPE_CHECKING:
    from so101_envs.rendering.geoms import Piece

wp.set_module_options({"enable_backward": False})

_PLANNERS = (
    surfaces.PLANNERS
    | lights.PLANNERS
    | cameras.PLANNERS
    | effects.PLANNERS
    | instances.PLANNERS
    | green_screen.PLANNERS
)


def plan_components(plan: Plan, components: Mapping[str, Component]) -> None:
    """Raises ValueError for a name or a folder that does not exist."""
    lights.choose_lights(plan, components.values())
    for label, component in components.items():
        _PLANNERS[type(component)](plan, label, component)


@wp.kernel
def _draw_values(
    draws: wp.array[Draw], seed_state: SeedState, due: wp.array[bool], values: wp.array2d[float]
) -> None:
    world, i = wp.tid()
    if due.shape[0] == 0 or due[world]:
        value = drawn_value(
            draws[i], seed_state.key[world], seed_state.episode[world], seed_state.steps[world]
        )
        values[world, i] = float(value)


class Randomizer:
    """Carries out a plan, on the scene that was built from it."""

    def __init__(
        self, plan: Plan, renderer: Renderer, pieces: Sequence["Piece"], model_shapes: int
    ) -> None:
        scene, self._plan = renderer.scene, plan
        self._draws = wp.array(np.array(plan.draws, dtype=Draw.numpy_dtype()), dtype=Draw)
        self._salts = wp.array([salt_of(name) for name in plan.cameras], dtype=wp.uint64)
        # Views keep their rows: a stable sort has nothing to move.
        changed = [scene.materials, scene.lights, scene.background, scene.views.lens]
        changed += [renderer.green_screens.chosen] if plan.green_screens else []
        self._originals = [(array, wp.clone(array)) for array in changed if array.size]
        self._instance_set = instances.InstanceSet(
            pieces, plan.model.ngeom, plan.distractors, scene.worlds
        )
        rows = renderer.effects
        self.stage = Stage(
            scene=scene,
            values=wp.zeros((scene.worlds, len(plan.draws)), dtype=float),
            effects=None if rows is None else rows.reshape((len(plan.cameras), scene.worlds)),
            green_screens=renderer.green_screens.chosen.reshape((len(plan.cameras), scene.worlds)),
            wanted=self._instance_set.wanted,
            piece_geoms=wp.array([piece.geom for piece in pieces], dtype=int),
            model_shapes=model_shapes,
        )

    def begin(self, seed_state: SeedState, due: wp.array | None) -> None:
        """Draw the values, and undo the last frame's changes."""
        stage = self.stage
        for array, original in self._originals:
            wp.copy(array, original)
        self.draw_values(seed_state, due)
        if stage.effects is not None:
            wp.launch(
                effects.clear_effects, stage.effects.shape, [seed_state, self._salts, stage.effects]
            )

    def draw_values(self, seed_state: SeedState, due: wp.array | None) -> None:
        values = self.stage.values
        wp.launch(_draw_values, values.shape, [self._draws, seed_state, due, values])

    def apply(self, poses: wp.array) -> None:
        """Run the components, once the cameras and lights stand where the model has them."""
        plan, stage = self._plan, self.stage
        stage.poses = poses
        for step in plan.steps:
            step(stage)
        if plan.hidden or plan.distractors:
            self._instance_set.enforce(stage.scene.instances)
        for step in plan.late_steps:
            step(stage)

    def drawn(self) -> dict[str, np.ndarray]:
        values = self.stage.values.numpy()
        return {name: values[:, at].copy() for name, at in self._plan.columns.items()}
