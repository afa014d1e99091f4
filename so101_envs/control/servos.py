"""What a servo reads and is told: its encoder's errors, its delay, and the gripper's effort."""

import warp as wp

from so101_envs.control.params import EnvParams
from so101_envs.control.worlds import Worlds, keeps_history
from so101_envs.physics.motors import Motor, read_motor
from so101_envs.randomization.rng import ENCODERS, episode_stream, normal, substream

_LEAST_STALL_LEAD_RAD = 0.01


@wp.func
def encoder_offset(params: EnvParams, worlds: Worlds, world: int, servo: int) -> float:
    """What the arm believes of a position or a target, less the truth."""
    return (
        float(worlds.physics[world, params.columns.offset_rad + servo])
        * params.servos[servo].radian
    )


@wp.func
def encoder_reading(
    params: EnvParams, worlds: Worlds, world: int, servo: int, position: float, age: int
) -> float:
    """What the encoder makes of a position. Each `age` has noise of its own."""
    reading = position + encoder_offset(params, worlds, world, servo)
    if params.randomized:
        radian = params.servos[servo].radian
        stream = episode_stream(worlds.key[world], worlds.episode[world], ENCODERS)
        noise = normal(substream(stream, worlds.steps[world]), age * params.servos.shape[0] + servo)
        reading += noise * float(worlds.physics[world, params.columns.encoder_noise_rad]) * radian
        step = float(worlds.physics[world, params.columns.encoder_step_rad]) * radian
        if step > 1e-9:
            reading = wp.round(reading / step) * step
    return reading


@wp.func
def read_encoder(params: EnvParams, worlds: Worlds, world: int, servo: int) -> float:
    position = float(worlds.motion.qpos[world, params.servos[servo].qposadr])
    return encoder_reading(params, worlds, world, servo, position, 0)


@wp.func
def motor_of(params: EnvParams, worlds: Worlds, world: int, servo: int) -> Motor:
    """Give a real servo's figures in one world."""
    return read_motor(params.motor_columns, worlds.physics[world], servo)


@wp.func
def target_of_age(worlds: Worlds, world: int, actuator: int, age: int) -> wp.float64:
    """The target that was sent this many control steps before the latest."""
    if age > 0:
        return worlds.earlier_ctrl[world, age - 1, actuator]
    return worlds.motion.ctrl[world, actuator]


@wp.func
def delay_of(params: EnvParams, worlds: Worlds, world: int) -> int:
    return int(worlds.physics[world, params.columns.delay_steps])


@wp.func
def command(
    params: EnvParams, worlds: Worlds, world: int, actuator: int, target: float
) -> wp.float64:
    """Send a new target, and return the one that reaches the servo in this control step."""
    if keeps_history(params):
        for age in range(worlds.earlier_ctrl.shape[1] - 1, -1, -1):
            worlds.earlier_ctrl[world, age, actuator] = target_of_age(worlds, world, actuator, age)
    worlds.motion.ctrl[world, actuator] = wp.float64(target)
    return target_of_age(worlds, world, actuator, delay_of(params, worlds, world))


@wp.func
def squeeze_of(params: EnvParams, worlds: Worlds, world: int) -> float:
    """How hard the gripper's servo is told to close, from 0 to 1."""
    servo, motion = params.servos[params.servos.shape[0] - 1], worlds.motion
    lead = float(motion.qpos[world, servo.qposadr] - motion.ctrl[world, servo.actuator])
    return wp.clamp(lead / servo.max_lead, 0.0, 1.0)


@wp.func
def gripper_is_stalled(params: EnvParams, worlds: Worlds, world: int) -> bool:
    """Whether the gripper stands still, short of a target that would close it further."""
    servo, motion = params.servos[params.servos.shape[0] - 1], worlds.motion
    obeyed = target_of_age(worlds, world, servo.actuator, delay_of(params, worlds, world))
    if params.real_servo:
        offset = wp.float64(worlds.setpoint_offset[world, servo.actuator])
        obeyed = motion.ctrl[world, servo.actuator] + offset
    lead = float(motion.qpos[world, servo.qposadr] - obeyed)
    speed = wp.abs(float(motion.qvel[world, servo.dofadr]))
    # About something thin, the end of its travel leaves room for only a little lead.
    travel = float(motion.qpos[world, servo.qposadr]) - servo.low
    least = wp.max(0.6 * travel, _LEAST_STALL_LEAD_RAD * servo.radian)
    return lead > wp.min(servo.stall_lead, least) and speed < servo.stall_speed
