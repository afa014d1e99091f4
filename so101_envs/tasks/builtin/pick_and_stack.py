"""PickAndStack: put the red cube on the blue one, and leave it standing.

Both start anywhere in the spawn area. It is a success when blue is on the table, red rests on it
with their middles within 15 mm horizontally, and the arm touches neither.
"""

import warp as wp

from so101_envs import objects, tasks
from so101_envs.tasks import Command, Condition, ObjectState, World, stacking

RED, BLUE = range(2)
EDGE_M = 0.044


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
def observe(world: World) -> Observation:
    red = tasks.object_state(world, RED)
    blue = tasks.object_state(world, BLUE)
    return Observation(
        red=red, blue=blue, grasp_to_red=red.pos - world.hand.point, red_to_blue=blue.pos - red.pos
    )


@wp.func
def success(world: World) -> Success:
    touched = tasks.touching(world, tasks.ARM, RED) or tasks.touching(world, tasks.ARM, BLUE)
    return Success(
        xy_err=stacking.xy_err(world, RED, BLUE),
        dz=stacking.dz(world, RED, BLUE),
        support_m=stacking.support(world, RED, BLUE),
        blue_height_m=tasks.on_table(world, BLUE),
        red_speed_m_s=tasks.at_rest(world, RED),
        blue_speed_m_s=tasks.at_rest(world, BLUE),
        arm_clear=tasks.is_true(not touched),
    )


@wp.func
def reward(world: World) -> float:
    is_sound = tasks.holds(tasks.on_table(world, BLUE))
    return tasks.reward_for(world, stacking.stacking_progress(world, RED, BLUE, is_sound))


@wp.func
def expert(world: World) -> Command:
    return stacking.stack(world, RED, BLUE)


TASK = tasks.Task(
    name="PickAndStack-v1",
    instruction=(
        "Put the {red_cube} on the {blue_cube}.",
        "Stack the {red_cube} on the {blue_cube}.",
        "Place the {red_cube} on top of the {blue_cube}.",
    ),
    time_limit_s=8,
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
    check=lambda shapes: stacking.warn_if_round(shapes["blue_cube"]),
)
