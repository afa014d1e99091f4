"""How a user's MJCF, though it can be run, differs from what the profile and the tasks assume."""

from collections.abc import Iterator, Mapping

import mujoco
import numpy as np

from so101_envs.robots.profiles import Desk, Robot
from so101_envs.robots.sources import load_arm
from so101_envs.scene import contacts
from so101_envs.scene.desk import RISER, raise_arm
from so101_envs.scene.naming import geom_names
from so101_envs.scene.shapes import Shape

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_NEEDED_FLAGS = ("constraint", "contact", "equality", "limit", "gravity", "actuation")
_LEVEL_M = 0.001  # a surface this near the table's is level with it
_MISPLACED_M = 0.003
_OFF_PAD_M = 0.006
_OVERLAP_M = 0.001


def floors(
    model: mujoco.MjModel, robot: Robot, shapes: Mapping[str, Shape], base_m: float
) -> list[int]:
    """Find the model's own fixed geoms on which its base stands, at that height."""
    data, found = _at_home(model, robot), []
    for geom in _surroundings(model, robot, shapes):
        centre, half = np.split(model.geom_aabb[geom], 2)
        upwards, top = data.geom_xmat[geom, 6:], data.geom_xpos[geom, 2]
        if model.geom_type[geom] != _PLANE:
            top += upwards @ centre + np.abs(upwards) @ half
        elif upwards[2] < 0.999:
            continue
        if abs(top - base_m) < _LEVEL_M and model.body_weldid[model.geom_bodyid[geom]] == 0:
            found.append(geom)
    return found


def differences(
    model: mujoco.MjModel, robot: Robot, shapes: Mapping[str, Shape], desk: Desk
) -> list[str]:
    """Compare a whole scene with the robot's built-in arm, and give a sentence for each finding."""
    raise_arm(spec := load_arm(robot, "builtin"), desk)
    builtin, data = spec.compile(), _at_home(model, robot)
    return [
        *_options(model, builtin),
        *_kinematics(model, builtin, robot),
        *_servos(model, data, robot),
        *_pads(model, data, robot),
        *_overlaps(model, data, robot, shapes),
        *_extras(model, robot, shapes),
        *_obstacles(model, data, robot, shapes, desk.spawn_spots()),
    ]


def _at_home(model: mujoco.MjModel, robot: Robot, **moved: float) -> mujoco.MjData:
    data = mujoco.MjData(model)
    for name, position in robot.ready.items():
        data.joint(name).qpos = position + moved.get(name, 0.0)
    mujoco.mj_fwdPosition(model, data)
    return data


def _surroundings(model: mujoco.MjModel, robot: Robot, shapes: Mapping[str, Shape]) -> list[int]:
    """Find the geoms that are not the arm's, the objects' or the table's."""
    owners = [model.body(name).id for name in (robot.base, *shapes)]
    others = np.flatnonzero(~np.isin(model.body_rootid[model.geom_bodyid], owners)).tolist()
    return [g for g in others if model.geom(g).name not in (contacts.TABLE_GEOM, "table", RISER)]


def _meets_objects(model: mujoco.MjModel) -> np.ndarray:
    return (model.geom_contype | model.geom_conaffinity) & 1 != 0


def _options(model: mujoco.MjModel, builtin: mujoco.MjModel) -> Iterator[str]:
    own, assumed = model.opt, builtin.opt
    if own.impratio < assumed.impratio:
        yield (
            f"Its impratio is {own.impratio:g}, so a held object can slip out; set "
            f'<option impratio="{assumed.impratio:g}"/>.'
        )
    if not np.allclose(own.gravity, assumed.gravity, atol=0.05):
        yield f"Its gravity is {own.gravity.tolist()}, not {assumed.gravity.tolist()}."
    for flag in _NEEDED_FLAGS:
        if own.disableflags & getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}"):
            yield f'It has <flag {flag}="disable"/>.'


def _hand_points(model: mujoco.MjModel, robot: Robot, **moved: float) -> np.ndarray:
    """(3, 3): where the two pads and the grasp point are."""
    data, gripper = _at_home(model, robot, **moved), robot.gripper
    points = (*gripper.pads, (gripper.body, gripper.grasp_point))
    return np.array([data.body(b).xpos + data.body(b).xmat.reshape(3, 3) @ p for b, p in points])


def _kinematics(model: mujoco.MjModel, builtin: mujoco.MjModel, robot: Robot) -> Iterator[str]:
    def gap_m(**moved: float) -> float:
        own, assumed = (_hand_points(each, robot, **moved) for each in (model, builtin))
        return np.linalg.norm(own - assumed, axis=1).max()

    if (at_home := gap_m()) > _MISPLACED_M:
        yield (
            f"At home its hand is {1000 * at_home:.0f} mm from the built-in arm's, so its links, "
            "or its joints' zeros or directions, are not those that experts and real logs assume."
        )
        return
    for name, move in zip(robot.servos, robot.max_move, strict=True):
        if gap_m(**{name: 10 * move}) > 2 * _MISPLACED_M:
            yield f"Joint {name!r} does not move the hand as the built-in arm's does."


