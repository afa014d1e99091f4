"""When and where a recording's gripper held something, from its readings alone.

A gripper that holds something stalls short of its target.
"""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.ndimage import binary_closing, find_objects, label

from so101_envs.real.logs import Episode
from so101_envs.scene.build import Scene

_STALLED_RAD, _STILL_RAD_S = 0.06, 0.15  # the least lead of its target, and the most speed
_LEAST_HOLD_S, _LONGEST_BREAK_S = 0.3, 0.2
_LEAST_WIDTH_M = 0.008  # jaws that close on nothing stall too, a few millimetres apart


@dataclass(frozen=True)
class HandPath:
    """The hand at each of some poses, in the scene's frame.

    Attributes:
        pads: (poses, 2, 3) the fixed finger's pad, and the moving one's.
        turn: (poses, 3, 3) the gripper's orientation.
        lowest_m: (poses,) the height of the lower fingertip.
    """

    pads: np.ndarray
    turn: np.ndarray
    lowest_m: np.ndarray

    @classmethod
    def of(cls, scene: Scene, joints: np.ndarray) -> "HandPath":
        data, gripper = mujoco.MjData(scene.model), scene.robot.gripper
        places = [*gripper.pads, *scene.robot.landmarks.values()]
        bodies, local = [scene.model.body(name).id for name, _ in places], [at for _, at in places]
        columns, hand = scene.model.jnt_qposadr[scene.servo_joints], data.body(gripper.body)
        points, turn = np.empty((len(joints), len(places), 3)), np.empty((len(joints), 3, 3))
        for row, pose in enumerate(joints):
            data.qpos[columns] = pose
            mujoco.mj_kinematics(scene.model, data)
            turns = data.xmat[bodies].reshape(-1, 3, 3)
            points[row] = data.xpos[bodies] + np.einsum("nij,nj->ni", turns, local)
            turn[row] = hand.xmat.reshape(3, 3)
        return cls(points[:, :2], turn, points[:, 2:, 2].min(axis=1))

    @property
    def middle(self) -> np.ndarray:
        return self.pads.mean(axis=1)

    @property
    def gap_m(self) -> np.ndarray:
        return np.linalg.norm(self.pads[:, 1] - self.pads[:, 0], axis=1)


@dataclass(frozen=True)
class Hold:
    """The rows in which the gripper held something, and the gap between its pads meanwhile."""

    rows: slice
    width_m: float


def holds_in(episode: Episode, hand: HandPath) -> list[Hold]:
    if not episode.commanded[-1]:
        return []
    period_s, reading = np.median(np.diff(episode.time_s)), episode.reading[:, -1]
    is_stalled = reading - episode.command[:, -1] > _STALLED_RAD
    is_stalled &= np.abs(np.gradient(reading)) < _STILL_RAD_S * period_s
    is_stalled &= hand.gap_m > _LEAST_WIDTH_M
    is_stalled |= binary_closing(is_stalled, np.ones(1 + round(_LONGEST_BREAK_S / period_s)))
    return [
        Hold(rows, float(np.median(hand.gap_m[rows])))
        for (rows,) in find_objects(label(is_stalled)[0])
        if (rows.stop - rows.start) * period_s >= _LEAST_HOLD_S
    ]
