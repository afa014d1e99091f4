"""Keeping the arm from hitting itself.

Each pair of links that could touch keeps a margin, both where the targets are and where the arm
would hang from them. A pair that is nearer already, as in a folded pose, gets no nearer.
"""

import itertools
import math
from collections.abc import Callable

import mujoco
import numpy as np

from so101_envs.scene.build import Scene

_MARGIN_M, _NEAR_M = 0.012, 0.08
_BRAKING_M_S2 = 4.0
_ITERATIONS, _NUDGE_RAD, _SLACK_M = 4, 1e-3, 1e-4


class SelfGuard:
    """Changes the servos' targets where they would drive one link into another.

    Args:
        scene: The arm. Its start pose is always allowed.
        hanging: Gives the lowest that the joints could hang from some targets.
    """

    def __init__(self, scene: Scene, hanging: Callable[[np.ndarray], np.ndarray]) -> None:
        self._model, self._data = scene.model, mujoco.MjData(scene.model)
        self._qpos, self._hanging = scene.model.jnt_qposadr[scene.servo_joints], hanging
        self._period_s, self._pairs = 1 / scene.control_hz, _pairs(scene)
        home = scene.model.key_ctrl[0, scene.servos]
        self._margins_m = np.minimum(self._gaps_m(home) - 10 * _SLACK_M, _MARGIN_M)

    def keep_apart(
        self, wanted: np.ndarray, last: np.ndarray, bounds: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """Give targets within the bounds, near to `wanted`. A link may slide past another."""
        least, targets = self._least_gaps_m(last), wanted
        for _ in range(_ITERATIONS):
            room = self._gaps_m(targets) - least
            if room[pair := room.argmin()] >= 0:
                return targets
            nudged = targets + _NUDGE_RAD * np.eye(len(targets))
            gaps = np.array([self._gaps_m(each, [pair])[0] for each in nudged])
            slope = (gaps - least[pair] - room[pair]) / _NUDGE_RAD
            slope[np.where(slope > 0, targets >= bounds[1], targets <= bounds[0])] = 0.0
            away = (_SLACK_M - room[pair]) / max(slope @ slope, 1e-9)
            targets = (targets + away * slope).clip(*bounds)
        return targets if self.allows(targets, last) else last

    def allows(self, targets: np.ndarray, last: np.ndarray) -> bool:
        return bool((self._gaps_m(targets) >= self._least_gaps_m(last)).all())

    def _least_gaps_m(self, last: np.ndarray) -> np.ndarray:
        """A pair nears its margin no faster than it can stop."""
        gaps = self._gaps_m(last)
        room = np.maximum(gaps - self._margins_m, 0.0)
        closing = np.minimum(math.sqrt(2 * _BRAKING_M_S2) * np.sqrt(room) * self._period_s, room)
        return np.where(gaps >= _NEAR_M, self._margins_m, gaps - closing - 1e-7)

    def _gaps_m(self, targets: np.ndarray, which: list | slice = slice(None)) -> np.ndarray:
        model, data, pairs = self._model, self._data, self._pairs[which]
        gaps = np.full(len(pairs), _NEAR_M)
        for positions in (targets, self._hanging(targets)):
            data.qpos[self._qpos] = positions
            mujoco.mj_kinematics(model, data)
            apart = np.linalg.norm(np.diff(data.geom_xpos[pairs], axis=1)[:, 0], axis=1)
            for i in np.flatnonzero(apart - model.geom_rbound[pairs].sum(axis=1) < _NEAR_M):
                gap = mujoco.mj_geomDistance(model, data, *pairs[i], _NEAR_M, None)
                gaps[i] = min(gaps[i], gap)
        return gaps


def _pairs(scene: Scene) -> np.ndarray:
    """List the arm's pairs of colliders that the simulator lets touch."""
    model, base = scene.model, scene.model.body(scene.robot.base).id
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    geoms = np.flatnonzero(collides & (model.body_rootid[model.geom_bodyid] == base)).tolist()
    excluded = set(model.exclude_signature.tolist())

    def can_touch(first: int, second: int) -> bool:
        lower, upper = sorted(model.geom_bodyid[[first, second]].tolist())
        links = model.body_weldid[[lower, upper]]
        are_joined = links[0] in (links[1], model.body_weldid[model.body_parentid[links[1]]])
        return not are_joined and (lower << 16) + upper not in excluded

    return np.array([pair for pair in itertools.combinations(geoms, 2) if can_touch(*pair)])
