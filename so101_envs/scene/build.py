"""The scene: an arm, a table, a task's objects, lights and cameras."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from so101_envs.rendering.camera import Camera
from so101_envs.robots.profiles import Robot, robot_named
from so101_envs.robots.servos import IDEAL, ServoModel
from so101_envs.robots.sources import MODELS, load_arm
from so101_envs.scene import actuators, checks, contacts, differences, naming
from so101_envs.scene.bodies import CONTACT, add_object
from so101_envs.scene.cameras import add_camera
from so101_envs.scene.shapes import Shape
from so101_envs.scene.timing import CONTROL_HZ, substeps_at

HOME_KEY = "home"

_TABLE_THICKNESS_M = 0.04
_COLLIDERS_IN_PROFILE = 2  # a profile's nconmax and njmax have room for this many


@dataclass(frozen=True)
class Scene:
    """A compiled scene. Its keyframe "home" has the arm at its start and the objects in a row.

    Attributes:
        shapes: The objects by name, in the task's order. In `qpos` the fixed ones come last.
        contacts: The pairs that the task asks about, in the order of their bits.
        servo: The figures that the model's actuators have, or None if they are the MJCF's own.
        is_v0: Whether it goes without the corrections that would change -v0's trajectories.
    """

    robot: Robot
    model: mujoco.MjModel
    spec: mujoco.MjSpec
    shapes: Mapping[str, Shape]
    contacts: tuple[contacts.Pair, ...]
    servo: ServoModel | None
    control_hz: float
    is_v0: bool

    @property
    def substeps(self) -> int:
        return substeps_at(self.control_hz)

    @property
    def servos(self) -> np.ndarray:
        """Actuator ids, in the order of actions."""
        return np.array([self.model.actuator(name).id for name in self.robot.servos])

    @property
    def servo_joints(self) -> np.ndarray:
        return self.model.actuator_trnid[self.servos, 0]

    @property
    def servo_limits(self) -> np.ndarray:
        """(servos, 2): the joints' ranges, narrowed by the actuators' own."""
        limits = self.model.jnt_range[self.servo_joints]
        narrowed = np.clip(self.model.actuator_ctrlrange[self.servos], limits[:, :1], limits[:, 1:])
        return np.where(self.model.actuator_ctrllimited[self.servos, None], narrowed, limits)

    @property
    def posture(self) -> np.ndarray:
        """(servos - 1, 2): the range of each of the arm's joints within which an expert works."""
        named = zip(self.robot.servos[:-1], self.servo_limits, strict=False)
        return np.array([self.robot.posture.get(name, limits) for name, limits in named])

    @property
    def free_objects(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if not shape.object.fixed]

    def position_columns(self, names: Sequence[str]) -> np.ndarray:
        """(objects, 3): where in `qpos` each of those objects has its position."""
        starts = [self.model.joint(name).qposadr[0] for name in names]
        return np.array(starts, dtype=int)[:, None] + np.arange(3)

    @property
    def default_capacity(self) -> tuple[int, int]:
        """The robot's `nconmax` and `njmax`, with more room for more colliders or rolling ones."""
        solid = [shape for shape in self.shapes.values() if not shape.object.marker]
        extra = max(sum(len(shape.colliders) for shape in solid) - _COLLIDERS_IN_PROFILE, 0)
        rows = self.robot.njmax + 32 * min(extra, 4 * len(solid)) + 8 * extra
        return self.robot.nconmax + 8 * extra, rows * (2 if any(s.rolls for s in solid) else 1)


