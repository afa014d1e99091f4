"""The physical values that can differ between worlds: a row of float64 for each world."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from so101_envs._support.messages import matching
from so101_envs.objects import KINDS, Mesh
from so101_envs.randomization import physical, rng
from so101_envs.randomization.collection import Randomization, labelled
from so101_envs.robots import servos as servo_models
from so101_envs.scene.build import Scene
from so101_envs.scene.engine import MESH_SCALES
from so101_envs.scene.shapes import Shape
from so101_envs.scene.timing import CONTROL_HZ

Span = tuple[float, float]


@dataclass(frozen=True)
class Range:
    """The field of a component from which a parameter is drawn."""

    kind: type[physical.Physical]
    field: str

    @property
    def _declaration(self) -> Any:
        return next(f for f in dataclasses.fields(self.kind) if f.name == self.field)

    @property
    def limits(self) -> Span:
        return self._declaration.metadata["limits"]

    @property
    def whole(self) -> bool:
        return self._declaration.metadata["whole"]


# Each object's longest side, mass and friction: from a factor, or from a value.
SIZE, MASS, FRICTION = "object_size_m", "object_mass_kg", "object_friction"
_OF_OBJECTS = {
    SIZE: (Range(physical.ObjectSize, "scale"), Range(physical.ObjectSize, "size_m")),
    MASS: (Range(physical.ObjectMass, "scale"), Range(physical.ObjectMass, "mass_kg")),
    FRICTION: (Range(physical.ObjectFriction, "scale"), Range(physical.ObjectFriction, "friction")),
}
# The arm's parameters, each with its value when there is no randomization.
_OF_ARM = {
    "payload_kg": (Range(physical.Payload, "mass_kg"), 0.0),
    "delay_steps": (Range(physical.ActionDelay, "steps"), 0.0),
    "encoder_step_rad": (Range(physical.Encoder, "step_rad"), 0.0),
    "encoder_noise_rad": (Range(physical.Encoder, "noise_rad"), 0.0),
    "offset_rad": (Range(physical.CalibrationOffset, "offset_rad"), 0.0),
    "gain_scale": (Range(physical.ServoGain, "scale"), 1.0),
    "damping_scale": (Range(physical.Damping, "scale"), 1.0),
    "joint_friction_scale": (Range(physical.JointFriction, "scale"), 1.0),
}
# A real servo's figures come last, in the order of `ServoModel`.
_OF_SERVO = {f"servo_{figure}": figure for figure in servo_models.LIMITS}
FIRST_SERVO_FIGURE = next(iter(_OF_SERVO))
_MESH_STEP = float(MESH_SCALES[1] - MESH_SCALES[0])


def _own_values(shape: Shape) -> dict[str, float]:
    return {SIZE: float(shape.size_m.max()), MASS: shape.mass_kg, FRICTION: shape.friction}


class Parameters:
    """The columns of that row, for some objects and servos.

    Attributes:
        dtype: One row, as the structured type that `State.physics` has.
    """

    def __init__(
        self,
        shapes: Mapping[str, Shape],
        servos: Sequence[str],
        servo: servo_models.ServoModel | None = None,
        control_hz: float = CONTROL_HZ,
    ) -> None:
        self._shapes, self._servo, self._control_hz = shapes, servo, control_hz
        self._items: dict[str, Sequence[str]] = dict.fromkeys(_OF_OBJECTS, tuple(shapes))
        self._nominal: dict[str, Any] = {
            name: np.array([_own_values(shape)[name] for shape in shapes.values()])
            for name in _OF_OBJECTS
        }
        for name, (source, nominal) in _OF_ARM.items():
            per_joint = issubclass(source.kind, physical.OnJoints)
            self._items[name] = servos if per_joint else ("",)
            self._nominal[name] = np.full(len(servos) if per_joint else (), nominal)
        for name, figure in _OF_SERVO.items() if servo else ():
            self._items[name], self._nominal[name] = ("",), np.array(getattr(servo, figure))
        self.dtype = np.dtype([(name, np.float64, x.shape) for name, x in self._nominal.items()])

    @classmethod
    def of_scene(cls, scene: Scene) -> "Parameters":
        return cls(scene.shapes, scene.robot.servos, scene.servo, scene.control_hz)

    def column(self, name: str) -> int:
        """Where in the row a parameter begins."""
        fields: Any = self.dtype.fields
        return int(fields[name][1]) // 8

    def nominal(self, worlds: int) -> np.ndarray:
        """Make the records of worlds with no randomization."""
        rows = np.zeros(worlds, dtype=self.dtype)
        for name, values in self._nominal.items():
            rows[name] = values
        return rows

    def as_records(self, matrix: np.ndarray) -> np.ndarray:
        return np.array(matrix, order="C").view(self.dtype)[:, 0]

    def scales(self, rows: np.ndarray) -> np.ndarray:
        """(worlds, objects): each object's size in those records, over its own."""
        return rows[SIZE] / self._nominal[SIZE]

    def plan_draws(self, randomization: Randomization) -> np.ndarray:
        """Make a `Draw` for each column. Raises ValueError for a name that nothing has."""
        components, rows = labelled(randomization, physical=True), []
        for name, items in self._items.items():
            own = dict(zip(items, np.ravel(self._nominal[name]).tolist(), strict=True))
            spans = {item: ((value, value), "episode") for item, value in own.items()}
            for label, component in components.items():
                for item, span in self._spans(name, label, component, own).items():
                    spans[item] = (span, component.every)
            whole = name in _OF_ARM and _OF_ARM[name][0].whole
            for item, (span, every) in spans.items():
                stepped = name == SIZE and isinstance(self._shapes[item].object, Mesh)
                step = _MESH_STEP * own[item] if stepped else 0.0
                rows.append(rng.describe(f"{name}/{item}", span, whole, every, step))
        return np.array(rows, dtype=rng.Draw.numpy_dtype())

    def _spans(
        self, name: str, label: str, component: Any, own: dict[str, float]
    ) -> dict[str, Span]:
        """The range that one component gives to each item of one parameter."""
        if name in _OF_SERVO:
            is_drawn = isinstance(component, physical.ServoParameters)
            return {"": _servo_span(component, _OF_SERVO[name], own[""])} if is_drawn else {}
        if name in _OF_ARM:
            source = _OF_ARM[name][0]
            if not isinstance(component, source.kind):
                return {}
            chosen = matching(f"name in {label}.joints:", getattr(component, "joints", "*"), own)
            if isinstance(component, physical.ActionDelay) and component.steps is None:
                return {"": self._steps_in(label, component.delay_s)}
            return dict.fromkeys(chosen, getattr(component, source.field))
        factor, absolute = _OF_OBJECTS[name]
        if not isinstance(component, factor.kind):
            return {}
        chosen = self._chosen_objects(label, component)
        if (span := getattr(component, absolute.field)) is None:
            low, high = getattr(component, factor.field)
            return {item: (low * own[item], high * own[item]) for item in chosen}
        for item in chosen:
            low, high = self._limits(name, item)
            if span[0] < low or span[1] > high:
                raise ValueError(f"{label}.{absolute.field} is {low:g} to {high:g} for {item!r}")
        return dict.fromkeys(chosen, span)

    def _steps_in(self, label: str, delay_s: Span) -> Span:
        low, high = (int(end * self._control_hz + 1e-9) for end in delay_s)
        if high > physical.MAX_DELAY_STEPS:
            raise ValueError(
                f"{label}.delay_s is up to {high} control steps at {self._control_hz} Hz, and "
                f"the most is {physical.MAX_DELAY_STEPS}"
            )
        return low, high

    def _chosen_objects(self, label: str, component: Any) -> set[str]:
        solid = {name: s.object for name, s in self._shapes.items() if not s.object.marker}
        if not solid and component.objects == component.kinds == ("*",):
            return set()
        kinds = matching(f"kind in {label}.kinds:", component.kinds, [*KINDS, "cube"])
        chosen = {
            name
            for name in matching(f"name in {label}.objects:", component.objects, solid)
            if type(solid[name]).__name__.lower() in kinds
            or ("cube" in kinds and getattr(solid[name], "is_cube", False))
        }
        if not chosen:
            raise ValueError(
                f"{label} is for a {' or a '.join(sorted(kinds))}, and there is none among "
                f"{', '.join(solid)}"
            )
        return chosen

    def conform(self, rows: np.ndarray) -> np.ndarray:
        """Give a `State`'s records this table's fields. Where they name no servo, it is ours."""
        if self._servo is None and FIRST_SERVO_FIGURE in (rows.dtype.names or ()):
            raise ValueError(
                "the state has sampled servo parameters, and this environment's servo is "
                "'ideal'; make it with servo='sts3215'"
            )
        whole = self.nominal(len(rows))
        if rows.dtype not in (self.dtype, without_servo(whole).dtype):
            raise ValueError("state.physics must keep the fields that get_state gave it")
        for name in rows.dtype.names or ():
            whole[name] = rows[name]
        return whole

    def changed(self, rows: np.ndarray) -> list[str]:
        """List the parameters that are not at their nominal values in those records."""
        nominal = self.nominal(1)
        return [name for name in self.dtype.names or () if (rows[name] != nominal[name]).any()]

    def check(self, rows: np.ndarray) -> None:
        """Raise ValueError for a value that no component could draw."""
        for name, items in self._items.items():
            whole = name in _OF_ARM and _OF_ARM[name][0].whole
            for item, values in zip(
                items, rows[name].reshape(len(rows), len(items)).T, strict=True
            ):
                low, high = self._limits(name, item)
                sound = (values >= low - 1e-9) & (values <= high + 1e-9)
                sound &= (values == np.round(values)) | (not whole)
                if not sound.all():
                    raise ValueError(
                        f"state.physics[{name!r}] must be {'whole, ' if whole else ''}"
                        f"from {low:g} to {high:g}, not {values[~sound][0]:g}"
                    )
        for (item, shape), scales in zip(self._shapes.items(), self.scales(rows).T, strict=True):
            off_grid = np.abs(scales[:, None] - MESH_SCALES).min(1) > 1e-6
            if isinstance(shape.object, Mesh) and off_grid.any():
                raise ValueError(
                    f"state.physics[{SIZE!r}] scales the mesh {item!r} by "
                    f"{scales[off_grid][0]:g}, and a mesh scales in steps of {_MESH_STEP:.3f}"
                )

    def _limits(self, name: str, item: str) -> Span:
        if name in _OF_SERVO:
            return servo_models.LIMITS[_OF_SERVO[name]]
        if name in _OF_ARM:
            return _OF_ARM[name][0].limits
        factor, absolute = _OF_OBJECTS[name]
        ends = [limit * _own_values(self._shapes[item])[name] for limit in factor.limits]
        if name != SIZE or not isinstance(self._shapes[item].object, Mesh):
            ends += absolute.limits
        return min(ends), max(ends)


def _servo_span(component: physical.ServoParameters, figure: str, own: float) -> Span:
    others = [*servo_models.PRESETS.values(), *servo_models.REAL_ARMS]
    values = [own, *(getattr(other, figure) for other in others if component.cover == "all")]
    ends = np.array([min(values), max(values)])
    ends = ends + component.latency_s if figure == "latency_s" else ends * component.scale
    low, high = ends.clip(*servo_models.LIMITS[figure]).tolist()
    return low, high


def without_servo(rows: np.ndarray) -> np.ndarray:
    return repack_fields(rows[[name for name in rows.dtype.names or () if name not in _OF_SERVO]])


def as_matrix(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows).view(np.float64).reshape(len(rows), rows.itemsize // 8)
