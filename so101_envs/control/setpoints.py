"""A real servo's firmware: its setpoint follows the target, at a limited speed and acceleration.

The setpoint depends on the targets alone, so it is worked out ahead of a control step's physics.
"""

import warp as wp

from so101_envs.control.params import EnvParams
from so101_envs.control.servos import delay_of, motor_of, target_of_age
from so101_envs.control.worlds import Worlds
from so101_envs.physics.motors import Motor


@wp.func
def follow_target(motor: Motor, setpoint: wp.vec2, target: float, seconds: float) -> wp.vec2:
    """Move a setpoint, which is a position and a speed, so that it can still stop at the target."""
    if seconds < 1e-7:
        return setpoint
    gap, change = target - setpoint[0], motor.max_acceleration_rad_s2 * seconds
    braking = 2.0 * motor.max_acceleration_rad_s2 * wp.abs(gap)
    most = wp.min(motor.max_speed_rad_s, wp.sqrt(braking + 0.25 * change * change) - 0.5 * change)
    wanted = wp.clamp(gap / seconds, -most, most)
    speed = wp.clamp(wanted, setpoint[1] - change, setpoint[1] + change)
    return wp.vec2(setpoint[0] + speed * seconds, speed)


@wp.func
def plan_setpoints(
    params: EnvParams, worlds: Worlds, world: int, servo: int, setpoints: wp.array3d[float]
) -> None:
    """Fill in the setpoint of each substep. Call it once the step's target has been sent."""
    motor, actuator = motor_of(params, worlds, world, servo), params.servos[servo].actuator
    whole_steps = int(motor.latency_s / params.period_s)
    arrives_s = motor.latency_s - float(whole_steps) * params.period_s
    age = delay_of(params, worlds, world) + whole_steps
    # Positions count from the latest target, so that a slow setpoint is not lost to rounding.
    latest = worlds.motion.ctrl[world, actuator]
    old = float(target_of_age(worlds, world, actuator, age + 1) - latest)
    new = float(target_of_age(worlds, world, actuator, age) - latest)
    moved = float(latest - target_of_age(worlds, world, actuator, 1))
    offset, speed = worlds.setpoint_offset[world, actuator], worlds.setpoint_vel[world, actuator]
    setpoint, timestep_s = (
        wp.vec2(offset - moved, speed),
        params.period_s / float(setpoints.shape[1]),
    )
    for substep in range(setpoints.shape[1]):
        early_s = wp.clamp(arrives_s - float(substep) * timestep_s, 0.0, timestep_s)
        setpoint = follow_target(motor, setpoint, old, early_s)
        setpoint = follow_target(motor, setpoint, new, timestep_s - early_s)
        setpoints[world, substep, servo] = float(latest) + setpoint[0]
    worlds.setpoint_offset[world, actuator] = setpoint[0]
    worlds.setpoint_vel[world, actuator] = setpoint[1]
