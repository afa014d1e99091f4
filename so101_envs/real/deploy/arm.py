"""LeRobot's follower and cameras, in the simulator's radians. Nothing here lets the arm go limp."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.documents import read_text
from so101_envs.real.follower import NAMES
from so101_envs.real.units import calibration_named
from so101_envs.robots.profiles import SO101

MAX_FRAME_AGE_S = 0.2


class SafetyStop(Exception):
    """The policy cannot go on. The message is the reason."""


class Arm:
    """A context manager that connects, writing nothing, and disconnects with the torque as it is.

    Args:
        port: The serial port.
        calibration: LeRobot's JSON for this arm.
        cameras: LeRobot's cameras by name, not yet connected.
    """

    def __init__(self, port: str, calibration: Path, cameras: Mapping[str, Any]) -> None:
        from draccus.utils import DraccusException
        from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

        self.calibration, self._cameras = calibration_named(calibration), cameras
        self._file = calibration
        # LeRobot reads only a file that is called ID.json, and has no byte order mark.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "arm.json").write_text(read_text(calibration))
            config = SO101FollowerConfig(
                port=port,
                id="arm",
                calibration_dir=Path(folder),
                disable_torque_on_disconnect=False,
            )
            try:
                self.follower = SO101Follower(config)
            except DraccusException as error:
                raise ValueError(
                    f"cannot load a calibration from {calibration}: {error}"
                ) from error

    def __enter__(self) -> "Arm":
        # The follower's own `connect` switches the torque off for a moment, so it is done by parts.
        with contextlib.ExitStack() as stack:
            try:
                self.follower.bus.connect()
                stack.callback(self.follower.bus.disconnect, disable_torque=False)
                if not self.follower.is_calibrated:
                    raise ValueError(
                        f"the servos do not hold the calibration {self._file}"
                        "; give this arm's own file, or run lerobot-calibrate"
                    )
                for camera in self._cameras.values():
                    camera.connect()
                    stack.callback(camera.disconnect)
            except RuntimeError as error:
                raise ConnectionError(str(error)) from error
            self._connections = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    def engage(self) -> np.ndarray:
        """Switch the torque on where the arm stands, and give the targets that it now has."""
        bus, positions = self.follower.bus, self.positions()
        with _on_the_bus():
            holds = np.array(list(bus.sync_read("Torque_Enable").values()), bool)
            goals = self.calibration.to_radians(
                np.array([*bus.sync_read("Goal_Position").values()])
            )
            # A limp servo's goal is an old one, to which it would jump.
            self.send(targets := np.where(holds, goals, positions))
            if holds.any():
                bus.enable_torque()
            else:
                self.follower.configure()
        return targets

    def positions(self) -> np.ndarray:
        with _on_the_bus():
            reading = self.follower.get_observation()
        return self.calibration.to_radians(np.array([reading[name] for name in NAMES]))

    def send(self, targets: np.ndarray) -> None:
        values = self.calibration.from_radians(targets).tolist()
        with _on_the_bus():
            self.follower.send_action(dict(zip(NAMES, values, strict=True)))

    def frame(self, camera: str) -> np.ndarray:
        try:
            return self._cameras[camera].read_latest(round(1000 * MAX_FRAME_AGE_S))
        except (OSError, RuntimeError) as error:
            raise SafetyStop(f"camera {camera!r} has no fresh frame: {error}") from error


def degrees_by_joint(radians: np.ndarray) -> dict[str, float]:
    return dict(zip(SO101.servos, np.degrees(radians).round(1).tolist(), strict=True))


@contextlib.contextmanager
def _on_the_bus() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise SafetyStop(f"lost the servo bus: {error}") from error
