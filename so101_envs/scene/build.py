"""The scene: an arm, a table, two cubes, lights and cameras."""

import copy
import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from so101_envs.randomization.presets import CUBES
from so101_envs.rendering.camera import Camera
from so101_envs.robots.profiles import Robot, robot_named
from so101_envs.robots.sources import load_arm
from so101_envs.scene import checks
from so101_envs.scene.cameras import add_camera
from so101_envs.scene.constants import CUBE_EDGE_M, CUBE_FRICTION, CUBE_MASS_KG, TIMESTEP_S

RED, BLUE = CUBES
HOME_KEY = "home"

_TABLE_THICKNESS_M = 0.04
# Stiff enough that a servo at its torque limit presses no finger through a cube or the table.
_CONTACT: dict[str, Any] = {"solref": (0.006, 1.0), "solimp": (0.95, 0.99, 0.001, 0.5, 2.0)}
# Stated, so that our geoms do not take them from the defaults of a user's MJCF.
_CONTACT |= {"margin": 0.0, "gap": 0.0, "adhesion": 0.0, "condim": 3, "material": ""}


class Touch(enum.IntFlag):
    """The contacts that the task asks about."""

    ARM_RED = 1
    ARM_BLUE = 2
    FIRST_PAD_RED = 4
    SECOND_PAD_RED = 8


@dataclass(frozen=True)
class Scene:
    """A compiled scene. Its keyframe "home" has the arm at its start and both cubes at rest."""

    robot: Robot
    model: mujoco.MjModel
    spec: mujoco.MjSpec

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

    def without_sensors(self) -> mujoco.MjModel:
        """A copy of the model, for an engine that need not evaluate the task's sensors."""
        model = copy.copy(self.model)
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        return model

    def touches(self) -> np.ndarray:
        """(ngeom, ngeom) int32: the `Touch` bits that a contact between two geoms sets."""
        model, body = self.model, self.model.geom_bodyid
        arm = model.body_rootid[body] == model.body(self.robot.base).id
        red, blue = (body == model.body(name).id for name in (RED, BLUE))
        first, second = (body == model.body(name).id for name, _ in self.robot.gripper.pads)
        pairs = ((arm, red), (arm, blue), (first, red), (second, red))
        bits = sum(int(bit) * np.outer(*pair) for bit, pair in zip(Touch, pairs, strict=True))
        return np.asarray(bits | np.transpose(bits), dtype=np.int32)


def build_scene(
    robot: str = "so101",
    model: str | os.PathLike[str] = "builtin",
    cameras: Sequence[str | Camera] = (),
) -> Scene:
    """Compile the scene around the arm that `model` names. Raises ValueError if it does not fit."""
    profile = robot_named(robot)
    keep_log_out_of_cwd()
    spec = load_arm(profile, model)
    checks.check_names(spec, profile, model)
    spec.option.timestep = TIMESTEP_S
    try:
        for key in spec.keys:
            spec.delete(key)
        _add_surroundings(spec, profile)
        reach = sum(profile.reach_m) / 2
        _add_cube(spec, RED, (reach, -0.3 * reach), (0.85, 0.1, 0.1, 1.0))
        _add_cube(spec, BLUE, (reach, 0.3 * reach), (0.1, 0.25, 0.9, 1.0))
        _add_touch_sensors(spec, profile)
        for camera in (*profile.cameras, *(c for c in cameras if isinstance(c, Camera))):
            add_camera(spec, camera)
        spec.add_key(name=HOME_KEY)
        compiled = spec.compile()
    except ValueError as error:
        raise ValueError(f"cannot build the scene around model={str(model)!r}: {error}") from error
    checks.check_compiled(compiled, profile, model)
    if not np.allclose([compiled.body(name).mass for name in (RED, BLUE)], CUBE_MASS_KG):
        raise ValueError(
            f"model={str(model)!r} changes the cubes' mass; remove settotalmass, boundmass and "
            "inertiafromgeom from its <compiler>"
        )
    for name, position in profile.home.items():
        compiled.key_qpos[0, compiled.joint(name).qposadr] = position
    for name in profile.servos:
        compiled.key_ctrl[0, compiled.actuator(name).id] = profile.home[name]
    return Scene(profile, compiled, spec)


def keep_log_out_of_cwd() -> None:
    """Stop MuJoCo's warnings from creating MUJOCO_LOG.TXT, unless the user has chosen a log."""
    log = mujoco.MjLogConfig.get()
    if log.logto_file and log.logfile == "MUJOCO_LOG.TXT":
        log.logto_file = False
        log.set()


def _add_surroundings(spec: mujoco.MjSpec, robot: Robot) -> None:
    centre_x, half_length, half_width = robot.table
    spec.worldbody.add_geom(
        name="table_surface",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        pos=(centre_x, 0, 0),
        size=(half_length, half_width, 0.1),
        contype=1,
        conaffinity=1,
        group=3,
        priority=-1,
        **_CONTACT,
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


def _add_cube(
    spec: mujoco.MjSpec, name: str, xy: tuple[float, float], rgba: tuple[float, ...]
) -> None:
    body = spec.worldbody.add_body(name=name, pos=(*xy, CUBE_EDGE_M / 2))
    body.add_freejoint(name=name)
    body.add_geom(
        name=name,
        type=mujoco.mjtGeom.mjGEOM_BOX,
        size=[CUBE_EDGE_M / 2] * 3,
        mass=CUBE_MASS_KG,
        friction=(CUBE_FRICTION, 0.005, 0.0001),
        rgba=rgba,
        contype=1,
        conaffinity=1,
        priority=0,
        group=0,
        **_CONTACT,
    )


def _add_touch_sensors(spec: mujoco.MjSpec, robot: Robot) -> None:
    """One contact sensor for each `Touch`, under its name: mujoco.batch has no contact list."""
    subtree, body = mujoco.mjtObj.mjOBJ_XBODY, mujoco.mjtObj.mjOBJ_BODY
    (first, _), (second, _) = robot.gripper.pads
    pairs = (
        (subtree, robot.base, RED),
        (subtree, robot.base, BLUE),
        (body, first, RED),
        (body, second, RED),
    )
    for touch, (kind, name, cube) in zip(Touch, pairs, strict=True):
        spec.add_sensor(
            name=touch.name,
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=kind,
            objname=name,
            reftype=body,
            refname=cube,
            intprm=(1, 0, 1),  # report only "found", unreduced, in one slot
        )
