"""How each world's parameters become the fields of its MuJoCo model, on either back end.

Every number that changes is its nominal value times powers of a cube's mass, edge and so on. So
neither back end needs `set_const`, which has no world mask.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs.randomization import parameters
from so101_envs.robots.profiles import Robot

wp.set_module_options({"enable_backward": False})


@wp.struct
class Edit:
    """field[index] = base + factor * first ** powers[0] * second ** powers[1]"""

    index: int
    columns: wp.vec2i
    powers: wp.vec2i
    base: wp.float64
    factor: wp.float64


@wp.func
def _power(value: wp.float64, exponent: int) -> wp.float64:
    result = wp.float64(1.0)
    for _ in range(wp.abs(exponent)):
        result *= value
    return wp.where(exponent < 0, wp.float64(1.0) / result, result)


@wp.kernel
def apply_edits(
    edits: wp.array[Edit], physics: wp.array2d[wp.float64], field: wp.array2d[Any]
) -> None:
    world, i = wp.tid()
    edit = edits[i]
    term = edit.factor
    for k in range(2):
        term *= _power(physics[world, edit.columns[k]], edit.powers[k])
    field[world, edit.index] = field.dtype(edit.base + term)


for _scalar in (wp.float32, wp.float64):
    wp.overload(apply_edits, {"field": wp.array2d[_scalar]})


class _Planner:
    def __init__(self, model: mujoco.MjModel, servos: int) -> None:
        self.model, self._servos = model, servos
        self._nominal = parameters.as_matrix(parameters.nominal(servos, 1))[0]
        self.edits: dict[str, list[tuple[Any, ...]]] = defaultdict(list)

    def column(self, name: str, item: int = 0) -> int:
        return parameters.column(name, self._servos) + item

    def _entries(self, field: str, where: Any) -> list[tuple[int, float]]:
        values = getattr(self.model, field)
        indices = np.arange(values.size).reshape(values.shape)[where]
        return [(index, values.flat[index]) for index in np.ravel(indices)]

    def scale(self, field: str, where: Any, *terms: tuple[int, int]) -> None:
        """Multiply by (parameter / its nominal value) ** power, for each (column, power)."""
        columns, powers = zip(*[*terms, (0, 0)][:2], strict=True)
        divisor = np.prod(self._nominal[list(columns)] ** powers)
        for index, value in self._entries(field, where):
            self.edits[field].append((index, columns, powers, 0.0, value / divisor))

    def add(self, field: str, where: Any, column: int) -> None:
        for index, value in self._entries(field, where):
            self.edits[field].append((index, (column, 0), (1, 0), value, 1.0))


def _plan_cube(plan: _Planner, which: int, name: str) -> None:
    model = plan.model
    mass, edge = plan.column("cube_mass_kg", which), plan.column("cube_edge_m", which)
    body, geom, dof = model.body(name).id, model.geom(name).id, model.joint(name).dofadr[0]
    slides, turns = slice(dof, dof + 3), slice(dof + 3, dof + 6)
    for field, where in (("body_mass", body), ("body_subtreemass", body), ("dof_M0", slides)):
        plan.scale(field, where, (mass, 1))
    for field, where in (("body_inertia", body), ("dof_M0", turns)):
        plan.scale(field, where, (mass, 1), (edge, 2))
    for field, where in (("body_invweight0", (body, 0)), ("dof_invweight0", slides)):
        plan.scale(field, where, (mass, -1))
    for field, where in (("body_invweight0", (body, 1)), ("dof_invweight0", turns)):
        plan.scale(field, where, (mass, -1), (edge, -2))
    for field in ("geom_size", "geom_aabb", "geom_rbound"):
        plan.scale(field, geom, (edge, 1))
    if model.body_bvhadr[body] >= 0:
        plan.scale("bvh_aabb", model.body_bvhadr[body], (edge, 1))
    plan.scale("geom_friction", (geom, 0), (plan.column("cube_friction", which), 1))


def _plan_arm(plan: _Planner, robot: Robot) -> None:
    model = plan.model
    for i, name in enumerate(robot.servos):
        actuator, dof = model.actuator(name).id, model.joint(name).dofadr[0]
        gain = (plan.column("gain_scale", i), 1)
        plan.scale("actuator_gainprm", (actuator, 0), gain)
        plan.scale("actuator_biasprm", (actuator, 1), gain)
        plan.scale("dof_damping", dof, (plan.column("damping_scale", i), 1))
        plan.scale("dof_frictionloss", dof, (plan.column("joint_friction_scale", i), 1))
    body, payload = model.body(robot.gripper.body).id, plan.column("payload_kg")
    plan.add("body_mass", body, payload)
    while body > 0:
        plan.add("body_subtreemass", body, payload)
        body = model.body_parentid[body]
    # Where a finger's priority is not below the cubes', its own friction can decide the grasp.
    fingers = np.isin(model.geom_bodyid, [model.body(name).id for name, _ in robot.gripper.pads])
    deciding = np.flatnonzero(fingers & (model.geom_priority >= 0) & (model.geom_contype != 0))
    plan.scale("geom_friction", (deciding, 0), (plan.column("cube_friction"), 1))


def plan_edits(model: mujoco.MjModel, robot: Robot) -> dict[str, np.ndarray]:
    """The `Edit`s of each field of the model."""
    plan = _Planner(model, len(robot.servos))
    for which, name in enumerate(parameters.CUBES):
        _plan_cube(plan, which, name)
    _plan_arm(plan, robot)
    return {field: np.array(rows, Edit.numpy_dtype()) for field, rows in plan.edits.items()}


class Variation:
    """Writes `physics` into an engine's fields. All have a row for each world."""

    def __init__(
        self, edits: dict[str, np.ndarray], fields: dict[str, wp.array], physics: wp.array
    ) -> None:
        self._physics = physics
        self._work = [
            (wp.array(edits[name], dtype=Edit, device=physics.device), field)
            for name, field in fields.items()
        ]

    @classmethod
    def on_host(
        cls,
        field: Callable[[str], np.ndarray],
        model: mujoco.MjModel,
        robot: Robot,
        physics: wp.array,
    ) -> "Variation":
        """Into the NumPy arrays that `field` gives by name."""
        edits = plan_edits(model, robot)
        rows = {name: field(name).reshape(len(physics), -1) for name in edits}
        fields = {name: wp.array(row, copy=False, device="cpu") for name, row in rows.items()}
        return cls(edits, fields, physics)

    def apply(self) -> None:
        physics = self._physics
        for edits, field in self._work:
            shape = (len(physics), len(edits))
            wp.launch(apply_edits, shape, [edits, physics, field], device=physics.device)
