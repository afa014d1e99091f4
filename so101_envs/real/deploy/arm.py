"""The follower's servos through LeRobot's bus, in the simulator's radians.

Nothing here lets the arm go limp. So it calls neither the follower's `connect` nor its `configure`,
which switch the torque off for a moment, and on again even after a failure.
"""

import contextlib
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from so101_envs._support.documents import read_text
from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.deploy.timing import Clock
from so101_envs.real.units import calibration_named
from so101_envs.robots.profiles import SO101

T = TypeVar("T")
OVERLOAD = "an overload"
_TRIES = 4
# What LeRobot 0.7.1 writes, and so what our servo model has. The order is that of writing.
_SETTINGS = {
    "Return_Delay_Time": 0,
    "Maximum_Acceleration": 254,
    "Acceleration": 254,
    "P_Coefficient": 16,
    "I_Coefficient": 0,
    "D_Coefficient": 32,
}
_GRIPPER_SETTINGS = {
    "Max_Torque_Limit": 500,
    "Torque_Limit": 500,  # the one in force, which takes the one above only at power-on
    "Protection_Current": 250,
    "Overload_Torque": 25,
}
_POSITION_MODE, _MULTI_TURN_BIT = 0, 0x10
_ALARMS = {
    1: "a wrong voltage",
    2: "a fault of its sensor",
    4: "overheating",
    8: "too much current",
    32: OVERLOAD,
}
_HOT_C = 65  # at 70 a servo lets go, and the arm would fall
_FASTEST_RAD_S, _JITTER_RAD = 10.0, 0.1  # twice a servo's top speed


