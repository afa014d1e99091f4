"""PickAndStack: put the red cube on the blue one, and leave it standing."""

import warnings
from collections.abc import Mapping

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World
from so101_envs.tasks.grasps import large_func

RED, BLUE = range(2)
EDGE_M = 0.044
# For cubes of that edge. The limits of other objects are in proportion to their size.
XY_M, DZ_UNDER_M, DZ_OVER_M = 0.015, 0.009, 0.011
ON_TABLE_M = 0.003
LEAST_SUPPORT_M = 0.002


@wp.struct
class Observation:
    red: ObjectState
    blue: ObjectState
    grasp_to_red: wp.vec3
    red_to_blue: wp.vec3


@wp.struct
class Success:
    xy_err: Condition
    dz: Condition
    support_m: Condition
    blue_height_m: Condition
    red_speed_m_s: Condition
    blue_speed_m_s: Condition
    arm_clear: Condition


@wp.func
def _stacked_dz(world: World, upper: int, lower: int) -> float:
    return tasks.extent(world, upper, -tasks.UP) + tasks.extent(world, lower, tasks.UP)


@wp.func
def xy_err(world: World, upper: int, lower: int) -> Condition:
    """Require one object's middle to be over another's."""
    offset = tasks.position(world, upper) - tasks.position(world, lower)
    size = tasks.size(world, lower)
    return tasks.at_most(wp.length(tasks.flat(offset)), XY_M * wp.min(size[0], size[1]) / EDGE_M)


@wp.func
def dz(world: World, upper: int, lower: int) -> Condition:
    """Require one object's middle to be as far above another's as it is when it stands on it."""
    offset = tasks.position(world, upper) - tasks.position(world, lower)
    ideal = _stacked_dz(world, upper, lower)
    scale = wp.min(tasks.size(world, upper)[2], tasks.size(world, lower)[2]) / EDGE_M
    return tasks.between(offset[2], ideal - scale * DZ_UNDER_M, ideal + scale * DZ_OVER_M)


@wp.func
def support(world: World, upper: int, lower: int) -> Condition:
    """Require another's level top to reach past one object's centre of mass on every side."""
    margin = tasks.within_top(world, lower, tasks.centre_of_mass(world, upper))
    return tasks.at_least(margin, LEAST_SUPPORT_M)


@wp.func
def on_table(world: World, item: int) -> Condition:
    """Require an object to stand on the table."""
    return tasks.between(tasks.bottom(world, item), -ON_TABLE_M, ON_TABLE_M)


@wp.func
def is_on(world: World, upper: int, lower: int) -> bool:
    return tasks.holds(xy_err(world, upper, lower)) and tasks.holds(dz(world, upper, lower))


@wp.func
def stacking_progress(world: World, upper: int, lower: int, base_is_sound: bool) -> float:
    goal = tasks.position(world, lower) + tasks.UP * _stacked_dz(world, upper, lower)
    remaining = wp.length(goal - tasks.position(world, upper))
    in_place = base_is_sound and is_on(world, upper, lower)
    return tasks.placing_progress(world, upper, lower, remaining, in_place)


@large_func
def stack(world: World, upper: int, lower: int) -> Command:
    """Put one object on another, from any state."""
    if tasks.is_held(world, upper):
        goal = tasks.flat(tasks.position(world, lower)) + tasks.UP * tasks.top(world, lower)
        return tasks.carry(world, upper, goal, 0.3 * xy_err(world, upper, lower).high)
    if is_on(world, upper, lower):
        return tasks.release(world, upper)
    return tasks.pick(world, upper)


def warn_if_round(*lower: tasks.Shape) -> None:
    for noun in (shape.object.noun for shape in lower if shape.ball_m):
        warnings.warn(f"the {noun} is round on top, so no stack on it will count", stacklevel=2)


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    warn_if_round(shapes["blue_cube"])


@wp.func
def observe(world: World) -> Observation:
    red, blue = tasks.object_state(world, RED), tasks.object_state(world, BLUE)
    return Observation(red, blue, red.pos - world.hand.point, blue.pos - red.pos)


@wp.func
def success(world: World) -> Success:
    touched = tasks.touching(world, tasks.ARM, RED) or tasks.touching(world, tasks.ARM, BLUE)
    return Success(
        xy_err(world, RED, BLUE),
        dz(world, RED, BLUE),
        support(world, RED, BLUE),
        on_table(world, BLUE),
        tasks.at_rest(world, RED),
        tasks.at_rest(world, BLUE),
        tasks.is_true(not touched),
    )


@wp.func
def reward(world: World) -> float:
    progress = stacking_progress(world, RED, BLUE, tasks.holds(on_table(world, BLUE)))
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: World) -> Command:
    return stack(world, RED, BLUE)


TASK = tasks.Task(
    name="PickAndStack-v1",
    instruction="Put the red {red_cube} on the blue {blue_cube}.",
    objects={
        "red_cube": objects.Box(EDGE_M, mass_kg=0.08, friction=1.2, color=(0.85, 0.1, 0.1)),
        "blue_cube": objects.Box(EDGE_M, mass_kg=0.08, friction=1.2, color=(0.1, 0.25, 0.9)),
    },
    contacts=[("arm", "red_cube"), ("arm", "blue_cube"), ("pads", "red_cube")],
    reset=tasks.spawn,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("xy_err", "dz"),
    labels={
        "xy_err": "Red off blue's axis (xy_err), m",
        "dz": "Red above blue (dz), m",
        "support_m": "Red's weight within blue's top, m",
    },
    stages=tasks.PLACING_STAGES,
    check=check,
)
