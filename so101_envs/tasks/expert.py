"""A scripted stacker with no memory: its action is a function of the present state alone."""

import warp as wp

from so101_envs.control.ik import Move
from so101_envs.control.params import Cube, EnvParams, Hand, centre, flat, locate_hand
from so101_envs.control.servos import delay_of, target_of_age
from so101_envs.control.steering import (
    ExpertParams,
    SteeringGoal,
    arm_position,
    capped,
    is_outside_posture,
    steer,
)
from so101_envs.control.worlds import Worlds
from so101_envs.randomization.parameters import cube_edges
from so101_envs.scene.constants import CONTROL_HZ

wp.set_module_options({"enable_backward": False})

_UP = wp.vec3(0.0, 0.0, 1.0)
_HOVER_M = 0.05  # the grasp point's height over red on the way to it
_CARRY_M = 0.018  # red's clearance over blue on the way to it
_ROLL_WEIGHT_M = 0.05


@wp.struct
class _Plan:
    move: Move
    close: bool


@wp.func
def _ramp(value: float, start: float, end: float) -> float:
    return wp.clamp((value - start) / (end - start), 0.0, 1.0)


@wp.func
def _axes(cube: Cube, poses: wp.array[wp.transform]) -> wp.mat33:
    """The cube's three axes, as rows."""
    return wp.transpose(wp.quat_to_matrix(wp.transform_get_rotation(poses[cube.body])))


@wp.func
def _nearest_face(axes: wp.mat33, direction: wp.vec3) -> wp.vec3:
    along = axes @ direction
    best = int(wp.argmax(wp.abs(along)))
    return axes[best] * wp.sign(along[best])


@wp.func
def _half_height(axes: wp.mat33, edge: float) -> float:
    return 0.5 * edge * wp.dot(wp.abs(axes @ _UP), wp.vec3(1.0))


@wp.func
def _face_to_grasp(
    expert: ExpertParams, hand: Hand, axes: wp.mat33, red: wp.vec3, blue: wp.vec3, edge: float
) -> wp.vec3:
    """The level direction along which to open the jaws."""
    bearing = wp.quat_from_axis_angle(_UP, wp.atan2(red[1], red[0]))
    wanted = flat(wp.quat_rotate(bearing, expert.home_opening))
    apart = flat(blue - red)
    if wp.length(apart) < 2.0 * edge:  # a finger would not fit between the cubes
        wanted = wp.cross(_UP, apart)
        wanted *= wp.sign(wp.dot(wanted, hand.opening))
    # The present direction breaks ties, so that the choice does not flicker.
    face = wp.normalize(flat(_nearest_face(axes, wp.normalize(wanted) + 0.3 * flat(hand.opening))))
    return face * wp.sign(wp.dot(face, wp.quat_rotate(bearing, expert.middle_opening)))


@wp.func
def _reach(
    expert: ExpertParams, hand: Hand, axes: wp.mat33, red: wp.vec3, blue: wp.vec3, edge: float
) -> _Plan:
    """Descend on red through a funnel that narrows as the hand lines up, and close."""
    face = _face_to_grasp(expert, hand, axes, red, blue, edge)
    roll = wp.atan2(wp.dot(wp.cross(hand.opening, face), hand.approach), wp.dot(hand.opening, face))
    offset = red - hand.point
    aside, above = wp.length(flat(offset)), -offset[2]
    plan = _Plan()
    plan.close = above < 0.005 and aside < 0.012 and hand.gap_m > 0.75 * edge
    plan.move.shift = offset
    if not plan.close:
        too_narrow = wp.max(edge + 0.014 - hand.gap_m, 0.0)
        miss = aside + 0.02 * wp.abs(roll) + too_narrow
        height = _HOVER_M * _ramp(miss, 0.006, 0.018)
        # Beside a cube and below its top, rise before moving across.
        free = wp.max(_ramp(above, 0.022, 0.04), 1.0 - _ramp(aside, 0.012, 0.02))
        plan.move.shift = flat(offset) * free + _UP * (height - above)
    plan.move.turn = wp.cross(hand.approach, -_UP) + hand.approach * roll
    plan.move.roll_weight = _ROLL_WEIGHT_M
    return plan


