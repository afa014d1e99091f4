"""The table, the arm's place over it, and the pose in which the arm starts.

The table's top is the world's z = 0, so that heights in a task never change. It is the arm that
rises over a lower table, and with it all that was measured from its base.
"""

import mujoco
import numpy as np

from so101_envs.robots.profiles import Desk, Robot
from so101_envs.scene import contacts
from so101_envs.scene.bodies import CONTACT

RISER = "riser"
_TABLE_THICKNESS_M = 0.04
_RISER_HALF_M = 0.045
_MOST_OVERLAP_M = 0.012  # a folded arm rests on itself, and its colliders are a little too large
_GRID_M = 0.01


def raise_arm(spec: mujoco.MjSpec, desk: Desk) -> None:
    """Move all that is in the spec so far, which is the arm's MJCF and the cameras."""
    if not desk.table_height_m:
        return
    world = spec.worldbody
    elements = [*world.frames, *world.bodies, *world.geoms, *world.sites, *world.cameras]
    frame = world.add_frame(pos=(0, 0, -desk.table_height_m))
    for element in (*elements, *world.lights):
        if element.frame is None:
            element.set_frame(frame)


def add_table(spec: mujoco.MjSpec, desk: Desk) -> None:
    """Add the table as it is seen, and as the endless plane with which things collide."""
    edges = np.array([desk.table_x_m, desk.table_y_m])
    centre = edges.mean(axis=1)
    half = np.ptp(edges, axis=1) / 2
    spec.worldbody.add_geom(
        name=contacts.TABLE_GEOM,
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        pos=(*centre, 0),
        size=(*half, 0.1),
        contype=1,
        conaffinity=1,
        group=3,
        priority=-1,
        **CONTACT,
    )
    spec.add_material(name="table", rgba=(0.62, 0.56, 0.48, 1), specular=0.05)
    seen = {"type": mujoco.mjtGeom.mjGEOM_BOX, "contype": 0, "conaffinity": 0, "group": 0}
    spec.worldbody.add_geom(
        name="table",
        pos=(*centre, -_TABLE_THICKNESS_M / 2),
        size=(*half, _TABLE_THICKNESS_M / 2),
        material="table",
        **seen,
    )
    if (rise_m := -desk.table_height_m) > 0:
        size = (_RISER_HALF_M, _RISER_HALF_M, rise_m / 2)
        place = (0.02, 0, rise_m / 2)
        spec.worldbody.add_geom(name=RISER, pos=place, size=size, rgba=(0.3, 0.3, 0.3, 1), **seen)


def set_home(model: mujoco.MjModel, robot: Robot, desk: Desk) -> None:
    """Write the start pose into the first keyframe. A joint with no servo follows the gripper."""
    home = dict(zip(robot.servos, desk.home_rad, strict=True))
    for name in robot.ready:
        model.key_qpos[0, model.joint(name).qposadr] = home.get(name, home[robot.servos[-1]])
    for name, position in home.items():
        model.key_ctrl[0, model.actuator(name).id] = position


def _at_home(model: mujoco.MjModel, robot: Robot) -> tuple[mujoco.MjData, np.ndarray]:
    """Give the posed scene, and which of its geoms are the arm's."""
    data = mujoco.MjData(model)
    data.qpos[:] = model.key_qpos[0]
    mujoco.mj_fwdPosition(model, data)
    return data, model.body_rootid[model.geom_bodyid] == model.body(robot.base).id


def check_home(model: mujoco.MjModel, robot: Robot, limits: np.ndarray) -> None:
    """Raise ValueError if the start pose is past a limit, or deep in the table or the arm."""
    for name, (low, high) in zip(robot.servos, limits, strict=True):
        if (
            not low - 1e-6
            <= (position := model.key_ctrl[0, model.actuator(name).id])
            <= high + 1e-6
        ):
            raise ValueError(
                f"home_rad has {name} at {position:g}, and it goes from {low:.3f} to {high:.3f}"
            )
    data, is_arm = _at_home(model, robot)
    table = model.geom(contacts.TABLE_GEOM).id
    for pair, distance in zip(data.contact.geom, data.contact.dist, strict=True):
        if distance < -_MOST_OVERLAP_M and (is_arm[pair] | (pair == table)).all():
            names = ["table" if g == table else model.body(model.geom_bodyid[g]).name for g in pair]
            raise ValueError(
                f"at home_rad the {names[1]} is {-1000 * distance:.0f} mm inside the {names[0]}; "
                "check that pose, and table_height_m"
            )


def arm_outline(model: mujoco.MjModel, robot: Robot, below_m: float) -> np.ndarray:
    """Give (points, 3) that fill what the moving arm takes up at home, below a height.

    There is one for each square centimetre of the table, at the arm's lowest place over it.
    """
    data, is_arm = _at_home(model, robot)
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    clouds = []
    for geom in np.flatnonzero(is_arm & collides & (model.body_weldid[model.geom_bodyid] != 0)):
        centre, half = np.split(model.geom_aabb[geom], 2)
        ticks = [np.linspace(-side, side, 2 + int(2 * side / _GRID_M)) for side in half]
        local = centre + np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 3)
        clouds.append(data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T)
    points = np.vstack([np.empty((0, 3)), *clouds])
    points = points[(points[:, 2] < below_m) & (np.hypot(*points.T[:2]) > robot.base_radius_m)]
    points = points[np.argsort(points[:, 2], kind="stable")]
    return points[np.unique(np.round(points[:, :2] / _GRID_M), axis=0, return_index=True)[1]]
