"""Why a run stops: a joint that pushes in vain, or a signal."""

import collections
import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from so101_envs.robots.profiles import SO101

# That lead is over half of a servo's torque, and more than any pose needs. The servo's own
# protection would take 2 s, and each new target is said to start it over.
_PUSHING_RAD, _STILL_RAD, _STALL_S = 0.18, 0.05, 1.0
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")


class SafetyStop(Exception):
    """The policy cannot go on. The message is the reason."""


class StallWatch:
    """Watches the arm's joints, once in each period. A gripper may stall, on what it holds."""

    def __init__(self, rate_hz: float) -> None:
        self._recent: collections.deque = collections.deque(maxlen=round(_STALL_S * rate_hz))

    def check(self, positions: np.ndarray, targets: np.ndarray) -> None:
        self._recent.append((positions[:-1], (targets - positions)[:-1]))
        if len(self._recent) == self._recent.maxlen:
            places, leads = np.swapaxes(self._recent, 0, 1)
            is_pushing = np.abs(leads).mean(axis=0) > _PUSHING_RAD
            if (stalled := is_pushing & (np.ptp(places, axis=0) < _STILL_RAD)).any():
                names = " and ".join(np.compress(stalled, SO101.servos[:-1]))
                raise SafetyStop(
                    f"{names} pushed for {_STALL_S:g} s without moving; is something in its way?"
                )


@contextlib.contextmanager
def handling_signals(handler: Any) -> Iterator[None]:
    """Handle every signal by which a terminal or the system would end or suspend the process."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
                before = signal.signal(number, handler)
                stack.callback(signal.signal, number, before or signal.SIG_DFL)
        yield
