"""Who moves the arms, when the viewer has the environment to itself."""

import math
from typing import Any

import numpy as np
import warp as wp

from so101_envs._support.references import Policy
from so101_envs.control.expert_actions import steer
from so101_envs.control.ik import MAX_ARM_JOINTS, Joints
from so101_envs.control.params import EnvParams, locate_hand
from so101_envs.control.steering import (
    ExpertParams,
    SteeringGoal,
    arm_position,
    is_outside_posture,
    make_expert_params,
)
from so101_envs.control.worlds import Worlds
from so101_envs.env.expert import Expert
from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.viewer.probe import Snapshot
from so101_envs.viewer.slider import Slider

wp.set_module_options({"enable_backward": False})

EXPERT, RANDOM, SLIDERS, TARGET, POLICY = (
    "Expert",
    "Random",
    "Joint sliders",
    "Grasp target",
    "Your policy",
)
_AT_REST = 0.01  # rad/s
_TO_START_S, _TO_ARRIVE_S = 0.3, 5.0


@wp.kernel
def _by_hand(
    params: EnvParams,
    expert: ExpertParams,
    worlds: Worlds,
    world: int,
    poses: wp.array2d[wp.transform],
    given: SteeringGoal,
    target: wp.vec3,
    action: wp.array[float],
) -> None:
    """To the given joints; or else with the grasp point to `target`, and the jaws down."""
    goal, hand = SteeringGoal(), locate_hand(params, poses[world])
    goal.gripper = given.gripper
    goal.joints = wp.where(given.by_joints, given.joints, expert.ready)
    outside_posture = is_outside_posture(
        params, expert, arm_position(params, worlds.motion.qpos[world])
    )
    goal.by_joints = given.by_joints or outside_posture
    goal.move.shift = target - hand.point
    goal.move.turn = wp.cross(hand.approach, wp.vec3(0.0, 0.0, -1.0))
    steer(params, expert, worlds, world, poses[world], goal, action)


class Driver:
    """The sliders and the target move the world on show, while any expert runs the others."""

    def __init__(self, server: Any, env: TaskVectorEnv, policy: Policy | None) -> None:
        self._env, self._policy = env, policy
        self._expert = Expert(env) if env.task.expert else None
        self._steering = make_expert_params(env.simulation.scene, env.config.action_repeat)
        self._random = np.random.default_rng(0)
        self._taken: tuple[Any, ...] = ()
        self._goal: list[float] = []
        self._is_locked = False
        self._since_moved_s = math.inf
        self._action = wp.zeros_like(env.simulation.actions[0])
        gui, scene = server.gui, env.simulation.scene
        modes = [POLICY] * bool(policy) + [EXPERT] * bool(self._expert) + [RANDOM, SLIDERS, TARGET]
        self.mode = gui.add_dropdown("Driver", modes)
        self._servos, self._dofs = scene.servos, scene.model.jnt_dofadr[scene.servo_joints]
        self._sliders = [
            Slider(gui, name, low, high, 0.001)
            for name, (low, high) in zip(
                scene.robot.servos, scene.servo_limits.round(3).tolist(), strict=True
            )
        ]
        self._target = server.scene.add_transform_controls(
            "/target", scale=0.1, disable_rotations=True, depth_test=False, visible=False
        )

    @property
    def by_hand(self) -> bool:
        return self.mode.value in (SLIDERS, TARGET)

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def follow(self, now: Snapshot) -> None:
        """Start the controls from the present targets, so that taking over drops nothing."""
        mode, state = self.mode.value, now.state
        if (taken := (mode, now.world, state.key[0], state.episode[0])) == self._taken:
            return
        self._taken, self._target.visible = taken, mode == TARGET and not self._is_locked
        self._target.position = now.grasp_point.astype(float)
        for slider, position in zip(self._sliders, state.ctrl[0, self._servos], strict=True):
            slider.value = round(float(position), 3)
            slider.set_visible(mode == SLIDERS or (mode == TARGET and slider is self._sliders[-1]))
        self._goal, self._since_moved_s = self._read_goal(), math.inf

    def let_go(self) -> None:
        """Have the controls follow the arm, which something else has moved."""
        self._taken = ()

    def lock(self, is_locked: bool) -> None:
        """Keep the user's hands off the controls, while they only show what a replay does."""
        if is_locked != self._is_locked:
            self._is_locked, self._taken = is_locked, ()
            for slider in self._sliders:
                slider.set_disabled(is_locked)

    def _read_goal(self) -> list[float]:
        return [*(slider.value for slider in self._sliders), *self._target.position]

    def is_on_its_way(self, now: Snapshot) -> bool:
        """Tell whether the arm has yet to come to rest after a control was moved."""
        if (goal := self._read_goal()) != self._goal:
            self._goal, self._since_moved_s = goal, 0.0
        moving = np.abs(now.state.qvel[0, self._dofs]).max() > _AT_REST
        return self._since_moved_s < (_TO_ARRIVE_S if moving else _TO_START_S)

    def _random_actions(self) -> np.ndarray:
        return self._random.uniform(-1, 1, self._env.simulation.actions.shape)

    def act(self, observation: Any, now: Snapshot) -> Any:
        self.follow(now)
        mode, simulation = self._taken[0], self._env.simulation
        self._since_moved_s += simulation.config.action_repeat / simulation.config.control_hz
        if mode == POLICY and self._policy:
            return self._policy(observation)
        if mode == RANDOM:
            return self._random_actions()
        actions = self._expert.act() if self._expert else self._random_actions()
        if mode == EXPERT:
            return actions
        *joints, gripper = (slider.value for slider in self._sliders)
        goal = SteeringGoal()
        goal.joints = Joints(*joints, *[0.0] * (MAX_ARM_JOINTS - len(joints)))
        goal.by_joints, goal.gripper = mode == SLIDERS, gripper
        inputs = [
            simulation.context.params,
            self._steering,
            simulation.worlds,
            now.world,
            simulation.context.poses,
        ]
        inputs += [goal, wp.vec3(*self._target.position), self._action]
        actions = to_numpy(actions)
        wp.launch(_by_hand, 1, inputs, device=simulation.device, block_dim=32)
        actions[now.world] = self._action.numpy()
        return actions
