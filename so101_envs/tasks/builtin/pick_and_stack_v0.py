"""PickAndStack-v0: the first release's layouts and expert. Its trajectories must never change."""

from collections.abc import Mapping

import warp as wp

from so101_envs import tasks
from so101_envs.tasks import UP, Command, World, flat, ramp
from so101_envs.tasks.builtin import pick_and_stack
from so101_envs.tasks.builtin.pick_and_stack import BLUE, RED

APART_M = 0.10
_HOVER_M = 0.05  # the grasp point's height over red on the way to it
_CARRY_M = 0.018  # red's clearance over blue on the way to it


def check(shapes: Mapping[str, tasks.Shape]) -> None:
    if {name: shape.object for name, shape in shapes.items()} != pick_and_stack.TASK.objects:
        raise ValueError("its cubes are fixed; for other objects, use PickAndStack-v1")


@wp.func
def reset(world: World) -> None:
    tasks.spawn(world, 0.0, APART_M)


@wp.func
def _edge(world: World, cube: int) -> float:
    return tasks.size(world, cube)[0]


@wp.func
def _face_to_grasp(world: World) -> wp.vec3:
    """The level direction along which to open the jaws."""
    red, opening = tasks.position(world, RED), world.hand.opening
    wanted = flat(tasks.turned_to(world.arm.home_opening, red))
    apart = flat(tasks.position(world, BLUE) - red)
    if wp.length(apart) < 2.0 * _edge(world, RED):  # a finger would not fit between the cubes
        wanted = wp.cross(UP, apart)
        wanted *= wp.sign(wp.dot(wanted, opening))
    # The present direction breaks ties, so that the choice does not flicker.
    face = tasks.nearest_axis(world, RED, wp.normalize(wanted) + 0.3 * flat(opening))
    face = wp.normalize(flat(face))
    return face * wp.sign(wp.dot(face, tasks.turned_to(world.arm.middle_opening, red)))


@wp.func
def _reach(world: World) -> Command:
    """Descend on red through a funnel that narrows as the hand lines up, and close."""
    hand, edge = world.hand, _edge(world, RED)
    roll, offset = (
        tasks.roll_towards(world, _face_to_grasp(world)),
        tasks.position(world, RED) - hand.point,
    )
    aside, above = wp.length(flat(offset)), -offset[2]
    turn = wp.cross(hand.approach, -UP) + hand.approach * roll
    if above < 0.005 and aside < 0.012 and hand.gap_m > 0.75 * edge:
        return Command(offset, turn, True, 0.0, False)
    too_narrow = wp.max(edge + 0.014 - hand.gap_m, 0.0)
    height = _HOVER_M * ramp(aside + 0.02 * wp.abs(roll) + too_narrow, 0.006, 0.018)
    # Beside a cube and below its top, rise before moving across.
    free = wp.max(ramp(above, 0.022, 0.04), 1.0 - ramp(aside, 0.012, 0.02))
    return Command(flat(offset) * free + UP * (height - above), turn, True, 1.0, False)


@wp.func
def _carry(world: World, to_blue: wp.vec3, clearance: float) -> Command:
    """Lift red clear, bring it over blue, keep it level, and lower it."""
    aside, edge = wp.length(to_blue), _edge(world, BLUE)
    # Red may move across once it would clear blue, or while it is still far from it.
    free = wp.max(ramp(clearance, 0.0, 0.008), ramp(aside, 0.07, 0.14))
    free = wp.max(free * ramp(clearance, -edge, 0.01 - edge), 1.0 - ramp(aside, 0.01, 0.02))
    height = _CARRY_M * ramp(aside, 0.003, 0.02)
    shift = tasks.capped(to_blue, 0.06) * free + UP * (height - clearance)
    opening = wp.where(aside > 0.005 or clearance > 0.0015, 0.0, 1.0)
    return Command(shift, wp.cross(tasks.nearest_axis(world, RED, UP), UP), False, opening, True)


@wp.func
def _withdraw(world: World) -> Command:
    """Open about red, so that both pads leave it, then rise."""
    hand, red, edge = world.hand, tasks.position(world, RED), _edge(world, RED)
    rise = _HOVER_M * ramp(hand.gap_m, edge + 0.008, edge + 0.02)
    shift = flat(red - hand.point) + UP * wp.max(red[2] + rise - hand.point[2], 0.0)
    return Command(shift, wp.vec3(), False, 1.0, False)


@wp.func
def expert(world: World) -> Command:
    hand, red = world.hand, tasks.position(world, RED)
    clearance = tasks.bottom(world, RED) - tasks.top(world, BLUE)
    to_blue = flat(tasks.position(world, BLUE) - red)
    between_pads = hand.gap_m > 0.75 * _edge(world, RED) and wp.length(red - hand.point) < 0.025
    if world.stalled and between_pads:
        return _carry(world, to_blue, clearance)
    if wp.length(to_blue) < 0.014 and wp.abs(clearance) < 0.006:
        return _withdraw(world)
    return _reach(world)


TASK = pick_and_stack.TASK.replace(name="PickAndStack-v0", reset=reset, expert=expert, check=check)
