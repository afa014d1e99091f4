"""The reward for one control step.

The dense reward is progress less one, so it lies in [-1, 0] and is 0 exactly on success. An
episode that ends on success and one that stays in success then have the same return, at every
discount, and no unfinished state is worth lingering in.
"""

import warp as wp

from so101_envs.control.params import EnvParams, Hand, centre, locate_hand
from so101_envs.physics.backend import Motion
from so101_envs.scene.build import Touch
from so101_envs.scene.constants import SETTLED_STEPS
from so101_envs.tasks.success import arm_is_clear, is_stacked, stacked_dz

_BOTH_PADS = int(Touch.FIRST_PAD_RED | Touch.SECOND_PAD_RED)
# Where each stage of progress begins.
STAGES = {"reach": 0.0, "carry": 0.35, "release": 0.75, "settle": 0.9}
_CARRY, _RELEASE, _SETTLE = STAGES["carry"], STAGES["release"], STAGES["settle"]
_RELEASE_M = 0.03  # opening this much wider than red, and backing off as far, is letting go


@wp.func
def _closeness(distance_m: float) -> float:
    """1 at no distance, with a slope both across the table and over the last centimetre."""
    return 1.0 - 0.5 * (wp.tanh(distance_m / 0.2) + wp.tanh(distance_m / 0.03))


@wp.func
def _is_grasped(hand: Hand, red: wp.vec3, edge: float, touches: int) -> bool:
    """Both pads touch red, from either side. Two fingertips on its top are no grasp."""
    beside = wp.dot(red - hand.between_pads, hand.approach) < 0.5 * edge
    return (touches & _BOTH_PADS) == _BOTH_PADS and beside and hand.gap_m > 0.75 * edge


@wp.func
def _letting_go(hand: Hand, red: wp.vec3, edge: float) -> float:
    """Up to 0.1. Red deep in the jaws also widens them, so backing off must count for more."""
    opening = wp.clamp((hand.gap_m - edge) / _RELEASE_M, 0.0, 1.0)
    retreat = wp.clamp(wp.dot(red - hand.point, hand.approach) / _RELEASE_M, -1.0, 1.0)
    return 0.05 + 0.025 * (opening + retreat)


@wp.func
def squeeze_of(params: EnvParams, motion: Motion, world: int) -> float:
    """How hard the gripper's servo is told to close, from 0 to 1."""
    servo = params.servos[params.servos.shape[0] - 1]
    lead = float(motion.qpos[world, servo.qposadr] - motion.ctrl[world, servo.actuator])
    return wp.clamp(lead / servo.max_lead, 0.0, 1.0)


@wp.func
def progress(
    params: EnvParams,
    poses: wp.array[wp.transform],
    edges: wp.vec2,
    squeeze: float,
    touches: int,
    settled: int,
) -> float:
    """Each stage starts above the most that the one before can give."""
    hand = locate_hand(params, poses)
    red = centre(params.red, poses)
    if is_stacked(params, poses, edges):
        if arm_is_clear(touches):
            return _SETTLE + 0.05 * float(settled) / float(SETTLED_STEPS)
        return _RELEASE + (1.0 - squeeze) * _letting_go(hand, red, edges[0])
    if _is_grasped(hand, red, edges[0], touches):
        goal = centre(params.blue, poses) + wp.vec3(0.0, 0.0, stacked_dz(edges))
        return _CARRY + 0.35 * _closeness(wp.length(goal - red))
    return 0.25 * _closeness(wp.length(red - hand.point))


@wp.func
def worst_reward(params: EnvParams) -> float:
    return wp.where(params.dense_reward, -1.0, 0.0)


@wp.func
def reward(
    params: EnvParams,
    poses: wp.array[wp.transform],
    edges: wp.vec2,
    squeeze: float,
    touches: int,
    settled: int,
) -> float:
    if settled >= SETTLED_STEPS:
        return worst_reward(params) + 1.0
    if params.dense_reward:
        return worst_reward(params) + progress(params, poses, edges, squeeze, touches, settled)
    return worst_reward(params)
