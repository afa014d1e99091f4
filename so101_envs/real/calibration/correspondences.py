"""From joint readings and pixels to points in space and the pixels at which they were seen."""

import difflib
import os
import re
from dataclasses import dataclass

import mujoco
import numpy as np

from so101_envs._support.messages import one_of
from so101_envs.real.table import Row, Table, plain
from so101_envs.real.units import Calibration, calibration_named
from so101_envs.scene.build import Scene
from so101_envs.scene.naming import body_names

UNITS = ("radians", "degrees", "lerobot")
_OFFSETS = ("offset_x", "offset_y", "offset_z")
_OFFSET_LIKE = re.compile(
    r"^offset|offsets?[xyz]|[xyz]offset"
    r"|^((d|δ|delta|o|offs?|ofs|shift)[xyz]|[xyz](offs?|ofs|shift|delta))([cm]?m)?$"
)
_BEYOND_LIMIT = 0.1  # of a joint's range: a real arm's stops are not exactly the model's


@dataclass(frozen=True)
class Correspondences:
    """A row for each row of the file."""

    lines: np.ndarray
    qpos: np.ndarray
    points: np.ndarray  # in the frame of the body that carries the camera
    pixels: np.ndarray


def read_correspondences(
    path: str | os.PathLike[str],
    scene: Scene,
    body: str,
    units: str,
    size: tuple[int, int],
    calibration: Calibration | None = None,
) -> Correspondences:
    """For a camera on `body`, with images of (height, width). Raises ValueError, with the line."""
    one_of("units", units, UNITS)
    one_of("body", body, body_names(scene.model))
    if units == "lerobot" and scene.robot.name != "so101":
        raise ValueError("--units lerobot is for the SO-101 only")
    try:
        table = Table(path, ("point", *scene.robot.servos))
        axes = ("u", "v") if {"u", "v"} <= set(table.columns) else ("x", "y")
        for column in (*scene.robot.servos, "point", *axes):
            if (count := table.columns.count(column)) != 1:
                raise ValueError(
                    f"it needs one column named {column!r} and has {count}; "
                    f"its columns are {', '.join(table.columns)}"
                )
        for column in table.columns:
            if column not in _OFFSETS and _means_an_offset(column):  # it would count as zero
                raise ValueError(
                    f"the column {column!r} looks like an offset; name those "
                    f"{', '.join(_OFFSETS)}, in metres, and give any other column another name"
                )
            if column in _OFFSETS and table.columns.count(column) > 1:
                raise ValueError(f"it has more than one column named {column!r}")
        data, qpos, points, pixels = mujoco.MjData(scene.model), [], [], []
        for row in table.rows:
            _pose(scene, data, _joints(table, row, scene, units, calibration))
            frame = data.body(body)
            points.append((_point(table, row, scene, data) - frame.xpos) @ frame.xmat.reshape(3, 3))
            pixels.append(_pixel(table, row, axes, size))
            qpos.append(data.qpos.copy())
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    return Correspondences(*map(np.array, ([row.line for row in table.rows], qpos, points, pixels)))


def _means_an_offset(column: str) -> bool:
    letters = re.sub("[^a-zδ]", "", column)
    spellings = [name for axis in "xyz" for name in (f"offset{axis}", f"{axis}offset")]
    return bool(
        _OFFSET_LIKE.search(letters) or difflib.get_close_matches(letters, spellings, cutoff=0.8)
    )


def _joints(
    table: Table, row: Row, scene: Scene, units: str, calibration: Calibration | None
) -> np.ndarray:
    names, limits = scene.robot.servos, scene.servo_limits
    values = np.array([table.number(row, name) for name in names])
    if units == "lerobot":
        calibration = calibration_named(calibration)
        values, limits = calibration.to_radians(values), calibration.limits_rad
    elif units == "degrees":
        turns = scene.model.jnt_type[scene.servo_joints] == mujoco.mjtJoint.mjJNT_HINGE
        values = np.where(turns, np.radians(values), values)
    for name, value, (low, high) in zip(names, values, limits, strict=True):
        if max(low - value, value - high) > _BEYOND_LIMIT * (high - low):
            raise ValueError(
                f"line {row.line}: {name} = {row.cells[name]} is beyond the joint's limits with "
                f"--units {units}; the choices are {', '.join(UNITS)}"
            )
    return values


def _pose(scene: Scene, data: mujoco.MjData, joints: np.ndarray) -> None:
    model = scene.model
    data.qpos[:] = model.key_qpos[0]
    data.qpos[model.jnt_qposadr[scene.servo_joints]] = joints
    for eq in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0)):
        led, leader = model.jnt_qposadr[[model.eq_obj1id[eq], model.eq_obj2id[eq]]]
        travel = data.qpos[leader] - model.qpos0[leader]
        data.qpos[led] = model.qpos0[led] + np.polyval(model.eq_data[eq, 4::-1], travel)
    mujoco.mj_kinematics(model, data)


def _point(table: Table, row: Row, scene: Scene, data: mujoco.MjData) -> np.ndarray:
    bodies = {name: (name, (0.0, 0.0, 0.0)) for name in body_names(scene.model)}
    places = scene.robot.landmarks | {n: p for n, p in bodies.items() if n not in scene.shapes}
    known = {plain(name): place for name, place in places.items()}
    name = plain(row.cells.get("point", ""))
    one_of(f"point on line {row.line}:", name, known)
    body, place = known[name]
    moved = np.add(place, [table.number(row, column, 0.0) for column in _OFFSETS])
    return data.body(body).xpos + data.body(body).xmat.reshape(3, 3) @ moved


def _pixel(table: Table, row: Row, axes: tuple[str, str], size: tuple[int, int]) -> list[float]:
    pixel = [table.number(row, axis) for axis in axes]
    if not all(-1 <= at <= side for at, side in zip(pixel, size[::-1], strict=True)):
        raise ValueError(
            f"line {row.line}: the pixel ({pixel[0]:g}, {pixel[1]:g}) lies outside an image "
            f"{size[1]} wide and {size[0]} high"
        )
    return pixel
