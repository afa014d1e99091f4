"""MuJoCo's rule for a geom's colour, and the words for colours."""

import colorsys
from collections.abc import Sequence

import mujoco
import numpy as np

UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)
DEFAULT_COLOR = (0.85, 0.45, 0.1)  # of an object
# The ranges of hue, saturation and value in which each word is beyond doubt. Hue begins at -0.05.
COLOR_WORDS = {
    "red": ((-0.05, 0.025), (0.6, 1.0), (0.45, 1.0)),
    "orange": ((0.065, 0.115), (0.6, 1.0), (0.75, 1.0)),
    "brown": ((0.04, 0.11), (0.45, 1.0), (0.25, 0.6)),
    "yellow": ((0.135, 0.185), (0.55, 1.0), (0.7, 1.0)),
    "green": ((0.23, 0.43), (0.45, 1.0), (0.35, 1.0)),
    "turquoise": ((0.47, 0.52), (0.45, 1.0), (0.6, 1.0)),
    "blue": ((0.56, 0.69), (0.45, 1.0), (0.4, 1.0)),
    "purple": ((0.74, 0.84), (0.4, 1.0), (0.35, 1.0)),
    "pink": ((0.88, 0.95), (0.3, 0.7), (0.8, 1.0)),
    "white": ((-0.05, 0.95), (0.0, 0.08), (0.9, 1.0)),
    "grey": ((-0.05, 0.95), (0.0, 0.08), (0.35, 0.7)),
    "black": ((-0.05, 0.95), (0.0, 1.0), (0.0, 0.15)),
}
# How far a colour may stray from those ranges, in the same terms, before its word is false.
COLOR_SLACK = (0.02, 0.15, 0.15)


def color_word(rgb: Sequence[float]) -> str | None:
    """Name a colour, unless it lies between two words."""
    hue, *rest = colorsys.rgb_to_hsv(*rgb)
    hsv = ((hue + 0.05) % 1 - 0.05, *rest)
    for word, ranges in COLOR_WORDS.items():
        if all(low <= x <= high for x, (low, high) in zip(hsv, ranges, strict=True)):
            return word
    return None


def geom_rgba(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Give a geom's own colour, or its material's if its own is unset."""
    material, own = model.geom_matid[geom], model.geom_rgba[geom]
    return model.mat_rgba[material] if material >= 0 and tuple(own) == UNSET_RGBA else own
