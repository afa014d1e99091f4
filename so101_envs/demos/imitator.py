"""A policy that replays demonstrations, bent to each world's layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp

from so101_envs._support import runtime
from so101_envs.control.expert_actions import steer
from so101_envs.control.ik import MAX_ARM_JOINTS, Joints
from so101_envs.control.steering import ExpertParams, SteeringGoal, make_expert_params
from so101_envs.demos.bending import Progress, Scenery, aim_now, fixed_pad, offset_between
from so101_envs.demos.segments import Demonstration, Frame, Segment
from so101_envs.env.expert import ROLL_WEIGHT_M, mass_in_hand
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.tasks.goals import named
from so101_envs.tasks.motions import roll_towards
from so101_envs.tasks.scenes import Context, world_at
from so101_envs.tasks.task import MAX_OBJECTS
from so101_envs.tasks.world import World

wp.set_module_options({"enable_backward": False})

Plan = tuple[tuple[int, int], ...]  # for each segment: the object, and where it goes, or -1
FIRST_PART = MAX_OBJECTS  # from here on, a plan means whichever object a part of the goal names
_NUDGE_M = (0.002, 0.002, 0.003)
_ROWS = ("start", "high", "close", "held", "lifted", "over", "open", "end")


@wp.kernel
def _begin(context: Context, scenery: Scenery, progress: wp.array[Progress]) -> None:
    """Join each path where it passes nearest to the hand, which also skips a wait at its start."""
    own, pad = progress[wp.tid()], fixed_pad(world_at(context, wp.tid()))
    segment, least = scenery.segments[own.segment], float(wp.inf)
    for row in range(int(segment.start), int(0.5 * (segment.start + segment.high)) + 1):
        distance = wp.length(scenery.frames[row].pad - pad)
        least = wp.min(least, distance)
        if distance < least + 0.003:
            own.clock = float(row)
    own.before = offset_between(scenery, scenery.frames[int(own.clock)].pad, pad, 0.0)
    progress[wp.tid()] = own


@wp.func
def _object(world: World, planned: int) -> int:
    if planned >= FIRST_PART:
        return named(world, planned - FIRST_PART)
    return planned


@wp.kernel
def _act(
    context: Context,
    scenery: Scenery,
    steering: ExpertParams,
    plans: wp.array2d[wp.vec2i],
    progress: wp.array[Progress],
    actions: wp.array2d[float],
) -> None:
    index = wp.tid()
    world, step, goal = world_at(context, index), plans[index, progress[index].step], SteeringGoal()
    aim = aim_now(world, scenery, progress[index], _object(world, step[0]), _object(world, step[1]))
    progress[index] = aim.progress
    tilt = wp.cross(world.hand.approach, aim.approach)
    goal.move.turn = tilt + world.hand.approach * roll_towards(world, aim.opening)
    goal.move.shift = aim.pad - fixed_pad(world)
    goal.move.roll_weight = ROLL_WEIGHT_M
    goal.gripper = aim.gripper
    if world.stalled:
        goal.carried_kg = mass_in_hand(world)
    steer(
        context.params, steering, context.worlds, index, context.poses[index], goal, actions[index]
    )


class Imitator:
    """It drives an environment in any action mode, and keeps a clock for each world."""

    @runtime.locked
    def __init__(self, envs: TaskVectorEnv, demonstrations: Sequence[Demonstration]) -> None:
        self._envs, scene = envs, envs.simulation.scene
        segments = np.concatenate([each.segments for each in demonstrations])
        counts = np.array([len(each.segments) for each in demonstrations])
        starts = np.cumsum([0, *(len(each.frames) for each in demonstrations[:-1])])
        for name in _ROWS:
            segments[name] += np.repeat(starts, counts)
        self._firsts, self._counts = np.cumsum(counts) - counts, counts
        self._scenery, gripper = Scenery(), scene.robot.gripper
        with wp.ScopedDevice(envs.device):
            frames = np.concatenate([each.frames for each in demonstrations])
            self._scenery.frames = wp.array(frames, dtype=Frame)
            self._scenery.segments = wp.array(segments, dtype=Segment)
            self._progress = wp.zeros(envs.num_envs, dtype=Progress)
            self._plans = wp.zeros((envs.num_envs, counts.max()), dtype=wp.vec2i)
        shoulder = scene.model.body_pos[scene.model.jnt_bodyid[scene.servo_joints[0]]]
        self._scenery.axis = wp.vec3(*shoulder[:2], 0.0)
        self._scenery.period_s, self._scenery.closed_rad = 1 / scene.control_hz, gripper.closed
        self._scenery.rad_per_m = (gripper.open - gripper.closed) / gripper.open_gap_m
        self._steering = make_expert_params(scene, envs.config.action_repeat)
        self._scenery.repeat = envs.config.action_repeat
        limits = np.pad(scene.servo_limits[:-1], ((0, MAX_ARM_JOINTS - len(scene.posture)), (0, 0)))
        self._steering.low, self._steering.high = (Joints(*ends) for ends in limits.T)
        self._actions = wp.empty_like(envs.simulation.actions)

    @runtime.locked
    def begin(self, chosen: np.ndarray, plans: Sequence[Plan], variants: np.ndarray) -> None:
        """After a reset, give each world a demonstration and a plan.

        Each variant but 0 takes the object a little elsewhere, or across another side.
        """
        rows = np.zeros(len(chosen), Progress.numpy_dtype())
        rows["segment"] = self._firsts[chosen]
        rows["last_segment"] = rows["segment"] + self._counts[chosen] - 1
        for variant in set(variants.tolist()) - {0}:
            nudge = np.random.default_rng(variant).uniform((-1, -1, 0), 1) * _NUDGE_M
            rows["nudge"][variants == variant] = nudge
            rows["turn_rad"][variants == variant] = (0, 1, -1)[variant % 3] * np.pi / 2
        with self._envs.transfer.stream(), runtime.announcing_compiles():
            self._progress.assign(rows)
            self._plans.assign(np.array(plans, np.int32))
            self._launch(_begin, self._progress)

    def _launch(self, kernel: wp.Kernel, *inputs: object) -> None:
        arguments = [self._envs.simulation.context, self._scenery, *inputs]
        wp.launch(kernel, self._envs.num_envs, arguments, device=self._envs.device, block_dim=32)

    @runtime.locked
    def act(self) -> Any:
        with self._envs.transfer.stream():
            self._launch(_act, self._steering, self._plans, self._progress, self._actions)
            return self._envs.transfer.take(self._actions)
