"""Why was that not a success?"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from so101_envs.env.simulation import Simulation
from so101_envs.scene.naming import geom_names
from so101_envs.viewer.probe import Snapshot
from so101_envs.viewer.timeline import Timeline
from so101_envs.viewer.widgets import Chart, checklist, paragraph

Row = tuple[str, str, str, bool | None]
_STRONGEST = 4
# The unit in which a condition's name or label may end; and the one to show it in, with its factor.
_UNITS = {"m": ("mm", 1e3), "m/s": ("mm/s", 1e3), "rad": ("rad", 1.0), "rad/s": ("rad/s", 1.0)}


def _row(label: str, value: float, low: float, high: float) -> Row:
    name, unit = re.fullmatch(r"(.*?)(?:,? ((?:m|rad)(?:[ /]s)?))?", label, re.DOTALL).groups("")  # type: ignore[union-attr]
    name, holds = name[:1].upper() + name[1:], bool(low <= value <= high)
    if low == high == 1:
        return name, "", "", holds
    shown, factor = _UNITS.get(unit.replace(" ", "/"), ("", 1.0))
    value, low, high = (factor * number for number in (value, low, high))
    limit = f"{low:.3g} to {high:.3g}"
    if np.isinf([low, high]).any():
        limit = f"at most {high:.3g}" if np.isinf(low) else f"at least {low:.3g}"
    digits = 1 if factor > 1 else 3
    return name, f"{round(value, digits) + 0:.{digits}f} {shown}".strip(), limit, holds


def conditions(simulation: Simulation, snapshot: Snapshot) -> list[Row]:
    """Make a row for each of the task's conditions, and one for how long they have held."""
    labels, names = simulation.task.labels, simulation.runner.layout.conditions
    rows = [
        _row(labels.get(name, name.replace("_", " ")), *condition.tolist())
        for name, condition in zip(names, snapshot.conditions, strict=True)
    ]
    scene = simulation.scene
    middles = snapshot.state.qpos[0, scene.position_columns(scene.free_objects)]
    for name, middle in zip(scene.free_objects, middles, strict=True):
        if not scene.desk.is_over_table(middle[:2]):
            rows.append((f"{name} is within the table's edges", "", "", False))
    held, needed = int(snapshot.state.settled[0]), simulation.context.task.hold_steps
    return [
        *rows,
        (
            "All of those held for",
            f"{held} step{'s' * (held != 1)}",
            f"needs {needed}",
            snapshot.is_success,
        ),
    ]


def reward_terms(stages: Mapping[str, float], snapshots: Sequence[Snapshot]) -> np.ndarray:
    """(steps, stages): each stage's share of progress, which is the dense reward plus one."""
    starts = np.array([*stages.values(), 1.0])
    progress = np.array([[snapshot.reward + 1] for snapshot in snapshots])
    return np.clip(progress - starts[:-1], 0, np.diff(starts))


class SuccessTab:
    def __init__(self, gui: Any, timeline: Timeline) -> None:
        self._timeline, self._names = timeline, geom_names(timeline.contact_solver.model)
        self._conditions = gui.add_html("")
        if stages := timeline.simulation.task.stages:
            title, top = "Dense reward: these terms, less 1", np.diff([*stages.values(), 1]).max()
            self._chart = Chart(gui, title, list(stages), timeline.times, top=1.05 * top)
        else:
            self._chart = Chart(gui, "Dense reward", ["reward"], timeline.times)
        self._load = gui.add_html("")

    def show(self, past: Sequence[Snapshot]) -> None:
        """The contact solver must hold the last snapshot's state."""
        now, simulation = past[-1], self._timeline.simulation
        self._conditions.content = checklist(conditions(simulation, now))
        stages, rewards = simulation.task.stages, np.array([[each.reward] for each in past])
        self._chart.show(reward_terms(stages, past) if stages else rewards)
        pooled = now.stepped and simulation.engine.pools_contacts
        load: list[Row] = [
            (name, str(used), f"{keyword} {most}", used <= most)
            for name, used, keyword, most in (
                (
                    "Contacts" + ", batch's mean" * pooled,
                    now.contacts,
                    "nconmax",
                    simulation.nconmax,
                ),
                ("Constraint rows", now.rows, "njmax", simulation.njmax),
            )
        ]
        heading = paragraph("Strongest contacts, solved again on CPU MuJoCo")
        self._load.content = checklist(load) + heading + "".join(self._strongest())

    def _strongest(self) -> list[str]:
        contact_solver, totals = self._timeline.contact_solver, dict[tuple[int, ...], np.ndarray]()
        for geoms, force in zip(
            contact_solver.data.contact.geom, contact_solver.forces()[1], strict=True
        ):
            pair = tuple(sorted(geoms))
            totals[pair] = totals.get(pair, 0) + force
        ranked = sorted(((np.linalg.norm(f), pair) for pair, f in totals.items()), reverse=True)
        return [
            paragraph(f"{newtons:.2f} N  {self._names[a]} on {self._names[b]}", "inherit")
            for newtons, (a, b) in ranked[:_STRONGEST]
        ]