def _servos(model: mujoco.MjModel, data: mujoco.MjData, robot: Robot) -> Iterator[str]:
    load = np.zeros(model.nv)
    mujoco.mj_fwdVelocity(model, data)
    mujoco.mj_rne(model, data, 0, load)
    travel = robot.posture | {robot.servos[-1]: (robot.gripper.closed, robot.gripper.open)}
    leads = robot.real_servo_lead or robot.max_lead
    for name, lead in zip(robot.servos, leads, strict=True):
        joint, actuator = model.joint(name), model.actuator(name)
        low, high = joint.range
        if actuator.ctrllimited[0]:
            low, high = np.clip(actuator.ctrlrange, low, high)
        least, most = travel.get(name, (robot.ready[name],) * 2)
        if low > least + 0.01 or high < most - 0.01:
            yield (
                f"Joint {name!r} goes from {low:.3g} to {high:.3g}, and the tasks need "
                f"{least:.3g} to {most:.3g}."
            )
        strength = actuator.gainprm[0] * lead
        if actuator.forcelimited[0]:
            strength = min(strength, np.abs(actuator.forcerange).min())
        weight = abs(load[joint.dofadr[0]] - data.qfrc_gravcomp[joint.dofadr[0]])
        if weight > strength:
            yield (
                f"Actuator {name!r} cannot hold the arm up: that takes {weight:.2g} N m, and its "
                f"kp and forcerange give {strength:.2g}."
            )


def _distances(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, points: np.ndarray
) -> np.ndarray:
    """Measure from (N, 3) points to a plane, or to any other geom's own bounding box."""
    local = (points - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3)
    if model.geom_type[geom] == _PLANE:
        return local[:, 2]
    centre, half = np.split(model.geom_aabb[geom], 2)
    return np.linalg.norm(np.maximum(np.abs(local - centre) - half, 0), axis=1)


def _pads(model: mujoco.MjModel, data: mujoco.MjData, robot: Robot) -> Iterator[str]:
    for (name, _), point in zip(robot.gripper.pads, _hand_points(model, robot), strict=False):
        geoms = np.flatnonzero(_meets_objects(model) & (model.geom_bodyid == model.body(name).id))
        near = [
            g for g in geoms.tolist() if _distances(model, data, g, point[None])[0] < _OFF_PAD_M
        ]
        if not near:
            yield f"Body {name!r} has no geom at its fingertip that collides with objects."
        elif (model.geom_priority[near] > 0).all():
            yield (
                f"The colliders of body {name!r} have a priority above 0, so an object's own "
                "friction= does not reach the grasp."
            )


def _overlaps(
    model: mujoco.MjModel, data: mujoco.MjData, robot: Robot, shapes: Mapping[str, Shape]
) -> Iterator[str]:
    names, objects = geom_names(model), [model.body(name).id for name in shapes]
    for pair in np.unique(data.contact.geom[data.contact.dist < -_OVERLAP_M], axis=0):
        roots = model.body_rootid[model.geom_bodyid[pair]]
        if model.body(robot.base).id in roots and not np.isin(roots, objects).any():
            yield f"At home, geom {names[pair[0]]!r} is inside geom {names[pair[1]]!r}."


def _extras(model: mujoco.MjModel, robot: Robot, shapes: Mapping[str, Shape]) -> Iterator[str]:
    for joint in map(model.joint, range(model.njnt)):
        if joint.name not in (*robot.ready, *shapes):
            body = model.body(joint.bodyid[0])
            yield f"No observation has the joint {joint.name!r} of body {body.name or body.id!r}."
    for actuator in map(model.actuator, range(model.nu)):
        if actuator.name not in robot.servos:
            yield f"No action drives actuator {actuator.name or actuator.id!r}."


def _obstacles(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    robot: Robot,
    shapes: Mapping[str, Shape],
    spots: np.ndarray,
) -> Iterator[str]:
    places = [(np.insert(spots, 2, s.size_m[2] / 2, axis=1), s) for s in shapes.values()]
    solid, names = _meets_objects(model), geom_names(model)
    for geom in _surroundings(model, robot, shapes):
        is_plane = model.geom_type[geom] == _PLANE
        if solid[geom] and any(
            _distances(model, data, geom, centres).min()
            < (shape.size_m.min() if is_plane else np.linalg.norm(shape.size_m)) / 2
            for centres, shape in places
        ):
            yield (
                f"Geom {names[geom]!r} is in the spawn area, so objects will start inside it; "
                "move it, or make it one of the task's objects, with fixed=True."
            )
