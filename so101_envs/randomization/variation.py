"""How each world's parameters become the fields of its MuJoCo model, on either back end.

Every number that changes is its nominal value times powers of an object's mass, size and so on. So
neither back end needs `set_const`, which has no world mask.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np
import warp as wp

from so101_envs.randomization import parameters
from so101_envs.randomization.parameters import CHOICE, FRICTION, MASS, SIZE, Parameters
from so101_envs.scene.build import Scene
from so101_envs.scene.contacts import FIRST_PAD
from so101_envs.scene.engine import MESH_SCALES, scaled_hull_name
from so101_envs.scene.options import Option, colliders_of, options_of

wp.set_module_options({"enable_backward": False})


@wp.struct
class Edit:
    """field[index] = base + factor * first ** powers[0] * second ** powers[1] + the fractions

    Each of the three fractions is residue * first / (1 + pole * first). An entry that depends on a
    `OneOf` has an edit for each option in turn, and the column `choice` says which applies.
    """

    index: int
    choice: int  # or -1
    option: int
    columns: wp.vec2i
    powers: wp.vec2i
    base: wp.float64
    factor: wp.float64
    residues: wp.vec3d
    poles: wp.vec3d


@wp.func
def _power(value: wp.float64, exponent: int) -> wp.float64:
    result = wp.float64(1.0)
    for _ in range(wp.abs(exponent)):
        result *= value
    return wp.where(exponent < 0, wp.float64(1.0) / result, result)


@wp.func
def _edited(edit: Edit, physics: wp.array[wp.float64]) -> wp.float64:
    term = edit.factor
    for k in range(2):
        term *= _power(physics[edit.columns[k]], edit.powers[k])
    first = physics[edit.columns[0]]
    for k in range(3):
        if edit.residues[k] != wp.float64(0.0):
            term += edit.residues[k] * first / (wp.float64(1.0) + edit.poles[k] * first)
    return edit.base + term


@wp.func
def _applying(edits: wp.array[Edit], first: int, physics: wp.array[wp.float64]) -> Edit:
    if edits[first].choice >= 0:
        return edits[first + int(physics[edits[first].choice])]
    return edits[first]


@wp.kernel
def _edit_numbers(
    edits: wp.array[Edit],
    firsts: wp.array[int],
    physics: wp.array2d[wp.float64],
    field: wp.array2d[Any],
) -> None:
    world, i = wp.tid()
    edit = _applying(edits, firsts[i], physics[world])
    field[world, edit.index] = field.dtype(_edited(edit, physics[world]))


for _scalar in (wp.float32, wp.float64):
    wp.overload(_edit_numbers, {"field": wp.array2d[_scalar]})


# Not a third overload: a graph on Warp's CPU device crashes if it holds two of one kernel.
@wp.kernel
def _edit_ids(
    edits: wp.array[Edit],
    firsts: wp.array[int],
    physics: wp.array2d[wp.float64],
    field: wp.array2d[int],
) -> None:
    world, i = wp.tid()
    edit = _applying(edits, firsts[i], physics[world])
    field[world, edit.index] = int(_edited(edit, physics[world]))


class _Planner:
    def __init__(self, model: mujoco.MjModel, table: Parameters) -> None:
        self.model, self._table = model, table
        self.edits: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.choose(0, None)

    def choose(self, item: int, option: Option | None) -> None:
        """Plan for worlds that have one of that object's options; or with none, for all worlds."""
        choices = self._table.choices(self._table.nominal(1))
        self._fields, self._when = {}, (-1, 0)
        if option is not None:
            choices[0, item], self._fields = option.index, option.fields
            self._when = (self.column(CHOICE, item), option.index)
        self._nominal = parameters.as_matrix(self._table.as_chosen(choices))[0]

    def column(self, name: str, item: int = 0) -> int:
        return self._table.column(name) + item

    def _entries(self, field: str, where: Any) -> list[tuple[int, float]]:
        values = self._fields[field] if field in self._fields else getattr(self.model, field)
        indices = np.arange(values.size).reshape(values.shape)[where]
        return [(index, values.flat[index]) for index in np.ravel(indices)]

    def _append(self, field: str, index: int, *terms: Any) -> None:
        self.edits[field].append((index, *self._when, *terms))

    def scale(self, field: str, where: Any, *terms: tuple[int, int]) -> None:
        """Multiply by (parameter / its nominal value) ** power, for each (column, power)."""
        columns, powers = zip(*[*terms, (0, 0), (0, 0)][:2], strict=True)
        divisor = np.prod(self._nominal[list(columns)] ** powers)
        for index, value in self._entries(field, where):
            self._append(field, index, columns, powers, 0.0, value / divisor)

    def add(self, field: str, where: Any, column: int) -> None:
        for index, value in self._entries(field, where):
            self._append(field, index, (column, 0), (1, 0), value, 1.0)

    def add_payload_to_invweights(self, body: int, column: int) -> None:
        """A point mass changes the mass matrix by rank 3, so its inverse by three fractions."""
        model, data = copy.copy(self.model), mujoco.MjData(self.model)
        mujoco.mj_forward(model, data)
        jacobian, solved = np.zeros((2, 3, model.nv))
        mujoco.mj_jacBodyCom(model, data, jacobian, None, body)
        mujoco.mj_solveM(model, data, solved, jacobian)
        poles, masses = np.linalg.eigvalsh(jacobian @ solved.T), np.geomspace(0.01, 5, 8)
        samples: dict[str, list[np.ndarray]] = {"body_invweight0": [], "dof_invweight0": []}
        for mass in masses:
            model.body_mass[body] = self.model.body_mass[body] + mass
            mujoco.mj_setConst(model, data)
            for field, changes in samples.items():
                changes.append(np.ravel(getattr(model, field) - getattr(self.model, field)))
        fractions = masses[:, None] / (1 + masses[:, None] * poles)
        for field, changes in samples.items():
            residues = np.linalg.lstsq(fractions, changes)[0].T
            for index, value in self._entries(field, ...):
                if abs(changes[-1][index]) > 1e-9 * value:
                    terms = ((column, 0), (0, 0), value, 0.0, residues[index], poles)
                    self._append(field, index, *terms)

    def choose_hull(self, geom: int, mesh: str, size: int) -> None:
        """Point a geom at a mesh; or at its copy of the size in that column, if it has copies."""
        first = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_MESH, scaled_hull_name(mesh, 0))
        base, factor, step = self.model.mesh(mesh).id + 0.5, 0.0, MESH_SCALES[1] - MESH_SCALES[0]
        if first >= 0:
            base, factor = first + 0.5 - MESH_SCALES[0] / step, 1 / (step * self._nominal[size])
        self._append("geom_dataid", geom, (size, 0), (1, 0), base, factor)


