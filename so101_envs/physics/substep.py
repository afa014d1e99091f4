"""One substep from MJWarp's own stages: those that the scene needs, side by side where they can be.

A few thousand small worlds do not fill a large GPU, so a substep takes as long as its longest
chain of launches. `mjw.step` is one chain. Here it is three:

    kinematics ─┬─ collision ──────────┬─ constraints ─┬─ solve ─ integrate
                └─ centres of mass ─┬──┘               │
                                    ├─ inertia ────────┤
                                    └─ smooth forces ──┘

Cameras, lights, sensors, energy and the unconstrained acceleration are left out, unread.
"""

import contextlib
from collections.abc import Callable, Iterator

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from so101_envs.physics.scratch import Scratch


def can_branch(model: mujoco.MjModel) -> bool:
    """Whether the model lacks everything that would tie the chains together."""
    return bool(
        model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        and model.opt.solver == mujoco.mjtSolver.mjSOL_NEWTON
        and model.opt.noslip_iterations == 0
        and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_WARMSTART
        and not model.opt.enableflags
        and model.ntendon == 0
        and np.all(model.eq_type == mujoco.mjtEq.mjEQ_JOINT)
        and np.all(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    )


class Substep:
    """Advances `data` by one time step. Any other model gets `mjw.step` itself."""

    def __init__(self, host: mujoco.MjModel, model: mjw.Model, data: mjw.Data) -> None:
        self._model, self._data, self._device = model, data, data.qpos.device
        # Warp's ordered atomics manage their own streams and memory, and break under ours.
        self._branched = can_branch(host) and not model.opt.deterministic
        self._streams = [wp.Stream(self._device) for _ in range(3) if self._device.is_cuda]
        self._scratch = Scratch(self._device)
        if self._branched:
            model.opt.run_qacc_smooth = False

    def __call__(self, check_counts: Callable[[], None]) -> None:
        """`check_counts` launches once `nefc`, `nacon` and `ncollision` are this substep's.

        It must flag their overflow, which only MJWarp's whole step does for itself.
        """
        if not self._branched:
            mjw.step(self._model, self._data)
            check_counts()
        elif self._device.is_cuda:
            with wp.ScopedAllocator(self._device, self._scratch):
                self._run_stages(check_counts)
            self._scratch.recycle()
        else:
            self._run_stages(check_counts)

    def _run_stages(self, check_counts: Callable[[], None]) -> None:
        m, d = self._model, self._data
        collision, inertia, forces = range(3)
        with self._branch(forces):
            mjw.transmission(m, d)
        mjw.kinematics(m, d)
        with self._branch(collision):
            mjw.collision(m, d)
        mjw.com_pos(m, d)
        with self._branch(inertia):
            mjw.crb(m, d)
        with self._branch(forces):
            mjw.fwd_velocity(m, d)
            mjw.fwd_actuation(m, d)
            mjw.fwd_acceleration(m, d)
        self._join(collision)
        mjw.make_constraint(m, d)
        check_counts()
        self._join(inertia, forces)  # no branch may stay open: the solver may loop in the graph
        mjw.solve(m, d)
        mjw.implicit(m, d)

    @contextlib.contextmanager
    def _branch(self, which: int) -> Iterator[None]:
        """Launches in here follow everything so far, and run beside what comes after."""
        with wp.ScopedStream(self._streams[which] if self._streams else None):
            yield

    def _join(self, *branches: int) -> None:
        for which in branches if self._streams else ():
            wp.wait_stream(self._streams[which])
