"""The recent past of each world: what late cameras show, and the arm's earlier readings."""

import math

import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.control.servos import encoder_reading
from so101_envs.control.worlds import Worlds
from so101_envs.physics.kinematics import forward_kinematics
from so101_envs.randomization import rng
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.optics import CameraDelay
from so101_envs.randomization.rng import Draw, drawn_value
from so101_envs.tasks.scenes import Context

wp.set_module_options({"enable_backward": False})

_Spans = dict[str, tuple[float, float]]


def _timing(config: Config) -> tuple[str, _Spans]:
    """Give the ranges of the cameras' delay and rate, and the label of what samples them."""
    for label, item in reversed(labelled(config.randomization, physical=False).items()):
        if isinstance(item, CameraDelay):
            return label, {"delay_s": item.delay_s, "fps": item.fps}
    return "", {"delay_s": (config.camera_delay_s,) * 2, "fps": (config.camera_fps or 0.0,) * 2}


def oldest_frame_s(config: Config) -> float:
    """Give how old the scene in a frame can be. It is 0 if the cameras are never late."""
    spans = _timing(config)[1]
    period_s = 1 / spans["fps"][0] if spans["fps"][0] else 0.0
    return spans["delay_s"][1] + period_s if config.cameras else 0.0


def ages_kept(config: Config) -> int:
    """Give for how many control steps a world must remember its positions."""
    frames = math.ceil(oldest_frame_s(config) * config.control_hz)
    return max([frames, *config.history_ages])


@wp.func
def _qpos_of_age(worlds: Worlds, world: int, age: int, i: int) -> float:
    if age > 0:
        return worlds.earlier_qpos[world, wp.min(age, worlds.earlier_qpos.shape[1]) - 1, i]
    return float(worlds.motion.qpos[world, i])


@wp.kernel
def _begin_past(worlds: Worlds) -> None:
    """Before its first step, an episode has always stood as it starts."""
    world, age, i = wp.tid()
    if worlds.steps[world] == 0:
        worlds.earlier_qpos[world, age, i] = float(worlds.motion.qpos[world, i])


@wp.kernel
def _read_earlier(context: Context, ages: wp.array[int], out: wp.array2d[float]) -> None:
    world, at = wp.tid()
    params, worlds = context.params, context.worlds
    age, servo = ages[at // params.servos.shape[0]], at % params.servos.shape[0]
    position = _qpos_of_age(worlds, world, age, params.servos[servo].qposadr)
    out[world, at] = encoder_reading(params, worlds, world, servo, position, age)


@wp.kernel
def _positions_in_frames(
    context: Context, draws: wp.array[Draw], action_period_s: float, out: wp.array2d[wp.float64]
) -> None:
    """`draws` are the delay, the rate, and where in a frame's period the episode began."""
    world, i = wp.tid()
    worlds, drawn = context.worlds, wp.vec3()
    for which in range(3):
        drawn[which] = float(drawn_value(draws[which], worlds.key[world], worlds.episode[world], 0))
    age_s, fps = drawn[0], drawn[1]
    if fps > 0.0:  # the latest frame to have arrived has waited for a part of its period
        now_s = wp.float64(worlds.steps[world]) * wp.float64(action_period_s)
        frames = (now_s - wp.float64(age_s)) * wp.float64(fps) + wp.float64(drawn[2] + 1e-4)
        age_s += wp.max(float(frames - wp.floor(frames)) - 1e-4, 0.0) / fps
    age = age_s / context.params.period_s
    newer = _qpos_of_age(worlds, world, int(age), i)
    older = _qpos_of_age(worlds, world, int(age) + 1, i)
    out[world, i] = wp.float64(newer + (older - newer) * wp.frac(age))


@wp.kernel
def _pose(context: Context, qpos: wp.array2d[wp.float64], poses: wp.array2d[wp.transform]) -> None:
    world = wp.tid()
    forward_kinematics(context.params.tree, qpos[world], poses[world])


class History:
    """Looks back from each world's state. It lives on the device that is current when it is made.

    Attributes:
        poses: (worlds, bodies) as the cameras' latest frames show them.
    """

    def __init__(self, config: Config, context: Context) -> None:
        self._context, self._action_period_s = context, config.action_period_s
        self._ages = wp.array(config.history_ages, dtype=int)
        self.poses = context.poses
        if oldest_frame_s(config):
            self.poses, self._qpos = wp.clone(context.poses), wp.clone(context.worlds.motion.qpos)
            label, spans = _timing(config)
            spans["phase"] = (0.0, float(bool(label)))
            # The names are those under which `drawn` reports the same values.
            rows = [rng.describe(f"{label}/{n}/0", x, False, "episode") for n, x in spans.items()]
            self._draws = wp.array(np.array(rows, Draw.numpy_dtype()), dtype=Draw)

    def update(self, readings: wp.array) -> None:
        """Bring `poses` up to date, and fill in the (worlds, ages * servos) earlier readings."""
        context, launch = self._context, {"device": self.poses.device}
        if context.worlds.earlier_qpos.size:
            wp.launch(_begin_past, context.worlds.earlier_qpos.shape, [context.worlds], **launch)
        if readings.size:
            wp.launch(_read_earlier, readings.shape, [context, self._ages, readings], **launch)
        if self.poses is not context.poses:
            inputs = [context, self._draws, self._action_period_s, self._qpos]
            wp.launch(_positions_in_frames, self._qpos.shape, inputs, **launch)
            inputs = [context, self._qpos, self.poses]
            wp.launch(_pose, len(self.poses), inputs, block_dim=32, **launch)
