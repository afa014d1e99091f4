"""Copying a simulation's worlds out into a `State`, and back in."""

import mujoco
import numpy as np
import warp as wp
from gymnasium.envs.registration import parse_env_id

from so101_envs._support.messages import name_worlds
from so101_envs.control.worlds import columns, write_rows
from so101_envs.env.simulation import Simulation
from so101_envs.env.state import State, arrays_of
from so101_envs.randomization.parameters import as_matrix, without_servo
from so101_envs.scene.build import Scene

_J = mujoco.mjtJoint
# Limits are soft, so a sound state can be past them; but not by this much.
_PAST_LIMIT = {_J.mjJNT_HINGE: (1.0, "radians"), _J.mjJNT_SLIDE: (0.05, "metres")}
_QUATERNION_AT = {_J.mjJNT_FREE: 3, _J.mjJNT_BALL: 0}


def read_state(simulation: Simulation, rows: slice = slice(None), before: bool = False) -> State:
    """Copy those worlds, as they are now or as they were before the last step."""
    source = columns(simulation.before if before else simulation.worlds)
    count = len(range(simulation.config.num_envs)[rows])
    arrays = {
        name: array[rows].numpy().copy()
        if array.size
        else np.zeros((count, *array.shape[1:]), wp.dtype_to_numpy(array.dtype))
        for name, array in source.items()
    }
    arrays["physics"] = simulation.parameters.as_records(arrays["physics"])
    if not simulation.context.params.randomized:
        arrays["physics"] = without_servo(arrays["physics"])  # it goes on with any other servo
        if simulation.scene.servo is None:  # nothing has kept them
            arrays["earlier_ctrl"][:] = arrays["ctrl"][:, None]
    task = np.full(count, simulation.task.name)
    return State(robot=simulation.scene.robot.name, task=task, **arrays)


def write_state(simulation: Simulation, state: State, worlds: np.ndarray) -> None:
    """Write the state's rows into the worlds of these indices, or raise ValueError and not any."""
    arrays, targets = arrays_of(state), columns(simulation.worlds)
    robot, task = simulation.scene.robot.name, simulation.task.name
    if state.robot != robot:
        raise ValueError(f"the state is of robot={state.robot!r}, not {robot!r}")
    for other in np.unique(arrays.pop("task")).tolist():
        if _without_version(other) != _without_version(task):
            raise ValueError(f"the state is of the task {other}, not {task}")
    arrays["physics"] = as_matrix(_checked_physics(simulation, arrays["physics"]))
    for name in ("ctrl", "qpos"):  # other keywords keep more of the past, or less
        past = arrays[earlier := f"earlier_{name}"]
        past = past if past.shape[1] else arrays[name][:, None]
        arrays[earlier] = past[:, np.arange(targets[earlier].shape[1]).clip(max=past.shape[1] - 1)]
    for name, rows in arrays.items():
        if rows.shape[1:] != targets[name].shape[1:]:
            raise ValueError(
                f"state.{name} has {rows.shape[-1]} columns, and this model "
                f"{targets[name].shape[-1]}"
            )
        if not np.isfinite(rows).all():
            bad = ~np.isfinite(rows).reshape(len(rows), -1).all(axis=1)
            raise ValueError(f"state.{name} is not finite for {name_worlds(worlds[bad].tolist())}")
    if min(arrays[name].min(initial=0) for name in ("steps", "settled")) < 0:
        raise ValueError("state.steps and state.settled must not be negative")
    for (part, options), chosen in zip(simulation.task.goal.items(), arrays["goal"].T, strict=True):
        if ((chosen < 0) | (chosen >= len(options))).any():
            raise ValueError(f"state.goal must be from 0 to {len(options) - 1} for {part!r}")
    _check_joints(simulation.scene, arrays, worlds)
    arrays["qpos"] = _with_unit_quaternions(simulation.scene.model, arrays["qpos"], worlds)
    arrays["settled"] = np.minimum(arrays["settled"], simulation.context.task.hold_steps)
    for name, rows in arrays.items():
        write_rows(targets[name], worlds, rows)
    simulation.observe(np.isin(np.arange(simulation.config.num_envs), worlds))


def _check_joints(scene: Scene, arrays: dict[str, np.ndarray], worlds: np.ndarray) -> None:
    model = scene.model
    places = [("qpos", model.jnt_qposadr[j], j) for j in np.flatnonzero(model.jnt_limited)]
    places += [("ctrl", *pair) for pair in zip(scene.servos, scene.servo_joints, strict=True)]
    for field, column, joint in places:
        slack, unit = _PAST_LIMIT.get(_J(model.jnt_type[joint]), (np.inf, ""))
        (low, high), values = model.jnt_range[joint], arrays[field][:, column]
        if (bad := (values < low - slack) | (values > high + slack)).any():
            raise ValueError(
                f"state.{field} has joint {model.joint(joint).name!r} at {values[bad][0]:.4g} for "
                f"{name_worlds(worlds[bad].tolist())}; it goes from {low:.3g} to {high:.3g}, "
                f"in {unit}"
            )


def _with_unit_quaternions(
    model: mujoco.MjModel, qpos: np.ndarray, worlds: np.ndarray
) -> np.ndarray:
    """Copy `qpos`. A quaternion that is a unit one but for rounding stays as it is, to the bit."""
    qpos = qpos.copy()
    for joint in range(model.njnt):
        if (offset := _QUATERNION_AT.get(_J(model.jnt_type[joint]))) is None:
            continue
        quat = qpos[:, model.jnt_qposadr[joint] + offset :][:, :4]
        length = np.linalg.norm(quat, axis=1, keepdims=True)
        if (bad := length[:, 0] < 1e-9).any():
            raise ValueError(
                f"state.qpos has a zero quaternion for {model.joint(joint).name!r} in "
                f"{name_worlds(worlds[bad].tolist())}; an upright one is (1, 0, 0, 0)"
            )
        quat /= np.where(np.abs(length - 1) > 1e-4, length, 1.0)
    return qpos


def _without_version(task: str) -> str:
    return parse_env_id(task)[1]


def _checked_physics(simulation: Simulation, rows: np.ndarray) -> np.ndarray:
    table = simulation.parameters
    table.check(rows := table.conform(rows))
    if (changed := table.changed(rows)) and not simulation.config.is_physics_randomized:
        raise ValueError(
            f"the state has its own {', '.join(changed)}, and this environment's physics is "
            "fixed; make it with the same objects, and with randomization='physics' or any "
            "physical component. An object_choice goes with its own size, mass and friction"
        )
    return rows
