"""Each image's settings for the renderer's effects. A thread takes a camera and a world."""

import math
from collections.abc import Callable
from typing import Any

import warp as wp

from so101_envs.randomization import optics
from so101_envs.randomization.rng import GRAIN, episode_stream, substream
from so101_envs.randomization.visual.plan import Plan, SeedState
from so101_renderers.effects.settings import EffectsRow
from so101_renderers.randomize.colours import hue_matrix, saturation_matrix

wp.set_module_options({"enable_backward": False})

_GAMMA = 2.2  # pixels are taken to be display values, so twice the light is less than twice each
_EXPOSURE, _GRADING, _BLOOM, _OCCLUSION, _BLUR, _GRAIN, _DEPTH_NOISE, _DROPOUT = range(8)
_KINDS = {
    optics.Exposure: _EXPOSURE,
    optics.ColorGrading: _GRADING,
    optics.Bloom: _BLOOM,
    optics.AmbientOcclusion: _OCCLUSION,
    optics.Blur: _BLUR,
    optics.Grain: _GRAIN,
    optics.DepthNoise: _DEPTH_NOISE,
    optics.DepthDropout: _DROPOUT,
}


@wp.kernel
def clear_effects(
    seed_state: SeedState, salts: wp.array[wp.uint64], effects: wp.array2d[EffectsRow]
) -> None:
    camera, world = wp.tid()
    stream = episode_stream(seed_state.key[world], seed_state.episode[world], GRAIN) ^ salts[camera]
    row = EffectsRow()
    row.colour_matrix = wp.identity(3, float)
    row.seed = int(substream(stream, seed_state.steps[world]) >> wp.uint64(33))
    effects[camera, world] = row


@wp.func
def _grade(rows: wp.array[EffectsRow], world: int, matrix: wp.mat33, shift: float) -> None:
    rows[world].colour_matrix = matrix @ rows[world].colour_matrix
    rows[world].colour_shift = matrix @ rows[world].colour_shift + wp.vec3(shift)


@wp.kernel
def _set(
    kind: int,
    grazing_sine: float,
    columns: wp.array[int],
    values: wp.array2d[float],
    effects: wp.array2d[EffectsRow],
) -> None:
    camera, world = wp.tid()
    at, drawn, rows = columns[camera], values[world], effects[camera]
    if at < 0:
        return
    if kind == _EXPOSURE:
        _grade(rows, world, wp.pow(2.0, drawn[at] / _GAMMA) * wp.identity(3, float), 0.0)
    elif kind == _GRADING:
        contrast, warmth = drawn[at + 2], drawn[at + 4]
        _grade(rows, world, wp.diag(wp.vec3(1.0 + warmth, 1.0, 1.0 - warmth)), 0.0)
        matrix = contrast * saturation_matrix(drawn[at + 1]) @ hue_matrix(drawn[at])
        _grade(rows, world, matrix, 0.5 * (1.0 - contrast) + drawn[at + 3])
    elif kind == _BLOOM:
        rows[world].bloom = drawn[at]
        rows[world].bloom_threshold = drawn[at + 1]
    elif kind == _OCCLUSION:
        rows[world].occlusion = drawn[at]
        rows[world].occlusion_radius_m = drawn[at + 1]
    elif kind == _BLUR:
        rows[world].blur_px = drawn[at]
    elif kind == _GRAIN:
        rows[world].grain = drawn[at]
    elif kind == _DEPTH_NOISE:
        rows[world].depth_noise_m = drawn[at]
    elif kind == _DROPOUT:
        rows[world].depth_dropout = drawn[at]
        rows[world].grazing_sine = grazing_sine


def _plan_effect(plan: Plan, label: str, component: optics.OnCameras) -> None:
    grazing_sine = math.sin(math.radians(getattr(component, "grazing_deg", 0.0)))
    inputs = [_KINDS[type(component)], grazing_sine, plan.draw_for_cameras(label, component)]
    cameras, plan.has_effects = len(plan.cameras), True
    plan.steps.append(
        lambda s: wp.launch(_set, (cameras, s.scene.worlds), [*inputs, s.values, s.effects])
    )


PLANNERS: dict[type, Callable[[Plan, str, Any], None]] = dict.fromkeys(_KINDS, _plan_effect)
