"""What the components ask for before the scene exists: values to draw, and things to add to it."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs._support.messages import matching
from so101_envs.randomization import rng
from so101_envs.randomization.component import Component
from so101_envs.randomization.optics import OnCameras
from so101_envs.scene.naming import camera_names
from so101_renderers import Light, Material, Scene


@wp.struct
class SeedState:
    """Each world's place in time, of which all that it draws is a hash."""

    key: wp.array[wp.uint64]
    episode: wp.array[int]
    steps: wp.array[int]


@dataclass(kw_only=True)
class Stage:
    """What the components' kernels read and write."""

    scene: Scene
    values: wp.array  # (worlds, columns) drawn for this frame
    effects: wp.array | None  # (cameras, worlds)
    green_screens: wp.array  # (cameras, worlds): the renderer's `chosen`
    wanted: wp.array  # (worlds, tags): which instances are to be in blink's table
    piece_geoms: wp.array  # the first geom of each tag that is the model's
    model_shapes: int  # how many of the scene's shapes are the model's
    poses: Any = None  # (worlds, bodies) world_from_body


Step = Callable[[Stage], object]


@dataclass(frozen=True)
class Span:
    """How to draw `count` numbers."""

    limits: tuple[float, float]
    count: int = 1
    whole: bool = False


def flip(probability: float) -> Span:
    """1 with this probability, and otherwise 0."""
    return Span((probability, probability), whole=True)


def pick(choices: int) -> Span:
    return Span((0, choices - 1), whole=True)


def spans_of(component: Component, **counts: int) -> dict[str, Span]:
    """Every range of the component, in the order of its fields."""
    return {
        f.name: Span(getattr(component, f.name), counts.get(f.name, 1), f.metadata["whole"])
        for f in dataclasses.fields(component)
        if "limits" in f.metadata
    }


@dataclass(kw_only=True)
class Plan:
    """It starts as the model's own looks. Arrays that it makes are on the current device."""

    model: mujoco.MjModel
    visible: list[int]
    cameras: dict[str, tuple[int, int]]  # each one's (height, width)
    materials: list[Material]
    textures: list[np.ndarray]
    backgrounds: list[np.ndarray]
    lights: list[Light]
    model_lights: list[int]  # the ids of the first `lights`
    hidden: list[list[int]] = field(default_factory=list)  # geoms that come and go together
    apart: list[list[int]] = field(default_factory=list)  # geoms to merge with no others
    untiled: set[int] = field(default_factory=set)  # of `textures`
    green_screens: list[list[int]] = field(default_factory=list)  # the geoms that each replaces
    distractors: int = 0
    has_effects: bool = False
    steps: list[Step] = field(default_factory=list)
    late_steps: list[Step] = field(default_factory=list)  # once blink has the wanted instances
    draws: list[Any] = field(default_factory=list)
    columns: dict[str, int | slice] = field(default_factory=dict)

    def draw(self, name: str, component: Component, spans: dict[str, Span]) -> int:
        """Reserve columns of `Stage.values`, side by side, and return the first."""
        first = len(self.draws)
        for key, span in spans.items():
            at, full = len(self.draws), f"{name}/{key}"
            self.columns[full] = at if span.count == 1 else slice(at, at + span.count)
            self.draws += [
                rng.describe(f"{full}/{i}", span.limits, span.whole, component.every)
                for i in range(span.count)
            ]
        return first

    def draw_each(
        self, label: str, items: Iterable[object], component: Component, spans: dict[str, Span]
    ) -> wp.array:
        """Each item's first column; -1 for an item that is None."""
        firsts = [-1 if i is None else self.draw(f"{label}/{i}", component, spans) for i in items]
        return wp.array(firsts, dtype=int)

    def chosen_cameras(self, label: str, component: OnCameras) -> list[str | None]:
        """Return each camera's name, or None for one on which the component does not act."""
        model, names = self.model, camera_names(self.model)
        if component.cameras is None:
            chosen = {n for n in names if model.body_weldid[model.camera(n).bodyid[0]] == 0}
        else:
            chosen = matching(f"camera in {label}.cameras:", component.cameras, names)
        return [name if name in chosen else None for name in self.cameras]

    def draw_for_cameras(self, label: str, component: OnCameras, **counts: int) -> wp.array:
        items = self.chosen_cameras(label, component)
        return self.draw_each(label, items, component, spans_of(component, **counts))

    def place(self, given: Sequence[float] | None) -> wp.vec3:
        return wp.vec3(*(self.model.stat.center if given is None else given))


@wp.func
def triple(values: wp.array[float], at: int) -> wp.vec3:
    return wp.vec3(values[at], values[at + 1], values[at + 2])
