"""What a real servo asks of an engine before each substep: its setpoint, and its friction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import warp as wp

from so101_envs.physics.backend import Inputs
from so101_envs.randomization.parameters import FIRST_SERVO_FIGURE, Parameters
from so101_envs.robots.servos import LIMITS, MAX_DUTY
from so101_envs.scene.build import Scene

wp.set_module_options({"enable_backward": False})

# The model's fields that differ between worlds: always, and where the physics is randomized.
DRIVEN_FIELDS = ("dof_frictionloss",)
DRAWN_FIELDS = (
    *("dof_damping", "dof_armature"),
    *("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"),
)
_STATE = ("qpos", "qvel", "ctrl")
REVERSAL_RAD_S = 0.002  # friction takes this much speed to follow a change of direction


@wp.struct
class Motor:
    """A `ServoModel` in the same order, and the factors that one joint has drawn."""

    stall_torque_nm: float
    no_load_speed_rad_s: float
    duty_per_rad: float
    gripper_duty: float
    max_speed_rad_s: float
    max_acceleration_rad_s2: float
    latency_s: float
    armature_kg_m2: float
    viscous_friction_nm_s: float
    friction_nm: float
    motor_friction: float
    load_friction: float
    static_friction_nm: float
    static_motor_friction: float
    static_load_friction: float
    stribeck_speed_rad_s: float
    stribeck_exponent: float
    gain_scale: float
    damping_scale: float
    joint_friction_scale: float


assert list(Motor.vars)[: len(LIMITS)] == list(LIMITS)
_Figures: Any = wp.types.vector(len(Motor.vars), float)
_SHARED = len(LIMITS)


def motor_columns(table: Parameters) -> wp.vec4i:
    """Give where a `Motor` is in a world's physics: its shared figures, and its three factors."""
    return wp.vec4i(*map(table.column, (FIRST_SERVO_FIGURE, *list(Motor.vars)[_SHARED:])))


@wp.func
def read_motor(columns: wp.vec4i, physics: wp.array[wp.float64], servo: int) -> Motor:
    x = _Figures()
    for i in range(_SHARED):
        x[i] = float(physics[columns[0] + i])
    for i in range(3):
        x[_SHARED + i] = float(physics[columns[1 + i] + servo])
    # fmt: off
    return Motor(
        x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9],
        x[10], x[11], x[12], x[13], x[14], x[15], x[16], x[17], x[18], x[19],
    )
    # fmt: on


@wp.func
def stiffness_of(motor: Motor) -> float:
    return motor.stall_torque_nm * motor.duty_per_rad * motor.gain_scale


@wp.func
def _back_emf_of(motor: Motor) -> float:
    return motor.stall_torque_nm / motor.no_load_speed_rad_s * motor.damping_scale


@wp.func
def damping_of(motor: Motor) -> float:
    return _back_emf_of(motor) + motor.viscous_friction_nm_s * motor.damping_scale


@wp.func
def friction_terms(motor: Motor, speed: float) -> wp.vec3:
    """Give (c, m, e) such that dry friction is c + |m * motor torque + e * load torque|."""
    at_rest = wp.exp(-wp.pow(wp.abs(speed) / motor.stribeck_speed_rad_s, motor.stribeck_exponent))
    moving = wp.vec3(motor.friction_nm, motor.motor_friction, motor.load_friction)
    gain = wp.vec3(
        motor.static_friction_nm, motor.static_motor_friction, motor.static_load_friction
    )
    terms = moving + at_rest * gain
    return wp.vec3(terms[0] * motor.joint_friction_scale, terms[1], terms[2])


@wp.func
def _friction(motor: Motor, torque: float, speed: float) -> float:
    """The load is the motor's torque less friction, so the two are solved for together.

    That needs no force from the engine. It leaves out what accelerates the rotor.
    """
    terms = friction_terms(motor, speed)
    driving = (terms[1] + terms[2]) * torque * wp.clamp(speed / REVERSAL_RAD_S, -1.0, 1.0)
    at_rest = (terms[1] + terms[2]) * wp.abs(torque) * (1.0 - wp.abs(speed) / REVERSAL_RAD_S)
    lifting = (terms[0] + driving + wp.max(at_rest, 0.0)) / (1.0 + terms[2])
    return wp.max(lifting, (terms[0] - driving) / (1.0 - terms[2]))


@wp.struct
class _Servos:
    addresses: wp.array[wp.vec3i]  # each one's actuator, and its place in qpos and in qvel
    columns: wp.vec4i
    physics: wp.array2d[wp.float64]
    setpoints: wp.array3d[float]


