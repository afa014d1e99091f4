"""One world as a task's Warp functions see it, and the questions that they can ask of its objects.

An object is named by its index in `Task.objects`. Vectors are in the world's frame, in SI units.
"""

import enum

import warp as wp

from so101_envs.control.params import Arm, Hand, Servo
from so101_envs.physics.kinematics import read_vec3
from so101_envs.scene.contacts import PARTS

# What `touching` takes besides an object's index.
ARM, FIRST_PAD, SECOND_PAD, TABLE = range(-len(PARTS), 0)
UP = wp.vec3(0.0, 0.0, 1.0)

_LEVEL_M = 0.0015  # points this near to the highest are part of the top


class Mistake(enum.IntEnum):
    """What a task's function did wrong. The environment raises a TaskError for it."""

    UNKNOWN_OBJECT = 1
    UNLISTED_CONTACT = 2
    NO_ROOM = 3
    BAD_PLACE = 4
    BAD_REWARD = 5
    BAD_OBSERVATION = 6
    BAD_CONDITION = 7
    SWAPPED_LIMITS = 8
    NOT_PLACED = 9
    OFF_TABLE = 10
    UNDER_TABLE = 11
    INSIDE = 12
    UNDECLARED_MEMORY = 13
    UNKNOWN_PART = 14
    UNKNOWN_OPTION = 15
    TOO_FEW_NAMES = 16


@wp.struct
class Slot:
    """Where an object's numbers are, and what all of a `OneOf`'s options have in common."""

    body: int
    qposadr: int
    dofadr: int
    size_column: int
    mass_column: int
    choice_column: int  # -1 unless it is a OneOf
    first_shape: int
    options: int
    marker: int
    fixed: int
    clutter: int


@wp.struct
class ShapeInfo:
    """What `scene.shapes.Shape` measured, at the object's own size."""

    longest_m: wp.float64
    height_share: wp.float64  # of the longest side
    size_m: wp.vec3
    centre_of_mass: wp.vec3
    radius_m: float
    first_point: int
    points: int
    disc_m: float
    ball_m: float
    is_convex: int
    cavity_floor: wp.vec3
    cavity_half_m: wp.vec2
    cavity_depth_m: float
    cavity_is_round: int
    first_rest: int
    rests: int


@wp.struct
class Rest:
    """A way in which an object lies on the table, with the grasps that suit it."""

    up: wp.vec3  # in the object's frame
    first_grasp: int
    grasps: int
    is_flat: int


@wp.struct
class Grasp:
    middle: wp.vec3
    axis: wp.vec3
    width_m: float
    cost: float


@wp.struct
class World:
    """One world, as the one argument of a task's Warp functions.

    Attributes:
        hand: The gripper. `point` is the grasp point, `approach` is the unit vector towards the
            fingertips, and `opening` is the one across the jaws. `gap_m` is the distance between
            the pads, `between_pads` is the point midway between them, and `pinch` is in line with
            `point` and level with the first pad.
        arm: The robot's constants, such as `reach_m`, the spawn area's least and greatest distance
            from the base, and `widest_m`, the widest object that it can grasp.
        settled: The share of `hold_s` for which the conditions have held. 1 is a success.
        squeeze: How hard the gripper is told to close, from 0 to 1.
        stalled: Whether the gripper is closing, and something has stopped it.
        memory: The task's own numbers, which `reset` and `reward` may write. They start at 0.
    """

    hand: Hand
    arm: Arm
    settled: float
    squeeze: float
    stalled: bool
    memory: wp.array[float]
    # The rest is for the functions of this package.
    goal: wp.array[int]
    goal_objects: wp.array2d[int]
    servos: wp.array[Servo]
    objects: wp.array[Slot]
    shapes: wp.array[ShapeInfo]
    points: wp.array[wp.vec3]
    rests: wp.array[Rest]
    grasps: wp.array[Grasp]
    arm_outline: wp.array[wp.vec3]
    contact_bits: wp.array2d[int]
    qpos: wp.array[wp.float64]
    qvel: wp.array[wp.float64]
    physics: wp.array[wp.float64]
    poses: wp.array[wp.transform]
    touches: int
    key: wp.uint64
    episode: int
    notes: wp.array[int]


# The columns of `World.notes`: a Mistake and its two details; a bit for each placed object; and the
# x, y and radius, in millimetres, of a circle that clutter must leave clear.
MISTAKE, PLACED, CLEAR, NOTES = 0, 3, 4, 7