def _plan_object(
    plan: _Planner, scene: Scene, which: int, name: str, option: Option | None
) -> None:
    model, body, geoms = plan.model, plan.model.body(name).id, colliders_of(plan.model, name)
    mass, size = plan.column(MASS, which), plan.column(SIZE, which)
    plan.choose(which, option)
    for field in ("geom_size", "geom_aabb", "geom_rbound"):
        plan.scale(field, geoms, (size, 1))
    for field, where in (("geom_pos", geoms), ("body_ipos", body)):
        if option or getattr(model, field)[where].any():
            plan.scale(field, where, (size, 1))
    for field, where in (("geom_quat", geoms), ("geom_pieces", geoms), ("body_iquat", body)):
        if option and field in option.fields:
            plan.scale(field, where)
    own = [model.mesh(mesh).name for mesh in model.geom_dataid[geoms] if mesh >= 0]
    for geom, mesh in zip(geoms, option.meshes if option else own, strict=False):
        plan.choose_hull(geom, mesh, size)
    if (node := model.body_bvhadr[body]) >= 0:
        plan.scale("bvh_aabb", slice(node, node + model.body_bvhnum[body]), (size, 1))
    plan.scale("geom_friction", (geoms, 0), (plan.column(FRICTION, which), 1))
    if name not in scene.free_objects:
        return
    dof = model.joint(name).dofadr[0]
    slides, turns = slice(dof, dof + 3), slice(dof + 3, dof + 6)
    for field, where in (("body_mass", body), ("body_subtreemass", body), ("dof_M0", slides)):
        plan.scale(field, where, (mass, 1))
    for field, where in (("body_inertia", body), ("dof_M0", turns)):
        plan.scale(field, where, (mass, 1), (size, 2))
    for field, where in (("body_invweight0", (body, 0)), ("dof_invweight0", slides)):
        plan.scale(field, where, (mass, -1))
    for field, where in (("body_invweight0", (body, 1)), ("dof_invweight0", turns)):
        plan.scale(field, where, (mass, -1), (size, -2))


