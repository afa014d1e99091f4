"""How often a policy succeeds, over episodes that each have a seed of their own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest

from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.policy.video import EPISODES, Video

# What an evaluation sets, whatever the policy was trained with.
KEYWORDS: dict[str, Any] = {
    "autoreset_mode": "Disabled",
    "on_failure": "truncate",
    "terminate_on_success": True,
}
# A trainer chooses its best policy on these, so they would flatter it. `evaluate` takes none.
TRAINERS_SEEDS = range(2**31, 2**32)
_MOST_SEEDS_LISTED = 100


@dataclass(frozen=True)
class Episode:
    """How one episode ended. It is no success if its physics failed, or `deploy` stopped it."""

    seed: int
    success: bool
    seconds: float
    physics_failed: bool
    stopped: str | None = None


def play(
    policy: Callable[[Any], Any], envs: TaskVectorEnv, seeds: range, video: Video | None = None
) -> Iterator[Episode]:
    """Play an episode for each seed, in an environment with `KEYWORDS`. Each comes as it ends."""
    period_s = envs.config.action_period_s
    for first in range(0, len(seeds), envs.num_envs):
        batch = seeds[first : first + envs.num_envs]
        worlds = np.arange(envs.num_envs)
        observation, _ = envs.reset(seed=[batch[world % len(batch)] for world in worlds])
        playing, time_s = worlds < len(batch), 0.0
        _film(video, envs, first, playing, time_s)
        while playing.any():
            observation, _, terminated, truncated, info = envs.step(policy(observation))
            time_s = round(time_s + period_s, 9)
            _film(video, envs, first, playing, time_s)
            if (ended := playing & to_numpy(terminated | truncated)).any():
                successes, failures = (
                    to_numpy(terminated).tolist(),
                    to_numpy(info["failed"]).tolist(),
                )
                for world in np.flatnonzero(ended):
                    yield Episode(batch[world], successes[world], time_s, failures[world])
                playing = playing & ~ended


def _film(
    video: Video | None, envs: TaskVectorEnv, first: int, playing: np.ndarray, time_s: float
) -> None:
    worlds = np.flatnonzero(playing[:EPISODES]).tolist()
    if video and (due := [world for world in worlds if video.wants(first + world, time_s)]):
        frames: Any = envs.render()
        state = envs.get_state()
        for world in due:
            video.add(first + world, time_s, frames[world], envs.simulation.caption(state[world]))


def summarise(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Give the share of successes, with Wilson's 95% confidence interval."""
    times = [episode.seconds for episode in episodes if episode.success]
    interval = binomtest(len(times), len(episodes)).proportion_ci(0.95, "wilson")
    return {
        "success": len(times) / len(episodes),
        "interval": [float(interval.low), float(interval.high)],
        "episodes": len(episodes),
        "successes": len(times),
        "seconds_to_succeed": float(np.mean(times)) if times else None,
        "physics_failures": sum(episode.physics_failed for episode in episodes),
        "unsuccessful_seeds": [e.seed for e in episodes if not e.success][:_MOST_SEEDS_LISTED],
    }