@wp.struct
class ObjectState:
    """An object's pose and velocity. In an observation, a field `can` gives `can_pos` and so on.

    Attributes:
        pos: The position of its middle, in metres.
        quat: Its orientation, as a quaternion (w, x, y, z) with w >= 0.
        linvel: Its linear velocity, in m/s.
        angvel: Its angular velocity, in rad/s about the world's axes.
    """

    pos: wp.vec3
    quat: wp.vec4  # (w, x, y, z), with w >= 0
    linvel: wp.vec3
    angvel: wp.vec3


@wp.func
def report(notes: wp.array[int], mistake: int, first: int, second: int) -> None:
    """Keep the first mistake, which may have caused the others."""
    if notes[MISTAKE] == 0:
        notes[MISTAKE] = mistake
        notes[MISTAKE + 1] = first
        notes[MISTAKE + 2] = second


@wp.func
def slot_of(world: World, item: int) -> Slot:
    if item < 0 or item >= world.objects.shape[0]:
        report(world.notes, wp.static(int(Mistake.UNKNOWN_OBJECT)), item, 0)
        return Slot()
    return world.objects[item]


@wp.func
def option_of(slot: Slot, physics: wp.array[wp.float64]) -> int:
    """Give which of a `OneOf`'s options a world has, or 0 for any other object."""
    return wp.where(slot.choice_column < 0, 0, int(physics[wp.max(slot.choice_column, 0)]))


@wp.func
def chosen_shape(
    slot: Slot, shapes: wp.array[ShapeInfo], physics: wp.array[wp.float64]
) -> ShapeInfo:
    return shapes[slot.first_shape + option_of(slot, physics)]


@wp.func
def shape_of(world: World, item: int) -> ShapeInfo:
    return chosen_shape(slot_of(world, item), world.shapes, world.physics)


@wp.func
def _scale(world: World, slot: Slot, shape: ShapeInfo) -> float:
    return float(world.physics[slot.size_column]) / float(shape.longest_m)


@wp.func
def scale_of(world: World, item: int) -> float:
    """Give the factor by which randomization has resized the object."""
    slot = slot_of(world, item)
    return _scale(world, slot, chosen_shape(slot, world.shapes, world.physics))


@wp.func
def resting_height(
    slot: Slot, shapes: wp.array[ShapeInfo], physics: wp.array[wp.float64]
) -> wp.float64:
    share = chosen_shape(slot, shapes, physics).height_share
    return wp.float64(0.5) * share * physics[slot.size_column]


@wp.func
def flat(vector: wp.vec3) -> wp.vec3:
    """Drop a vector's upward part."""
    return wp.vec3(vector[0], vector[1], 0.0)


@wp.func
def is_over_table(arm: Arm, point: wp.vec3, margin_m: float) -> bool:
    """Tell whether a point is at least that far within the table's edges."""
    along = wp.min(point[0] - arm.table_x_m[0], arm.table_x_m[1] - point[0])
    across = wp.min(point[1] - arm.table_y_m[0], arm.table_y_m[1] - point[1])
    return wp.min(along, across) >= margin_m


@wp.func
def pose(world: World, item: int) -> wp.transform:
    """Give the transform from the object's frame to the world's."""
    return world.poses[slot_of(world, item).body]


@wp.func
def position(world: World, item: int) -> wp.vec3:
    """Give the middle of the object."""
    return wp.transform_get_translation(pose(world, item))


@wp.func
def axes(world: World, item: int) -> wp.mat33:
    """Give the object's own x, y and z axes, as rows."""
    return wp.transpose(wp.quat_to_matrix(wp.transform_get_rotation(pose(world, item))))


@wp.func
def nearest_level_axis(world: World, item: int) -> wp.vec3:
    """Give the object's own x axis, or its y axis if x points up or down."""
    own = axes(world, item)
    return wp.where(wp.abs(own[0, 2]) < 0.7, own[0], own[1])


@wp.func
def object_state(world: World, item: int) -> ObjectState:
    """Give the object's position, orientation and both velocities."""
    turn, at = wp.transform_get_rotation(pose(world, item)), slot_of(world, item).dofadr
    quat = wp.where(turn[3] < 0.0, -1.0, 1.0) * wp.vec4(turn[3], turn[0], turn[1], turn[2])
    spin = wp.quat_rotate(turn, read_vec3(world.qvel, at + 3))
    return ObjectState(position(world, item), quat, read_vec3(world.qvel, at), spin)


@wp.func
def orientation(world: World, item: int) -> wp.vec4:
    """Give the object's quaternion (w, x, y, z), with w >= 0."""
    return object_state(world, item).quat


@wp.func
def velocity(world: World, item: int) -> wp.vec3:
    """Give the velocity of the middle of the object."""
    return object_state(world, item).linvel


@wp.func
def angular_velocity(world: World, item: int) -> wp.vec3:
    """Give the object's angular velocity, about the world's axes."""
    return object_state(world, item).angvel


