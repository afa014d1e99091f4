"""The server and the page's layout. viser's threads only queue what buttons ask for."""

import contextlib
import importlib.util
import io
import queue
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from so101_envs._support import network
from so101_envs.viewer import slider
from so101_envs.viewer.probe import Snapshot
from so101_envs.viewer.timeline import Timeline
from so101_envs.viewer.widgets import BAD, GOOD, fixed_height, paragraph

FIRST_PORT = 8080
SPEEDS = {
    "0.1x": 0.1,
    "0.25x": 0.25,
    "0.5x": 0.5,
    "1x": 1.0,
    "2x": 2.0,
    "4x": 4.0,
    "Unlimited": 0.0,
}
_ENDINGS = {-1: ", after a {}", 0: ": {}", 1: ", just before a {}"}
_SCENE_PERIOD_S, _PANEL_PERIOD_S, _GRID_PERIOD_S = 1 / 30, 0.1, 0.5
_TABS_WIDTH, _CONTROLS_WIDTH = 350, 290  # pixels, which leave room for the arm in a window of 1024


def check_address(host: str, port: int | None) -> None:
    """Before anything slow. Raises ValueError, or ModuleNotFoundError without viser."""
    if not importlib.util.find_spec("viser"):
        raise ModuleNotFoundError("the viewer needs viser: install this package's `viewer` extra")
    network.check_free(host, port or 0)


def _serve(host: str, port: int | None) -> Any:
    check_address(host, port)
    import viser
    from websockets.asyncio import connection

    # Its keep-alive pings would draw from the generator that a training loop may have seeded.
    connection.random = random.Random()  # type: ignore[assignment]
    if not network.is_loopback(host):
        print(f"so101_envs: anyone who can reach {host} can use this viewer", file=sys.stderr)
    with contextlib.redirect_stdout(io.StringIO()):  # its banner
        return viser.ViserServer(
            host, FIRST_PORT if port is None else port, "so101_envs", verbose=False
        )


