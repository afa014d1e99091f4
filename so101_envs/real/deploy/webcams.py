"""The policy's connected cameras, and whether their frames keep coming."""

import collections
import contextlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.deploy.timing import Clock

MAX_FRAME_AGE_S = 0.2
_LEAST_FPS, _WINDOW_S, _POLL_S = 10, 1.0, 0.005
_REMEDY = "give it more light or a USB port of its own, and check that it sends MJPG"


class Webcams:
    """A context manager that connects LeRobot's cameras.

    A camera keeps to its nominal rate even when it repeats frames. But a sensor's noise never
    repeats, so a frame counts only if it differs from the one before.
    """

    def __init__(self, cameras: Mapping[str, Any], clock: Clock) -> None:
        self._cameras, self._clock = cameras, clock
        self.forget()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            for camera in self._cameras.values():
                try:
                    camera.connect()
                except RuntimeError as error:
                    raise ConnectionError(str(error)) from error
                stack.callback(camera.disconnect)
            self._connections = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    def forget(self) -> None:
        """Begin to count anew."""
        self._frames: dict[str, Any] = dict.fromkeys(self._cameras)
        self._looks: collections.deque[tuple[float, dict[str, bool]]] = collections.deque()

    def rates(self) -> dict[str, int]:
        """Count each camera's distinct frames for a second."""
        self._look()
        counts, end_s = dict.fromkeys(self._cameras, 0), self._clock.perf_counter() + _WINDOW_S
        while self._cameras and self._clock.perf_counter() < end_s:
            self._clock.sleep(_POLL_S)
            for name, is_new in self._look().items():
                counts[name] += is_new
        return counts

    def frames(self) -> dict[str, np.ndarray]:
        """Give the latest frames. Raises SafetyStop if a camera's have all but stopped."""
        now_s, looks = self._clock.perf_counter(), self._looks
        looks.append((now_s, self._look()))
        if now_s - looks[0][0] >= _WINDOW_S:
            while now_s - looks[0][0] >= _WINDOW_S:
                looks.popleft()
            for name in self._cameras:
                count = sum(is_new[name] for _, is_new in looks)
                if count < min(_LEAST_FPS, len(looks)) / 2:
                    raise _too_few(name, count)
        return dict(self._frames)

    def _look(self) -> dict[str, bool]:
        is_new = {}
        for name, camera in self._cameras.items():
            try:
                frame = camera.read_latest(round(1000 * MAX_FRAME_AGE_S))
            except (OSError, RuntimeError) as error:
                raise SafetyStop(f"camera {name!r} has no fresh frame: {error}") from error
            is_new[name], self._frames[name] = not np.array_equal(frame, self._frames[name]), frame
        return is_new


def check_rates(rates: Mapping[str, int]) -> None:
    for name, count in rates.items():
        if count < _LEAST_FPS:
            raise _too_few(name, count)


def _too_few(name: str, count: int) -> SafetyStop:
    return SafetyStop(f"camera {name!r} gave only {count} distinct frames in a second; {_REMEDY}")
