"""Playing a range of attempts, all at once, into a shard."""

import contextlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support import references
from so101_envs.collect.job import Job
from so101_envs.collect.video import Reel
from so101_envs.env.expert import Expert
from so101_envs.env.vector import make_envs
from so101_envs.integrations.lerobot.wrapper import LeRobotView
from so101_envs.policy.file import Policy
from so101_envs.policy.references import load_policy


class Recorder:
    """A shard is the bytes of a NumPy archive, which has:

    - `kept`, the numbers of the attempts that are in it, with their `lengths` and `successes`;
    - `failed`, how many it left out because their physics failed;
    - `frames/<feature>`, their frames end to end;
    - `video/<camera>`, the same as an MP4, and `pixels/<camera>`, a sample from each episode.
    """

    def __init__(self, job: Job, worlds: int, scratch: Path | None = None) -> None:
        self._job, self._scratch = job, scratch
        self._envs = make_envs(job.config, num_envs=worlds, autoreset_mode="Disabled")
        self._view = LeRobotView(self._envs, job.calibration)
        self._policy: references.Policy
        if job.policy:
            self._policy = load_policy(job.policy)
            if isinstance(self._policy, Policy):
                self._policy.check(self._envs)
        else:
            expert = Expert(self._envs)
            self._policy = lambda _: expert.act()

    def record(self, attempts: range) -> bytes:
        config = self._envs.config
        with contextlib.ExitStack() as stack:
            reels = {
                name: stack.enter_context(
                    contextlib.closing(Reel(size, len(attempts), self._scratch))
                )
                for name, size in config.image_sizes.items()
            }
            steps = list(self._play(attempts, reels))
            table = {name: np.stack([step[name] for step in steps], axis=1) for name in steps[0]}
            played = table.pop("played")
            failed = (table.pop("failed") & played).any(axis=1)
            successes = (table["next.success"] & played).any(axis=1)
            wanted = successes if self._job.successes_only else played[:, 0]
            kept = np.flatnonzero(wanted & ~failed)
            shard: dict[str, Any] = {
                "kept": kept + attempts.start,
                "lengths": played[kept].sum(axis=1),
                "successes": successes[kept],
                "failed": failed.sum(),
            } | {f"frames/{name}": rows[kept][played[kept]] for name, rows in table.items()}
            if kept.size:
                fps = Fraction(config.control_hz).limit_denominator(1001) / config.action_repeat
                with ThreadPoolExecutor() as pool:
                    videos = list(pool.map(lambda reel: reel.encode(kept, fps), reels.values()))
                for (name, reel), video in zip(reels.items(), videos, strict=True):
                    shard[f"video/{name}"] = np.frombuffer(video, np.uint8)
                    shard[f"pixels/{name}"] = np.stack(
                        [reel.sample(world) for world in kept.tolist()]
                    )
        archive = io.BytesIO()
        np.savez(archive, **shard)
        return archive.getvalue()

    def _play(self, attempts: range, reels: dict[str, Reel]) -> Iterator[dict[str, np.ndarray]]:
        """Yields each step's features, with a row for every world."""
        worlds = np.arange(self._envs.num_envs)
        playing = worlds < len(attempts)  # spare worlds repeat an attempt, unrecorded
        seeds = [self._job.seed_of(attempts[world % len(attempts)]) for world in worlds]
        observation, _ = self._envs.reset(seed=list(seeds))
        if hasattr(self._policy, "reset"):
            self._policy.reset()
        while playing.any():
            seen = self._view(observation)
            for name, reel in reels.items():
                reel.add(seen["pixels"][name], worlds[playing])
            step = {"observation.state": seen["agent_pos"]}
            if "environment_state" in seen:
                step["observation.environment_state"] = seen["environment_state"].copy()
            results = self._envs.step(self._policy(observation))
            observation, reward, terminated, truncated, info = results
            yield step | {
                "action": self._view.joints(observation, "joint_target"),
                "next.reward": reward,
                "next.success": info["is_success"],
                "next.done": terminated | truncated,
                "failed": info["failed"],
                "played": playing,
            }
            playing = playing & ~(terminated | truncated)

    def close(self) -> None:
        self._envs.close()
