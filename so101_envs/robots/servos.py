"""The figures of a real servo: two presets, and the file that `so101-envs identify` writes.

docs/servos.md has the equations. They are those of Rhoban's BAM, with the firmware's acceleration
limit added.
"""

import dataclasses
import numbers
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from so101_envs._support import documents
from so101_envs._support.messages import one_of

VERSION = 1
IDEAL = "ideal"  # the MJCF's own actuators
MAX_DUTY = 0.97
MAX_LATENCY_S = 0.08
_DUTY_PER_RAD_AT_UNIT_GAIN, _LEROBOT_GAIN = 0.166, 16


def _figure(low: float, high: float) -> Any:
    return dataclasses.field(metadata={"limits": (low, high)})


@dataclass(frozen=True, kw_only=True)
class ServoModel:
    """A geared DC motor under P control, at its output shaft. A bad value raises ValueError.

    Attributes:
        stall_torque_nm: The motor's torque at full duty and no speed.
        no_load_speed_rad_s: The speed at which back-EMF cancels that torque.
        duty_per_rad: The P gain: duty for each radian between the setpoint and the joint.
        gripper_duty: The most duty that the gripper's servo is allowed.
        max_speed_rad_s, max_acceleration_rad_s2: How fast the setpoint follows the target.
        latency_s: From sending a target to the setpoint heading for it.
        armature_kg_m2: The rotor's inertia.
        viscous_friction_nm_s: Friction for each rad/s.
        friction_nm: Dry friction with no load.
        motor_friction, load_friction: More of it, as shares of the motor's and the load's torque.
        static_friction_nm, static_motor_friction, static_load_friction: What those three gain at
            rest.
        stribeck_speed_rad_s, stribeck_exponent: The speed at which that gain fades, and how
            sharply.
    """

    stall_torque_nm: float = _figure(0.5, 20.0)
    no_load_speed_rad_s: float = _figure(1.0, 30.0)
    duty_per_rad: float = _figure(0.3, 15.0)
    gripper_duty: float = _figure(0.05, MAX_DUTY)
    max_speed_rad_s: float = _figure(0.5, 30.0)
    max_acceleration_rad_s2: float = _figure(2.0, 2000.0)
    latency_s: float = _figure(0.0, MAX_LATENCY_S)
    armature_kg_m2: float = _figure(0.004, 0.2)
    viscous_friction_nm_s: float = _figure(0.0, 2.0)
    friction_nm: float = _figure(0.001, 1.0)
    motor_friction: float = _figure(0.0, 0.5)
    load_friction: float = _figure(0.0, 0.45)
    static_friction_nm: float = _figure(0.0, 1.0)
    static_motor_friction: float = _figure(0.0, 0.5)
    static_load_friction: float = _figure(0.0, 0.45)
    stribeck_speed_rad_s: float = _figure(0.01, 2.0)
    stribeck_exponent: float = _figure(1.0, 15.0)

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            is_number = isinstance(value, numbers.Real | float) and not isinstance(value, bool)
            if not is_number or not low <= value <= high:
                raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
            object.__setattr__(self, name, float(value))

    @property
    def stiffness_nm_rad(self) -> float:
        return self.stall_torque_nm * self.duty_per_rad

    @property
    def damping_nm_s(self) -> float:
        """Back-EMF and viscous friction together."""
        return self.stall_torque_nm / self.no_load_speed_rad_s + self.viscous_friction_nm_s

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write TOML, atomically."""
        documents.save(path, dataclasses.asdict(self), VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ServoModel":
        """Read TOML that has every figure, or a `preset` and the figures that differ from it."""
        with documents.loading("servo", path):
            return _from_entries(documents.parse(documents.read_text(path), VERSION)[1])


LIMITS = {field.name: field.metadata["limits"] for field in dataclasses.fields(ServoModel)}


def _sts3215(volts: float, kt: float, ohms: float, ratio: float, **figures: float) -> ServoModel:
    """Convert a fit in BAM's terms, and add what LeRobot writes into the servo's registers."""
    return ServoModel(
        stall_torque_nm=kt * volts / ohms,
        no_load_speed_rad_s=volts / kt,
        duty_per_rad=_DUTY_PER_RAD_AT_UNIT_GAIN * ratio * _LEROBOT_GAIN,
        gripper_duty=0.5,
        max_acceleration_rad_s2=45.0,
        latency_s=0.005,
        **figures,
    )


PRESETS = {
    # Rhoban/bam at 31e5b97, feetech_sts3215_7_4V/m6, less its two small quadratic terms.
    "sts3215": _sts3215(
        volts=7.4,
        kt=1.275,
        ohms=2.753,
        ratio=1.162,
        max_speed_rad_s=5.10,
        armature_kg_m2=0.0216,
        viscous_friction_nm_s=0.0282,
        friction_nm=0.0533,
        motor_friction=0.0449,
        load_friction=0.2436,
        static_friction_nm=0.0,
        static_motor_friction=0.0,
        static_load_friction=0.1423,
        stribeck_speed_rad_s=0.371,
        stribeck_exponent=9.93,
    ),
    # chrisking1981/so101-bam-pendulum at 1a0e7b3, STS3215-12V/m5.
    "sts3215_12v": _sts3215(
        volts=12.0,
        kt=2.204,
        ohms=4.135,
        ratio=1.046,
        max_speed_rad_s=4.97,
        armature_kg_m2=0.0243,
        viscous_friction_nm_s=0.0759,
        friction_nm=0.0541,
        motor_friction=0.0048,
        load_friction=0.2028,
        static_friction_nm=0.0361,
        static_motor_friction=0.1809,
        static_load_friction=0.3649,
        stribeck_speed_rad_s=0.100,
        stribeck_exponent=8.30,
    ),
}
# What `identify` finds for the two real arms of docs/servos.md, where it lies beyond the presets.
REAL_ARMS = (
    dataclasses.replace(PRESETS["sts3215_12v"], stall_torque_nm=8.0, armature_kg_m2=0.0096),
    dataclasses.replace(
        PRESETS["sts3215"],
        stall_torque_nm=2.9,
        duty_per_rad=2.6,
        max_acceleration_rad_s2=62.0,
        friction_nm=0.089,
        load_friction=0.36,
    ),
)

ServoChoice = str | os.PathLike[str] | ServoModel | dict[str, Any]


def _from_entries(entries: dict[str, Any]) -> ServoModel:
    for key in entries:
        one_of("key", key, ("preset", *LIMITS))
    entries = dict(entries)
    if "preset" in entries:
        one_of("preset", entries["preset"], PRESETS)
        entries = dataclasses.asdict(PRESETS[entries.pop("preset")]) | entries
    if missing := [name for name in LIMITS if name not in entries]:
        raise ValueError(f'it lacks {", ".join(missing)}; add them, or preset = "sts3215"')
    return ServoModel(**entries)


def servo_named(servo: ServoChoice) -> ServoModel | None:
    """Resolve what `servo=` takes. None stands for "ideal"."""
    if isinstance(servo, ServoModel):
        return servo
    if isinstance(servo, dict):
        return _from_entries(servo)
    if not isinstance(servo, str | os.PathLike):
        raise ValueError(f"servo must be a name or the path of a TOML file, not {servo!r}")
    if servo in (IDEAL, *PRESETS) or not (Path(servo).suffix or os.path.isfile(servo)):
        one_of("servo", str(servo), (IDEAL, *PRESETS, "or the path of a TOML file"))
        return PRESETS.get(str(servo))
    return ServoModel.load(Path(servo).expanduser())