@wp.func
def _torque_limit(servos: _Servos, motor: Motor, servo: int) -> float:
    is_gripper = servo == servos.addresses.shape[0] - 1
    return motor.stall_torque_nm * wp.where(is_gripper, motor.gripper_duty, MAX_DUTY)


@wp.kernel
def _drive(
    servos: _Servos,
    substep: int,
    qpos: wp.array2d[Any],
    qvel: wp.array2d[Any],
    ctrl: wp.array2d[Any],
    frictionloss: wp.array2d[Any],
) -> None:
    world, i = wp.tid()
    at, motor = servos.addresses[i], read_motor(servos.columns, servos.physics[world], i)
    setpoint, speed = servos.setpoints[world, substep, i], float(qvel[world, at[2]])
    most = _torque_limit(servos, motor, i)
    torque = wp.clamp(stiffness_of(motor) * (setpoint - float(qpos[world, at[1]])), -most, most)
    ctrl[world, at[0]] = ctrl.dtype(setpoint)
    friction = _friction(motor, torque - damping_of(motor) * speed, speed)
    frictionloss[world, at[2]] = ctrl.dtype(friction)


@wp.kernel
def _configure(
    servos: _Servos,
    damping: wp.array2d[Any],
    armature: wp.array2d[Any],
    gainprm: wp.array2d[Any],
    biasprm: wp.array2d[Any],
    forcerange: wp.array2d[Any],
) -> None:
    world, i = wp.tid()
    at, motor = servos.addresses[i], read_motor(servos.columns, servos.physics[world], i)
    first = at[0] * gainprm.shape[1] * 2 // forcerange.shape[1]
    damping[world, at[2]] = damping.dtype(damping_of(motor))
    armature[world, at[2]] = damping.dtype(motor.armature_kg_m2)
    gainprm[world, first] = damping.dtype(stiffness_of(motor))
    biasprm[world, first + 1] = damping.dtype(-stiffness_of(motor))
    forcerange[world, 2 * at[0]] = damping.dtype(-_torque_limit(servos, motor, i))
    forcerange[world, 2 * at[0] + 1] = damping.dtype(_torque_limit(servos, motor, i))


for _scalar in (wp.float32, wp.float64):
    wp.overload(_drive, [_Servos, int, *[wp.array2d[_scalar]] * 4])
    wp.overload(_configure, [_Servos, *[wp.array2d[_scalar]] * 5])


class Motors:
    """Writes into an engine's arrays before each substep.

    Args:
        array_of: Gives the engine's qpos, qvel, ctrl or a field by name, as (worlds, numbers).
    """

    def __init__(self, scene: Scene, inputs: Inputs, array_of: Callable[[str], wp.array]) -> None:
        model, joints, physics, servos = scene.model, scene.servo_joints, inputs.physics, _Servos()
        addresses = [scene.servos, model.jnt_qposadr[joints], model.jnt_dofadr[joints]]
        servos.addresses = wp.array(np.transpose(addresses), wp.vec3i, device=physics.device)
        servos.columns = motor_columns(Parameters.of_scene(scene))
        servos.physics, servos.setpoints = physics, inputs.setpoints

        def record(kernel: wp.Kernel, *arrays: Any) -> Any:
            shape = (len(physics), len(joints))
            arguments = [servos, *arrays]
            return wp.launch(kernel, shape, arguments, device=physics.device, record_cmd=True)

        self._arrays = [array_of(name) for name in (*_STATE, *DRIVEN_FIELDS)]
        self._drive, self._configure = record(_drive, 0, *self._arrays), None
        if inputs.randomized:
            self._arrays += [array_of(name) for name in DRAWN_FIELDS]
            self._configure = record(_configure, *self._arrays[-len(DRAWN_FIELDS) :])
        self._servos = servos  # a recorded launch holds only pointers

    @classmethod
    def on_host(
        cls,
        scene: Scene,
        inputs: Inputs,
        of_model: Callable[[str], np.ndarray],
        of_data: Callable[[str], np.ndarray],
    ) -> "Motors":
        """Write into the NumPy arrays that those two give by name."""

        def array_of(name: str) -> wp.array:
            rows = (of_data if name in _STATE else of_model)(name).reshape(len(inputs.physics), -1)
            return wp.array(
                ptr=rows.ctypes.data,
                dtype=wp.float64,
                shape=rows.shape,
                strides=rows.strides,
                device="cpu",
            )

        return cls(scene, inputs, array_of)

    def drive(self, substep: int) -> None:
        if substep == 0 and self._configure is not None:
            self._configure.launch()
        self._drive.set_param_at_index(1, substep)
        self._drive.launch()
