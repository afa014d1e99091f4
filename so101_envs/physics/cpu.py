"""The reference back end: MuJoCo in float64, on every core."""

import copy

import mujoco
import numpy as np
import warp as wp
from mujoco.batch import Batch, SimulationError

from so101_envs.physics.backend import Fault, Motion, Report, make_motion, zeroed
from so101_envs.scene.build import Scene, Touch
from so101_envs.scene.constants import SUBSTEPS

_W = mujoco.mjtWarning
_ARENA_FULL = [int(_W.mjWARN_CONTACTFULL), int(_W.mjWARN_CNSTRFULL)]
_BAD_NUMBER = [int(_W.mjWARN_BADQPOS), int(_W.mjWARN_BADQVEL), int(_W.mjWARN_BADQACC)]
_FIELDS = {"qpos": "qpos", "qvel": "qvel", "warmstart": "qacc_warmstart", "ctrl": "ctrl"}


def _views(motion: Motion) -> dict[str, np.ndarray]:
    return {name: getattr(motion, name).numpy() for name in _FIELDS}


class MujocoBackend:
    """Holds every substep of every world to `nconmax` and `njmax`, as a GPU would have to."""

    name = "mujoco"
    capturable = False

    def __init__(self, scene: Scene, worlds: int, nconmax: int, njmax: int) -> None:
        model = copy.copy(scene.model)
        self._nconmax, self._njmax, self._iterations = nconmax, njmax, model.opt.iterations
        self._batch = Batch(model, worlds)
        self._state = {ours: self._batch.bind(theirs) for ours, theirs in _FIELDS.items()}
        self._sensors = self._batch.bind("sensordata")
        self._touch_columns = [model.sensor(touch.name).adr[0] for touch in Touch]
        self._touch_bits = np.array(list(Touch), dtype=np.int32)
        self._records = self._batch.rollout(SUBSTEPS, record=("ncon", "nefc", "solver_niter"))
        with wp.ScopedDevice("cpu"):
            self.result = make_motion(model, worlds)
            self.report = zeroed(Report, worlds)
        self._result = _views(self.result)
        self._report = {name: getattr(self.report, name).numpy() for name in Report.vars}

    def advance(self, start: Motion) -> None:
        for name, rows in _views(start).items():
            self._state[name][:] = rows
        self._batch.warning[:] = 0
        faults = self._report["faults"]
        faults[:] = 0
        try:
            self._batch.rollout(SUBSTEPS, record=tuple(self._records), out=self._records)
        except SimulationError as error:
            for world in error.ids:
                out_of_memory = "memory" in self._batch.error(int(world))
                faults[world] = Fault.INTERNAL if out_of_memory else Fault.DIVERGED
        for name, rows in self._state.items():
            self._result[name][:] = rows
        self._summarise()

    def _summarise(self) -> None:
        report, worlds = self._report, self._batch.nsim
        contacts, rows, iterations = (r.reshape(worlds, -1).max(1) for r in self._records.values())
        report["contacts"][:], report["rows"][:] = contacts, rows
        report["unconverged"][:] = iterations >= self._iterations
        report["touches"][:] = (self._sensors[:, self._touch_columns] > 0) @ self._touch_bits
        # MuJoCo resets a bad state and drops what its arena cannot hold, and only counts it.
        warned = self._batch.warning[:, :, 1] > 0
        # It checks the state before a substep, so the last substep's result is still unchecked.
        finite = (np.abs(self._result["qvel"]) < mujoco.mjMAXVAL).all(1)
        report["faults"] |= (
            int(Fault.CONTACTS) * (contacts > self._nconmax)
            | int(Fault.ROWS) * (rows > self._njmax)
            | int(Fault.INTERNAL) * warned[:, _ARENA_FULL].any(1)
            | int(Fault.DIVERGED) * (warned[:, _BAD_NUMBER].any(1) | ~finite)
        )

    def internal_buffers(self) -> list[str]:
        return ["MuJoCo's arena (raise <size memory> in the MJCF)"]
