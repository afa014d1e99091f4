"""Which instances each world has: hidden geoms and distractors leave and enter through blink.

The tags of the model's pieces come first, and then a tag for each possible distractor.
"""

import colorsys
import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

from so101_envs.randomization import looks
from so101_envs.randomization.visual.plan import Plan, Span, Stage, flip, pick, spans_of, triple
from so101_envs.randomization.visual.selection import geom_groups
from so101_envs.scene.colors import color_word
from so101_envs.scene.naming import object_names, option_of
from so101_renderers import Material, Primitive
from so101_renderers.blink import Instances, add_instance
from so101_renderers.randomize.colours import from_hsv
from so101_renderers.shading.looks import MaterialRow

if TYPE_CHECKING:
    from so101_envs.rendering.geoms import Piece

wp.set_module_options({"enable_backward": False})

# They are the scene's last shapes. The capsule is twice as tall as the others.
DISTRACTOR_SHAPES = (
    Primitive("box"),
    Primitive("sphere"),
    Primitive("cylinder"),
    Primitive("capsule", 1.0),
)
_CAPSULE = 3
_ORANGE_TO_GREEN = (0.1, 0.45)
_HUE_MARGIN, _GREEN_MARGIN, _GREY_SATURATION = 0.095, 0.15, 0.1  # green spans the most hues


@wp.struct
class Member:
    shape: int
    scale: wp.vec3
    segment: int  # and material


class InstanceSet:
    """Brings blink's table into line with `wanted`. It needs a row for every world and tag."""

    def __init__(
        self, pieces: Sequence["Piece"], ngeom: int, distractors: int, worlds: int
    ) -> None:
        rows: list[Any] = [(piece.shape, piece.scale, piece.geom) for piece in pieces]
        rows += [(0, (1.0, 1.0, 1.0), ngeom + slot) for slot in range(distractors)]
        self._members = wp.array(np.array(rows, dtype=Member.numpy_dtype()), dtype=Member)
        self.wanted = wp.ones((worlds, len(rows)), dtype=bool)

    def enforce(self, table: Instances) -> None:
        """Afterwards everything is wanted again."""
        wp.launch(_delete_unwanted, len(table.world), [table, self.wanted])
        wp.launch(_add_missing, self.wanted.shape, [self._members, table, self.wanted])


@wp.kernel
def _delete_unwanted(table: Instances, wanted: wp.array2d[bool]) -> None:
    """What is still wanted afterwards is missing."""
    row = wp.tid()
    world, tag = int(table.world[row]), int(table.tag[row])  # copies, which outlive the write
    if world >= 0:
        if not wanted[world, tag]:
            table.world[row] = -1
        wanted[world, tag] = False


@wp.kernel
def _add_missing(members: wp.array[Member], table: Instances, missing: wp.array2d[bool]) -> None:
    world, tag = wp.tid()
    if missing[world, tag]:
        member, pose = members[tag], wp.transform_identity()
        segment = member.segment
        add_instance(table, world, tag, pose, member.shape, member.scale, segment, segment)
    missing[world, tag] = True


@wp.kernel
def _hide(
    column_of_geom: wp.array[int],
    geom_of_tag: wp.array[int],
    values: wp.array2d[float],
    wanted: wp.array2d[bool],
) -> None:
    world, tag = wp.tid()
    at = column_of_geom[geom_of_tag[tag]]
    if at >= 0 and values[world, at] > 0.0:
        wanted[world, tag] = False


@wp.kernel
def _count_out(
    at: int, first_tag: int, values: wp.array2d[float], wanted: wp.array2d[bool]
) -> None:
    world, slot = wp.tid()
    wanted[world, first_tag + slot] = slot < int(values[world, at])


@wp.kernel
def _dress(
    columns: wp.array[int],
    first_tag: int,
    first_shape: int,
    values: wp.array2d[float],
    table: Instances,
    materials: wp.array2d[MaterialRow],
) -> None:
    row = wp.tid()
    world, slot = table.world[row], table.tag[row] - first_tag
    if world < 0 or slot < 0 or slot >= columns.shape[0]:
        return
    drawn, at = values[world], columns[slot]
    half, hsv, shape = 0.5 * triple(drawn, at + 3), triple(drawn, at + 6), int(drawn[at + 9])
    turn = wp.quat_from_axis_angle(wp.vec3(0.0, 0.0, 1.0), drawn[at + 10])
    table.pose[row] = wp.transform(triple(drawn, at) + wp.vec3(0.0, 0.0, half[2]), turn)
    table.shape[row] = first_shape + shape
    table.scale[row] = wp.vec3(half[0], half[1], wp.where(shape == _CAPSULE, 0.5, 1.0) * half[2])
    materials[world, table.material[row]].color = from_hsv(hsv[0], hsv[1], hsv[2])


