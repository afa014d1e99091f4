"""The objects' measurements, as the tables that kernels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import warp as wp

from so101_envs.randomization.parameters import CHOICE, MASS, SIZE, Parameters
from so101_envs.scene import contacts
from so101_envs.scene.build import Scene
from so101_envs.scene.naming import is_clutter
from so101_envs.scene.shapes import Shape
from so101_envs.tasks.grasp_search import Grasps, find_grasps
from so101_envs.tasks.world import Grasp, Rest, ShapeInfo, Slot

_KINDS = {"objects": Slot, "shapes": ShapeInfo, "points": wp.vec3, "rests": Rest, "grasps": Grasp}


def object_tables(scene: Scene, table: Parameters) -> dict[str, wp.array]:
    """Make `objects`, with a row for each, and the tables that it points into."""
    rows: dict[str, list[Any]] = {name: [] for name in _KINDS}
    for index, (name, slot) in enumerate(scene.shapes.items()):
        joint, is_grasped = scene.model.joint(name), (contacts.FIRST_PAD, name) in scene.contacts
        fields = {
            "body": joint.bodyid[0],
            "qposadr": joint.qposadr[0],
            "dofadr": joint.dofadr[0],
            "size_column": table.column(SIZE) + index,
            "mass_column": table.column(MASS) + index,
            "choice_column": table.column(CHOICE) + index if slot.options else -1,
            "first_shape": len(rows["shapes"]),
            "options": len(slot.choices),
            "marker": slot.object.marker,
            "fixed": slot.object.fixed,
            "clutter": is_clutter(name),
        }
        rows["objects"].append(tuple(fields[field] for field in Slot.vars))
        for shape in slot.choices:
            grasps = find_grasps(shape, scene.robot.gripper) if is_grasped else None
            fields = _measurements(shape, rows) | _add_grasps(grasps, rows)
            rows["shapes"].append(tuple(fields[field] for field in ShapeInfo.vars))
    if not rows["shapes"]:  # what a task that asks about an unknown object reads
        rows["shapes"].append(np.zeros((), ShapeInfo.numpy_dtype()))
    return {name: _array(rows[name], kind) for name, kind in _KINDS.items()}


def _array(rows: list[Any], kind: Any) -> wp.array:
    host = np.reshape(rows, (-1, 3)) if kind is wp.vec3 else np.array(rows, kind.numpy_dtype())
    return wp.array(host, dtype=kind)


def _measurements(shape: Shape, rows: Mapping[str, list[Any]]) -> dict[str, Any]:
    size, cavity, first = shape.size_m, shape.cavity, len(rows["points"])
    rows["points"].extend(shape.points)
    return {
        "longest_m": size.max(),
        "height_share": size[2] / size.max(),
        "size_m": size,
        "centre_of_mass": shape.centre_of_mass,
        "radius_m": shape.radius_m,
        "first_point": first,
        "points": len(shape.points),
        "disc_m": shape.disc_m,
        "ball_m": shape.ball_m,
        "is_convex": len(shape.colliders) == 1,
        "cavity_floor": cavity.floor,
        "cavity_half_m": cavity.half_m,
        "cavity_depth_m": cavity.depth_m,
        "cavity_is_round": cavity.is_round,
    }


def _add_grasps(grasps: Grasps | None, rows: Mapping[str, list[Any]]) -> dict[str, Any]:
    first = len(rows["rests"])
    if grasps is not None:
        starts = len(rows["grasps"]) + np.cumsum(grasps.counts) - grasps.counts
        rows["rests"].extend(zip(grasps.ups, starts, grasps.counts, grasps.flat, strict=True))
        columns = (grasps.middles, grasps.axes, grasps.widths_m, grasps.costs)
        rows["grasps"].extend(zip(*columns, strict=True))
    return {"first_rest": first, "rests": len(rows["rests"]) - first}