class Arm:
    """A context manager that connects, writing nothing, and disconnects with the torque as it is.

    Its methods raise SafetyStop if the servos do not answer soundly after several tries.

    Args:
        port: The serial port.
        calibration: LeRobot's JSON for this arm.
        clock: By which it judges how far a joint can have moved.
    """

    def __init__(self, port: str, calibration: Path, clock: Clock) -> None:
        from draccus.utils import DraccusException
        from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

        self.calibration = calibration_named(calibration)
        self._file, self._clock = calibration, clock
        self._latest: tuple[float, np.ndarray] | None = None
        # LeRobot reads only a file that is called ID.json, and has no byte order mark.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "arm.json").write_text(read_text(calibration), "utf-8")
            config = SO101FollowerConfig(port=port, id="arm", calibration_dir=Path(folder))
            try:
                self.bus = SO101Follower(config).bus
            except DraccusException as error:
                raise ValueError(
                    f"cannot load a calibration from {calibration}: {error}"
                ) from error

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            try:
                _retried(self.bus.connect)
                stack.callback(self.bus.disconnect, disable_torque=False)
                if not _retried(lambda: self.bus.is_calibrated):
                    raise ValueError(
                        f"the servos do not hold the calibration {self._file}"
                        "; give this arm's own file, or run lerobot-calibrate"
                    )
            except RuntimeError as error:
                raise ConnectionError(str(error)) from error
            self._connection = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def first_positions(self) -> np.ndarray:
        """Read the joints with nothing earlier to go by, until two readings agree."""
        for _ in range(_TRIES):
            self._latest = self._clock.perf_counter(), self._radians("Present_Position")
            with contextlib.suppress(SafetyStop):
                return self.positions()
        raise SafetyStop("no two readings of the joints agree; check the servos' cables")

    def positions(self) -> np.ndarray:
        """Read the joints. A reading that no joint could have reached is read again."""
        assert self._latest is not None
        then_s, before = self._latest
        for _ in range(_TRIES):
            positions = self._radians("Present_Position")
            self._latest = (now_s := self._clock.perf_counter()), positions
            jumps = np.abs(positions - before)
            if jumps.max() <= _JITTER_RAD + _FASTEST_RAD_S * (now_s - then_s):
                return positions
        raise SafetyStop(
            f"{SO101.servos[jumps.argmax()]} jumped by {np.degrees(jumps.max()):.0f} degrees, "
            "which no joint can. If that is near 360, its encoder has wrapped; calibrate again, "
            "with that joint in the middle of its travel at the first prompt"
        )

    def is_holding(self) -> np.ndarray:
        """Tell which servos have their torque on."""
        return self._read("Torque_Enable") != 0

    def goals(self) -> np.ndarray:
        """Give the servos' targets. One that has had none since power-on reads 0, and gives NaN."""
        return np.where(self._read("Goal_Position") == 0, np.nan, self._radians("Goal_Position"))

    def configure(self) -> None:
        """Give the servos the settings that the simulator assumes, and read each one back."""
        modes, phases = self._read("Operating_Mode"), self._read("Phase")
        is_odd = (modes != _POSITION_MODE) | (phases & _MULTI_TURN_BIT != 0)
        if (is_live := is_odd & self.is_holding()).any():
            raise SafetyStop(
                f"{SO101.servos[is_live.argmax()]} is powered in another mode than LeRobot's; "
                "support the arm, switch its power off and on, and try again"
            )
        for joint, phase in zip(SO101.servos, phases.tolist(), strict=True):
            settings = {"Operating_Mode": _POSITION_MODE, "Phase": phase & ~_MULTI_TURN_BIT}
            settings |= _SETTINGS | (_GRIPPER_SETTINGS if joint == SO101.servos[-1] else {})
            for register, value in settings.items():
                self._set(joint, register, value)

    def engage(self, targets: np.ndarray) -> None:
        """Switch the torque on, once every servo has those targets."""
        for _ in range(_TRIES):
            self.send(targets)  # no servo answers that, so it may be lost
            if np.abs(self._radians("Goal_Position") - targets).max() < 0.01:
                break
        else:
            raise SafetyStop("the servos do not take their targets")
        for joint in SO101.servos:
            self._set(joint, "Torque_Enable", 1)

    def send(self, targets: np.ndarray) -> None:
        values = self.calibration.from_radians(targets).tolist()
        with _on_the_bus():
            self.bus.sync_write("Goal_Position", dict(zip(SO101.servos, values, strict=True)))

    def check_alarms(self, but: Collection[str] = ()) -> None:
        """Raise SafetyStop for a servo that has an alarm, or is nearly too hot."""
        for joint, status in zip(SO101.servos, self._read("Status"), strict=True):
            if found := [x for bit, x in _ALARMS.items() if status & bit and x not in but]:
                raise SafetyStop(f"the servo of {joint} reports {' and '.join(found)}")
        if self._read("Present_Temperature").max() >= _HOT_C:
            again = self._read("Present_Temperature")
            if again.max() >= _HOT_C:
                joint = SO101.servos[again.argmax()]
                raise SafetyStop(f"the servo of {joint} is at {again.max()} °C; let it cool")

    def _read(self, register: str, normalize: bool = False) -> np.ndarray:
        with _on_the_bus():
            values = self.bus.sync_read(register, normalize=normalize, num_retry=_TRIES - 1)
        return np.array([values[joint] for joint in SO101.servos])

    def _radians(self, register: str) -> np.ndarray:
        return self.calibration.to_radians(self._read(register, normalize=True))

    def _set(self, joint: str, register: str, value: int) -> None:
        options: dict[str, Any] = {"normalize": False, "num_retry": _TRIES - 1}
        with _on_the_bus():
            for _ in range(_TRIES):
                if (found := self.bus.read(register, joint, **options)) == value:
                    return
                self.bus.write(register, joint, value, **options)
        raise SafetyStop(f"the servo of {joint} keeps {register} at {found}, and not {value}")


def degrees_by_joint(radians: np.ndarray) -> dict[str, float]:
    return dict(zip(SO101.servos, np.degrees(radians).round(1).tolist(), strict=True))


def _retried(call: Callable[[], T]) -> T:
    for _ in range(_TRIES - 1):
        with contextlib.suppress(OSError, RuntimeError):
            return call()
    return call()


@contextlib.contextmanager
def _on_the_bus() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise SafetyStop(f"lost the servo bus: {error}") from error