def _plan_arm(plan: _Planner, scene: Scene) -> None:
    model, robot = plan.model, scene.robot
    for i, name in enumerate(robot.servos) if scene.servo is None else ():  # else `Motors` does it
        actuator, dof = model.actuator(name).id, model.joint(name).dofadr[0]
        gain = (plan.column("gain_scale", i), 1)
        plan.scale("actuator_gainprm", (actuator, 0), gain)
        plan.scale("actuator_biasprm", (actuator, 1), gain)
        plan.scale("dof_damping", dof, (plan.column("damping_scale", i), 1))
        plan.scale("dof_frictionloss", dof, (plan.column("joint_friction_scale", i), 1))
    body, payload = model.body(robot.gripper.body).id, plan.column("payload_kg")
    plan.add("body_mass", body, payload)
    plan.add_payload_to_invweights(body, payload)
    while body > 0:
        plan.add("body_subtreemass", body, payload)
        body = model.body_parentid[body]
    # Where a finger's priority is not below the objects', its own friction can decide the grasp.
    fingers = np.isin(model.geom_bodyid, [model.body(name).id for name, _ in robot.gripper.pads])
    deciding = np.flatnonzero(fingers & (model.geom_priority >= 0) & (model.geom_contype != 0))
    grasped = [i for i, name in enumerate(scene.shapes) if (FIRST_PAD, name) in scene.contacts]
    if grasped:
        plan.scale("geom_friction", (deciding, 0), (plan.column(FRICTION, grasped[0]), 1))


def plan_edits(
    model: mujoco.MjModel, scene: Scene, options: Sequence[Option] | None = None
) -> dict[str, np.ndarray]:
    """List the `Edit`s of each field of the scene's engine model."""
    plan = _Planner(model, Parameters.of_scene(scene))
    _plan_arm(plan, scene)
    options = options_of(scene, model) if options is None else options
    for which, (name, shape) in enumerate(scene.shapes.items()):
        own: list[Any] = [option for option in options if option.name == name] or [None]
        for option in () if shape.object.marker else own:
            _plan_object(plan, scene, which, name, option)
    no_fractions, width = (np.zeros(3),) * 2, len(Edit.vars)
    return {
        field: np.array([(*row, *no_fractions)[:width] for row in rows], Edit.numpy_dtype())
        for field, rows in plan.edits.items()
    }


class Variation:
    """Writes `physics` into an engine's fields. All have a row for each world."""

    def __init__(
        self, edits: dict[str, np.ndarray], fields: dict[str, wp.array], physics: wp.array
    ) -> None:
        self._physics = physics
        self._work = []
        for name, field in fields.items():
            rows = edits[name][np.lexsort((edits[name]["option"], edits[name]["index"]))]
            firsts = wp.array(np.flatnonzero(rows["option"] == 0), int, device=physics.device)
            self._work.append((wp.array(rows, Edit, device=physics.device), firsts, field))

    @classmethod
    def on_host(
        cls,
        field: Callable[[str], np.ndarray],
        model: mujoco.MjModel,
        scene: Scene,
        physics: wp.array,
    ) -> "Variation":
        """Into the NumPy arrays that `field` gives by name."""
        edits = plan_edits(model, scene)
        rows = {name: field(name).reshape(len(physics), -1) for name in edits}
        fields = {name: wp.array(row, copy=False, device="cpu") for name, row in rows.items()}
        return cls(edits, fields, physics)

    def apply(self) -> None:
        physics = self._physics
        for edits, firsts, field in self._work:
            shape = (len(physics), len(firsts))
            kernel = _edit_ids if field.dtype is wp.int32 else _edit_numbers
            wp.launch(kernel, shape, [edits, firsts, physics, field], device=physics.device)
