"""What happens between two steps: recording, pausing, pacing and choosing a world."""

import time
from collections.abc import Callable

import numpy as np

from so101_envs._support.messages import whole_number
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.errors import StepError
from so101_envs.viewer.page import SPEEDS, Page, check_address
from so101_envs.viewer.timeline import Timeline

_POLL_S = 0.01
_GRACE_S = 10.0  # a pause outlasts its browser by this long, so that reloading does not end it


class Playback:
    """The environment's watcher. With no browser connected, it returns at once.

    Attributes:
        on_poll: It is called whenever the page is served.
        only: The one world at which Next failure is to stop, or None for any.
        pause_after: Why to pause after the coming step, unless Next failure is running.
    """

    def __init__(
        self, env: TaskVectorEnv, host: str, port: int | None, speed: str, world: int = 0
    ) -> None:
        if env.watcher is not None:
            raise ValueError("that environment has a viewer already")
        check_address(host, port if port is None else whole_number("port", port, 0, 65535))
        self._env = env
        with env.transfer.stream():
            self.timeline = Timeline(env.simulation, world)
            self.page = page = Page(self.timeline, host, port, speed)
            page.refresh(paused=False)
        self.paused = self._one_step = self._seeking = self._missed = False
        self.only: int | None = None
        self.pause_after = ""
        self._failures_seen: set[int] | None = None  # of the last step, unless a reset followed
        self._due_at, self._seen_at, self._first_speed = 0.0, -_GRACE_S, speed
        self.on_poll: Callable[[], None] = lambda: None
        page.play.on_click(page.press(self._toggle))
        page.step.on_click(page.press(self._step_once))
        page.find.on_click(page.press(self._seek))
        env.watcher = self

    @property
    def is_watched(self) -> bool:
        if self.page.server.get_clients():
            self._seen_at = time.monotonic()
            return True
        return self.paused and time.monotonic() < self._seen_at + _GRACE_S

    def after_step(self) -> None:
        self.timeline.moment += 1
        self._failures_seen = None
        if self._keep_up():
            with self.page.catching_errors():
                self.timeline.record_step()
                self._failures_seen = set()
                if self._seeking:
                    self._show_next_failure(self._failures_seen)
                elif self.pause_after:
                    self._go_on(paused=True)
                    self.page.notify(self.pause_after)
            self.hold()

    def after_reset(self, mask: np.ndarray) -> None:
        self.timeline.moment += 1
        self._failures_seen = None
        if self._keep_up() and mask[self.timeline.world]:
            with self.page.catching_errors():
                self.timeline.jump(self.timeline.world)

    def after_failure(self, error: StepError) -> None:
        """It is raised once the user plays on."""
        self._failures_seen = None
        if self.is_watched:
            with self.page.catching_errors():
                if self._missed or self.timeline.world not in error.worlds:
                    self._choose(error.worlds[0])
            self._missed = False
            self.stop(f"{type(error).__name__} in the next step: {error}")

    def stop(self, reason: str) -> None:
        """Pause for something that has gone wrong, until the user plays on."""
        self.paused, self._seeking = True, False
        self.page.notify(reason, bad=True)
        self.hold()

    def _keep_up(self) -> bool:
        """Whether the timeline is watched and has no gap."""
        if not self.is_watched:
            self._missed = True
        elif self._missed:
            self._missed, self.page.speed.value = False, self._first_speed
            self._go_on(paused=False)  # opening the page must not hold anything up
            with self.page.catching_errors():
                self.timeline.begin(self.timeline.world)
            self.hold()
            return False
        return not self._missed

    def hold(self) -> None:
        """Serve the page until the next step is due, or until the last browser has left."""
        page = self.page
        while self.is_watched:
            page.obey()
            for serve in (self._follow_controls, self.on_poll, lambda: page.refresh(self.paused)):
                with page.catching_errors():
                    serve()
            speed, now = 0.0 if self._seeking else SPEEDS[page.speed.value], time.monotonic()
            if self._one_step or not (self.paused or (speed and now < self._due_at)):
                period_s = self.timeline.step_s / speed if speed else 0.0
                self._one_step, self._due_at = False, max(self._due_at + period_s, now)
                return
            time.sleep(_POLL_S if self.paused else min(self._due_at - now, _POLL_S))

    def _follow_controls(self) -> None:
        page, timeline = self.page, self.timeline
        world = int(np.clip(np.nan_to_num(page.world.value), 0, self._env.num_envs - 1))
        if world != timeline.world:
            self._choose(world)
        if page.backends_tab.wanted.value != timeline.has_ghost:
            page.notify("Starting CPU MuJoCo...")
            try:
                timeline.set_ghost(page.backends_tab.wanted.value)
            except Exception:
                page.backends_tab.wanted.value = False  # or it would be tried for ever
                raise
            page.notify("")
        self.paused |= page.rewind.value != 0

    def _choose(self, world: int) -> None:
        self.page.world.value, self.page.rewind.value = world, 0
        self.timeline.begin(world)

    def _go_on(self, paused: bool) -> None:
        self.paused, self._seeking, self.page.rewind.value = paused, False, 0
        self.page.notify("")

    def _toggle(self) -> None:
        self._go_on(not self.paused)

    def _step_once(self) -> None:
        back = max(int(self.page.rewind.value), 1 - len(self.timeline.snapshots))
        if back < 0:
            self.page.rewind.value = back + 1
        else:
            self._go_on(paused=True)
            self._one_step = True

    def interrupt(self) -> None:
        """Let `hold` return now, paused or not."""
        self._go_on(self.paused)
        self._one_step = True

    def _seek(self) -> None:
        self._go_on(paused=False)
        self._seeking = True
        self.page.notify("Running until an episode fails...")
        if self._failures_seen is not None:
            if self.timeline.snapshots[-1].ending:
                self._failures_seen.add(self.timeline.world)
            self._show_next_failure(self._failures_seen)

    def _show_next_failure(self, seen: set[int]) -> None:
        """Stop on a failure of the last step that is not in `seen`, the world on show's first."""
        failures, world = self.timeline.probe.failures().tolist(), self.timeline.world
        unseen = [each for each in failures if each not in seen and self.only in (None, each)]
        if unseen:
            self._go_on(paused=True)
            self.page.world.value = world = world if world in unseen else unseen[0]
            seen.add(world)
            self.timeline.end_at_ending(world)
            self.page.notify(
                f"Failure {len(seen & set(failures))} of {len(failures)} in this step."
            )

    def close(self) -> None:
        if self._env.watcher is self:
            self._env.watcher = None
            self.page.close()
