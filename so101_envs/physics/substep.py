"""One MJWarp substep."""

from collections.abc import Callable

import mujoco
import mujoco_warp as mjw


class Substep:
    def __init__(self, host: mujoco.MjModel, model: mjw.Model, data: mjw.Data) -> None:
        self._model, self._data = model, data

    def __call__(self, after_constraints: Callable[[], None]) -> None:
        mjw.step(self._model, self._data)
        after_constraints()
