"""What a recording's readings tell of its desk: the start, the table, and where things lay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs.real.grasps import HandPath, holds_in
from so101_envs.real.logs import Episode
from so101_envs.real.matching.solve import Solution
from so101_envs.real.matching.view import OFFSETS, TABLE
from so101_envs.scene.build import Scene
from so101_envs.scene.config import SceneConfig
from so101_envs.scene.start import start_pose

_MARGIN_M, _MARGIN_RAD = 0.02, 0.15  # round the places that were seen
_UPRIGHT_M = (0.14, 0.3)  # the distances at which the hand can point straight down
_LEAST_DEPTH_M, _LEAST_ARC_RAD = 0.08, 1.2  # with less, a bin and a cube hardly fit
_SEEN_TABLE_M = 0.004  # the most doubt with which a camera has measured it
_LEAST_PLACES = 4


@dataclass(frozen=True)
class Finding:
    """One line of the report. `verdict` is "sure", "unsure", or "default" if nothing was found."""

    what: str
    verdict: str
    said: str


class Survey:
    """The hand's paths in all the episodes, with the joints' zeros put right.

    Attributes:
        places: For each episode's number, the (n, 3) points at which something was taken or left.
        keywords, findings: What it has found, for the setup file and for the report.
    """

    def __init__(self, scene: Scene, episodes: Sequence[Episode], solution: Solution) -> None:
        self.keywords: dict[str, Any] = {}
        self.findings: list[Finding] = []
        self.places: dict[int, np.ndarray] = {}
        offsets, widths, lowest = solution.shared[OFFSETS], [], np.inf
        for episode in episodes:
            hand = HandPath.of(scene, episode.reading - offsets)
            holds, lowest = holds_in(episode, hand), min(lowest, hand.lowest_m.min())
            widths += [hold.width_m for hold in holds]
            rows = [row for hold in holds for row in (hold.rows.start, hold.rows.stop - 1)]
            self.places[episode.number] = hand.middle[rows]
        self._table(lowest, solution)
        self._start(np.array([episode.reading[0] for episode in episodes]) - offsets)
        self._spawn_area(np.vstack(list(self.places.values())))
        self._width(widths)

    def _say(self, what: str, verdict: str, said: str, **keywords: Any) -> None:
        self.findings.append(Finding(what, verdict, said))
        self.keywords |= keywords

    def _table(self, lowest_m: float, solution: Solution) -> None:
        """It is never put lower than has been seen, since `deploy` lets the hand go down to it."""
        doubt_m = 2 * solution.spread[TABLE]
        if doubt_m < _SEEN_TABLE_M and solution.shared[TABLE] < lowest_m + _SEEN_TABLE_M:
            height_m, verdict = min(solution.shared[TABLE], lowest_m), "sure"
            how = f"give or take {1000 * max(doubt_m, 0.001):.0f} mm, as the wrist camera sees it"
        elif lowest_m < 0:
            height_m, verdict = lowest_m, "unsure"
            how = "where the fingertips were lowest, or a little below; measure-table can tell"
        else:
            said = f"the fingertips never came within {1000 * lowest_m:.0f} mm of the base's level"
            return self._say("table height", "default", said)
        height_m = round(float(height_m), 4) + 0.0
        said = f"{round(1000 * height_m)} mm, {how}"
        self._say("table height", verdict, said, table_height_m=height_m)

    def _start(self, starts: np.ndarray) -> None:
        if (home := start_pose(starts, SceneConfig(**self.keywords))) is None:
            return self._say("start pose", "default", "the first poses are inside the table or arm")
        spread = np.degrees(np.abs(starts - home)[:, :-1].max(axis=1))
        said = f"half of the episodes start within {np.median(spread):.0f} degrees of it"
        self._say("start pose", "sure" if np.median(spread) < 15 else "unsure", said, home_rad=home)

    def _spawn_area(self, places: np.ndarray) -> None:
        if not len(places):
            return self._say("spawn area", "default", "the gripper never held anything")
        distances, bearings = np.hypot(*places.T[:2]), np.arctan2(places[:, 1], places[:, 0])
        near, far = _covering(distances, _MARGIN_M, _LEAST_DEPTH_M, _UPRIGHT_M)
        right, left = _covering(bearings, _MARGIN_RAD, _LEAST_ARC_RAD, (-1.4, 1.4))
        said = f"{1000 * near:.0f} to {1000 * far:.0f} mm away, and {np.degrees(right):.0f} to "
        said += (
            f"{np.degrees(left):.0f} degrees to the left, from {len(places)} grasps and releases"
        )
        beyond = np.sum(
            (distances < near) | (distances > far) | (bearings < right) | (bearings > left)
        )
        said += f"; {beyond} of them lie outside it, where the experts cannot grasp" * bool(beyond)
        verdict = "sure" if len(places) >= 2 * _LEAST_PLACES and not beyond else "unsure"
        keywords = {"spawn_distance_m": (near, far), "spawn_bearing_rad": (right, left)}
        self._say("spawn area", verdict, said, **keywords)

    def _width(self, widths: list[float]) -> None:
        if not widths:
            return self._say("held width", "default", "the gripper never held anything")
        low, width_m, high = np.percentile(widths, (10, 50, 90)).round(4).tolist()
        said = f"{1000 * width_m:.0f} mm; most of {len(widths)} grasps were from "
        said += f"{1000 * low:.0f} to {1000 * high:.0f}"
        verdict = "sure" if high - low < 0.006 and len(widths) >= _LEAST_PLACES else "unsure"
        self._say("held width", verdict, said, held_width_m=float(np.clip(width_m, 0.012, 0.07)))


def _covering(
    values: np.ndarray, margin: float, least: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """Give a range round the values, within the limits, of at least that length."""
    low, high = np.clip([values.min() - margin, values.max() + margin], *limits)
    half = max(high - low, least) / 2
    middle = np.clip((low + high) / 2, limits[0] + half, limits[1] - half)
    return round(float(middle - half), 3), round(float(middle + half), 3)
