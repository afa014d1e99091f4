"""Keeping the hand above the table.

A joint rests below its target, by its load over the servo's stiffness, give or take what friction
holds. So targets are judged by the lowest that the hand could hang from them. The hand usually
stops higher, and may then creep on down for as long as the encoders show room.

The joints do not arrive together: friction holds one that lifts the arm, while one that lowers the
hand runs ahead. So the room is reckoned a moment ahead, the targets rise when there is too little,
and the wrist's roll and the jaw wait until they have risen.
"""

import math

import mujoco
import numpy as np

from so101_envs.scene import contacts
from so101_envs.scene.build import Scene

_MOST_SAG = 1.4  # friction holds up to 40% of the load, either way
_BRAKING_M_S2 = 1.0
_CREEP_M_S, _CREEP_S, _MOST_CREEP_M = 0.1, 0.1, 0.025  # its top speed, time constant and reach
_MARGIN_M, _MARGIN_M_PER_RAD_S = 0.001, 0.003  # at rest, and more for the fastest joint's speed
_AHEAD_S = 0.12  # for how long a joint goes on after its target has stopped
_LIGHT = slice(-2, None)  # the wrist's roll and the jaw, which bear little and so move at once
_ITERATIONS, _NUDGE_RAD, _SLACK_M, _FAR_M = 4, 1e-4, 5e-5, 1.0


class TableGuard:
    """Changes the servos' targets where they would drive the hand into the table.

    Args:
        scene: The arm, with a real servo.
        clearance_m: How far above the scene's table the hand stays.
    """

    def __init__(self, scene: Scene, clearance_m: float) -> None:
        assert scene.servo is not None
        self._model = model = scene.model
        self._data, self._clearance_m = mujoco.MjData(model), clearance_m
        self._stiffness, self._period_s = scene.servo.stiffness_nm_rad, 1 / scene.control_hz
        self._qpos = model.jnt_qposadr[scene.servo_joints]
        self._offsets_rad = np.array(scene.desk.zero_offsets_rad)
        self._dofs = model.jnt_dofadr[scene.servo_joints]
        self._table = model.geom(contacts.TABLE_GEOM).id
        bodies = {int(model.body(scene.robot.gripper.body).parentid[0])}  # from the wrist on
        for body in range(model.nbody):
            if model.body_parentid[body] in bodies:
                bodies.add(body)
        collides = (model.geom_contype | model.geom_conaffinity) != 0
        self._geoms = np.flatnonzero(collides & np.isin(model.geom_bodyid, list(bodies)))
        self._earlier: np.ndarray | None = None  # the positions, a period ago

    def keep_above(
        self,
        wanted: np.ndarray,
        positions: np.ndarray,
        last: np.ndarray,
        bounds: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """Give targets within the bounds, near to `wanted`, that follow safely on the `last`.

        The hand may slide along the table, and nears it no faster than it can stop. Call it once
        in each period, since it takes the joints' speeds from the last call.
        """
        targets, (low, high) = wanted.copy(), np.array(bounds)
        creep_m_s = np.clip(self._room_m(positions) / _CREEP_S, -_CREEP_M_S, _CREEP_M_S)
        before, after = (self._turned_gap_m(positions, each) for each in (last, wanted))
        if after < min(before - 2 * _SLACK_M, _MARGIN_M):
            targets[_LIGHT] = low[_LIGHT] = high[_LIGHT] = last[_LIGHT]
            creep_m_s = -_CREEP_M_S
        least = self._least_gap_m(last, creep_m_s)
        for _ in range(_ITERATIONS):
            if (gap := self._hanging_gap_m(targets)) >= least:
                return targets
            nudges = _NUDGE_RAD * np.eye(len(targets))[:-1]  # the gripper is left as it is told
            slope = np.array([self._hanging_gap_m(targets + nudge) - gap for nudge in nudges])
            slope = np.append(slope / _NUDGE_RAD, 0.0)
            slope[np.where(slope > 0, targets >= high, targets <= low)] = 0.0
            lift = (least + _SLACK_M - gap) / max(slope @ slope, 1e-9)
            targets = (targets + lift * slope).clip(low, high)
        # The bounds may allow only a part of the lift, which is better than none.
        return targets if self._hanging_gap_m(targets) > self._hanging_gap_m(last) else last

    def reset(self) -> None:
        """Forget the last positions, before a run."""
        self._earlier = None

    def sag_rad(self, positions: np.ndarray) -> np.ndarray:
        """Give how far each target must lead its joint to bear the arm's weight in that pose."""
        model, data = self._model, self._data
        data.qpos[self._qpos] = positions
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos):
            stage(model, data)
        mujoco.mj_rne(model, data, 0, data.qfrc_bias)
        return data.qfrc_bias[self._dofs] / self._stiffness

    def hanging(self, targets: np.ndarray) -> np.ndarray:
        """Give the lowest that the joints could hang from those targets."""
        return targets - _MOST_SAG * self.sag_rad(targets)

    def _room_m(self, positions: np.ndarray) -> float:
        """Give how far the hand may yet sink, beyond where its present motion will take it."""
        earlier = positions if self._earlier is None else self._earlier
        self._earlier, gap = positions.copy(), self.gap_m(positions)
        sinking_m_s = max(self.gap_m(earlier) - gap, 0.0) / self._period_s
        fastest_rad_s = np.abs(positions - earlier).max() / self._period_s
        return gap - sinking_m_s * _AHEAD_S - _MARGIN_M - fastest_rad_s * _MARGIN_M_PER_RAD_S

    def _least_gap_m(self, last: np.ndarray, creep_m_s: float) -> float:
        """Give the lowest that the hand may hang from the next targets. A negative creep lifts."""
        gap = self._hanging_gap_m(last)
        crept = max(gap - creep_m_s * self._period_s, min(gap, -_MOST_CREEP_M))
        braked = gap - math.sqrt(2 * _BRAKING_M_S2 * max(gap, 0.0)) * self._period_s
        return crept if creep_m_s < 0 else min(crept, max(braked, 0.0))

    def _turned_gap_m(self, positions: np.ndarray, targets: np.ndarray) -> float:
        """Give the gap once the light joints have reached their targets, and no other has moved."""
        turned = positions.copy()
        turned[_LIGHT] = targets[_LIGHT]
        return self.gap_m(turned)

    def _hanging_gap_m(self, targets: np.ndarray) -> float:
        return self.gap_m(self.hanging(targets))

    def gap_m(self, positions: np.ndarray) -> float:
        """Give how far the hand is above its limit."""
        model, data = self._model, self._data
        data.qpos[self._qpos] = positions - self._offsets_rad
        mujoco.mj_kinematics(model, data)
        gaps = (
            mujoco.mj_geomDistance(model, data, self._table, g, _FAR_M, None) for g in self._geoms
        )
        return min(gaps) - self._clearance_m
