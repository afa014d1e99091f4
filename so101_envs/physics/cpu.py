"""The reference back end: MuJoCo in float64, on every core."""

import mujoco
import numpy as np
import warp as wp
from mujoco.batch import Batch, SimulationError

from so101_envs.physics.backend import Fault, Inputs, Motion, Report, make_motion, zeroed
from so101_envs.physics.motors import Motors
from so101_envs.randomization.variation import Variation
from so101_envs.scene.build import Scene
from so101_envs.scene.contacts import sensor_name
from so101_envs.scene.engine import lean_model, set_qpos

_W = mujoco.mjtWarning
_ARENA_FULL = [int(_W.mjWARN_CONTACTFULL), int(_W.mjWARN_CNSTRFULL)]
_BAD_NUMBER = [int(_W.mjWARN_BADQPOS), int(_W.mjWARN_BADQVEL), int(_W.mjWARN_BADQACC)]
_FIELDS = {"qpos": "qpos", "qvel": "qvel", "warmstart": "qacc_warmstart", "ctrl": "ctrl"}


def _views(motion: Motion) -> dict[str, np.ndarray]:
    return {name: getattr(motion, name).numpy() for name in _FIELDS}


class MujocoBackend:
    """Holds every substep of every world to `nconmax` and `njmax`, as a GPU would have to."""

    capturable = False

    def __init__(self, scene: Scene, nconmax: int, njmax: int, inputs: Inputs) -> None:
        # MuJoCo would pose every geom in every substep, even those that never collide.
        model, worlds = lean_model(scene, resizable=inputs.resized), len(inputs.physics)
        self._nconmax, self._njmax, self._iterations = nconmax, njmax, model.opt.iterations
        self._batch = Batch(model, worlds)
        self._has_fixed_objects = model.nq < scene.model.nq
        self._variation = self._motors = None
        if inputs.randomized:
            self._variation = Variation.on_host(self._batch.expand, model, scene, inputs.physics)
        if scene.servo is not None:
            self._motors = Motors.on_host(scene, inputs, self._batch.expand, self._batch.bind)
        self._state = {ours: self._batch.bind(theirs) for ours, theirs in _FIELDS.items()}
        self._sensors = self._batch.bind("sensordata")
        self._touch_columns = [model.sensor(sensor_name(pair)).adr[0] for pair in scene.contacts]
        self._touch_bits = 1 << np.arange(len(scene.contacts), dtype=np.int32)
        # A real servo acts between the substeps, so each of them is a call of its own.
        calls, self._stride = (scene.substeps, 1) if self._motors else (1, scene.substeps)
        sample = self._batch.rollout(self._stride, record=("ncon", "nefc", "solver_niter"))
        self._records = {name: np.stack([rows] * calls) for name, rows in sample.items()}
        self._calls = [{n: rows[i] for n, rows in self._records.items()} for i in range(calls)]
        self._batch.warning[:] = 0
        with wp.ScopedDevice("cpu"):
            self.result = make_motion(scene.model, worlds)
            self.report = zeroed(Report, worlds)
        self._result = _views(self.result)
        self._report = {name: getattr(self.report, name).numpy() for name in Report.vars}

    def advance(self, start: Motion) -> None:
        given = _views(start)
        for name, rows in self._state.items():
            rows[:] = given[name][:, : rows.shape[1]]
        if self._has_fixed_objects:
            set_qpos(self._batch, given["qpos"])
            self._result["qpos"][:] = given["qpos"]
        if self._variation is not None:
            self._variation.apply()
        faults = self._report["faults"]
        faults[:] = 0
        for call, records in enumerate(self._calls):
            if self._motors is not None:
                self._motors.drive(call)
            try:
                self._batch.rollout(self._stride, record=tuple(records), out=records)
            except SimulationError as error:
                for world in error.ids:
                    out_of_memory = "memory" in self._batch.error(int(world))
                    faults[world] |= Fault.INTERNAL if out_of_memory else Fault.DIVERGED
        for name, rows in self._state.items():
            self._result[name][:, : rows.shape[1]] = rows
        self._summarise()

    def _summarise(self) -> None:
        # This runs on one core while the others wait, so the rare cases are ruled out cheaply.
        report, records, qvel = self._report, self._records, self._result["qvel"]
        for name, record in (("contacts", "ncon"), ("rows", "nefc")):
            records[record].reshape(len(self._calls), len(qvel), -1).max((0, 2), out=report[name])
        report["touches"][:] = (self._sensors[:, self._touch_columns] > 0) @ self._touch_bits
        report["unconverged"][:] = 0
        if records["solver_niter"].max() >= self._iterations:
            report["unconverged"][:] = records["solver_niter"].max((0, 2, 3)) >= self._iterations
        faults = report["faults"]
        faults[report["contacts"] > self._nconmax] |= int(Fault.CONTACTS)
        faults[report["rows"] > self._njmax] |= int(Fault.ROWS)
        # MuJoCo resets a bad state and drops what its arena cannot hold, and only counts it.
        if self._batch.warning.any():
            warned = self._batch.warning[:, :, 1] > 0
            faults[warned[:, _ARENA_FULL].any(1)] |= int(Fault.INTERNAL)
            faults[warned[:, _BAD_NUMBER].any(1)] |= int(Fault.DIVERGED)
            self._batch.warning[:] = 0
        # It checks the state before a substep, so the last substep's result is still unchecked.
        if not np.abs(qvel).max() < mujoco.mjMAXVAL:
            faults[~(np.abs(qvel) < mujoco.mjMAXVAL).all(1)] |= int(Fault.DIVERGED)

    def internal_buffers(self) -> list[str]:
        return ["MuJoCo's arena (raise <size memory> in the MJCF)"]

    def differing_fields(self) -> list[str]:
        return []  # it runs the model itself
