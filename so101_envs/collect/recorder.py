"""Playing a range of attempts, all at once, into a shard."""

import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from so101_envs._support import references
from so101_envs.collect.filming import Filming
from so101_envs.collect.job import Job
from so101_envs.collect.like import JOINT_FEATURES
from so101_envs.demos.imitator import Imitator
from so101_envs.env.expert import Expert
from so101_envs.env.state import State, concatenate
from so101_envs.env.vector import make_envs
from so101_envs.integrations.lerobot.wrapper import LeRobotView
from so101_envs.policy.file import Policy
from so101_envs.policy.references import load_policy

_TRIES = 8


class _Episode(NamedTuple):
    frames: dict[str, np.ndarray]
    states: Any  # a row for each frame, if there are cameras
    instruction: str
    success: bool
    failed: bool  # its physics did


class Recorder:
    """A shard is the bytes of a NumPy archive, which has:

    - `kept`, the numbers of the attempts that are in it, with their `lengths`, `instructions` and
      `successes`;
    - `failed`, how many it left out because their physics failed, and `tries`, how many it played;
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
        elif job.demos:
            self._imitator = Imitator(self._envs, job.demos.demonstrations)
            self._policy = lambda _: self._imitator.act()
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
        """With demonstrations, a layout that fails is tried again, in the worlds that are spare."""
        kept: dict[int, _Episode] = {}
        left, tries, failed, tried = list(attempts), 0, 0, 0
        while left and tried < (most := _TRIES if self._job.demos else 1):
            turns = range(tried, min(tried + self._envs.num_envs // len(left), most))
            pairs = list(itertools.product(left, turns))
            for (number, _), episode in zip(pairs, self._episodes(pairs), strict=True):
                if number not in kept:
                    tries, failed = tries + 1, failed + episode.failed
                    if not episode.failed and (episode.success or not self._job.successes_only):
                        kept[number] = episode
            left, tried = [number for number in left if number not in kept], turns.stop
        episodes = [kept[number] for number in sorted(kept)]
        shard: dict[str, Any] = {
            "kept": np.array(sorted(kept), int),
            "lengths": np.array([len(each.frames["action"]) for each in episodes], int),
            "instructions": np.array([each.instruction for each in episodes], str),
            "successes": np.array([each.success for each in episodes], bool),
            "failed": failed,
            "tries": tries,
        }
        for name in episodes[0].frames if episodes else ():
            shard[f"frames/{name}"] = np.concatenate([each.frames[name] for each in episodes])
        if self._filming and episodes:
            shard |= self._filming.film([each.states for each in episodes])
        archive = io.BytesIO()
        np.savez(archive, **shard)
        return archive.getvalue()

    def _episodes(self, pairs: list[tuple[int, int]]) -> Iterator[_Episode]:
        """Play each pair of a layout's number and a try, all at once."""
        worlds = np.arange(self._envs.num_envs)
        numbers, turns = np.array(pairs)[worlds % len(pairs)].T  # spare worlds repeat an attempt
        observation = self._begin(numbers, turns)
        instructions = self._envs.instructions()
        steps, states = zip(*self._play(observation, worlds < len(pairs)), strict=True)
        table = {name: np.stack([step[name] for step in steps], axis=1) for name in steps[0]}
        played, failed, successes = table.pop("played"), table.pop("failed"), table["next.success"]
        every = concatenate(states) if self._filming else None
        table, owners = self._as_recorded(table), np.nonzero(played.T)[1]
        for world, rows in enumerate(played[: len(pairs)]):
            frames = {name: values[world, rows] for name, values in table.items()}
            outcome = bool(successes[world, rows].any()), bool(failed[world, rows].any())
            yield _Episode(frames, every and every[owners == world], instructions[world], *outcome)

    def _as_recorded(self, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not (like := self._job.like):
            return table
        arm = self._job.calibration
        for name in JOINT_FEATURES:
            values = arm.from_radians(arm.to_radians(table[name]), like.normalised)
            table[name] = like.in_order(name, values).astype(like.features[name]["dtype"])
        return {name: rows for name, rows in table.items() if name in like.features}

    def _begin(self, numbers: np.ndarray, turns: np.ndarray) -> Any:
        observation, _ = self._envs.reset(seed=[*map(self._job.seed_of, numbers.tolist())])
        if lesson := self._job.demos:
            chosen = (numbers + turns) % len(lesson.demonstrations)
            self._imitator.begin(chosen, [lesson.plan] * len(turns), turns)
        elif hasattr(self._policy, "reset"):
            self._policy.reset()
        return observation

    def _play(
        self, observation: Any, playing: np.ndarray
    ) -> Iterator[tuple[dict[str, np.ndarray], State | None]]:
        """Yields each step's features for every world, and the states of those still playing."""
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
