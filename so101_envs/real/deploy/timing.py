"""Keeping a rate, by the computer's clock or by a simulation's."""

import time
from typing import Protocol


class Clock(Protocol):
    def perf_counter(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class RealClock:
    """The computer's. It sleeps as LeRobot does, since macOS and Windows wake late."""

    perf_counter = staticmethod(time.perf_counter)

    def sleep(self, seconds: float, /) -> None:
        from lerobot.utils.robot_utils import precise_sleep

        precise_sleep(seconds)


class Pacer:
    """Keeps a rate. After a late period it goes on from there, and does not hurry to catch up.

    Attributes:
        periods, missed: How many have ended, and how many of those ended late.
        longest_s: The longest.
    """

    def __init__(self, rate_hz: float, clock: Clock) -> None:
        self.period_s, self._clock = 1 / rate_hz, clock
        self.periods, self.missed, self.longest_s = 0, 0, 0.0
        self._due = self._last = clock.perf_counter()

    def wait(self) -> None:
        self._due += self.period_s
        if (spare_s := self._due - self._clock.perf_counter()) >= 0:
            self._clock.sleep(spare_s)
        else:
            self._due -= spare_s
            self.missed += 1
        now = self._clock.perf_counter()
        self.periods += 1
        self.longest_s, self._last = max(self.longest_s, now - self._last), now
