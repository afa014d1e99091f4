"""MuJoCo's own window, for `render_mode="human"`."""

import os
import sys
import threading
import time

import mujoco
import numpy as np


class Window:
    """Shows the states that it is given, no faster than real time."""

    def __init__(self, model: mujoco.MjModel, fps: float) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        self._period_s, self._shown_at = 1.0 / fps, 0.0
        self._viewer: mujoco.viewer.Handle | None = None
        self._threads: set[threading.Thread] = set()

    @staticmethod
    def check_display(what: str, instead: str) -> None:
        """MuJoCo would end the process instead of raising."""
        has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if sys.platform == "linux" and not has_display:
            raise ValueError(
                f"{what} needs a display, and neither DISPLAY nor WAYLAND_DISPLAY is set; {instead}"
            )

    @property
    def was_closed(self) -> bool:
        return self._viewer is not None and not self._viewer.is_running()

    def show(self, qpos: np.ndarray) -> None:
        if self._viewer is None:
            from mujoco import viewer

            others = set(threading.enumerate())
            self._viewer = viewer.launch_passive(
                self._model, self._data, show_left_ui=False, show_right_ui=False
            )
            self._threads = set(threading.enumerate()) - others
        with self._viewer.lock():
            self._data.qpos[:] = qpos
            mujoco.mj_forward(self._model, self._data)
        time.sleep(max(0.0, self._shown_at + self._period_s - time.monotonic()))
        self._shown_at = time.monotonic()
        self._viewer.sync()

    def close(self) -> None:
        if self._viewer is not None:
            self._viewer.close()
            self._viewer = None
            for thread in self._threads:  # one that is still drawing at exit crashes the process
                thread.join(timeout=5)
