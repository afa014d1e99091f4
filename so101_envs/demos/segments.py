"""A demonstration as the hand's path, divided at each thing that it picks up or pushes."""

from dataclasses import dataclass

import numpy as np
import warp as wp
from scipy.ndimage import gaussian_filter1d

from so101_envs.real.grasps import HandPath, Hold, holds_in
from so101_envs.real.logs import Episode
from so101_envs.scene.build import Scene

_HIGH_M, _LIFTED_M, _OVER_M = 0.045, 0.015, 0.012
_OPEN_M = 0.008  # wider than what they will hold, the jaws have not yet begun to close on it
_PUSHED_M = 0.002
_SMOOTHING_S = 0.03


@wp.struct
class Frame:
    """The hand in one control step. `pad` is the fixed finger's, and `item` is what it pushes."""

    pad: wp.vec3
    approach: wp.vec3
    opening: wp.vec3
    gripper: float
    item: wp.vec3


@wp.struct
class Segment:
    """The frames at which one object's handling goes from stage to stage."""

    start: float
    high: float  # the hand is still above the object
    close: float  # the jaws begin to close, or the push begins
    held: float
    lifted: float
    over: float  # it has come to where it will be left
    open: float
    end: float
    width_m: float  # 0 for a push
    is_left: int  # 0 if the episode ends with the object in the hand


@dataclass(frozen=True)
class Demonstration:
    """`frames` and `segments` are arrays of those structs, and `number` is the episode's."""

    number: int
    frames: np.ndarray
    segments: np.ndarray


def resampled(episode: Episode, rate_hz: float, offsets_rad: np.ndarray) -> Episode:
    """Give an episode at another rate, in the joints' true positions."""
    times = np.arange(0, episode.time_s[-1] + 1e-6, 1 / rate_hz)
    command, reading = (
        np.transpose([np.interp(times, episode.time_s, joint) for joint in rows.T]) - offsets_rad
        for rows in (episode.command, episode.reading)
    )
    return Episode(times, command, reading, episode.commanded, episode.limits, episode.number)


def _last(mask: np.ndarray, first: int, stop: int, otherwise: int) -> int:
    found = np.flatnonzero(mask[first:stop])
    return first + int(found[-1]) if len(found) else otherwise


def _first(mask: np.ndarray, first: int, stop: int, otherwise: int) -> int:
    found = np.flatnonzero(mask[first:stop])
    return first + int(found[0]) if len(found) else otherwise


def _high(pads: np.ndarray, start: int, close: int) -> int:
    """Give the last frame before `close` in which the hand is well above where it will be."""
    is_high = pads[:, 2] > pads[close, 2] + _HIGH_M
    return max(_last(is_high, start, close, (start + close) // 2), (2 * start + close) // 3)


def _grasp(hand: HandPath, hold: Hold, start: int, stop: int) -> tuple[float, ...]:
    pads, held, opened = hand.pads[:, 0], hold.rows.start, hold.rows.stop - 1
    close = _last(hand.gap_m > hold.width_m + _OPEN_M, start, held, max(held - 1, start))
    lifted = _first(pads[:, 2] > pads[held, 2] + _LIFTED_M, held, opened, held)
    is_away = np.linalg.norm((pads - pads[opened])[:, :2], axis=1) > _OVER_M
    over = _last(is_away, lifted, opened, opened)
    is_left = hold.rows.stop < len(pads)
    is_gone = np.linalg.norm(pads - pads[opened], axis=1) > _HIGH_M
    end = stop - 1 if stop == len(pads) else _first(is_gone, opened, stop, (opened + stop) // 2)
    rows = (start, _high(pads, start, close), close, held, lifted, over, opened, end)
    return (*rows, hold.width_m, is_left)


def _push(pads: np.ndarray, item: np.ndarray) -> tuple[float, ...]:
    count = len(item)
    close = _first(np.linalg.norm(item - item[0], axis=1) > _PUSHED_M, 0, count, 0)
    opened = _last(np.linalg.norm(item - item[-1], axis=1) > _PUSHED_M, 0, count, close)
    return (0, _high(pads, 0, close), close, close, close, opened, opened, count - 1, 0.0, 1)


def parse(episode: Episode, scene: Scene, pushed: np.ndarray | None = None) -> Demonstration:
    """Divide an episode that is at the scene's rate. `pushed` is an object's (frames, 3) path.

    With no such path and no grasp, it has no segments.
    """
    hand, gripper = HandPath.of(scene, episode.reading), scene.robot.gripper
    frames = np.zeros(len(episode.time_s), Frame.numpy_dtype())
    frames["pad"] = gaussian_filter1d(hand.pads[:, 0], _SMOOTHING_S * scene.control_hz, axis=0)
    frames["approach"] = hand.turn @ gripper.approach_axis
    frames["opening"] = hand.turn @ gripper.opening_axis
    frames["gripper"] = episode.reading[:, -1]
    rows: list[tuple[float, ...]] = []
    if pushed is not None:
        frames["item"] = pushed
        rows.append(_push(hand.pads[:, 0], pushed))
    elif holds := holds_in(episode, hand):
        stops = [*(hold.rows.start for hold in holds[1:]), len(frames)]
        for hold, stop in zip(holds, stops, strict=True):
            rows.append(_grasp(hand, hold, int(rows[-1][-3]) if rows else 0, stop))
    return Demonstration(episode.number, frames, np.array(rows, Segment.numpy_dtype()))
