"""Playing a range of attempts, all at once, into a shard."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from so101_envs._support import references
from so101_envs.collect.filming import Filming
from so101_envs.collect.job import Job
from so101_envs.collect.like import JOINT_FEATURES
from so101_envs.env.expert import Expert
from so101_envs.env.state import State, concatenate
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

    def __init__(self, job: Job, worlds: int) -> None:
        self._job, config = job, job.config
        blind = {} if job.policy else {"resolution": 1}  # the expert needs no images
        self._envs = make_envs(config, num_envs=worlds, autoreset_mode="Disabled", **blind)
        self._view = LeRobotView(self._envs, job.calibration)
        self._filming = (
            Filming(config, job.like.codecs if job.like else {}) if config.cameras else None
        )
        self._policy: references.Policy
        if job.policy:
            self._policy = load_policy(job.policy)
            if isinstance(self._policy, Policy):
                self._policy.check(self._envs)
        else:
            self._expert, self._policy = Expert(self._envs), self._follow_expert

    def _follow_expert(self, observation: Any) -> np.ndarray:
        actions, follower = self._expert.act(), self._view.follower
        if not self._job.like:
            return actions
        last = follower.to_radians(self._view.joints(observation, "joint_target"))
        wanted = follower.to_radians(follower.from_actions(actions))
        targets = self._job.like.pace.limit(wanted, last, self._envs.config.action_period_s)
        return follower.to_actions(follower.from_radians(targets))

    def record(self, attempts: range) -> bytes:
        steps, states = zip(*self._play(attempts), strict=True)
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
        }
        for name, rows in self._as_recorded(table).items():
            shard[f"frames/{name}"] = rows[kept][played[kept]]
        if self._filming and kept.size:
            every, worlds = concatenate(states), np.nonzero(played.T)[1]
            shard |= self._filming.film([every[worlds == world] for world in kept])
        archive = io.BytesIO()
        np.savez(archive, **shard)
        return archive.getvalue()

    def _as_recorded(self, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not (like := self._job.like):
            return table
        arm = self._job.calibration
        for name in JOINT_FEATURES:
            values = arm.from_radians(arm.to_radians(table[name]), like.normalised)
            table[name] = like.in_order(name, values).astype(like.features[name]["dtype"])
        return {name: rows for name, rows in table.items() if name in like.features}

    def _play(self, attempts: range) -> Iterator[tuple[dict[str, np.ndarray], State | None]]:
        """Yields each step's features for every world, and the states of those still playing."""
        worlds = np.arange(self._envs.num_envs)
        playing = worlds < len(attempts)  # spare worlds repeat an attempt, unrecorded
        seeds = [self._job.seed_of(attempts[world % len(attempts)]) for world in worlds]
        observation, _ = self._envs.reset(seed=list(seeds))
        if hasattr(self._policy, "reset"):
            self._policy.reset()
        while playing.any():
            seen = self._view(observation)
            state = self._envs.get_state()[playing] if self._filming else None
            step = {"observation.state": seen["agent_pos"]}
            if "environment_state" in seen:
                step["observation.environment_state"] = seen["environment_state"].copy()
            results = self._envs.step(self._policy(observation))
            observation, reward, terminated, truncated, info = results
            step |= {
                "action": self._view.joints(observation, "joint_target"),
                "next.reward": reward,
                "next.success": info["is_success"],
                "next.done": terminated | truncated,
                "failed": info["failed"],
                "played": playing,
            }
            yield step, state
            playing = playing & ~(terminated | truncated)

    def close(self) -> None:
        self._envs.close()
        if self._filming:
            self._filming.close()
