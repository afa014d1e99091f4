"""The rule, the reward and the expert's way of standing one object on another."""

import warnings

import warp as wp

from so101_envs.scene.shapes import Shape
from so101_envs.tasks.conditions import Condition, at_least, at_most, between, holds
from so101_envs.tasks.grasps import large_func
from so101_envs.tasks.motions import Command, carry, is_held, pick, release
from so101_envs.tasks.rewards import placing_progress
from so101_envs.tasks.world import (
    UP,
    World,
    centre_of_mass,
    extent,
    flat,
    position,
    size,
    top,
    within_top,
)

# For cubes of this edge. The limits of other objects are in proportion to their size.
EDGE_M = 0.044
XY_M, DZ_UNDER_M, DZ_OVER_M = 0.015, 0.009, 0.011
LEAST_SUPPORT_M = 0.002


@wp.func
def _stacked_dz(world: World, upper: int, lower: int) -> float:
    return extent(world, upper, -UP) + extent(world, lower, UP)


@wp.func
def xy_err(world: World, upper: int, lower: int) -> Condition:
    """Require one object's middle to be over another's."""
    offset = position(world, upper) - position(world, lower)
    sides = size(world, lower)
    return at_most(wp.length(flat(offset)), XY_M * wp.min(sides[0], sides[1]) / EDGE_M)


@wp.func
def dz(world: World, upper: int, lower: int) -> Condition:
    """Require one object's middle to be as far above another's as it is when it stands on it."""
    offset = position(world, upper) - position(world, lower)
    ideal = _stacked_dz(world, upper, lower)
    scale = wp.min(size(world, upper)[2], size(world, lower)[2]) / EDGE_M
    return between(offset[2], ideal - scale * DZ_UNDER_M, ideal + scale * DZ_OVER_M)


@wp.func
def support(world: World, upper: int, lower: int) -> Condition:
    """Require another's level top to reach past one object's centre of mass on every side."""
    margin = within_top(world, lower, centre_of_mass(world, upper))
    return at_least(margin, LEAST_SUPPORT_M)


@wp.func
def is_on(world: World, upper: int, lower: int) -> bool:
    return holds(xy_err(world, upper, lower)) and holds(dz(world, upper, lower))


@wp.func
def stacking_progress(world: World, upper: int, lower: int, base_is_sound: bool) -> float:
    goal = position(world, lower) + UP * _stacked_dz(world, upper, lower)
    remaining = wp.length(goal - position(world, upper))
    in_place = base_is_sound and is_on(world, upper, lower)
    return placing_progress(world, upper, lower, remaining, in_place)


@large_func
def stack(world: World, upper: int, lower: int) -> Command:
    """Put one object on another, from any state."""
    if is_held(world, upper):
        goal = flat(position(world, lower)) + UP * top(world, lower)
        return carry(world, upper, goal, 0.3 * xy_err(world, upper, lower).high)
    if is_on(world, upper, lower):
        return release(world, upper)
    return pick(world, upper)


def warn_if_round(*lower: Shape) -> None:
    for noun in (shape.object.noun for shape in lower if shape.ball_m):
        warnings.warn(f"the {noun} is round on top, so no stack on it will count", stacklevel=2)
