"""The timed loop: ease to the start, run the policy, and hold the arm whatever ends it."""

import collections
import contextlib
import math
import signal
from collections.abc import Callable
from typing import Any

import numpy as np

from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import GOAL, HISTORY, PROPRIO, STATE
from so101_envs.real.deploy import grip
from so101_envs.real.deploy.arm import OVERLOAD, Arm
from so101_envs.real.deploy.controller import ROLL, Controller
from so101_envs.real.deploy.frames import views_of
from so101_envs.real.deploy.stops import SafetyStop, StallWatch, handling_signals
from so101_envs.real.deploy.timing import Clock, Pacer
from so101_envs.real.deploy.webcams import Webcams
from so101_envs.robots.profiles import SO101
from so101_envs.robots.servos import IDEAL

EASING_RAD_S = 0.6  # the most
_SETTLING_S, _AT_START_RAD = 0.5, 0.15
_ALARM_CHECKS_HZ = 10
_STOPPING_S, _AT_REST_RAD = 1.0, 0.002  # the longest that a stop takes, and when it is over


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
        if name not in (PROPRIO, HISTORY, GOAL) and not name.endswith("_rgb"):
            raise ValueError(
                f"this policy takes {name}, which comes from the simulator's true geometry; a "
                "webcam gives only rgb"
            )
    if policy.keyword("servo") == IDEAL:
        raise ValueError(
            "this policy was trained on the ideal servo, and a real one sags and lags by far more; "
            "train it again with --servo sts3215, or with your own arm's from identify"
        )


