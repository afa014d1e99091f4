"""The conditions of which a success rule is made."""

import warp as wp

from so101_envs.tasks.world import World, bottom, fastest_speed

AT_REST_M_S = 0.05
ON_TABLE_M = 0.003


@wp.struct
class Condition:
    """One condition of a success, which holds while `low <= value <= high`.

    Attributes:
        value: The measured quantity, in any unit. The viewer shows it against its limits.
        low: Its lower limit, which may be minus infinity.
        high: Its upper limit, which may be infinity.
    """

    value: float
    low: float
    high: float


@wp.func
def holds(condition: Condition) -> bool:
    """Tell whether the condition holds."""
    return condition.low <= condition.value and condition.value <= condition.high


@wp.func
def between(value: float, low: float, high: float) -> Condition:
    """Require a value to lie between two limits."""
    return Condition(value, low, high)


@wp.func
def at_most(value: float, high: float) -> Condition:
    """Require a value not to exceed a limit."""
    return Condition(value, -wp.inf, high)


@wp.func
def at_least(value: float, low: float) -> Condition:
    """Require a value to reach a limit."""
    return Condition(value, low, wp.inf)


@wp.func
def is_true(flag: bool) -> Condition:
    """Require something to be so."""
    return Condition(wp.where(flag, 1.0, 0.0), 1.0, 1.0)


@wp.func
def at_rest(world: World, item: int) -> Condition:
    """Require an object to move at 0.05 m/s or less, including what its turning adds."""
    return at_most(fastest_speed(world, item), AT_REST_M_S)


@wp.func
def on_table(world: World, item: int) -> Condition:
    """Require an object's lowest point to be within 3 mm of the table's top."""
    return between(bottom(world, item), -ON_TABLE_M, ON_TABLE_M)
