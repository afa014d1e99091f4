"""The batched back end: MuJoCo Warp in float32, with nothing that a graph cannot capture."""

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from so101_envs.physics.backend import Fault, Inputs, Motion, Report, agree, make_motion, zeroed
from so101_envs.physics.kinematics import read_vec3
from so101_envs.physics.motors import DRAWN_FIELDS, DRIVEN_FIELDS, Motors
from so101_envs.randomization.variation import Variation, plan_edits
from so101_envs.scene.build import Scene
from so101_envs.scene.contacts import bits_by_geoms
from so101_envs.scene.engine import engine_model

wp.set_module_options({"enable_backward": False})

_O = mjw.OverflowType
_UNCONVERGED = int(_O.ITERATIONS | _O.LS_ITERATIONS)
_POOL = int(_O.BROADPHASE | _O.NARROWPHASE | _O.CCD)
_ROWS = int(_O.NEFC | _O.NJMAX_NNZ)
_DIVERGED = int(_O.BADQACC)
# Whatever is left lost something, bits that a later MJWarp adds included.
_INTERNAL = ~(_UNCONVERGED | _POOL | _ROWS | _DIVERGED)
_MAX_VALUE = float(mujoco.mjMAXVAL)
_CPU_ONLY = ("dof_M0", "bvh_aabb")  # shortcuts that MJWarp does not take
_COMPARED = (
    "opt.timestep",
    "opt.gravity",
    "body_mass",
    "body_inertia",
    "dof_armature",
    "dof_damping",
    "dof_frictionloss",
    "geom_size",
    "geom_friction",
    "geom_solref",
    "geom_solimp",
    "actuator_gainprm",
    "actuator_biasprm",
    "actuator_forcerange",
)


def put_model(model: mujoco.MjModel, batch_sizes: dict[str, int] | None = None) -> mjw.Model:
    """`model` on the current device. Raises ValueError, naming any feature that MJWarp lacks."""
    try:
        on_device = mjw.put_model(model, batch_sizes)
    except (NotImplementedError, ValueError) as error:
        raise ValueError(f"MJWarp cannot run this model: {error}") from error
    on_device.opt.warn_overflow = False  # the bits are still set, and we read them
    return on_device


def lost_buffers(overflow: np.ndarray) -> list[str]:
    """The names of the bits of `Data.overflow` that spoil a result."""
    bits = int(np.bitwise_or.reduce(overflow)) & ~_UNCONVERGED
    return [str(bit.name) for bit in _O(bits)]


@wp.struct
class _Engine:
    """The parts of `mjw.Data` that we read and write."""

    qpos: wp.array2d[float]
    qvel: wp.array2d[float]
    qacc_warmstart: wp.array2d[float]
    ctrl: wp.array2d[float]
    overflow: wp.array[int]
    nefc: wp.array[int]
    nacon: wp.array[int]
    ncollision: wp.array[int]


@wp.kernel
def _load(start: Motion, engine: _Engine, report: Report) -> None:
    world, i = wp.tid()
    engine.qpos[world, i] = float(start.qpos[world, i])
    if i < engine.qvel.shape[1]:
        engine.qvel[world, i] = float(start.qvel[world, i])
        engine.qacc_warmstart[world, i] = float(start.warmstart[world, i])
    if i < engine.ctrl.shape[1]:
        engine.ctrl[world, i] = float(start.ctrl[world, i])
    if i == 0:
        engine.overflow[world] = 0
        report.touches[world] = 0
        report.faults[world] = 0
        report.contacts[world] = 0
        report.rows[world] = 0


@wp.kernel
def _load_fixed_objects(
    qpos: wp.array2d[wp.float64], pos: wp.array2d[wp.vec3], quat: wp.array2d[wp.quat]
) -> None:
    """They are the last in `qpos` and the last mocap bodies, so `back` counts from both ends."""
    world, back = wp.tid()
    at, mocap = qpos.shape[1] - 7 * (back + 1), pos.shape[1] - 1 - back
    pos[world, mocap] = read_vec3(qpos[world], at)
    # MJWarp keeps w first, as `qpos` does.
    quat[world, mocap] = wp.quat(read_vec3(qpos[world], at + 3), float(qpos[world, at + 6]))


