"""Turning a failed step into an error that says what to do."""

import numpy as np

from so101_envs._support.messages import name_worlds
from so101_envs.env.simulation import Simulation
from so101_envs.env.state import State
from so101_envs.env.state_access import read_state
from so101_envs.errors import CapacityError, DivergenceError, StepError
from so101_envs.physics.backend import Fault
from so101_envs.physics.capacity import needs_on_cpu, with_headroom
from so101_envs.randomization.parameters import as_matrix

_HEAVIEST = 5


def explain(simulation: Simulation) -> StepError:
    """The error for the step that has just failed and been undone."""
    faults = simulation.outcome.faults.numpy()
    before = read_state(simulation)
    # Losing constraints can make a world diverge, and a diverged world can flood the contact
    # pool. So a world's own overflow is the cause if there is one, and the pool comes last.
    own = faults & (Fault.CONTACTS | Fault.ROWS | Fault.INTERNAL) != 0
    diverged = np.flatnonzero((faults & Fault.DIVERGED != 0) & ~own)
    if diverged.size:
        return DivergenceError(
            f"the state of {name_worlds(diverged.tolist())} stopped being finite. "
            "error.state holds it from before the step; save it to look into, and reset.",
            tuple(diverged.tolist()),
            before[diverged],
        )
    return _capacity_error(simulation, faults, before)


def _capacity_error(simulation: Simulation, faults: np.ndarray, before: State) -> CapacityError:
    worlds = np.flatnonzero(faults)
    state = before[worlds]
    contacts = simulation.outcome.contacts.numpy()[worlds]
    rows = simulation.outcome.rows.numpy()[worlds]
    flagged = {fault: faults[worlds] & fault != 0 for fault in Fault}
    causes, suggested = [], {}
    if flagged[Fault.POOL].any():
        # A full pool does not record whose contacts it dropped, so count them again on the CPU.
        ctrl = simulation.backend.result.ctrl.numpy()[worlds]
        steps = simulation.config.action_repeat
        start = (
            state.qpos,
            state.qvel,
            ctrl,
            as_matrix(simulation.parameters.conform(state.physics)),
        )
        own, own_rows = needs_on_cpu(simulation.scene, *start, steps)
        rows = np.maximum(rows, own_rows)
        heaviest = ", ".join(
            f"world {worlds[i]} with {own[i]}" for i in np.argsort(-own, kind="stable")[:_HEAVIEST]
        )
        need = max(int(contacts.max()), int(np.ceil(own.mean())), simulation.nconmax + 1)
        suggested["nconmax"] = with_headroom(need)
        causes.append(
            f"the contact buffer overflowed. In MJWarp nconmax={simulation.nconmax} is a budget "
            f"pooled over all {len(faults)} world(s), so every world is tainted; they needed "
            f"{need} contacts or candidate pairs each on average (heaviest: {heaviest})"
        )
    limits = (
        (Fault.CONTACTS, "nconmax", simulation.nconmax, contacts, "contacts"),
        (Fault.ROWS, "njmax", simulation.njmax, rows, "constraint rows"),
    )
    for fault, keyword, limit, needs, unit in limits:
        over = flagged[fault] | (needs > limit) if fault == Fault.ROWS else flagged[fault]
        if over.any():
            need = int(needs[over].max())
            suggested[keyword] = with_headroom(max(need, limit + 1))
            causes.append(
                f"{name_worlds(worlds[over].tolist())} needed up to {need} {unit} "
                f"but {keyword} is {limit}"
            )
    if flagged[Fault.INTERNAL].any():
        buffers = " and ".join(simulation.backend.internal_buffers()) or "a buffer of the engine's"
        causes.append(
            f"{name_worlds(worlds[flagged[Fault.INTERNAL]].tolist())} overflowed {buffers}"
        )
    message = "; ".join(causes)
    if suggested:
        values = " and ".join(f"{keyword}={value}" for keyword, value in suggested.items())
        message += f"; pass {values} and run again"
    error = CapacityError(message, tuple(worlds.tolist()), state)
    error.suggested = suggested
    return error
