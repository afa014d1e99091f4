"""Taking one world's vital signs, with the task's own functions."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from so101_envs.control.params import EnvParams, centre, locate_hand
from so101_envs.control.worlds import Worlds
from so101_envs.env.simulation import Simulation
from so101_envs.env.state import State
from so101_envs.physics.kinematics import forward_kinematics, read_vec3
from so101_envs.randomization.parameters import cube_edges
from so101_envs.scene.constants import CUBE_EDGE_M
from so101_envs.tasks.reward import progress, squeeze_of
from so101_envs.tasks.success import is_success, stack_error, stacked_dz
from so101_envs.viewer.contact_solver import ContactSolver

wp.set_module_options({"enable_backward": False})


@wp.struct
class Signs:
    xy_err: float
    dz: float
    dz_shift: float  # of its limits, with the cubes' size
    blue_lift: float
    red_speed: float
    blue_speed: float
    progress: float
    is_success: int
    grasp_point: wp.vec3


@wp.kernel
def _take_signs(
    params: EnvParams,
    worlds: Worlds,
    world: int,
    touches: int,
    poses: wp.array[wp.transform],
    out: wp.array[Signs],
) -> None:
    forward_kinematics(params.tree, worlds.motion.qpos[world], poses)
    edges, qvel = cube_edges(worlds.physics[world]), worlds.motion.qvel[world]
    settled, squeeze = worlds.settled[world], squeeze_of(params, worlds.motion, world)
    error, success = stack_error(params, poses), is_success(params, poses, edges, settled)
    out[0] = Signs(
        error[0],
        error[1],
        stacked_dz(edges) - CUBE_EDGE_M,
        centre(params.blue, poses)[2] - 0.5 * edges[1],
        wp.length(read_vec3(qvel, params.red.dofadr)),
        wp.length(read_vec3(qvel, params.blue.dofadr)),
        wp.where(
            success,
            1.0,
            progress(params, poses, edges, squeeze, touches, settled),
        ),
        wp.where(success, 1, 0),
        locate_hand(params, poses).point,
    )


@dataclass(kw_only=True, eq=False)
class Snapshot:
    """One world at one moment, on the host."""

    world: int
    state: State
    signs: np.void  # the fields of `Signs`
    touches: int
    contacts: int
    rows: int
    stepped: bool  # the last three are the engine's; if not, CPU MuJoCo's for this state
    images: dict[str, np.ndarray]
    ending: str | None = None
    ending_in: int = 0  # in same-step mode the last state is not kept, so it is a step away
    ghost: np.ndarray | None = None  # the qpos of the other back end


class Probe:
    """It reads the simulation's arrays, and writes none of them."""

    def __init__(self, simulation: Simulation, contact_solver: ContactSolver) -> None:
        self._simulation, self._contact_solver = simulation, contact_solver
        self._poses = wp.zeros_like(simulation.poses[0])
        self._signs = wp.zeros(1, dtype=Signs, device=simulation.device)

    def take(self, world: int, stepped: bool, ended: bool = False) -> Snapshot:
        """`ended` asks for what is left of an episode that the last step ended and reset."""
        simulation, rows = self._simulation, slice(world, world + 1)
        state, report = simulation.get_state(rows, before=ended), simulation.backend.report
        if stepped:
            counts = [
                int(a[rows].numpy()[0]) for a in (report.touches, report.contacts, report.rows)
            ]
        else:
            counts = self._contact_solver.counts(state)
        source = simulation.before if ended else simulation.worlds
        inputs = [simulation.params, source, world, counts[0], self._poses, self._signs]
        wp.launch(_take_signs, 1, inputs, device=simulation.device, block_dim=32)
        return Snapshot(
            world=world,
            state=state,
            signs=self._signs.numpy().copy()[0],
            touches=counts[0],
            contacts=counts[1],
            rows=counts[2],
            stepped=stepped,
            images={name: batch[0] for name, batch in self.images(rows, ended).items()},
        )

    def images(self, rows: slice, ended: bool = False, only: str = "") -> dict[str, np.ndarray]:
        """The observation's own pixels, for those worlds."""
        return {
            name: array[rows].numpy().copy()
            for name, array in self._simulation.images(ended).items()
            if array.ndim == 4 and only in ("", name)
        }

    def ending(self, world: int) -> str | None:
        """How the last step ended that world's episode, if it did."""
        outcome = self._simulation.outcome
        flags = {
            "physics failure": outcome.failed,
            "success": outcome.terminated,
            "time limit": outcome.truncated,
        }
        return next(
            (name for name, flag in flags.items() if flag[world : world + 1].numpy()[0]), None
        )

    def failures(self) -> np.ndarray:
        """The worlds whose episodes the last step ended without a success."""
        simulation = self._simulation
        readings = simulation.final_readings if simulation.same_step else simulation.readings
        return np.flatnonzero(simulation.outcome.truncated.numpy() & ~readings.is_success.numpy())