class Page:
    """Shows a timeline. The attributes without an underscore are its controls."""

    def __init__(self, timeline: Timeline, host: str, port: int | None, speed: str) -> None:
        self.server = server = _serve(host, port)
        self.url = f"http://{network.address(host, server.get_port())}"
        self._timeline, self._requests = timeline, queue.SimpleQueue[Callable[[], None]]()
        self._shown: dict[str, tuple[float, object]] = {}
        self._errors: set[str] = set()
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.gui.main_panel.set_width(_CONTROLS_WIDTH)
        self._add_controls(server.gui, speed)
        self._add_answers(server)

    def _add_controls(self, gui: Any, speed: str) -> None:
        timeline = self._timeline
        gui.add_html(slider.STYLE)
        self._status, self._instruction = gui.add_html(""), gui.add_html("")
        last = timeline.simulation.config.num_envs - 1
        # A float, since viser can no longer send the page once it holds an int of over 64 bits.
        self.world = gui.add_number(
            "World", float(timeline.world), min=0, max=last, step=1, hint=f"0 to {last}"
        )
        self.play, self.step = gui.add_button("Pause"), gui.add_button("Step")
        self.find = gui.add_button(
            "Next failure", hint="Stop at the next episode that ends without a success"
        )
        self._notice = gui.add_html("")
        self.notify("")
        self.speed = gui.add_dropdown("Speed", list(SPEEDS), initial_value=speed)
        self.rewind = slider.Slider(
            gui, "Rewind", -timeline.length, 0, 1, hint="Steps before the latest"
        )
        self.colliders = gui.add_checkbox(
            "Colliders", False, hint="What collides, in place of what is seen"
        )
        self.contacts = gui.add_checkbox(
            "Contacts", True, hint="Points, and lines that grow with force"
        )

    def _add_answers(self, server: Any) -> None:
        # These need the `viewer` extra.
        from so101_envs.viewer.backends_tab import BackendsTab
        from so101_envs.viewer.cameras_tab import CamerasTab
        from so101_envs.viewer.real_camera_tab import RealCameraTab
        from so101_envs.viewer.stage import Stage
        from so101_envs.viewer.success_tab import SuccessTab

        gui, timeline, scene = server.gui, self._timeline, self._timeline.simulation.scene
        self._stage, panel = Stage(server, scene, timeline.contact_solver), gui.add_panel()
        with panel.add_tab("Success"):
            self._success_tab = SuccessTab(gui, timeline)
        with panel.add_tab("Cameras"):
            self._cameras_tab = CamerasTab(gui, timeline)
        with panel.add_tab("Back ends"):
            self.backends_tab = BackendsTab(gui, timeline)
        with panel.add_tab("Real camera"):
            cameras = timeline.simulation.config.cameras
            self.real_camera_tab = RealCameraTab(gui, scene, cameras, self.press)
        panel.dock_left()
        panel.set_width(_TABS_WIDTH)

    def press(self, action: Callable[[], None]) -> Callable[[object], None]:
        """A callback for viser, which has `action` run at the next `obey`."""
        return lambda _: self._requests.put(action)

    @contextlib.contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Show an error on the page, and once on stderr, where it would end the caller's loop."""
        try:
            yield
        except Exception as error:
            self.notify(f"The viewer failed: {error!r}", bad=True)
            if (place := "".join(traceback.format_tb(error.__traceback__))) not in self._errors:
                self._errors.add(place)
                traceback.print_exc()

    def obey(self) -> None:
        while not self._requests.empty():
            self.rewind.finish_typing()
            with self.catching_errors():
                self._requests.get()()

    def notify(self, text: str, bad: bool = False) -> None:
        self._notice.content = fixed_height(paragraph(text, BAD if bad else "inherit"), "4.2em")

    def past(self) -> list[Snapshot]:
        """Give the snapshots up to the one that Rewind has chosen."""
        snapshots = list(self._timeline.snapshots)
        return snapshots[: max(len(snapshots) + int(self.rewind.value), 1)]

    def _is_due(self, part: str, period_s: float, content: object) -> bool:
        when, shown = self._shown.get(part, (0.0, None))
        due = content != shown and time.monotonic() - when >= period_s
        if due:
            self._shown[part] = (time.monotonic(), content)
        return due

    def refresh(self, paused: bool) -> None:
        """Redraw whatever has changed and has not been drawn too lately."""
        timeline, past = self._timeline, self.past()
        now, options = past[-1], (self.colliders.value, self.contacts.value)
        moment = (now, now.ghost is None, now.ending)
        scene_due = self._is_due("scene", _SCENE_PERIOD_S, (moment, options))
        panels_due = self._is_due("panels", _PANEL_PERIOD_S, (moment, paused))
        if scene_due or panels_due:
            timeline.contact_solver.solve(now.state)
        if scene_due:
            with self.server.atomic():
                self._stage.show(now, *options)
        if panels_due:
            self.play.label = "Play" if paused else "Pause"
            text = f"World {now.world}, episode {now.state.episode[0]}, step {now.state.steps[0]}"
            colour = {None: "inherit", "success": GOOD}.get(now.ending, BAD)
            text += _ENDINGS[now.ending_in].format(now.ending) if now.ending else ""
            self._status.content = fixed_height(paragraph(text, colour, "0.9em"), "3.2em")
            sentence = paragraph(timeline.simulation.caption(now.state), "inherit")
            self._instruction.content = fixed_height(sentence, "2.9em")
            self._success_tab.show(past)
            self._cameras_tab.show(now)
            self.backends_tab.show(past)
        if self._is_due("grid", _GRID_PERIOD_S, (now, self._cameras_tab.chosen())):
            self._cameras_tab.show_grid(now)
        if self._is_due("match", _PANEL_PERIOD_S if paused else _GRID_PERIOD_S, object()):
            self.real_camera_tab.show(now, timeline.simulation.device)

    def close(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self.server.stop()
