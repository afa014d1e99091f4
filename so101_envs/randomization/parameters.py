"""The physical values that can differ between worlds: a row of float64 for each world."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from so101_envs._support.messages import matching
from so101_envs.objects.kinds import KINDS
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
CHOICE = "object_choice"  # the index of its option. Only a scene with a OneOf has these columns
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
_OFFSET = "offset_rad"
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
        offsets_rad: Sequence[float] | float = 0.0,
    ) -> None:
        self._shapes, self._servo, self._control_hz = shapes, servo, control_hz
        self._items: dict[str, Sequence[str]] = dict.fromkeys(_OF_OBJECTS, tuple(shapes))
        self.has_choices = any(shape.options for shape in shapes.values())
        # The choices come first, since what is drawn for an object depends on them.
        self._nominal: dict[str, Any] = {CHOICE: np.zeros(len(shapes))} if self.has_choices else {}
        for name in _OF_OBJECTS:
            self._nominal[name] = np.array([_own_values(shape)[name] for shape in shapes.values()])
        for name, (source, nominal) in _OF_ARM.items():
            per_joint = issubclass(source.kind, physical.OnJoints)
            self._items[name] = servos if per_joint else ("",)
            self._nominal[name] = np.full(len(servos) if per_joint else (), nominal)
        self._nominal[_OFFSET] = self._nominal[_OFFSET] + offsets_rad
        for name, figure in _OF_SERVO.items() if servo else ():
            self._items[name], self._nominal[name] = ("",), np.array(getattr(servo, figure))
        self.dtype = np.dtype([(name, np.float64, x.shape) for name, x in self._nominal.items()])

    @classmethod
    def of_scene(cls, scene: Scene) -> "Parameters":
        offsets_rad = scene.desk.zero_offsets_rad
        return cls(scene.shapes, scene.robot.servos, scene.servo, scene.control_hz, offsets_rad)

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

    def choices(self, rows: np.ndarray) -> np.ndarray:
        """(worlds, objects): the index of each object's option in those records."""
        return (rows[CHOICE] if self.has_choices else np.zeros_like(rows[SIZE])).astype(int)

    def as_chosen(self, choices: np.ndarray) -> np.ndarray:
        """Make the records of worlds that have those options, and no other randomization."""
        rows = self.nominal(len(choices))
        for index, slot in enumerate(self._shapes.values()) if self.has_choices else ():
            rows[CHOICE][:, index] = chosen = choices[:, index]
            for name in _OF_OBJECTS:
                rows[name][:, index] = np.take([_own_values(s)[name] for s in slot.choices], chosen)
        return rows

    def scales(self, rows: np.ndarray) -> np.ndarray:
        """(worlds, objects): each object's size in those records, over its own."""
        return rows[SIZE] / self.as_chosen(self.choices(rows))[SIZE]

    def plan_draws(self, randomization: Randomization) -> tuple[np.ndarray, np.ndarray]:
        """Make the `Draw`s. Raises ValueError for a name that nothing has.

        Also gives each column's first draw, and the column whose value is added to that, or -1.
        """
        components = labelled(randomization, physical=True)
        columns: list[tuple[int, list[Any]]] = []
        for item, slot in self._shapes.items() if self.has_choices else ():
            span = (0, len(slot.choices) - 1)
            columns.append((-1, [rng.describe(f"{CHOICE}/{item}", span, True, "episode")]))
        for name, items in self._items.items():
            for index, item in enumerate(items):
                if name in _OF_OBJECTS:
                    slot = self._shapes[item]
                    draws = [self._object_draw(name, item, s, components) for s in slot.choices]
                    columns.append((self.column(CHOICE) + index if slot.options else -1, draws))
                else:
                    columns.append((-1, [self._arm_draw(name, index, components)]))
        firsts = np.cumsum([0, *(len(draws) for _, draws in columns[:-1])])
        rows = np.array([draw for _, draws in columns for draw in draws], rng.Draw.numpy_dtype())
        return rows, np.column_stack([firsts, [chooser for chooser, _ in columns]])

    def _arm_draw(self, name: str, index: int, components: Mapping[str, Any]) -> tuple[float, ...]:
        items, own = self._items[name], float(np.ravel(self._nominal[name])[index])
        span, every = (own, own), "episode"
        for label, component in components.items():
            if name in _OF_SERVO and isinstance(component, physical.ServoParameters):
                span, every = _servo_span(component, _OF_SERVO[name], own), component.every
            if name in _OF_ARM and isinstance(component, (source := _OF_ARM[name][0]).kind):
                joints = getattr(component, "joints", "*")
                if items[index] in matching(f"name in {label}.joints:", joints, items):
                    span = getattr(component, source.field) or self._steps_in(label, component)
                    every = component.every
                    if name == _OFFSET:
                        span = tuple(np.add(span, own).clip(*source.limits).tolist())
        whole = name in _OF_ARM and _OF_ARM[name][0].whole
        return rng.describe(f"{name}/{items[index]}", span, whole, every)

    def _object_draw(
        self, name: str, item: str, shape: Shape, components: Mapping[str, Any]
    ) -> tuple[float, ...]:
        own, (factor, absolute) = _own_values(shape)[name], _OF_OBJECTS[name]
        span, every = (own, own), "episode"
        for label, component in components.items():
            if isinstance(component, factor.kind) and shape in self._chosen(label, component)[item]:
                every, (low, high) = component.every, _object_limits(name, shape)
                if (span := getattr(component, absolute.field)) is None:
                    span = tuple(own * end for end in getattr(component, factor.field))
                elif span[0] < low or span[1] > high:
                    raise ValueError(
                        f"{label}.{absolute.field} must be from {low:g} to {high:g} for {item!r}"
                    )
        is_stepped = name == SIZE and shape.has_hulls and span != (own, own)
        return rng.describe(f"{name}/{item}", span, False, every, _MESH_STEP * own * is_stepped)

    def _steps_in(self, label: str, delay: Any) -> Span:
        low, high = (int(end * self._control_hz + 1e-9) for end in delay.delay_s)
        if high > physical.MAX_DELAY_STEPS:
            raise ValueError(
                f"{label}.delay_s is up to {high} control steps at {self._control_hz} Hz, and "
                f"the most is {physical.MAX_DELAY_STEPS}"
            )
        return low, high

    def _chosen(self, label: str, component: Any) -> dict[str, list[Shape]]:
        """Give those of each object's choices that a component acts on."""
        solid = [name for name, shape in self._shapes.items() if not shape.object.marker]
        chosen: dict[str, list[Shape]] = {name: [] for name in self._shapes}
        if not solid and component.objects == component.kinds == ("*",):
            return chosen
        kinds = matching(f"kind in {label}.kinds:", component.kinds, [*KINDS, "cube"])
        for name in matching(f"name in {label}.objects:", component.objects, solid):
            chosen[name] = [
                shape
                for shape in self._shapes[name].choices
                if shape.object.kind in kinds
                or ("cube" in kinds and getattr(shape.object, "is_cube", False))
            ]
        if not any(chosen.values()):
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
            raise ValueError(
                "state.physics must keep the fields that get_state gave it, for these objects"
            )
        for name in rows.dtype.names or ():
            whole[name] = rows[name]
        return whole

    def changed(self, rows: np.ndarray) -> list[str]:
        """List the parameters that a physical component must have set in those records."""
        nominal = self.as_chosen(self.choices(rows))
        names = self.dtype.names or ()
        return [name for name in names if not np.allclose(rows[name], nominal[name], 1e-9, 0)]

    def check(self, rows: np.ndarray) -> None:
        """Raise ValueError for a value that could not be drawn."""
        for index, slot in enumerate(self._shapes.values()) if self.has_choices else ():
            _check_within(CHOICE, rows[CHOICE][:, index], (0, len(slot.choices) - 1), whole=True)
        choices, scales = self.choices(rows), self.scales(rows)
        for index, (item, slot) in enumerate(self._shapes.items()):
            for option in np.unique(choices[:, index]):
                shape, chosen = slot.choices[option], choices[:, index] == option
                for name in _OF_OBJECTS:
                    _check_within(name, rows[name][chosen, index], _object_limits(name, shape))
                off_grid = np.abs(scales[chosen, index, None] - MESH_SCALES).min(1) > 1e-6
                if shape.has_hulls and off_grid.any():
                    raise ValueError(
                        f"state.physics[{SIZE!r}] scales the mesh {item!r} by "
                        f"{scales[chosen, index][off_grid][0]:g}, and a mesh scales in steps of "
                        f"{_MESH_STEP:.3f}"
                    )
        for name, (source, _) in _OF_ARM.items():
            _check_within(name, rows[name], source.limits, source.whole)
        for name, figure in _OF_SERVO.items() if self._servo else ():
            _check_within(name, rows[name], servo_models.LIMITS[figure])


def _check_within(name: str, values: np.ndarray, limits: Span, whole: bool = False) -> None:
    low, high = limits
    sound = (values >= low - 1e-9) & (values <= high + 1e-9)
    sound &= (values == np.round(values)) | (not whole)
    if not sound.all():
        raise ValueError(
            f"state.physics[{name!r}] must be {'whole, ' if whole else ''}"
            f"from {low:g} to {high:g}, not {values[~sound][0]:g}"
        )


def _object_limits(name: str, shape: Shape) -> Span:
    factor, absolute = _OF_OBJECTS[name]
    ends = [limit * _own_values(shape)[name] for limit in factor.limits]
    if name != SIZE or not shape.has_hulls:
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
