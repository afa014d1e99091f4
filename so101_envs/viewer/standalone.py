"""The viewer with an environment of its own."""

import dataclasses
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from so101_envs._support.references import Policy
from so101_envs.env.expert import Expert
from so101_envs.env.state import State
from so101_envs.env.state_access import read_state
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.env.window import Window
from so101_envs.errors import StepError, TaskError
from so101_envs.viewer.driving import POLICY, Driver
from so101_envs.viewer.playback import Playback

_IDLE_S = 0.05


def _begin(env: TaskVectorEnv, start: State | int) -> Any:
    return (env.set_state(start) if isinstance(start, State) else env.reset(seed=start))[0]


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
        page, gui = playback.page, playback.page.server.gui
        gui.add_divider()
        self._driver = Driver(page.server, env, policy)
        playback.on_poll = lambda: self._driver.follow(playback.timeline.snapshots[-1])
        gui.add_divider()
        self._restarting: Callable[[], Any] | None = None
        self._add_restart(gui.add_button("Replay this episode"), self._replay)
        seed = gui.add_number("Seed", 0 if isinstance(start, State) else start, min=0, step=1)
        self._add_restart(gui.add_button("Reset"), lambda: self._reset(max(int(seed.value), 0)))
        if isinstance(start, State):
            self._add_restart(gui.add_button("Back to the saved state"), lambda: _begin(env, start))
            playback.paused = True
            page.notify("The saved state. Step takes the next step, with the driver's action.")

    def _add_restart(self, button: Any, restart: Callable[[], Any]) -> None:
        """Buttons act within `step`, whose observation would replace the reset's; so it waits."""

        def ask() -> None:
            self._restarting = restart
            self.playback.interrupt()

        button.on_click(self.playback.page.press(ask))

    def _reset(self, seed: int) -> Any:
        self._driver.seed(seed)
        return _begin(self._env, seed)

    def _replay(self) -> Any:
        """Start the world on show over, with the same layout and the same draws."""
        now = self.playback.timeline.snapshots[-1]
        mask = np.arange(self._env.num_envs) == now.world
        self._env.set_state(dataclasses.replace(now.state, episode=now.state.episode - 1), mask)
        observation = self._env.reset(options={"reset_mask": mask})[0]
        self.playback.timeline.begin(now.world)
        return observation

    def run(self) -> None:
        playback = self.playback
        while True:
            while not playback.is_watched:
                time.sleep(_IDLE_S)
            playback.hold()
            while playback.is_watched:
                if self._restarting is None:
                    self._step()
                else:
                    self._observation, self._restarting = self._restarting(), None
                    playback.hold()

    def _step(self) -> None:
        playback = self.playback
        try:
            actions = self._driver.act(self._observation, playback.timeline.snapshots[-1])
            self._observation = self._env.step(actions)[0]
        except StepError:
            pass  # the page has shown it, and waited
        except TaskError as error:
            playback.paused = True
            playback.page.notify(str(error), bad=True)
            playback.hold()
        except Exception as error:
            if self._driver.mode.value != POLICY:
                raise
            traceback.print_exc()
            playback.paused = True
            playback.page.notify(f"Your policy failed: {error!r}", bad=True)
            playback.hold()


def run_native(env: TaskVectorEnv, start: State | int, world: int, policy: Policy | None) -> None:
    """In MuJoCo's own window, until it is closed."""
    observation, expert = _begin(env, start), None if policy else Expert(env)
    window = Window(env.mj_model, env.metadata["render_fps"])
    try:
        while not window.was_closed:
            window.show(read_state(env.simulation, slice(world, world + 1)).qpos[0])
            observation = env.step(expert.act() if expert else policy and policy(observation))[0]
    finally:
        window.close()
