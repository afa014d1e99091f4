"""The scene: an arm, a table, a task's objects, lights and cameras."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from so101_envs.camera import Camera
from so101_envs.robots.profiles import MODELS, Desk, Robot
from so101_envs.robots.servos import ServoModel
from so101_envs.robots.sources import load_arm
from so101_envs.scene import actuators, checks, contacts, differences, naming
from so101_envs.scene.bodies import add_looks, add_object
from so101_envs.scene.cameras import add_camera
from so101_envs.scene.config import SceneConfig
from so101_envs.scene.desk import add_table, check_home, raise_arm, set_home
from so101_envs.scene.shapes import Shape
from so101_envs.scene.timing import substeps_at

HOME_KEY = "home"

_COLLIDERS_IN_PROFILE = 2  # a profile's nconmax and njmax have room for this many
_ROWS_BY_CONDIM = {3: 1.0, 4: 1.5, 6: 2.0}


@dataclass(frozen=True)
class Scene:
    """A compiled scene. Its keyframe "home" has the arm at its start and the objects in a row.

    Attributes:
        bare_spec: `spec` without the objects' own looks, which are slow to compile.
        shapes: The objects by name, in the task's order, and then the clutter. In `qpos` the fixed
            ones come last.
        contacts: The pairs that the task asks about, in the order of their bits.
        servo: The figures that the model's actuators have, or None if they are the MJCF's own.
    """

    robot: Robot
    model: mujoco.MjModel
    spec: mujoco.MjSpec
    bare_spec: mujoco.MjSpec
    shapes: Mapping[str, Shape]
    contacts: tuple[contacts.Pair, ...]
    servo: ServoModel | None
    control_hz: float
    desk: Desk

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
        colliders = sum(max(len(shape.colliders) for shape in slot.choices) for slot in solid)
        extra = max(colliders - _COLLIDERS_IN_PROFILE, 0)
        rows = self.robot.njmax + 32 * min(extra, 4 * len(solid)) + 8 * extra
        bodies = [self.model.body(name).id for name in self.shapes]
        collides = np.isin(self.model.geom_bodyid, bodies) & (self.model.geom_contype != 0)
        factor = _ROWS_BY_CONDIM[self.model.geom_condim[collides].max(initial=3)]
        return self.robot.nconmax + 8 * extra, int(rows * factor)


def build_scene(
    config: SceneConfig,
    shapes: Mapping[str, Shape] | None = None,
    pairs: Sequence[contacts.Pair] = (),
) -> Scene:
    """Compile the arm at its desk, with any objects. Raises ValueError if they do not fit.

    It warns of whatever else in a user's MJCF is not as the robot's profile assumes.
    """
    profile, desk, servo, model = config.profile, config.desk, config.servo_model, config.model
    shapes = shapes or {}
    pairs = contacts.expand(pairs)
    keep_log_out_of_cwd()
    spec = load_arm(profile, model)
    checks.check_names(spec, profile, model)
    spec.option.timestep = 1.0 / (config.control_hz * substeps_at(config.control_hz))
    if servo is not None:
        actuators.fit_servos(spec, profile, servo)
    if model in MODELS:
        actuators.set_limits(spec, profile.real_limits)
        # CPU MuJoCo integrates its constraint forces, in which stiff contacts magnify whatever its
        # solver leaves undone. The float32 back ends integrate the acceleration, and stop at 1e-6.
        spec.option.tolerance = 1e-12
    actuators.set_limits(
        spec, dict(zip(profile.servos, config.joint_limits_rad or (), strict=False))
    )
    try:
        for key in spec.keys:
            spec.delete(key)
        builtin = [camera for camera in profile.cameras if not spec.camera(camera.name)]
        for camera in (*builtin, *(c for c in config.cameras if isinstance(c, Camera))):
            add_camera(spec, camera)
        raise_arm(spec, desk)
        add_table(spec, desk)
        _add_sky_and_sun(spec, profile)
        _add_objects(spec, profile, shapes, pairs)
        contacts.add_sensors(spec, profile, pairs)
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
        compiled, findings = _leave_out_floors(spec, compiled, config, shapes)
        if findings := findings + differences.differences(compiled, profile, shapes, desk):
            heading = f"model={str(model)!r} differs from what robot={profile.name!r} assumes:"
            warnings.warn("\n- ".join([heading, *findings]), stacklevel=2)
    bare_spec = spec
    if with_looks := [name for name, shape in shapes.items() if shape.has_own_looks]:
        bare_spec = spec.copy()
        for name in with_looks:
            add_looks(spec, name, shapes[name])
        compiled = spec.compile()
    set_home(compiled, profile, desk)
    scene = Scene(profile, compiled, spec, bare_spec, shapes, pairs, servo, config.control_hz, desk)
    if desk != profile.desk or config.joint_limits_rad:
        check_home(compiled, profile, scene.servo_limits)
    return scene


def _leave_out_floors(
    spec: mujoco.MjSpec, model: mujoco.MjModel, config: SceneConfig, shapes: Mapping[str, Shape]
) -> tuple[mujoco.MjModel, list[str]]:
    """Hide what would show through the table and double its contacts, and say so."""
    floors = differences.floors(model, config.profile, shapes, -config.table_height_m)
    names = naming.geom_names(model)
    for geom in spec.geoms:
        if geom.id in floors:
            geom.contype, geom.conaffinity, geom.group = 0, 0, 3
    said = [f"Geom {names[geom]!r} is level with our table, so it is left out." for geom in floors]
    return spec.compile() if floors else model, said


def _add_objects(
    spec: mujoco.MjSpec, robot: Robot, shapes: Mapping[str, Shape], pairs: Sequence[contacts.Pair]
) -> None:
    reach = sum(robot.desk.spawn_distance_m) / 2
    names = sorted(shapes, key=lambda name: shapes[name].object.fixed)
    row, own = sorted(names, key=naming.is_clutter), sum(not naming.is_clutter(n) for n in names)
    for name in names:
        xy = (reach, 0.3 * (2 * row.index(name) + 1 - own) * reach)
        add_object(spec, name, shapes[name], xy, (contacts.FIRST_PAD, name) in pairs)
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


def _add_sky_and_sun(spec: mujoco.MjSpec, robot: Robot) -> None:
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
    near, far = robot.desk.spawn_distance_m
    spec.stat.extent = 3 * far
    spec.stat.center = (near, 0, near / 2)
    spec.visual.map.znear = 0.002
