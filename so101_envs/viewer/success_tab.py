"""Why was that not a success?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from so101_envs.scene import constants as limits
from so101_envs.scene.naming import geom_names
from so101_envs.tasks.reward import STAGES
from so101_envs.tasks.success import ARM_ON_A_CUBE
from so101_envs.viewer.probe import Snapshot
from so101_envs.viewer.timeline import Timeline
from so101_envs.viewer.widgets import Chart, checklist, paragraph

Row = tuple[str, str, str, bool | None]
_STRONGEST = 4


def conditions(snapshot: Snapshot) -> list[Row]:
    signs, settled = snapshot.signs, int(snapshot.state.settled[0])
    low, high = (signs["dz_shift"] + dz for dz in (limits.STACK_DZ_MIN_M, limits.STACK_DZ_MAX_M))
    clear, slow = not snapshot.touches & ARM_ON_A_CUBE, limits.SETTLED_SPEED_M_S

    def row(name: str, value: float, unit: str, limit: str, holds: Any) -> Row:
        return name, f"{round(1000 * float(value), 1) + 0:.1f} {unit}", limit, bool(holds)

    def within(name: str, value: float, most: float) -> Row:
        return row(name, value, "mm", f"within {1000 * most:g}", abs(value) <= most)

    return [
        within("xy_err", signs["xy_err"], limits.STACK_XY_M),
        row(
            "dz",
            signs["dz"],
            "mm",
            f"{1000 * low:.3g} to {1000 * high:.3g}",
            low <= signs["dz"] <= high,
        ),
        within("Blue on the table", signs["blue_lift"], limits.ON_TABLE_M),
        *(
            row(
                f"{cube.title()} at rest",
                speed := signs[f"{cube}_speed"],
                "mm/s",
                f"under {1000 * slow:g}",
                speed < slow,
            )
            for cube in ("red", "blue")
        ),
        ("Arm clear of both", "clear" if clear else "touching", "", clear),
        (
            "All of those held for",
            f"{settled} steps",
            f"needs {limits.SETTLED_STEPS}",
            bool(signs["is_success"]),
        ),
    ]


def reward_terms(snapshots: Sequence[Snapshot]) -> np.ndarray:
    """(steps, stages): each stage's share of progress. The dense reward is their sum, less one."""
    starts = np.array([*STAGES.values(), 1.0])
    progress = np.array([[snapshot.signs["progress"]] for snapshot in snapshots])
    return np.clip(progress - starts[:-1], 0, np.diff(starts))


class SuccessTab:
    def __init__(self, gui: Any, timeline: Timeline) -> None:
        self._timeline, self._names = timeline, geom_names(timeline.contact_solver.model)
        self._conditions = gui.add_html("")
        title = "Dense reward: these terms, less 1"
        self._chart = Chart(gui, title, list(STAGES), timeline.times, top=0.42)
        self._load = gui.add_html("")

    def show(self, past: Sequence[Snapshot]) -> None:
        """The contact solver must hold the last snapshot's state."""
        now, simulation = past[-1], self._timeline.simulation
        self._conditions.content = checklist(conditions(now))
        self._chart.show(reward_terms(past))
        pooled = now.stepped and simulation.backend.name == "warp"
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
