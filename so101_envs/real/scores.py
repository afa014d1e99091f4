"""How near a replay comes to its recording: each joint's error and lag, and a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.files import write_atomically
from so101_envs.real.logs import JOINTS, Episode

_LAGS_S = np.arange(0.0, 0.5, 0.002)
_LEAST_MOTION_RAD = np.radians(1.0)  # as a standard deviation, below which a lag means nothing
_PLOTTED_S = 60.0


def rms_deg(errors_rad: Any) -> float:
    return float(np.degrees(np.sqrt(np.mean(np.square(errors_rad)))))


def score(episodes: Sequence[Episode], played: Sequence[np.ndarray], skip_s: float) -> dict:
    """Score the joints that have commands, after the first `skip_s` of each episode."""
    rows = [episode.time_s >= skip_s for episode in episodes]
    if not any(map(np.any, rows)):
        longest = max(episode.time_s[-1] for episode in episodes)
        raise ValueError(f"--skip {skip_s:g} leaves nothing of episodes of up to {longest:.3g} s")
    real = np.vstack([episode.reading[kept] for episode, kept in zip(episodes, rows, strict=True)])
    simulated = np.vstack([joints[kept] for joints, kept in zip(played, rows, strict=True)])
    scored, joints = episodes[0].commanded, {}
    for i in np.flatnonzero(scored).tolist():
        real_ms, simulated_ms = _lags_ms(episodes, rows, i, [real[:, i], simulated[:, i]])
        joints[JOINTS[i]] = {
            "rms_deg": rms_deg(simulated[:, i] - real[:, i]),
            "worst_deg": float(np.degrees(np.abs(simulated[:, i] - real[:, i]).max())),
            "real_lag_ms": real_ms,
            "simulated_lag_ms": simulated_ms,
        }
    return {"rms_deg": rms_deg((simulated - real)[:, scored]), "joints": joints}


def _lags_ms(
    episodes: Sequence[Episode], rows: list[np.ndarray], joint: int, motions: list[np.ndarray]
) -> list[int | None]:
    """The delay of the commands that best matches each motion, whatever its steady offset."""
    spreads, commands = [], [e.command[:, joint].clip(*e.limits[joint]) for e in episodes]
    for lag in _LAGS_S:
        delayed = np.concatenate(
            [
                np.interp(episode.time_s[kept] - lag, episode.time_s, command)
                for episode, kept, command in zip(episodes, rows, commands, strict=True)
            ]
        )
        spreads.append([np.var(delayed - motion) for motion in motions])
    return [
        round(1000 * _LAGS_S[best]) if motion.std() > _LEAST_MOTION_RAD else None
        for motion, best in zip(motions, np.argmin(spreads, axis=0), strict=True)
    ]


def plot(episodes: Sequence[Episode], played: Sequence[np.ndarray], title: str, path: Path) -> None:
    """Draw the first minute, with episodes end to end: each joint on the left, its error beside."""
    from matplotlib.figure import Figure

    scored = np.flatnonzero(episodes[0].commanded)
    figure = Figure(figsize=(12, 1 + 1.6 * len(scored)), layout="constrained")
    panels = figure.subplots(len(scored), 2, sharex=True, squeeze=False, width_ratios=(2, 1))
    start_s = 0.0
    for episode, joints in zip(episodes, played, strict=True):
        shown = episode.time_s + start_s <= _PLOTTED_S
        time_s = episode.time_s[shown] + start_s
        command, real, simulated = (
            np.degrees(values[shown]) for values in (episode.command, episode.reading, joints)
        )
        for (left, right), i in zip(panels, scored, strict=True):
            left.plot(time_s, command[:, i], color="0.75", linewidth=0.7)
            left.plot(time_s, real[:, i], color="black", linewidth=1.6)
            left.plot(time_s, simulated[:, i], color="tab:orange", linewidth=1)
            right.plot(time_s, simulated[:, i] - real[:, i], color="tab:blue", linewidth=0.8)
            left.set_ylabel(JOINTS[i])
        if (start_s := start_s + episode.time_s[-1]) > _PLOTTED_S:
            break
    panels[0, 0].set_title("position (degrees)")
    panels[0, 1].set_title("simulated less real (degrees)")
    figure.legend(
        panels[0, 0].lines[:3],
        ["command", "real", "simulated"],
        loc="outside lower center",
        ncols=3,
    )
    figure.suptitle(title, parse_math=False)
    for axes in panels[-1]:
        axes.set_xlabel("time (s)")
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=90)
