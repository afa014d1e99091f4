"""Measuring one world, with the task's own functions."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from so101_envs.control.worlds import columns
from so101_envs.env.runner import make_runner
from so101_envs.env.simulation import Simulation
from so101_envs.env.state import State
from so101_envs.env.state_access import read_state
from so101_envs.viewer.contact_solver import ContactSolver

GRID_WORLDS = 16
_GRID_SIDE = 64  # a larger image keeps every second pixel, or every third, and so on


@dataclass(kw_only=True, eq=False)
class Snapshot:
    """One world at one moment, on the host."""

    world: int
    state: State
    conditions: np.ndarray  # a record of `value`, `low` and `high` for each
    is_success: bool
    reward: float  # the dense one
    grasp_point: np.ndarray
    contacts: int
    rows: int
    stepped: bool  # the last two are the engine's; if not, CPU MuJoCo's for this state
    images: dict[str, np.ndarray]
    grid: dict[str, np.ndarray]  # small images of the `GRID_WORLDS` among which it is, if chosen
    moment: int = 0  # the timeline's count of steps and resets
    ending: str | None = None
    ending_in: int = 0  # in same-step mode the last state is not kept, so it is a step away
    ghost: np.ndarray | None = None  # the qpos of the other back end


class Probe:
    """It runs the task on a copy of a world, and so writes none of the simulation's arrays."""

    def __init__(self, simulation: Simulation, contact_solver: ContactSolver) -> None:
        self._simulation, self._contact_solver = simulation, contact_solver
        self.grid_name = next(iter(self.images()), "")
        with wp.ScopedDevice(simulation.device):
            context = simulation.make_context(1)
            self._runner = make_runner(simulation.task, simulation.scene, context)
            self._copy, self._readings = (
                context.worlds,
                self._runner.layout.make_readings(1, simulation.readings.goal.shape[1]),
            )
            self._changed, self._status = wp.ones(1, dtype=bool), wp.zeros(1, dtype=int)
            self._reward = wp.zeros(1, dtype=float)

    def take(self, world: int, stepped: bool, ended: bool = False) -> Snapshot:
        """`ended` asks for what is left of an episode that the last step ended and reset."""
        simulation, rows, readings = self._simulation, slice(world, world + 1), self._readings
        state, report = read_state(simulation, rows, before=ended), simulation.backend.report
        if stepped:
            counts = [int(array[rows].numpy()[0]) for array in (report.contacts, report.rows)]
        else:
            counts = self._contact_solver.counts(state)
        source = columns(simulation.before if ended else simulation.worlds)
        for name, target in columns(self._copy).items():
            if target.size:
                wp.copy(target, source[name][rows])
        self._runner.observe(readings, self._status, self._changed, restart=False)
        self._runner.dense_reward(self._reward)
        return Snapshot(
            world=world,
            state=state,
            conditions=readings.conditions.numpy()[0].copy(),
            is_success=bool(readings.is_success.numpy()[0]),
            reward=float(self._reward.numpy()[0]),
            grasp_point=readings.state.numpy()[0, self._runner.layout.state["grasp_pos"]].copy(),
            contacts=counts[0],
            rows=counts[1],
            stepped=stepped,
            images={name: own[world].numpy().copy() for name, own in self.images(ended).items()},
            grid=self.grid(world),
        )

    def images(self, ended: bool = False) -> dict[str, wp.array]:
        """Give the observation's own pixels, for every world."""
        cameras = self._simulation.cameras
        arrays = cameras.images(ended) if cameras else {}
        return {name: array for name, array in arrays.items() if array.ndim == 4}

    def grid(self, world: int) -> dict[str, np.ndarray]:
        """Copy the image that `grid_name` names, thinned out, for a world and its neighbours."""
        if not self.grid_name:
            return {}
        array, first = self.images()[self.grid_name], world // GRID_WORLDS * GRID_WORLDS
        rows = slice(first, min(first + GRID_WORLDS, len(array)))
        stride = -(-max(array.shape[1:3]) // _GRID_SIDE)
        return {self.grid_name: array[rows, ::stride, ::stride].numpy().copy()}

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
        # A world that goes on past its limit is truncated again at every step.
        limit = simulation.context.params.max_episode_steps
        is_new = (simulation.before.steps.numpy() < limit) | simulation.outcome.failed.numpy()
        ended = simulation.outcome.truncated.numpy() & is_new
        return np.flatnonzero(ended & ~readings.is_success.numpy())
