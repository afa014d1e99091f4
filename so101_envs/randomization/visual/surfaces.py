"""Materials and backgrounds."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs.randomization import looks
from so101_envs.randomization.visual.plan import Plan, Span, Stage, flip, pick, spans_of, triple
from so101_envs.randomization.visual.selection import geom_groups
from so101_renderers.randomize import pictures
from so101_renderers.randomize.colours import from_hsv, to_hsv
from so101_renderers.shading.looks import MaterialRow

wp.set_module_options({"enable_backward": False})


@wp.struct
class Paint:
    """A thread for each world and member. A geom's material is the row of its id."""

    geoms: wp.array[int]
    columns: wp.array[int]
    values: wp.array2d[float]
    materials: wp.array2d[MaterialRow]


@wp.kernel
def _color(paint: Paint) -> None:
    world, i = wp.tid()
    hsv = triple(paint.values[world], paint.columns[i])
    paint.materials[world, paint.geoms[i]].color = from_hsv(hsv[0], hsv[1], hsv[2])


@wp.kernel
def _fixed_hue(paint: Paint) -> None:
    world, i = wp.tid()
    hsv = to_hsv(paint.materials[world, paint.geoms[i]].color)
    hsv += triple(paint.values[world], paint.columns[i])
    colour = from_hsv(hsv[0], wp.clamp(hsv[1], 0.0, 1.0), wp.clamp(hsv[2], 0.0, 1.0))
    paint.materials[world, paint.geoms[i]].color = colour


@wp.kernel
def _gloss(paint: Paint) -> None:
    world, i = wp.tid()
    amount = paint.values[world, paint.columns[i]]
    paint.materials[world, paint.geoms[i]].specular = amount
    paint.materials[world, paint.geoms[i]].shininess = 16.0 * wp.pow(16.0, amount)


@wp.kernel
def _metallic(paint: Paint) -> None:
    world, i = wp.tid()
    paint.materials[world, paint.geoms[i]].metallic = paint.values[world, paint.columns[i]]


@wp.kernel
def _emission(paint: Paint) -> None:
    world, i = wp.tid()
    at = paint.columns[i]
    if paint.values[world, at] > 0.0:
        paint.materials[world, paint.geoms[i]].emission = paint.values[world, at + 1]


@wp.kernel
def _texture(paint: Paint, first: int, endless: wp.array[bool]) -> None:
    world, i = wp.tid()
    values, at, geom = paint.values[world], paint.columns[i], paint.geoms[i]
    if values[at] > 0.0:
        row = paint.materials[world, geom]
        row.repeat = wp.vec2(values[at + 1])
        row.texture = first + int(values[at + 4])
        row.offset = wp.vec2(values[at + 2], values[at + 3])
        row.per_metre = wp.where(endless[geom], 1, 0)
        paint.materials[world, geom] = row


@wp.kernel
def _background(values: wp.array2d[float], at: int, first: int, background: wp.array[int]) -> None:
    world = wp.tid()
    if values[world, at] > 0.0:
        background[world] = first + int(values[world, at + 1])


def _paint_with(
    kernel: wp.Kernel,
    plan: Plan,
    label: str,
    component: Any,
    more: dict[str, Span] | None = None,
    *inputs: object,
) -> None:
    spans = {"on": flip(component.probability)} if hasattr(component, "probability") else {}
    spans |= spans_of(component) | (more or {})
    geoms, columns = [], []
    for name, members in geom_groups(plan.model, plan.visible, label, component).items():
        geoms += members
        columns += [plan.draw(f"{label}/{name}", component, spans)] * len(members)
    paint = Paint()
    paint.geoms, paint.columns = wp.array(geoms, dtype=int), wp.array(columns, dtype=int)

    def step(stage: Stage) -> None:
        paint.values, paint.materials = stage.values, stage.scene.materials
        wp.launch(kernel, (stage.scene.worlds, len(geoms)), [paint, *inputs])

    plan.steps.append(step)


def _plan_texture(plan: Plan, label: str, component: looks.Texture) -> None:
    folder, model = component.folder, plan.model
    images = pictures.load_folder(folder) if folder else pictures.generated_textures()
    planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    endless = wp.array(planes & np.any(model.geom_size[:, :2] == 0, axis=1), dtype=bool)
    first = len(plan.textures)
    more = {"offset": Span(component.offset, 2), "picture": pick(len(images))}
    _paint_with(_texture, plan, label, component, more, first, endless)
    if component.repeat == (1, 1) and component.offset == (0, 0):
        groups = geom_groups(model, plan.visible, label, component).values()
        plan.apart += [[geom] for members in groups for geom in members]
        plan.untiled.update(range(first, first + len(images)))
    plan.textures += images


def _plan_background(plan: Plan, label: str, component: looks.Background) -> None:
    folder, first = component.folder, len(plan.backgrounds)
    images = pictures.load_folder(folder) if folder else pictures.generated_skies()
    plan.backgrounds += images
    spans = {"on": flip(component.probability), "picture": pick(len(images))}
    at = plan.draw(label, component, spans)
    plan.steps.append(
        lambda s: wp.launch(_background, s.scene.worlds, [s.values, at, first, s.scene.background])
    )


def _painter(kernel: wp.Kernel) -> Callable[[Plan, str, Any], None]:
    return lambda plan, label, component: _paint_with(kernel, plan, label, component)


PLANNERS: dict[type, Callable[[Plan, str, Any], None]] = {
    looks.Color: _painter(_color),
    looks.FixedHue: _painter(_fixed_hue),
    looks.Gloss: _painter(_gloss),
    looks.Metallic: _painter(_metallic),
    looks.Emission: _painter(_emission),
    looks.Texture: _plan_texture,
    looks.Background: _plan_background,
}
