"""The lighting rig, and any lights' intensities, cones and hues."""

from collections.abc import Callable, Iterable
from typing import Any

import warp as wp

from so101_envs.randomization import looks
from so101_envs.randomization.component import Component
from so101_envs.randomization.visual.plan import Plan, Span, spans_of
from so101_renderers import Light
from so101_renderers.randomize.colours import from_hsv
from so101_renderers.shading.looks import HEADLIGHT, LightRow

wp.set_module_options({"enable_backward": False})

_RIG_BRIGHTNESS = 0.9  # of all its lights together, until a LightIntensity says otherwise
_SPECULAR_SHARE = 0.8


@wp.kernel
def _stand(
    columns: wp.array[int], values: wp.array2d[float], lights: wp.array2d[LightRow], target: wp.vec3
) -> None:
    world, light = wp.tid()
    row, at = values[world], columns[light]
    bearing = wp.radians(row[at + 2])
    offset = wp.vec3(row[at] * wp.cos(bearing), row[at] * wp.sin(bearing), row[at + 1])
    lights[world, light].position = target + offset
    lights[world, light].direction = -wp.normalize(offset)


@wp.kernel
def _share_out(
    columns: wp.array[int], values: wp.array2d[float], lights: wp.array2d[LightRow], at: int
) -> None:
    world, light = wp.tid()
    weights = float(0.0)
    for other in range(columns.shape[0]):
        weights += values[world, columns[other]]
    row = lights[world, light]
    tint = wp.where(wp.max(row.diffuse) > 0.0, row.diffuse / wp.max(row.diffuse), wp.vec3(1.0))
    row.diffuse = tint * values[world, at] * values[world, columns[light]] / weights
    row.specular = wp.where(row.kind == HEADLIGHT, 0.0, _SPECULAR_SHARE) * row.diffuse
    row.ambient = wp.vec3(wp.where(row.kind == HEADLIGHT, values[world, at + 1], 0.0))
    lights[world, light] = row


@wp.kernel
def _cone(columns: wp.array[int], values: wp.array2d[float], lights: wp.array2d[LightRow]) -> None:
    world, light = wp.tid()
    if columns[light] >= 0:
        lights[world, light].cos_cutoff = wp.cos(wp.radians(values[world, columns[light]]))


@wp.kernel
def _tint(columns: wp.array[int], values: wp.array2d[float], lights: wp.array2d[LightRow]) -> None:
    world, light = wp.tid()
    tint = from_hsv(values[world, columns[light]], values[world, columns[light] + 1], 1.0)
    lights[world, light].diffuse = wp.cw_mul(lights[world, light].diffuse, tint)
    lights[world, light].specular = wp.cw_mul(lights[world, light].specular, tint)


def choose_lights(plan: Plan, components: Iterable[Component]) -> None:
    """Settle which lights there are, before any component draws for them."""
    for component in components:
        if isinstance(component, looks.LightRig):
            each = _RIG_BRIGHTNESS / component.count
            spot = Light(
                kind="spot",
                diffuse=(each,) * 3,
                specular=(_SPECULAR_SHARE * each,) * 3,
                cutoff_deg=30.0,
                exponent=2.0,
            )
            headlights = [light for light in plan.lights if light.kind == "headlight"]
            plan.lights, plan.model_lights = [spot] * component.count + headlights, []
        has_headlight = any(light.kind == "headlight" for light in plan.lights)
        if isinstance(component, looks.LightIntensity) and not has_headlight:
            plan.lights.append(Light(kind="headlight"))  # to carry the ambient light


def _launch(plan: Plan, kernel: wp.Kernel, columns: wp.array, *more: object) -> None:
    plan.steps.append(
        lambda s: wp.launch(
            kernel, (s.scene.worlds, len(columns)), [columns, s.values, s.scene.lights, *more]
        )
    )


def _plan_rig(plan: Plan, label: str, component: looks.LightRig) -> None:
    spots = range(sum(light.kind == "spot" for light in plan.lights))
    spans = spans_of(component) | {"bearing_deg": Span((-180.0, 180.0))}
    columns = plan.draw_each(label, spots, component, spans)
    _launch(plan, _stand, columns, plan.place(component.target))


def _plan_intensity(plan: Plan, label: str, component: looks.LightIntensity) -> None:
    shared = spans_of(component)
    weight = {"weight": shared.pop("weight")}
    columns = plan.draw_each(label, range(len(plan.lights)), component, weight)
    _launch(plan, _share_out, columns, plan.draw(label, component, shared))


def _plan_cone(plan: Plan, label: str, component: looks.LightCone) -> None:
    spots = [i if light.kind == "spot" else None for i, light in enumerate(plan.lights)]
    if all(spot is None for spot in spots):
        raise ValueError(f"{label} has no spot light to act on; add a LightRig")
    _launch(plan, _cone, plan.draw_each(label, spots, component, spans_of(component)))


def _plan_hue(plan: Plan, label: str, component: looks.LightHue) -> None:
    lights = range(len(plan.lights))
    _launch(plan, _tint, plan.draw_each(label, lights, component, spans_of(component)))


PLANNERS: dict[type, Callable[[Plan, str, Any], None]] = {
    looks.LightRig: _plan_rig,
    looks.LightIntensity: _plan_intensity,
    looks.LightCone: _plan_cone,
    looks.LightHue: _plan_hue,
}