def build_scene(
    shapes: Mapping[str, Shape],
    pairs: Sequence[contacts.Pair],
    robot: str = "so101",
    model: str | os.PathLike[str] = "builtin",
    cameras: Sequence[str | Camera] = (),
    *,
    servo: ServoModel | None = None,
    control_hz: float = CONTROL_HZ,
    is_v0: bool = True,
) -> Scene:
    """Compile the scene around the arm that `model` names. Raises ValueError if it does not fit.

    It warns of whatever else in a user's MJCF is not as the robot's profile assumes.

    Unless it `is_v0`, our own models get a real arm's joint limits and a tight solver tolerance,
    and an MJCF's camera wins over the robot's built-in one of the same name.
    """
    profile, pairs = robot_named(robot), contacts.expand(pairs)
    if servo is not None and profile.servo == IDEAL:
        raise ValueError(f"robot={robot!r} has no model of its servos, so servo must be 'ideal'")
    keep_log_out_of_cwd()
    spec = load_arm(profile, model)
    checks.check_names(spec, profile, model)
    spec.option.timestep = 1.0 / (control_hz * substeps_at(control_hz))
    if servo is not None:
        actuators.fit_servos(spec, profile, servo)
    if not is_v0 and model in MODELS:
        actuators.widen_to_real_travel(spec, profile)
        # CPU MuJoCo integrates its constraint forces, in which stiff contacts magnify whatever its
        # solver leaves undone. The float32 back ends integrate the acceleration, and stop at 1e-6.
        spec.option.tolerance = 1e-12
    try:
        for key in spec.keys:
            spec.delete(key)
        _add_surroundings(spec, profile)
        _add_objects(spec, profile, shapes)
        contacts.add_sensors(spec, profile, pairs)
        builtin = [c for c in profile.cameras if is_v0 or not spec.camera(c.name)]
        for camera in (*builtin, *(c for c in cameras if isinstance(c, Camera))):
            add_camera(spec, camera)
        spec.add_key(name=HOME_KEY)
        compiled = spec.compile()
    except ValueError as error:
        raise ValueError(f"cannot build the scene around model={str(model)!r}: {error}") from error
    checks.check_compiled(compiled, profile, model)
    if not all(np.allclose(compiled.body(name).mass, s.mass_kg) for name, s in shapes.items()):
        raise ValueError(
            f"model={str(model)!r} changes the objects' mass; remove settotalmass, boundmass and "
            "inertiafromgeom from its <compiler>"
        )
    if model not in MODELS:
        compiled, findings = _leave_out_floors(spec, compiled, profile, shapes)
        if findings := findings + differences.differences(compiled, profile, shapes):
            heading = f"model={str(model)!r} differs from what robot={robot!r} assumes:"
            warnings.warn("\n- ".join([heading, *findings]), stacklevel=2)
    for name, position in profile.home.items():
        compiled.key_qpos[0, compiled.joint(name).qposadr] = position
    for name in profile.servos:
        compiled.key_ctrl[0, compiled.actuator(name).id] = profile.home[name]
    return Scene(profile, compiled, spec, shapes, pairs, servo, control_hz, is_v0)


def _leave_out_floors(
    spec: mujoco.MjSpec, model: mujoco.MjModel, robot: Robot, shapes: Mapping[str, Shape]
) -> tuple[mujoco.MjModel, list[str]]:
    """Hide what would show through the table and double its contacts, and say so."""
    floors, names = differences.floors(model, robot, shapes), naming.geom_names(model)
    for geom in spec.geoms:
        if geom.id in floors:
            geom.contype, geom.conaffinity, geom.group = 0, 0, 3
    said = [f"Geom {names[geom]!r} is level with our table, so it is left out." for geom in floors]
    return spec.compile() if floors else model, said


def _add_objects(spec: mujoco.MjSpec, robot: Robot, shapes: Mapping[str, Shape]) -> None:
    reach = sum(robot.reach_m) / 2
    for slot, name in enumerate(sorted(shapes, key=lambda name: shapes[name].object.fixed)):
        add_object(spec, name, shapes[name], (reach, 0.3 * (2 * slot + 1 - len(shapes)) * reach))
    naming.record_objects(spec, list(shapes))
    if any(shape.needs_convex_collider for shape in shapes.values()):
        # The older convex collider exists only on the CPU, so the back ends would disagree.
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD)


def keep_log_out_of_cwd() -> None:
    """Stop MuJoCo's warnings from creating MUJOCO_LOG.TXT, unless the user has chosen a log."""
    log = mujoco.MjLogConfig.get()
    if log.logto_file and log.logfile == "MUJOCO_LOG.TXT":
        log.logto_file = False
        log.set()


def _add_surroundings(spec: mujoco.MjSpec, robot: Robot) -> None:
    centre_x, half_length, half_width = robot.table
    spec.worldbody.add_geom(
        name=contacts.TABLE_GEOM,
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        pos=(centre_x, 0, 0),
        size=(half_length, half_width, 0.1),
        contype=1,
        conaffinity=1,
        group=3,
        priority=-1,
        **CONTACT,
    )
    spec.add_material(name="table", rgba=(0.62, 0.56, 0.48, 1), specular=0.05)
    spec.worldbody.add_geom(
        name="table",
        type=mujoco.mjtGeom.mjGEOM_BOX,
        pos=(centre_x, 0, -_TABLE_THICKNESS_M / 2),
        size=(half_length, half_width, _TABLE_THICKNESS_M / 2),
        material="table",
        contype=0,
        conaffinity=0,
        group=0,
    )
    spec.add_texture(
        name="sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT,
        rgb1=(0.72, 0.78, 0.85),
        rgb2=(0.2, 0.22, 0.26),
        width=32,
        height=32,
    )
    spec.worldbody.add_light(
        name="sun",
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        pos=(0.6, -0.6, 1.2),
        dir=(-0.35, 0.45, -1.0),
        diffuse=(0.55, 0.55, 0.55),
        specular=(0.2, 0.2, 0.2),
    )
    spec.visual.headlight.ambient = (0.3, 0.3, 0.3)
    spec.visual.headlight.diffuse = (0.3, 0.3, 0.3)
    spec.visual.headlight.specular = (0.0, 0.0, 0.0)
    spec.stat.extent = 3 * robot.reach_m[1]
    spec.stat.center = (robot.reach_m[0], 0, robot.reach_m[0] / 2)
    spec.visual.map.znear = 0.002
