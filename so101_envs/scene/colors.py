"""MuJoCo's rule for a geom's colour."""

import mujoco
import numpy as np

UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)


def geom_rgba(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Give a geom's own colour, or its material's if its own is unset."""
    material, own = model.geom_matid[geom], model.geom_rgba[geom]
    return model.mat_rgba[material] if material >= 0 and tuple(own) == UNSET_RGBA else own
