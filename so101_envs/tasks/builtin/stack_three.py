"""StackThree: put the red cube on the blue one, and the green one on both.

All start anywhere in the spawn area. It is a success when both stacks meet PickAndStack's rule,
with its limits scaled to these smaller cubes.
"""

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import ARM, Command, Condition, ObjectState, World, stacking

RED, BLUE, GREEN = range(3)
EDGE_M = 0.03  # the SO-101 cannot keep its hand upright over a taller stack


@wp.struct
class Observation:
    red: ObjectState
    blue: ObjectState
    green: ObjectState
    grasp_to_red: wp.vec3
    grasp_to_green: wp.vec3
    red_to_blue: wp.vec3
    green_to_red: wp.vec3


@wp.struct
class Success:
    red_xy_err_m: Condition
    red_dz_m: Condition
    red_support_m: Condition
    green_xy_err_m: Condition
    green_dz_m: Condition
    green_support_m: Condition
    blue_height_m: Condition
    red_speed_m_s: Condition
    blue_speed_m_s: Condition
    green_speed_m_s: Condition
    arm_clear: Condition


@wp.func
def observe(world: World) -> Observation:
    red, blue = tasks.object_state(world, RED), tasks.object_state(world, BLUE)
    green, hand = tasks.object_state(world, GREEN), world.hand.point
    return Observation(
        red=red,
        blue=blue,
        green=green,
        grasp_to_red=red.pos - hand,
        grasp_to_green=green.pos - hand,
        red_to_blue=blue.pos - red.pos,
        green_to_red=red.pos - green.pos,
    )


@wp.func
def success(world: World) -> Success:
    lower_touched = tasks.touching(world, ARM, RED) or tasks.touching(world, ARM, BLUE)
    return Success(
        red_xy_err_m=stacking.xy_err(world, RED, BLUE),
        red_dz_m=stacking.dz(world, RED, BLUE),
        red_support_m=stacking.support(world, RED, BLUE),
        green_xy_err_m=stacking.xy_err(world, GREEN, RED),
        green_dz_m=stacking.dz(world, GREEN, RED),
        green_support_m=stacking.support(world, GREEN, RED),
        blue_height_m=tasks.on_table(world, BLUE),
        red_speed_m_s=tasks.at_rest(world, RED),
        blue_speed_m_s=tasks.at_rest(world, BLUE),
        green_speed_m_s=tasks.at_rest(world, GREEN),
        arm_clear=tasks.is_true(not (lower_touched or tasks.touching(world, ARM, GREEN))),
    )


@wp.func
def reward(world: World) -> float:
    """Half of the progress is for each cube. Green's counts once red has been let go."""
    on_table = tasks.holds(tasks.on_table(world, BLUE))
    if on_table and stacking.is_on(world, RED, BLUE) and not tasks.is_grasped(world, RED):
        return tasks.reward_for(
            world, 0.5 + 0.5 * stacking.stacking_progress(world, GREEN, RED, True)
        )
    return tasks.reward_for(world, 0.5 * stacking.stacking_progress(world, RED, BLUE, on_table))


@wp.func
def expert(world: World) -> Command:
    if tasks.is_held(world, GREEN):
        if stacking.is_on(world, RED, BLUE):
            return stacking.stack(world, GREEN, RED)
        return tasks.release(world, GREEN)
    left_red = stacking.is_on(world, GREEN, RED) or not tasks.is_between_jaws(world, RED)
    if stacking.is_on(world, RED, BLUE) and left_red:
        return stacking.stack(world, GREEN, RED)
    return stacking.stack(world, RED, BLUE)


TASK = tasks.Task(
    name="StackThree-v1",
    instruction=(
        "Put the {red_cube} on the {blue_cube}, and the {green_cube} on top.",
        "Stack the {red_cube} on the {blue_cube}, and then the {green_cube} on both.",
        "Build a tower: first the {blue_cube}, then the {red_cube}, then the {green_cube}.",
    ),
    time_limit_s=16,
    objects={
        "red_cube": objects.Box(EDGE_M, friction=1.2, color=(0.85, 0.1, 0.1)),
        "blue_cube": objects.Box(EDGE_M, friction=1.2, color=(0.1, 0.25, 0.9)),
        "green_cube": objects.Box(EDGE_M, friction=1.2, color=(0.1, 0.7, 0.15)),
    },
    contacts=[
        *(("arm", f"{colour}_cube") for colour in ("red", "blue", "green")),
        ("pads", "red_cube"),
        ("pads", "green_cube"),
    ],
    reset=tasks.spawn,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
    info=("red_xy_err_m", "red_dz_m", "green_xy_err_m", "green_dz_m"),
    labels={
        "red_xy_err_m": "Red off blue's axis, m",
        "red_dz_m": "Red above blue, m",
        "red_support_m": "Red's weight within blue's top, m",
        "green_xy_err_m": "Green off red's axis, m",
        "green_dz_m": "Green above red, m",
        "green_support_m": "Green's weight within red's top, m",
    },
    stages={"red": 0.0, "green": 0.5},
    check=lambda shapes: stacking.warn_if_round(shapes["blue_cube"], shapes["red_cube"]),
)
