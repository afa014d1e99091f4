"""Catching edits to `mj_model`, which the back ends have copied and would never see."""

import operator

import mujoco
import numpy as np

# Comparing these would be slow, so they are made read-only.
_LARGE = ("mesh_", "tex_data", "hfield_data", "bvh_", "oct_", "skin_")
_PERIOD = 100  # steps between checks, while nobody asks for the model


def _fields(owner: object, kinds: type | tuple[type, ...]) -> list[str]:
    names = (name for name in dir(owner) if not name.startswith("_"))
    return [name for name in names if isinstance(getattr(owner, name), kinds)]


class ModelGuard:
    """Watches a model's arrays and its `opt`. Its `vis` and `stat` are the user's to change."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._steps_left = model, 0
        self._arrays = {name: getattr(model, name) for name in _fields(model, np.ndarray)}
        for name in _fields(model.opt, np.ndarray):
            self._arrays[f"opt.{name}"] = getattr(model.opt, name)
        for name, array in list(self._arrays.items()):
            if name.startswith(_LARGE) or not array.size:
                self._arrays.pop(name).flags.writeable = False
        self._saved = {name: array.tobytes() for name, array in self._arrays.items()}
        # NumPy takes a microsecond to lend each buffer, so they are borrowed once.
        self._views = [array.data for array in self._arrays.values()]
        self._all_saved = b"".join(self._saved.values())
        self._options = _fields(model.opt, (int, float))
        self._read_options = operator.attrgetter(*self._options)
        self._saved_options = self._read_options(model.opt)

    def lend(self) -> mujoco.MjModel:
        """Give the model, and have the next step check it."""
        self._steps_left = 0
        return self._model

    def before_step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            self.check()
            self._steps_left = _PERIOD

    def check(self) -> None:
        """If the model has been edited, put it back and raise ValueError."""
        options, self._steps_left = self._read_options(self._model.opt), 0
        if b"".join(self._views) == self._all_saved and options == self._saved_options:
            return
        edited = [name for name, now in self._arrays.items() if now.tobytes() != self._saved[name]]
        for name in edited:
            array = self._arrays[name]
            array.flat = np.frombuffer(self._saved[name], array.dtype)
        for name, now, saved in zip(self._options, options, self._saved_options, strict=True):
            if now != saved:
                setattr(self._model.opt, name, saved)
                edited.append(f"opt.{name}")
        raise ValueError(
            f"mj_model's {', '.join(edited)} was edited, which would not reach the simulation, so "
            "it has been put back. Pass objects=, randomization=, servo=, or your own MJCF as "
            "model=. For a model of your own to edit, take copy.copy(mj_model)."
        )
