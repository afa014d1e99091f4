"""Where do the back ends part?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from so101_envs.physics.registry import MUJOCO
from so101_envs.viewer.probe import Snapshot
from so101_envs.viewer.timeline import Timeline
from so101_envs.viewer.widgets import Chart, paragraph


class BackendsTab:
    def __init__(self, gui: Any, timeline: Timeline) -> None:
        scene = timeline.simulation.scene
        self._joints = scene.model.jnt_qposadr[scene.servo_joints]
        self._objects = scene.position_columns(scene.free_objects)
        has_ghost = timeline.simulation.engine is not MUJOCO
        self.wanted = gui.add_checkbox("CPU ghost", False, disabled=not has_ghost)
        text = (
            "CPU MuJoCo starts from this world's state, at each reset too, and takes the same "
            "actions. It is shown in pale blue."
        )
        gui.add_html(
            paragraph(
                text
                if has_ghost
                else "These worlds are on CPU MuJoCo already. To compare, use another back end."
            )
        )
        self._now = gui.add_html("")
        self._chart = Chart(
            gui,
            "Largest difference from the ghost",
            ("joints, mrad", "objects, mm"),
            timeline.times,
        )

    def differences(self, snapshot: Snapshot) -> tuple[float, float]:
        """In milliradians and millimetres."""
        gap = 1000 * (snapshot.ghost - snapshot.state.qpos[0])
        return np.abs(gap[self._joints]).max(), np.linalg.norm(gap[self._objects], axis=1).max(
            initial=0
        )

    def show(self, past: Sequence[Snapshot]) -> None:
        since = max((i + 1 for i, snapshot in enumerate(past) if snapshot.ghost is None), default=0)
        lines = np.array([self.differences(snapshot) for snapshot in past[since:]]).reshape(-1, 2)
        self._chart.show(lines)
        now = "Now {:.3f} mrad and {:.3f} mm apart".format(*lines[-1]) if len(lines) else ""
        self._now.content = paragraph(now, "inherit", "0.85em")