def _hidden_groups(plan: Plan, label: str, component: looks.Hide) -> dict[str, list[int]]:
    """The options of a `OneOf` share their instances, so they are hidden as one."""
    model, groups = plan.model, defaultdict(list)
    owners = {
        geom: model.body(model.geom_bodyid[geom]).name
        for geom in plan.visible
        if option_of(model.geom(geom).name) >= 0
    }
    for name, members in geom_groups(model, plan.visible, label, component).items():
        for geom in members:
            groups[owners.get(geom, name)].append(geom)
    for geom, owner in owners.items():
        if owner in groups and geom not in groups[owner]:
            raise ValueError(f"{label} must take all of {owner!r} or none, since it is a OneOf")
    return dict(groups)


def _plan_hide(plan: Plan, label: str, component: looks.Hide) -> None:
    columns, spans = np.full(plan.model.ngeom, -1, np.int32), {"on": flip(component.probability)}
    for name, members in _hidden_groups(plan, label, component).items():
        columns[members] = plan.draw(f"{label}/{name}", component, spans)
        plan.hidden.append(members)
    on_device = wp.array(columns)

    def step(stage: Stage) -> None:
        inputs = [on_device, stage.piece_geoms, stage.values, stage.wanted]
        wp.launch(_hide, (stage.scene.worlds, len(stage.piece_geoms)), inputs)

    plan.steps.append(step)


def _unlike_objects(plan: Plan, component: looks.Distractors) -> looks.Distractors:
    """Choose colours that no object's word could mean: other hues if there are any, or greys."""
    bodies = [plan.model.body(name).id for name in object_names(plan.model)]
    worn = [plan.materials[g] for g in plan.visible if plan.model.geom_bodyid[g] in bodies]
    colors = [each.color for each in worn if each.texture < 0]
    hues = np.array([h for h, s, _ in itertools.starmap(colorsys.rgb_to_hsv, colors) if s > 0.3])
    margins = np.where(np.abs(hues - 1 / 3) < _HUE_MARGIN, _GREEN_MARGIN, _HUE_MARGIN)
    changes: dict[str, Any] = {"hue": (0.0, 0.0), "saturation": (0.0, _GREY_SATURATION)}
    for low, high in (_ORANGE_TO_GREEN, (0.0, 1.0)):
        tried = np.linspace(low, high, 101)
        is_clear = (np.abs((tried[:, None] - hues + 0.5) % 1 - 0.5) > margins).all(axis=1)
        runs = [each for each in np.split(tried, np.flatnonzero(~is_clear)) if len(each) > 2]
        if runs:
            widest = max(runs, key=len)
            changes = {"hue": (float(widest[1]), float(widest[-1]))}
            if {*map(color_word, colors)} & {"white", "grey", "black"}:
                changes |= {"saturation": (0.5, 1.0), "value": (0.5, 1.0)}
            break
    return dataclasses.replace(component, **changes)


def _plan_distractors(plan: Plan, label: str, component: looks.Distractors) -> None:
    if component.hue is None:
        component = _unlike_objects(plan, component)
    spans, most, before = spans_of(component, size_m=3), component.count[1], plan.distractors
    at = plan.draw(label, component, {"count": spans.pop("count")})
    spans |= {"shape": pick(len(DISTRACTOR_SHAPES)), "yaw_rad": Span((0.0, math.tau))}
    columns = plan.draw_each(label, range(most), component, spans)
    plan.distractors += most
    plan.materials += [Material()] * most

    def count_out(stage: Stage) -> None:
        inputs = [at, len(stage.piece_geoms) + before, stage.values, stage.wanted]
        wp.launch(_count_out, (stage.scene.worlds, most), inputs)

    def dress(stage: Stage) -> None:
        table, firsts = stage.scene.instances, (len(stage.piece_geoms) + before, stage.model_shapes)
        inputs = [columns, *firsts, stage.values, table, stage.scene.materials]
        wp.launch(_dress, len(table.world), inputs)

    plan.steps.append(count_out)
    plan.late_steps.append(dress)


PLANNERS: dict[type, Callable[[Plan, str, Any], None]] = {
    looks.Hide: _plan_hide,
    looks.Distractors: _plan_distractors,
}
