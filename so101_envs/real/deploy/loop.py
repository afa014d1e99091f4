"""The timed loop: ease to the start, run the policy, and hold the arm whatever ends it."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import PROPRIO, STATE
from so101_envs.real.deploy.arm import Arm, SafetyStop
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.frames import views_of
from so101_envs.robots.profiles import SO101

EASING_RAD_S = 0.6  # the most
_SETTLING_S, _AT_START_RAD = 0.5, 0.15


class Clock(Protocol):
    """The `time` module, or a simulation's own time."""

    def perf_counter(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


def check_deployable(policy: Policy) -> None:
    """Raise ValueError if the policy needs what a real SO-101 with webcams does not have."""
    if (robot := policy.keyword("robot")) != SO101.name:
        raise ValueError(f"deploy drives an SO-101, and this policy is for robot={robot!r}")
    for name in policy.inputs:
        if name == STATE:
            raise ValueError(
                "this policy takes the simulator's state, with the true poses of the objects, "
                "which a real arm cannot measure; train one on `proprio` and camera images"
            )
        if name != PROPRIO and not name.endswith("_rgb"):
            raise ValueError(
                f"this policy takes {name}, which comes from the simulator's true geometry; a "
                "webcam gives only rgb"
            )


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


class Deployment:
    """One run of a policy on a connected arm.

    Attributes:
        has_engaged: Whether it has got as far as switching the torque on.
    """

    def __init__(
        self, policy: Policy, arm: Arm, controller: Controller, clock: Clock = time
    ) -> None:
        self._policy, self._arm, self._controller, self._clock = policy, arm, controller, clock
        self._views, self._rate_hz = views_of(policy), policy.keyword("control_hz")
        self._pacer, self._at_table = Pacer(self._rate_hz, clock), 0
        self._targets, self.has_engaged = arm.positions(), False

    def run(self, seconds: float, is_done: Callable[[], bool] = lambda: False) -> None:
        """Ease to the start pose, and run the policy for that long or until `is_done`.

        Raises SafetyStop. Whatever it raises, the arm is left holding its pose.
        """
        self._decide(self._targets, self._images())  # what can fail now does so before any move
        self._targets, self.has_engaged = self._arm.engage(), True
        self._controller.reset()
        try:
            self._ease_to_start()
            self._follow_policy(seconds, is_done)
        finally:
            # With the bus lost, the servos hold their last targets, which are near.
            with contextlib.suppress(SafetyStop):
                self._send(self._controller.hold(self._arm.positions(), self._targets))

    def report(self) -> dict[str, Any]:
        """Say how the policy's part of the run has gone."""
        return {
            "periods": self._pacer.periods,
            "missed_periods": self._pacer.missed,
            "longest_period_s": self._pacer.longest_s,
            "periods_at_table": self._at_table,
        }

    def _ease_to_start(self) -> None:
        start, home, pacer = self._targets, self._controller.home, Pacer(self._rate_hz, self._clock)
        # Half a cosine, whose top speed is π/2 of its mean.
        moving_s = max(math.pi / 2 * np.abs(home - start).max() / EASING_RAD_S, pacer.period_s)
        for period in range(1, math.ceil((moving_s + _SETTLING_S) * self._rate_hz) + 1):
            share = 0.5 - 0.5 * math.cos(math.pi * min(period * pacer.period_s / moving_s, 1))
            wanted, step = start + share * (home - start), EASING_RAD_S * pacer.period_s
            self._send(self._controller.towards(wanted, self._arm.positions(), self._targets, step))
            pacer.wait()
        errors = np.abs(self._arm.positions() - home)
        if errors.max() > _AT_START_RAD:
            raise SafetyStop(
                f"{SO101.servos[errors.argmax()]} stopped {np.degrees(errors.max()):.0f} degrees "
                "from the start pose; is something in its way?"
            )

    def _follow_policy(self, seconds: float, is_done: Callable[[], bool]) -> None:
        repeat = self._policy.keyword("action_repeat")
        frame_periods = repeat * self._policy.keyword("camera_period")
        controller, self._pacer = self._controller, Pacer(self._rate_hz, self._clock)
        earlier = controller.periods_at_table
        while not is_done() and (period := self._pacer.periods) < seconds * self._rate_hz - 1e-6:
            positions = self._arm.positions()
            if period % frame_periods == 0:
                images = self._images()
            if period % repeat == 0:
                action = self._decide(positions, images)
            self._send(controller.act(action, positions, self._targets))
            self._at_table = controller.periods_at_table - earlier
            self._pacer.wait()

    def _images(self) -> dict[str, np.ndarray]:
        return {f"{n}_rgb": view.image(self._arm.frame(n)) for n, view in self._views.items()}

    def _decide(self, positions: np.ndarray, images: dict[str, np.ndarray]) -> np.ndarray:
        action = self._policy({PROPRIO: np.append(positions, self._targets), **images})
        if not np.isfinite(action).all():
            raise SafetyStop(f"the policy's action is NaN or infinite: {action}")
        return action

    def _send(self, targets: np.ndarray) -> None:
        if not np.isfinite(targets).all():
            raise SafetyStop(f"a target is NaN or infinite: {targets}")
        self._arm.send(targets)
        self._targets = targets
