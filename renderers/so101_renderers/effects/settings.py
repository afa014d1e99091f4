"""One image's effects, as a row that a kernel may write."""

import numpy as np
import warp as wp


@wp.struct
class EffectsRow:
    """In the order in which they act. Zero turns each one off, but for `colour_matrix`."""

    occlusion: float
    occlusion_radius_m: float
    blur_px: float
    bloom: float
    bloom_threshold: float
    colour_matrix: wp.mat33
    colour_shift: wp.vec3
    grain: float
    depth_noise_m: float  # the deviation at 1 m
    depth_dropout: float
    grazing_sine: float  # depth is lost at any flatter angle to the surface
    seed: int  # of the grain, the noise and the dropout


def make_rows(images: int) -> wp.array:
    rows = np.zeros(images, dtype=EffectsRow.numpy_dtype())
    rows["colour_matrix"] = np.eye(3)
    return wp.array(rows, dtype=EffectsRow)
