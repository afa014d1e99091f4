"""How a real servo falls short: its encoder's offset, noise and steps, and its delay."""

import warp as wp

from so101_envs.control.params import EnvParams
from so101_envs.control.worlds import Worlds
from so101_envs.randomization.parameters import DELAY, ENCODER_NOISE, ENCODER_STEP, OFFSET
from so101_envs.randomization.rng import ENCODERS, episode_stream, normal, substream


@wp.func
def encoder_offset(params: EnvParams, worlds: Worlds, world: int, servo: int) -> float:
    """What the arm believes of a position or a target, less the truth."""
    return float(worlds.physics[world, OFFSET + servo]) * params.servos[servo].radian


@wp.func
def read_encoder(params: EnvParams, worlds: Worlds, world: int, servo: int) -> float:
    reading = float(worlds.motion.qpos[world, params.servos[servo].qposadr])
    if params.randomized:
        radian = params.servos[servo].radian
        stream = episode_stream(worlds.key[world], worlds.episode[world], ENCODERS)
        noise = normal(substream(stream, worlds.steps[world]), servo)
        reading += encoder_offset(params, worlds, world, servo)
        reading += noise * float(worlds.physics[world, ENCODER_NOISE]) * radian
        step = float(worlds.physics[world, ENCODER_STEP]) * radian
        if step > 1e-9:
            reading = wp.round(reading / step) * step
    return reading


@wp.func
def target_of_age(worlds: Worlds, world: int, actuator: int, age: int) -> wp.float64:
    """The target that was sent this many control steps before the latest."""
    if age > 0:
        return worlds.earlier_ctrl[world, age - 1, actuator]
    return worlds.motion.ctrl[world, actuator]


@wp.func
def delay_of(worlds: Worlds, world: int) -> int:
    return int(worlds.physics[world, DELAY])


@wp.func
def command(
    params: EnvParams, worlds: Worlds, world: int, actuator: int, target: float
) -> wp.float64:
    """Send a new target, and return the one that reaches the servo in this control step."""
    if params.randomized:
        for age in range(worlds.earlier_ctrl.shape[1] - 1, -1, -1):
            worlds.earlier_ctrl[world, age, actuator] = target_of_age(worlds, world, actuator, age)
    worlds.motion.ctrl[world, actuator] = wp.float64(target)
    return target_of_age(worlds, world, actuator, delay_of(worlds, world))