@wp.func
def speed(world: World, item: int) -> float:
    """Give the speed of the middle of the object."""
    return wp.length(read_vec3(world.qvel, slot_of(world, item).dofadr))


@wp.func
def fastest_speed(world: World, item: int) -> float:
    """Give the speed of the object's middle, plus what its turning adds at its sides."""
    spin = wp.length(read_vec3(world.qvel, slot_of(world, item).dofadr + 3))
    return speed(world, item) + spin * 0.5 * shape_of(world, item).size_m[2] * scale_of(world, item)


@wp.func
def centre_of_mass(world: World, item: int) -> wp.vec3:
    """Give the object's centre of mass."""
    own = shape_of(world, item).centre_of_mass * scale_of(world, item)
    return wp.transform_point(pose(world, item), own)


@wp.func
def nominal_size(world: World, item: int) -> wp.vec3:
    """Give the object's length, width and height before any randomization."""
    return shape_of(world, item).size_m


@wp.func
def size(world: World, item: int) -> wp.vec3:
    """Give the object's length, width and height in this world."""
    return nominal_size(world, item) * scale_of(world, item)


@wp.func
def side_along(world: World, item: int, direction: wp.vec3) -> float:
    """Give whichever of the object's three sides lies most nearly along a direction."""
    return size(world, item)[int(wp.argmax(wp.abs(axes(world, item) @ direction)))]


@wp.func
def radius(world: World, item: int) -> float:
    """Give the radius of the circle that the object takes up on the table, when upright."""
    return shape_of(world, item).radius_m * scale_of(world, item)


@wp.func
def extent(world: World, item: int, direction: wp.vec3) -> float:
    """Give how far the object reaches from its middle along a unit direction."""
    slot, most = slot_of(world, item), float(0.0)
    shape = chosen_shape(slot, world.shapes, world.physics)
    local = wp.quat_rotate_inv(wp.transform_get_rotation(world.poses[slot.body]), direction)
    for i in range(shape.first_point, shape.first_point + shape.points):
        most = wp.max(most, wp.dot(world.points[i], local))
    return (most + shape.disc_m * wp.length(flat(local)) + shape.ball_m) * _scale(
        world, slot, shape
    )


@wp.func
def width(world: World, item: int, direction: wp.vec3) -> float:
    """Give the object's whole width along a unit direction."""
    return extent(world, item, direction) + extent(world, item, -direction)


@wp.func
def within_top(world: World, item: int, point: wp.vec3) -> float:
    """Give how far within the edges of the object's level top a point is, seen from above."""
    shape, own, scale = shape_of(world, item), axes(world, item), scale_of(world, item)
    up, level_m, highest = own @ UP, _LEVEL_M / scale, float(-wp.inf)
    for i in range(shape.first_point, shape.first_point + shape.points):
        highest = wp.max(highest, wp.dot(world.points[i], up))
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    for i in range(shape.first_point, shape.first_point + shape.points):
        if wp.dot(world.points[i], up) > highest - level_m:
            low, high = wp.min(low, world.points[i]), wp.max(high, world.points[i])
    local = own @ flat(point - position(world, item)) / scale + up * highest
    margins = wp.min(local - low, high - local)
    margins[int(wp.argmax(wp.abs(up)))] = wp.inf
    is_upright = 2.0 * shape.disc_m * wp.length(flat(up)) < level_m
    return (wp.min(margins) + wp.where(is_upright, shape.disc_m, 0.0)) * scale


@wp.func
def bottom(world: World, item: int) -> float:
    """Give the height of the object's lowest point above the table."""
    return position(world, item)[2] - extent(world, item, -UP)


@wp.func
def top(world: World, item: int) -> float:
    """Give the height of the object's highest point above the table."""
    return position(world, item)[2] + extent(world, item, UP)


@wp.struct
class Cavity:
    """Where things go in a container. An object with no hollow has its top, with no depth."""

    floor: wp.vec3  # the middle of the floor, in the world's frame
    half_m: wp.vec2  # of the opening, along the container's own x and y
    depth_m: float
    is_round: bool


@wp.func
def cavity(world: World, container: int) -> Cavity:
    """Give the hollow of a bin or a mesh, as it stands now. An object with none gives its top.

    Returns:
        A struct. `floor` is the middle of the hollow's floor, `half_m` is half of the opening along
            the container's own x and y, and `depth_m` is its depth. The opening is an ellipse if it
            `is_round`, and otherwise a rectangle.
    """
    shape, scale = shape_of(world, container), scale_of(world, container)
    floor = wp.transform_point(pose(world, container), shape.cavity_floor * scale)
    is_round = shape.cavity_is_round != 0
    return Cavity(floor, shape.cavity_half_m * scale, shape.cavity_depth_m * scale, is_round)
