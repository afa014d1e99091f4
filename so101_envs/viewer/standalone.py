"""The viewer with an environment of its own."""

import copy
import dataclasses
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from so101_envs._support.references import Policy
from so101_envs.control.worlds import write_rows
from so101_envs.env.expert import Expert
from so101_envs.env.state import State
from so101_envs.env.state_access import read_state
from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.env.window import Window
from so101_envs.errors import StepError, TaskError
from so101_envs.viewer.action_log import ActionLog, Moment
from so101_envs.viewer.driving import POLICY, Driver
from so101_envs.viewer.playback import Playback
from so101_envs.viewer.probe import Snapshot

_IDLE_S = 0.05
_REPLAY = "Replay this episode"


def _begin(env: TaskVectorEnv, start: State | int) -> Any:
    return (env.set_state(start) if isinstance(start, State) else env.reset(seed=start))[0]


@dataclasses.dataclass
class _Replay:
    world: int
    mode: str  # the driver's. Choosing another takes over
    actions: list[np.ndarray]
    last_moment: int  # the timeline's, once they have all been taken


class Standalone:
    """Steps only while a browser is connected. `start` is a state, or a seed."""

    def __init__(
        self,
        env: TaskVectorEnv,
        start: State | int,
        world: int,
        policy: Policy | None,
        host: str,
        port: int | None,
    ) -> None:
        self._env, self._observation = env, _begin(env, start)
        self.playback = playback = Playback(env, host, port, "1x", world)
        self._log = ActionLog(env.simulation.actions.capacity)
        self._log_start(start)
        self._replaying: _Replay | None = None
        self._restarting: Callable[[], None] | None = None
        page, gui = playback.page, playback.page.server.gui
        gui.add_divider()
        self._replay_button = gui.add_button(_REPLAY)
        self._replay_button.on_click(page.press(self._start_or_stop_replay))
        self._seed = gui.add_text("Seed", "0" if isinstance(start, State) else str(start))
        gui.add_button("Reset").on_click(page.press(self._ask_to_reset))
        if isinstance(start, State):
            back = page.press(lambda: self._soon(lambda: self._restart(start)))
            gui.add_button("Back to the saved state").on_click(back)
            playback.paused = True
            page.notify("The saved state. Step takes the next step, with the driver's action.")
        gui.add_divider()
        self._driver = Driver(page.server, env, policy)
        self._driver.seed(0 if isinstance(start, State) else start)
        playback.on_poll = self._follow_driver

    def _follow_driver(self) -> None:
        playback, now = self.playback, self.playback.timeline.snapshots[-1]
        self._end_replay_if_over()
        self._driver.lock(self._replaying is not None and self._replaying.world == now.world)
        self._driver.follow(now)
        if self._driver.is_on_its_way(now) and playback.paused:
            playback.interrupt()

    def _soon(self, restart: Callable[[], None]) -> None:
        """Buttons act within `step`, whose observation would replace a reset's; so it waits."""
        self._restarting = restart
        self.playback.interrupt()

    def _ask_to_reset(self) -> None:
        seed = self._seed.value.strip()
        if seed.isdecimal():
            self._soon(lambda: self._restart(int(seed)))
        else:
            self.playback.page.notify("The seed must be a whole number of at least 0.", bad=True)

    def _restart(self, start: State | int) -> None:
        if not isinstance(start, State):
            self._driver.seed(start)
        self._set_replay(None)
        self._observation = _begin(self._env, start)
        self._driver.let_go()
        self._log_start(start)

    def _log_start(self, start: State | int) -> None:
        state = self._env.get_state() if isinstance(start, State) else None
        began = np.ones(self._env.num_envs, bool)
        self._log.add(self.playback.timeline.moment, Moment(began, state=state))

    def _set_replay(self, replay: _Replay | None) -> None:
        self._replaying, self.playback.only = replay, replay.world if replay else None
        self._replay_button.label = f"Stop replaying world {replay.world}" if replay else _REPLAY
        self._replay_button.color = "orange" if replay else None

    def _end_replay_if_over(self) -> None:
        if self._replaying and self._replaying.last_moment <= self.playback.timeline.moment:
            self._set_replay(None)
        elif self._replaying and self._replaying.mode != self._driver.mode.value:
            self._set_replay(None)
            self.playback.page.notify("The replay has stopped, since you chose another driver.")

    def _start_or_stop_replay(self) -> None:
        if self._replaying:
            self._set_replay(None)
        else:
            self._ask_to_replay()

    def _ask_to_replay(self) -> None:
        shown = self.playback.page.past()[-1]
        self._soon(lambda: self._replay(shown))

    def _replay(self, shown: Snapshot) -> None:
        """Start that snapshot's episode over, with the same draws and the same actions."""
        env, timeline = self._env, self.playback.timeline
        start, actions = self._log.episode(shown.world, shown.moment)
        mask = np.arange(env.num_envs) == shown.world
        if start is None:
            env.set_state(dataclasses.replace(shown.state, episode=shown.state.episode - 1), mask)
            self._observation = env.reset(options={"reset_mask": mask})[0]
        else:
            self._observation = env.set_state(start, mask)[0]
        timeline.begin(shown.world)
        self._log.add(timeline.moment, Moment(mask, state=start and env.get_state()))
        self._driver.let_go()
        replay = _Replay(
            shown.world, self._driver.mode.value, actions, timeline.moment + len(actions)
        )
        self._set_replay(replay if actions else None)

    def run(self) -> None:
        playback = self.playback
        while True:
            while not playback.is_watched:
                time.sleep(_IDLE_S)
            playback.hold()
            while playback.is_watched:
                self._advance()

    def _advance(self) -> None:
        restart, self._restarting = self._restarting, None
        if restart is None:
            self._step()
        else:
            with self.playback.page.catching_errors():
                restart()
            self.playback.hold()

    def _actions(self) -> Any:
        """Give the driver's actions, with a replay's for its world."""
        self._end_replay_if_over()
        now, driver, replay = self.playback.timeline.snapshots[-1], self._driver, self._replaying
        actions, kept = driver.act(self._observation, now), [now.world] * driver.by_hand
        self.playback.pause_after = ""
        if replay:
            actions = np.array(to_numpy(actions), float)
            left = replay.last_moment - self.playback.timeline.moment
            actions[replay.world] = replay.actions[-left]
            kept.append(replay.world)
            if replay.world == now.world:
                driver.let_go()
            if left == 1:
                self.playback.pause_after = f"The replay of world {replay.world} has ended."
        if kept:  # a new episode would take the arm out of the user's hands, or the replay's
            write_rows(self._env.simulation.worlds.finished, kept, False)
        return actions

    def _step(self) -> None:
        playback, simulation = self.playback, self._env.simulation
        try:
            self._observation = self._env.step(self._actions())[0]
        except StepError:
            pass  # the page has shown it, and waited
        except TaskError as error:
            playback.stop(str(error))
        except Exception as error:
            traceback.print_exc()
            culprit = "Your policy" if self._driver.mode.value == POLICY else "The step"
            playback.stop(f"{culprit} failed: {error!r}")
        else:
            began, actions = simulation.outcome.restart.numpy(), simulation.actions.numpy()
            self._log.add(playback.timeline.moment, Moment(began.copy(), actions.copy()))


def run_native(env: TaskVectorEnv, start: State | int, world: int, policy: Policy | None) -> None:
    """In MuJoCo's own window, until it is closed."""
    observation, expert = _begin(env, start), None if policy else Expert(env)
    window = Window(copy.copy(env.mj_model), env.metadata["render_fps"])
    try:
        while not window.was_closed:
            window.show(read_state(env.simulation, slice(world, world + 1)).qpos[0])
            observation = env.step(expert.act() if expert else policy and policy(observation))[0]
    finally:
        window.close()