@wp.kernel
def _check_counts(engine: _Engine, nconmax: int, njmax: int, report: Report) -> None:
    world = wp.tid()
    worlds = engine.nefc.shape[0]
    pooled = wp.max(engine.nacon[0], engine.ncollision[0])  # candidate pairs share the budget
    report.contacts[world] = wp.max(report.contacts[world], (pooled + worlds - 1) // worlds)
    report.rows[world] = wp.max(report.rows[world], engine.nefc[world])
    if report.contacts[world] > nconmax:
        report.faults[world] = report.faults[world] | wp.static(int(Fault.POOL))
    if report.rows[world] > njmax:
        report.faults[world] = report.faults[world] | wp.static(int(Fault.ROWS))


@wp.kernel
def _find_touches(
    count: wp.array[int],
    geoms: wp.array[wp.vec2i],
    worlds: wp.array[int],
    touches_of_pair: wp.array2d[int],
    touches: wp.array[int],
) -> None:
    contact = wp.tid()
    if contact < count[0]:
        bits = touches_of_pair[geoms[contact][0], geoms[contact][1]]
        if bits != 0:
            wp.atomic_or(touches, worlds[contact], bits)


@wp.func
def _fault_if(bits: int, fault: int) -> int:
    return wp.where(bits != 0, fault, 0)


@wp.kernel
def _store(engine: _Engine, result: Motion, report: Report) -> None:
    world, i = wp.tid()
    result.qpos[world, i] = wp.float64(engine.qpos[world, i])
    sound = wp.abs(engine.qpos[world, i]) < _MAX_VALUE
    if i < engine.qvel.shape[1]:
        result.qvel[world, i] = wp.float64(engine.qvel[world, i])
        result.warmstart[world, i] = wp.float64(engine.qacc_warmstart[world, i])
        sound = sound and wp.abs(engine.qvel[world, i]) < _MAX_VALUE
    if i < engine.ctrl.shape[1]:
        result.ctrl[world, i] = wp.float64(engine.ctrl[world, i])
    faults = wp.where(sound, 0, wp.static(int(Fault.DIVERGED)))
    if i == 0:
        bits = engine.overflow[world]
        faults |= _fault_if(bits & _POOL, wp.static(int(Fault.POOL)))
        faults |= _fault_if(bits & _ROWS, wp.static(int(Fault.ROWS)))
        faults |= _fault_if(bits & _INTERNAL, wp.static(int(Fault.INTERNAL)))
        faults |= _fault_if(bits & _DIVERGED, wp.static(int(Fault.DIVERGED)))
        report.unconverged[world] = wp.where((bits & _UNCONVERGED) != 0, 1, 0)
    if faults != 0:
        wp.atomic_or(report.faults, world, faults)


class WarpBackend:
    """Lives on the Warp device that is current when it is made."""

    capturable = True

    def __init__(
        self, scene: Scene, nconmax: int, njmax: int, inputs: Inputs, deterministic: bool = False
    ) -> None:
        # The task reads the contact list once a control step, which is cheaper than sensors.
        model = engine_model(scene, sensors=False, resizable=inputs.resized)
        worlds, self._substeps = len(inputs.physics), scene.substeps
        self._host = model
        self._fixed_objects = len(scene.shapes) - len(scene.free_objects)
        edits = plan_edits(model, scene) if inputs.randomized else {}
        self._varied = varied = [name for name in edits if name not in _CPU_ONLY]
        driven = (*DRIVEN_FIELDS, *DRAWN_FIELDS * inputs.randomized) if scene.servo else ()
        self.model = put_model(model, dict.fromkeys((*varied, *driven), worlds))
        fields = {name: self._numbers(name) for name in varied}
        self._variation = Variation(edits, fields, inputs.physics)
        self.model.opt.deterministic = deterministic
        self.data = mjw.make_data(model, nworld=worlds, nconmax=nconmax, njmax=njmax)
        self.result = make_motion(scene.model, worlds)
        self.report = zeroed(Report, worlds)
        self._touches_of_pair = wp.array(
            bits_by_geoms(model, scene.robot, scene.contacts), dtype=int
        )
        self._engine = _Engine()
        for name in _Engine.vars:
            setattr(self._engine, name, getattr(self.data, name))
        self._motors = Motors(scene, inputs, self._numbers) if scene.servo else None

    def _numbers(self, name: str) -> wp.array:
        """A (worlds, numbers) view of a field of the model or of the data."""
        field = getattr(self.model if hasattr(self.model, name) else self.data, name)
        scalars = field if field.dtype is wp.int32 else field.view(wp.float32)
        return scalars.reshape((len(field), -1))

    def advance(self, start: Motion) -> None:
        data, engine, report = self.data, self._engine, self.report
        self._variation.apply()
        wp.launch(_load, data.qpos.shape, [start, engine, report])
        if self._fixed_objects:
            shape = (data.nworld, self._fixed_objects)
            wp.launch(_load_fixed_objects, shape, [start.qpos, data.mocap_pos, data.mocap_quat])
            wp.copy(self.result.qpos, start.qpos)
        counts = [engine, data.naconmax // data.nworld, data.njmax, report]
        for substep in range(self._substeps):
            if self._motors is not None:
                self._motors.drive(substep)
            mjw.step(self.model, data)
            wp.launch(_check_counts, data.nworld, counts)
        contacts = [data.nacon, data.contact.geom, data.contact.worldid]
        wp.launch(_find_touches, data.naconmax, [*contacts, self._touches_of_pair, report.touches])
        wp.launch(_store, data.qpos.shape, [engine, self.result, report])

    def internal_buffers(self) -> list[str]:
        return [f"MJWarp's {name}" for name in lost_buffers(self.data.overflow.numpy() & _INTERNAL)]

    def differing_fields(self) -> list[str]:
        differing = []
        for name in _COMPARED:
            owner, _, field = name.rpartition(".")
            ours, theirs = (getattr(getattr(m, owner, m), field) for m in (self._host, self.model))
            is_own = name in self._varied or (self._motors and name in DRIVEN_FIELDS)
            if not (is_own or agree(ours, theirs.numpy())):
                differing.append(name)
        return differing
