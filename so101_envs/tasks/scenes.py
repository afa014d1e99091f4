"""From a task to its scene, and to the arrays from which kernels make each `World`."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import warp as wp

from so101_envs.config import Config, Description
from so101_envs.control.params import EnvParams, locate_hand
from so101_envs.control.servos import gripper_is_stalled, squeeze_of
from so101_envs.control.worlds import Worlds
from so101_envs.errors import TaskError
from so101_envs.objects import Object
from so101_envs.randomization.parameters import Parameters
from so101_envs.robots.profiles import Robot
from so101_envs.scene import contacts, naming
from so101_envs.scene.build import Scene, build_scene
from so101_envs.scene.desk import arm_outline
from so101_envs.scene.shapes import Shape, survey, with_colliders
from so101_envs.tasks import layouts, registry
from so101_envs.tasks.goals import Names, goal_objects, make_names
from so101_envs.tasks.grasp_search import has_upright_grasp
from so101_envs.tasks.tables import object_tables
from so101_envs.tasks.task import MAX_OBJECTS, Task
from so101_envs.tasks.wording import Wording, recolored
from so101_envs.tasks.world import NOTES, Grasp, Rest, ShapeInfo, Slot, World, is_over_table

_MOST_GROWTH = 1.5  # of an object, by randomization


def _clutter_of(config: Description) -> dict[str, Object]:
    return {naming.clutter_name(i): item for i, item in enumerate(config.clutter)}


def scene_of(config: Description, task: Task | None = None) -> Scene:
    """Build a task's scene. Raises TaskError for objects that do not suit it or the robot."""
    task = task or registry.task_of(config)
    clutter = _clutter_of(config)
    try:
        if len(task.objects) + len(clutter) > MAX_OBJECTS:
            raise ValueError(
                f"its {len(task.objects)} objects and {len(clutter)} of clutter are more than "
                f"{MAX_OBJECTS}"
            )
        # Whatever can be refused is refused before any mesh is cut into pieces.
        shapes = {name: survey(item) for name, item in task.objects.items()}
        _check_graspable(task, shapes, config.profile)
        if task.check is not None:
            for chosen in _pairs_of_choices(shapes):
                task.check(chosen)
        shapes |= {name: survey(item) for name, item in clutter.items()}
        shapes = {name: with_colliders(shape) for name, shape in shapes.items()}
    except ValueError as error:
        raise TaskError(task.name, str(error)) from error
    return build_scene(config, shapes, task.contacts)


def _pairs_of_choices(shapes: Mapping[str, Shape]) -> Iterator[dict[str, Shape]]:
    """Yield shapes by name, until each option of a `OneOf` has met each of every other's."""
    firsts = {name: shape.choices[0] for name, shape in shapes.items()}
    varied = [name for name, shape in shapes.items() if shape.options]
    for names in itertools.combinations(varied, min(len(varied), 2)):
        for chosen in itertools.product(*(shapes[name].options for name in names)):
            yield firsts | dict(zip(names, chosen, strict=True))


def _check_graspable(task: Task, shapes: Mapping[str, Shape], robot: Robot) -> None:
    for part, name in contacts.expand(task.contacts):
        for shape in shapes[name].choices if part == contacts.FIRST_PAD and name in shapes else ():
            if shape.object.fixed:
                raise ValueError(f"{name!r} is to be grasped, so it cannot be fixed")
            if not has_upright_grasp(shape, robot.gripper):
                sides = " by ".join(f"{1000 * side:.3g}" for side in shape.size_m)
                raise ValueError(
                    f"{name!r}, the {shape.object.noun} of {sides} mm, has no grasp from above. "
                    f"It needs a part that is at most {1000 * robot.gripper.widest_m:g} mm across "
                    "and at least 7 mm high, with steep sides and room for a finger at each"
                )


@wp.struct
class TaskParams:
    objects: wp.array[Slot]
    shapes: wp.array[ShapeInfo]
    points: wp.array[wp.vec3]
    rests: wp.array[Rest]
    grasps: wp.array[Grasp]
    arm_outline: wp.array[wp.vec3]
    contact_bits: wp.array2d[int]  # by index: the arm's parts and the table, then the objects
    goal_objects: wp.array2d[int]
    names: Names
    hold_steps: int
    worst_reward: float
    notes: wp.array2d[int]  # a row for each world


def wording_of(task: Task, scene: Scene, config: Config) -> Wording:
    """Raises TaskError if the goal could name an object that has no name of its own."""
    objects = {**task.objects, **_clutter_of(config)}
    is_seen = config.cameras or config.render_mode
    changed = recolored(scene.model, config.randomization) if is_seen else ()
    wording = Wording(task.wordings, task.goal, objects, changed)
    try:
        wording.check_goal()
    except ValueError as error:
        raise TaskError(task.name, str(error)) from None
    return wording


def make_task_params(
    task: Task, scene: Scene, table: Parameters, wording: Wording, worlds: int
) -> TaskParams:
    """Put the task's constants on the current device."""
    sides = [*contacts.PARTS, *scene.shapes]
    bits = np.zeros((len(sides), len(sides)), np.int32)
    for bit, (first, second) in enumerate(scene.contacts):
        bits[sides.index(first), sides.index(second)] = 1 << bit
    params = TaskParams()
    for name, array in object_tables(scene, table).items():
        setattr(params, name, array)
    choices = [shape for slot in scene.shapes.values() for shape in slot.choices]
    heights = [_MOST_GROWTH * shape.size_m[2] for shape in choices]
    below_m = max([layouts.SPOT_ROOM_M[1], *heights]) + layouts.ARM_CLEARANCE_M
    params.arm_outline = wp.array(arm_outline(scene.model, scene.robot, below_m), wp.vec3)
    params.contact_bits = wp.array(bits | bits.T)
    params.goal_objects = goal_objects(wording)
    params.names = make_names(wording)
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
    """Tell whether none of the task's free objects is past an edge, where it would fall off."""
    for item in range(context.task.objects.shape[0]):
        slot = context.task.objects[item]
        middle = wp.transform_get_translation(context.poses[index, slot.body])
        if (
            slot.fixed == 0
            and slot.clutter == 0
            and not is_over_table(context.params.arm, middle, 0.0)
        ):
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
    world.goal = context.worlds.goal[index]
    world.goal_objects = context.task.goal_objects
    world.servos = context.params.servos
    world.objects = context.task.objects
    world.shapes = context.task.shapes
    world.points = context.task.points
    world.rests = context.task.rests
    world.grasps = context.task.grasps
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
