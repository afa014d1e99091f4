"""The control rate, and the physics steps within each control step."""

import math

CONTROL_HZ = 50  # the default, at which steps, leads and time limits are stated
MIN_CONTROL_HZ, MAX_CONTROL_HZ = 10, 100
PHYSICS_HZ = 500  # or a little more, so that a control step has a whole number of substeps


def substeps_at(control_hz: float) -> int:
    return math.ceil(PHYSICS_HZ / control_hz - 1e-9)
