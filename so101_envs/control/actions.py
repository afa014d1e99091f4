"""From actions in [-1, 1] to servo targets, and back."""

from collections.abc import Callable

import warp as wp

from so101_envs.control.params import EnvParams, Servo


def joint_delta_rule(clamp: Callable) -> Callable:
    """Give `joint_delta`'s rule: for a kernel with `wp.clamp`, or for arrays with `np.clip`."""

    def moved(action: float, target: float, position: float, step: float, lead: float) -> float:
        wanted = clamp(target + clamp(action, -1.0, 1.0) * step, position - lead, position + lead)
        # A joint that is shoved drags its target along, but no faster than an action could.
        return clamp(wanted, target - step, target + step)

    return moved


_moved = wp.func(joint_delta_rule(wp.clamp))


@wp.func
def next_target(
    params: EnvParams, servo: Servo, action: float, target: float, position: float, offset: float
) -> float:
    """The servo's true target for the coming control step. Its encoder is out by `offset`."""
    if params.absolute_actions:
        believed = wp.lerp(servo.low, servo.high, 0.5 * (wp.clamp(action, -1.0, 1.0) + 1.0))
        return wp.clamp(believed - offset, servo.low, servo.high)
    moved = _moved(action, target, position, servo.max_move, servo.max_lead)
    return wp.clamp(moved, servo.low, servo.high)


@wp.func
def action_towards(
    params: EnvParams, servo: Servo, wanted: float, target: float, offset: float, repeat: float
) -> float:
    """The action that, held for `repeat` control steps, brings the target nearest to `wanted`."""
    amount = (wanted - target) / (repeat * servo.max_move)
    if params.absolute_actions:
        amount = 2.0 * (wanted + offset - servo.low) / (servo.high - servo.low) - 1.0
    return wp.clamp(amount, -1.0, 1.0)
