"""The last few seconds of the world on show."""

from collections import deque

import numpy as np

from so101_envs.env.simulation import Simulation
from so101_envs.viewer.contact_solver import ContactSolver
from so101_envs.viewer.ghost import Ghost
from so101_envs.viewer.probe import Probe, Snapshot

KEPT_S = 5.0
_KEPT_IMAGE_BYTES = 2**29


class Timeline:
    """`snapshots` are of consecutive steps of one world, and there is always at least one.

    `moment` counts the environment's steps and resets, watched or not.
    """

    def __init__(self, simulation: Simulation, world: int) -> None:
        self.simulation, resized = simulation, simulation.config.is_physics_randomized
        self.contact_solver = ContactSolver(simulation.scene, simulation.parameters, resized)
        self.probe = Probe(simulation, self.contact_solver)
        self.step_s = simulation.config.action_repeat / simulation.config.control_hz
        self.moment = 0
        first = self._take(world, stepped=False)
        affordable = _KEPT_IMAGE_BYTES // max(sum(i.nbytes for i in first.images.values()), 1)
        self.length = max(min(round(KEPT_S / self.step_s), affordable), 1)
        self.times = np.arange(-self.length, 1) * self.step_s
        self.snapshots = deque([first], self.length + 1)
        self._ghost: Ghost | None = None
        self.has_ghost = False

    @property
    def world(self) -> int:
        return self.snapshots[-1].world

    def _take(self, world: int, stepped: bool, ended: bool = False) -> Snapshot:
        snapshot = self.probe.take(world, stepped, ended)
        snapshot.moment = self.moment - ended
        return snapshot

    def begin(self, world: int) -> None:
        """Forget the past, and start from that world as it is now."""
        self.snapshots = deque([self._take(world, stepped=False)], self.length + 1)
        self.set_ghost(self.has_ghost)

    def jump(self, world: int) -> None:
        """Add the world as it is now, which no step has led to."""
        self.snapshots.append(self._take(world, stepped=False))
        self.set_ghost(self.has_ghost)

    def end_at_ending(self, world: int) -> None:
        """Show the episode that the last step ended, even if it has been reset since.

        The world that is on show already keeps its past.
        """
        same_step = self.simulation.same_step
        if world != self.world or len(self.snapshots) == 1:
            self.snapshots = deque([self._take(world, True, ended=same_step)], self.length + 1)
        elif same_step:
            self.snapshots.pop()
        last = self.snapshots[-1]
        last.ending, last.ending_in = self.probe.ending(world), int(same_step)

    def record_step(self) -> None:
        world, before = self.world, self.snapshots[-1]
        rows = slice(world, world + 1)
        was_reset = bool(self.simulation.outcome.restart[rows].numpy()[0])
        self.snapshots.append(now := self._take(world, stepped=not was_reset))
        now.ending = self.probe.ending(world)
        now.ending_in = -1 if was_reset else 0
        if self._ghost and self.has_ghost:
            if was_reset or before.ghost is None or before.ending_in > 0:
                now.ghost = self._ghost.begin(now.state)
            else:
                now.ghost = self._ghost.step(self.simulation.actions[rows].numpy())

    def set_ghost(self, wanted: bool) -> None:
        """Start the ghost from the present state, or stop it."""
        if wanted:
            self._ghost = self._ghost or Ghost(self.simulation.config, self.simulation.task)
        self.has_ghost, now = wanted, self.snapshots[-1]
        now.ghost = self._ghost.begin(now.state) if self._ghost and wanted else None