class Deployment:
    """One run of a policy on a connected arm. A policy that takes a goal needs its `instruction`.

    Attributes:
        has_engaged: Whether it has got as far as switching the torque on.
    """

    def __init__(
        self,
        policy: Policy,
        arm: Arm,
        webcams: Webcams,
        controller: Controller,
        clock: Clock,
        instruction: str | None = None,
    ) -> None:
        self._told = {} if instruction is None else {GOAL: policy.goal_for(instruction)}
        self._policy, self._arm, self._webcams = policy, arm, webcams
        self._controller, self._clock = controller, clock
        self._views, self._rate_hz = views_of(policy), policy.keyword("control_hz")
        self._pacer, self._held_back = Pacer(self._rate_hz, clock), collections.Counter[str]()
        self.has_engaged = False

    def run(self, seconds: float, is_done: Callable[[], bool] = lambda: False) -> None:
        """Ease to the start pose, and run the policy for that long or until `is_done`.

        Raises SafetyStop. Whatever it raises, the arm is left holding its pose.
        """
        arm, controller = self._arm, self._controller
        controller.check_start(positions := arm.first_positions())
        arm.check_alarms(but=[OVERLOAD])  # which a new target clears
        self._begin(positions)
        self._decide(self._images())  # what can fail now does so before any move
        arm.configure()
        positions = arm.positions()
        goals = np.where(arm.is_holding(), arm.goals(), positions)
        self._targets = self._sent = controller.first_targets(positions, goals)
        try:
            self.has_engaged = True
            arm.engage(self._sent)
            self._ease_to_start()
            self._follow_policy(seconds, is_done)
        finally:
            # With the bus lost, the servos hold their last targets, which are near.
            with handling_signals(signal.SIG_IGN), contextlib.suppress(SafetyStop):
                self._ease_off()

    def report(self) -> dict[str, Any]:
        """Say how the policy's part of the run has gone."""
        return {
            "periods": self._pacer.periods,
            "missed_periods": self._pacer.missed,
            "longest_period_s": self._pacer.longest_s,
            "periods_at_table": self._held_back["table"],
            "periods_at_self": self._held_back["self"],
        }

    def _begin(self, positions: np.ndarray) -> None:
        self._controller.reset()
        self._webcams.forget()
        self._stalls, self._grip = StallWatch(self._rate_hz), grip.Grip(self._rate_hz)
        kept = 1 + max(self._controller.history_ages, default=0)
        self._readings = collections.deque([positions] * kept, kept)  # the latest is first
        # The policy sees its own targets, though the gripper is sent a gentler one in a long grasp.
        self._targets = self._sent = positions

    def _sense(self, pacer: Pacer) -> np.ndarray:
        """Read the joints, and stop for anything that is wrong with them."""
        self._readings.appendleft(positions := self._arm.positions())
        self._stalls.check(positions, self._sent)
        if pacer.periods % max(round(self._rate_hz / _ALARM_CHECKS_HZ), 1) == 0:
            self._arm.check_alarms()
        return positions

    def _ease_to_start(self) -> None:
        """Unfold the arm, and only then roll the wrist, which a folded arm has no room for."""
        home, pacer = self._controller.home, Pacer(self._rate_hz, self._clock)
        unfolded, step = home.copy(), EASING_RAD_S * pacer.period_s
        unfolded[ROLL] = self._targets[ROLL]
        for goal, settling_s in ((unfolded, 0.0), (home, _SETTLING_S)):
            start = self._targets
            # Half a cosine, whose top speed is π/2 of its mean.
            periods = max(math.ceil(math.pi / 2 * np.abs(goal - start).max() / step), 1)
            for period in range(1, periods + round(settling_s * self._rate_hz) + 1):
                share = 0.5 - 0.5 * math.cos(math.pi * min(period / periods, 1))
                wanted, positions = start + share * (goal - start), self._sense(pacer)
                self._send(self._controller.towards(wanted, positions, self._targets, step), step)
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
        earlier = controller.held_back.copy()
        self._webcams.forget()
        while not is_done() and (period := self._pacer.periods) < seconds * self._rate_hz - 1e-6:
            positions = self._sense(self._pacer)
            if period % frame_periods == 0:
                images = self._images()
            if period % repeat == 0:
                action = self._decide(images)
            self._send(controller.act(action, positions, self._targets), controller.step[-1])
            self._held_back = controller.held_back - earlier
            self._pacer.wait()

    def _ease_off(self) -> None:
        """Bring the targets back to where the joints are, so that nothing goes on pushing."""
        controller, pacer = self._controller, Pacer(self._rate_hz, self._clock)
        step = np.maximum(controller.step, EASING_RAD_S * pacer.period_s)
        wanted, sent = controller.resting(positions := self._arm.positions(), self._sent)
        have_met = np.zeros(len(sent), bool)
        while pacer.periods < _STOPPING_S * self._rate_hz:
            # A joint in mid-swing meets its target halfway, and is not sent back from there.
            wanted = np.where(have_met, wanted, controller.resting(positions, sent)[0])
            have_met |= np.abs(wanted - sent) <= 2 * step
            wanted[-1] = grip.holding(self._sent[-1], positions[-1])
            before, sent = sent, controller.towards(wanted, positions, sent, step)
            self._arm.send(sent)
            if np.abs(sent - before).max() < _AT_REST_RAD:
                break
            pacer.wait()
            positions = self._arm.positions()

    def _images(self) -> dict[str, np.ndarray]:
        return {f"{n}_rgb": self._views[n].image(x) for n, x in self._webcams.frames().items()}

    def _decide(self, images: dict[str, np.ndarray]) -> np.ndarray:
        history = np.ravel([self._readings[age] for age in self._controller.history_ages])
        felt = {PROPRIO: np.append(self._readings[0], self._targets), HISTORY: history}
        if not np.isfinite(action := self._policy(felt | self._told | images)).all():
            raise SafetyStop(f"the policy's action is NaN or infinite: {action}")
        return action

    def _send(self, targets: np.ndarray, gripper_step: float) -> None:
        if not np.isfinite(targets).all():
            raise SafetyStop(f"a target is NaN or infinite: {targets}")
        eased, last = self._grip.target(targets[-1], self._readings[0][-1]), self._sent[-1]
        sent = np.append(targets[:-1], np.clip(eased, last - gripper_step, last + gripper_step))
        self._arm.send(sent)
        self._targets, self._sent = targets, sent
