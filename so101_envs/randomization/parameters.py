"""The physical values that can differ between worlds: a row of float64 for each world."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from so101_envs._support.messages import matching
from so101_envs.randomization import physical, rng
from so101_envs.randomization.collection import Randomization, labelled
from so101_envs.randomization.presets import CUBES
from so101_envs.scene.constants import CUBE_EDGE_M, CUBE_FRICTION, CUBE_MASS_KG


@dataclass(frozen=True)
class Parameter:
    """Its value without randomization, and the field of the component that draws it."""

    nominal: float
    per: str | None  # "cubes" or "joints"; None for one in a world
    kind: type[physical.Physical]
    field: str

    @property
    def rules(self) -> Any:
        return next(f.metadata for f in dataclasses.fields(self.kind) if f.name == self.field)


PARAMETERS = {
    "cube_edge_m": Parameter(CUBE_EDGE_M, "cubes", physical.CubeSize, "edge_m"),
    "cube_mass_kg": Parameter(CUBE_MASS_KG, "cubes", physical.CubeMass, "mass_kg"),
    "cube_friction": Parameter(CUBE_FRICTION, "cubes", physical.CubeFriction, "friction"),
    "payload_kg": Parameter(0.0, None, physical.Payload, "mass_kg"),
    "delay_steps": Parameter(0.0, None, physical.ActionDelay, "steps"),
    "encoder_step_rad": Parameter(0.0, None, physical.Encoder, "step_rad"),
    "encoder_noise_rad": Parameter(0.0, None, physical.Encoder, "noise_rad"),
    "offset_rad": Parameter(0.0, "joints", physical.CalibrationOffset, "offset_rad"),
    "gain_scale": Parameter(1.0, "joints", physical.ServoGain, "scale"),
    "damping_scale": Parameter(1.0, "joints", physical.Damping, "scale"),
    "joint_friction_scale": Parameter(1.0, "joints", physical.JointFriction, "scale"),
}


def record(servos: int) -> np.dtype:
    """One world's row, as a structured NumPy type."""
    shapes = {"cubes": (len(CUBES),), "joints": (servos,), None: ()}
    return np.dtype([(name, np.float64, shapes[p.per]) for name, p in PARAMETERS.items()])


def column(name: str, servos: int) -> int:
    """Where in the row the parameter begins."""
    fields: Any = record(servos).fields
    return int(fields[name][1]) // 8


# These come before the first parameter whose place depends on the number of servos.
EDGE, DELAY, ENCODER_STEP, ENCODER_NOISE, OFFSET = (
    column(name, 1)
    for name in (
        "cube_edge_m",
        "delay_steps",
        "encoder_step_rad",
        "encoder_noise_rad",
        "offset_rad",
    )
)


def nominal(servos: int, worlds: int) -> np.ndarray:
    rows = np.zeros(worlds, dtype=record(servos))
    for name, parameter in PARAMETERS.items():
        rows[name] = parameter.nominal
    return rows


def as_matrix(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows).view(np.float64).reshape(len(rows), rows.itemsize // 8)


def as_records(matrix: np.ndarray, servos: int) -> np.ndarray:
    return np.array(matrix, order="C").view(record(servos))[:, 0]


def plan_draws(randomization: Randomization, servos: tuple[str, ...]) -> np.ndarray:
    """A `Draw` for each column. Raises ValueError for a cube or a joint that does not exist."""
    components, rows = labelled(randomization, physical=True), []
    for name, parameter in PARAMETERS.items():
        items = {"cubes": CUBES, "joints": servos, None: ("",)}[parameter.per]
        spans = dict.fromkeys(items, ((parameter.nominal, parameter.nominal), "episode"))
        for label, component in components.items():
            if isinstance(component, parameter.kind):
                patterns = getattr(component, parameter.per) if parameter.per else ("*",)
                for item in matching(f"name in {label}.{parameter.per}:", patterns, items):
                    spans[item] = (getattr(component, parameter.field), component.every)
        whole = parameter.rules["whole"]
        rows += [rng.describe(f"{name}/{i}", s, whole, every) for i, (s, every) in spans.items()]
    return np.array(rows, dtype=rng.Draw.numpy_dtype())


def changed_parameters(rows: np.ndarray) -> list[str]:
    """The names of those that are not at their nominal values."""
    return [name for name, each in PARAMETERS.items() if (rows[name] != each.nominal).any()]


def check_limits(rows: np.ndarray) -> None:
    """Raise ValueError for a value that no component could draw."""
    for name, parameter in PARAMETERS.items():
        values, (low, high) = rows[name], parameter.rules["limits"]
        sound = (values >= low) & (values <= high)
        if parameter.rules["whole"]:
            sound &= values == np.round(values)
        if not sound.all():
            raise ValueError(
                f"state.physics[{name!r}] must be {'whole, ' if parameter.rules['whole'] else ''}"
                f"from {low:g} to {high:g}, not {values[~sound][0]:g}"
            )


@wp.func
def cube_edges(physics: wp.array[wp.float64]) -> wp.vec2:
    """Red's and blue's."""
    return wp.vec2(float(physics[EDGE]), float(physics[EDGE + 1]))
