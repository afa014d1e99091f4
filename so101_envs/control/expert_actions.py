"""From an expert's goal to actions, for any servo and in any action mode."""

import warp as wp

from so101_envs.control.actions import action_towards
from so101_envs.control.hand_actions import aimed_jacobian, put_hand_action
from so101_envs.control.ik import Joints
from so101_envs.control.params import EnvParams
from so101_envs.control.servos import delay_of, encoder_offset
from so101_envs.control.soft_steering import soft_targets
from so101_envs.control.steering import ExpertParams, SteeringGoal, stiff_targets
from so101_envs.control.worlds import Worlds


@wp.func
def _gripper_target(
    params: EnvParams, expert: ExpertParams, worlds: Worlds, world: int, goal: float
) -> float:
    servo, motion = params.servos[params.servos.shape[0] - 1], worlds.motion
    position = float(motion.qpos[world, servo.qposadr])
    stride = servo.max_move * (expert.repeat + float(delay_of(params, worlds, world)))
    if params.real_servo:
        stride = servo.max_lead  # its squeeze is in proportion to its lead
    return wp.clamp(goal, position - stride, position + stride)


@wp.func
def steer(
    params: EnvParams,
    expert: ExpertParams,
    worlds: Worlds,
    world: int,
    poses: wp.array[wp.transform],
    goal: SteeringGoal,
    action: wp.array[float],
) -> None:
    arm, targets, change = params.servos.shape[0] - 1, Joints(), Joints()
    if params.real_servo:
        targets = soft_targets(params, expert, worlds, world, poses, goal)
    else:
        targets = stiff_targets(params, expert, worlds, world, poses, goal)
    for i in range(arm + 1):
        servo, wanted = (
            params.servos[i],
            _gripper_target(params, expert, worlds, world, goal.gripper),
        )
        if i < arm:
            wanted = targets[i]
        target = float(worlds.motion.ctrl[world, servo.actuator])
        offset = encoder_offset(params, worlds, world, i)
        amount = action_towards(params, servo, wanted, target, offset, expert.repeat)
        action[wp.where(i < arm, i, action.shape[0] - 1)] = amount
        if i < arm:
            change[i] = amount * servo.max_move
    if params.hand_actions:
        put_hand_action(params, aimed_jacobian(params, worlds.motion, world, poses), change, action)