@wp.func
def _carry(axes: wp.mat33, to_blue: wp.vec3, clearance: float, edge: float) -> _Plan:
    """Lift red clear, bring it over blue, keep it level, and lower it."""
    aside = wp.length(to_blue)
    # Red may move across once it would clear blue, or while it is still far from it.
    free = wp.max(_ramp(clearance, 0.0, 0.008), _ramp(aside, 0.07, 0.14))
    free = wp.max(free * _ramp(clearance, -edge, 0.01 - edge), 1.0 - _ramp(aside, 0.01, 0.02))
    height = _CARRY_M * _ramp(aside, 0.003, 0.02)
    plan = _Plan()
    plan.close = aside > 0.005 or clearance > 0.0015
    plan.move.shift = capped(to_blue, 0.06) * free + _UP * (height - clearance)
    plan.move.turn = wp.cross(_nearest_face(axes, _UP), _UP)
    return plan


@wp.func
def _withdraw(hand: Hand, red: wp.vec3, edge: float) -> _Plan:
    """Open about red, so that both pads leave it, then rise."""
    rise = _HOVER_M * _ramp(hand.gap_m, edge + 0.008, edge + 0.02)
    plan = _Plan()
    plan.move.shift = flat(red - hand.point) + _UP * wp.max(red[2] + rise - hand.point[2], 0.0)
    return plan


@wp.func
def _is_holding(
    params: EnvParams,
    expert: ExpertParams,
    worlds: Worlds,
    world: int,
    hand: Hand,
    red: wp.vec3,
    edge: float,
) -> bool:
    """Red is between the pads, and the gripper's servo has stalled against it."""
    servo = params.servos[params.servos.shape[0] - 1]
    inwards = wp.sign(expert.closed - expert.open)
    motion = worlds.motion
    obeyed = target_of_age(worlds, world, servo.actuator, delay_of(worlds, world))
    lead = float(obeyed - motion.qpos[world, servo.qposadr]) * inwards
    speed = wp.abs(float(motion.qvel[world, servo.dofadr])) / float(CONTROL_HZ)
    stalled = lead > 0.25 * servo.max_move and speed < 0.3 * servo.max_move
    return stalled and hand.gap_m > 0.75 * edge and wp.length(red - hand.point) < 0.025


@wp.func
def _plan(
    params: EnvParams,
    expert: ExpertParams,
    hand: Hand,
    holding: bool,
    poses: wp.array[wp.transform],
    edges: wp.vec2,
) -> _Plan:
    red, blue = centre(params.red, poses), centre(params.blue, poses)
    axes = _axes(params.red, poses)
    blue_top = blue[2] + _half_height(_axes(params.blue, poses), edges[1])
    clearance = red[2] - _half_height(axes, edges[0]) - blue_top
    to_blue = flat(blue - red)
    if holding:
        return _carry(axes, to_blue, clearance, edges[1])
    if wp.length(to_blue) < 0.014 and wp.abs(clearance) < 0.006:
        return _withdraw(hand, red, edges[0])
    return _reach(expert, hand, axes, red, blue, edges[0])


@wp.kernel
def act(
    params: EnvParams,
    expert: ExpertParams,
    worlds: Worlds,
    poses: wp.array2d[wp.transform],
    actions: wp.array2d[float],
) -> None:
    world = wp.tid()
    motion, edges = worlds.motion, cube_edges(worlds.physics[world])
    hand, red = locate_hand(params, poses[world]), centre(params.red, poses[world])
    holding = _is_holding(params, expert, worlds, world, hand, red, edges[0])
    plan = _plan(params, expert, hand, holding, poses[world], edges)
    outside_posture = is_outside_posture(params, expert, arm_position(params, motion.qpos[world]))
    gripper = wp.where(wp.where(outside_posture, holding, plan.close), expert.closed, expert.open)
    goal = SteeringGoal(plan.move, arm_position(params, params.home_qpos), outside_posture, gripper)
    steer(params, expert, worlds, world, poses[world], goal, actions[world])
