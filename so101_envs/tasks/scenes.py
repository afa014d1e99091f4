"""From a task to its scene, and to the arrays from which kernels make each `World`."""

from collections.abc import Mapping

import numpy as np
import warp as wp

from so101_envs.config import Description
from so101_envs.control.params import EnvParams, locate_hand
from so101_envs.control.servos import gripper_is_stalled, squeeze_of
from so101_envs.control.worlds import Worlds
from so101_envs.errors import TaskError
from so101_envs.randomization.parameters import MASS, SIZE, Parameters
from so101_envs.robots.profiles import Robot
from so101_envs.scene import contacts
from so101_envs.scene.build import Scene, build_scene
from so101_envs.scene.desk import arm_outline
from so101_envs.scene.shapes import Shape, measure
from so101_envs.tasks import layouts, registry
from so101_envs.tasks.task import Task
from so101_envs.tasks.world import NOTES, ObjectInfo, World, is_over_table

_THINNEST_GRASPED_M = 0.008
_MOST_GROWTH = 1.5  # of an object, by randomization


def scene_of(config: Description, task: Task | None = None) -> Scene:
    """Build a task's scene. Raises TaskError for objects that do not suit it or the robot."""
    task = task or registry.task_of(config)
    try:
        shapes = {name: measure(item) for name, item in task.objects.items()}
        _check_graspable(task, shapes, config.profile)
        if task.check is not None:
            task.check(shapes)
    except ValueError as error:
        raise TaskError(task.name, str(error)) from error
    return build_scene(config, shapes, task.contacts)


def _check_graspable(task: Task, shapes: Mapping[str, Shape], robot: Robot) -> None:
    for name in (
        item for part, item in contacts.expand(task.contacts) if part == contacts.FIRST_PAD
    ):
        if name not in shapes:
            continue
        size, widest = shapes[name].size_m, robot.gripper.widest_m
        measures = f"{name!r} measures {' by '.join(f'{1000 * side:.3g}' for side in size)} mm"
        if shapes[name].object.fixed:
            raise ValueError(f"{name!r} is to be grasped, so it cannot be fixed")
        if size[:2].min() > widest + 1e-6:
            raise ValueError(
                f"{measures}, which is too large for the gripper: it must be at most "
                f"{1000 * widest:g} mm across in one level direction"
            )
        if size.min() < _THINNEST_GRASPED_M - 1e-6:
            raise ValueError(
                f"{measures}, which is too thin for the gripper: it needs "
                f"{1000 * _THINNEST_GRASPED_M:g} mm each way"
            )


@wp.struct
class TaskParams:
    objects: wp.array[ObjectInfo]
    points: wp.array[wp.vec3]
    arm_outline: wp.array[wp.vec3]
    contact_bits: wp.array2d[int]  # by index: the arm's parts and the table, then the objects
    hold_steps: int
    worst_reward: float
    notes: wp.array2d[int]  # a row for each world


def make_task_params(task: Task, scene: Scene, table: Parameters, worlds: int) -> TaskParams:
    """Put the task's constants on the current device."""
    rows, points = np.zeros(len(scene.shapes), ObjectInfo.numpy_dtype()), np.empty((0, 3))
    for index, (name, shape) in enumerate(scene.shapes.items()):
        joint, size, cavity = scene.model.joint(name), shape.size_m, shape.cavity
        addresses = (joint.bodyid[0], joint.qposadr[0], joint.dofadr[0])
        columns = (table.column(SIZE) + index, table.column(MASS) + index)
        sizes = (size.max(), size[2] / size.max(), size, shape.radius_m)
        outline = (len(points), len(shape.points), shape.disc_m, shape.ball_m)
        hollow = (cavity.floor, cavity.half_m, cavity.depth_m)
        flags = (shape.object.marker, shape.object.fixed)
        rows[index] = (*addresses, *columns, *sizes, *outline, *hollow, *flags)
        points = np.vstack([points, shape.points])
    sides = [*contacts.PARTS, *scene.shapes]
    bits = np.zeros((len(sides), len(sides)), np.int32)
    for bit, (first, second) in enumerate(scene.contacts):
        bits[sides.index(first), sides.index(second)] = 1 << bit
    params = TaskParams()
    params.objects, params.points = wp.array(rows, ObjectInfo), wp.array(points, wp.vec3)
    heights = [_MOST_GROWTH * shape.size_m[2] for shape in scene.shapes.values()]
    below_m = max([layouts.SPOT_ROOM_M[1], *heights]) + layouts.ARM_CLEARANCE_M
    params.arm_outline = wp.array(arm_outline(scene.model, scene.robot, below_m), wp.vec3)
    params.contact_bits = wp.array(bits | bits.T)
    params.hold_steps = max(round(task.hold_s * scene.control_hz), 1)
    params.worst_reward = task.worst_reward
    params.notes = wp.zeros((worlds, NOTES), dtype=int)
    return params


@wp.struct
class Context:
    """All that a kernel needs to make the `World` of any index."""

    params: EnvParams
    task: TaskParams
    worlds: Worlds
    poses: wp.array2d[wp.transform]


@wp.func
def settled_share(context: Context, index: int) -> float:
    return float(context.worlds.settled[index]) / float(context.task.hold_steps)


@wp.func
def all_over_table(context: Context, index: int) -> bool:
    """Tell whether no free object's middle is past an edge, where it would have fallen off."""
    for item in range(context.task.objects.shape[0]):
        info = context.task.objects[item]
        middle = wp.transform_get_translation(context.poses[index, info.body])
        if info.fixed == 0 and not is_over_table(context.params.arm, middle, 0.0):
            return False
    return True


@wp.func
def world_at(context: Context, index: int) -> World:
    """Its poses must be those of its `qpos`."""
    world = World()
    world.hand = locate_hand(context.params, context.poses[index])
    world.arm = context.params.arm
    world.settled = settled_share(context, index)
    world.squeeze = squeeze_of(context.params, context.worlds, index)
    world.stalled = gripper_is_stalled(context.params, context.worlds, index)
    world.memory = context.worlds.memory[index]
    world.servos = context.params.servos
    world.objects = context.task.objects
    world.points = context.task.points
    world.arm_outline = context.task.arm_outline
    world.contact_bits = context.task.contact_bits
    world.qpos = context.worlds.motion.qpos[index]
    world.qvel = context.worlds.motion.qvel[index]
    world.physics = context.worlds.physics[index]
    world.poses = context.poses[index]
    world.touches = context.worlds.touches[index]
    world.key = context.worlds.key[index]
    world.episode = context.worlds.episode[index]
    world.notes = context.task.notes[index]
    return world
