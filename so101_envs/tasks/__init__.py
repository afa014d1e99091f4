"""Defining a task, and the parts that tasks share. docs/tasks.md shows how to use them.

Apart from `register`, `get` and the two `fits_`, the functions here are Warp functions, to be
called from a task's own. In them, `world` is the task's one argument, and `item` is an object's
index in `Task.objects`. Vectors are in the world's axes, and units are metres, radians and seconds.
An unknown index, or a contact that `Task.contacts` does not list, makes the step or reset raise
`TaskError`.
"""

from so101_envs.control.steering import capped
from so101_envs.scene.shapes import Shape
from so101_envs.tasks.arm import arm_speed, is_grasped, joint_position, touching
from so101_envs.tasks.batch import Batch
from so101_envs.tasks.conditions import (
    Condition,
    at_least,
    at_most,
    at_rest,
    between,
    holds,
    is_true,
)
from so101_envs.tasks.containers import fits_somehow, fits_upright, off_centre, put_in
from so101_envs.tasks.grasps import choose_grasp, distance_to_grasp, ramp, turned_to
from so101_envs.tasks.layouts import place, random_spot, spawn, uniform
from so101_envs.tasks.motions import (
    Command,
    carry,
    is_between_jaws,
    is_held,
    lift,
    move_to,
    nearest_axis,
    pick,
    release,
    roll_towards,
)
from so101_envs.tasks.registry import get, register
from so101_envs.tasks.rewards import (
    PLACING_STAGES,
    carrying_progress,
    closeness,
    placing_progress,
    reward_for,
)
from so101_envs.tasks.task import Task
from so101_envs.tasks.world import (
    ARM,
    FIRST_PAD,
    SECOND_PAD,
    TABLE,
    UP,
    ObjectState,
    World,
    axes,
    bottom,
    cavity,
    centre_of_mass,
    extent,
    flat,
    nominal_size,
    object_state,
    position,
    radius,
    side_along,
    size,
    speed,
    top,
    width,
    within_top,
)

__all__ = [
    "ARM",
    "FIRST_PAD",
    "PLACING_STAGES",
    "SECOND_PAD",
    "TABLE",
    "UP",
    "Batch",
    "Command",
    "Condition",
    "ObjectState",
    "Shape",
    "Task",
    "World",
    "arm_speed",
    "at_least",
    "at_most",
    "at_rest",
    "axes",
    "between",
    "bottom",
    "capped",
    "carry",
    "carrying_progress",
    "cavity",
    "centre_of_mass",
    "choose_grasp",
    "closeness",
    "distance_to_grasp",
    "extent",
    "fits_somehow",
    "fits_upright",
    "flat",
    "get",
    "holds",
    "is_between_jaws",
    "is_grasped",
    "is_held",
    "is_true",
    "joint_position",
    "lift",
    "move_to",
    "nearest_axis",
    "nominal_size",
    "object_state",
    "off_centre",
    "pick",
    "place",
    "placing_progress",
    "position",
    "put_in",
    "radius",
    "ramp",
    "random_spot",
    "register",
    "release",
    "reward_for",
    "roll_towards",
    "side_along",
    "size",
    "spawn",
    "speed",
    "top",
    "touching",
    "turned_to",
    "uniform",
    "width",
    "within_top",
]
