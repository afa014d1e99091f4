"""What is to be collected."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from so101_envs._support.references import is_policy_file, with_absolute_file
from so101_envs.config import ENV_ID, Config
from so101_envs.errors import TaskError
from so101_envs.policy.references import load_policy
from so101_envs.randomization import ServoParameters
from so101_envs.randomization.collection import to_text
from so101_envs.real.units import Calibration, calibration_named
from so101_envs.robots.profiles import SO101
from so101_envs.robots.servos import IDEAL, servo_named
from so101_envs.robots.sources import MODELS
from so101_envs.tasks import registry

# The keywords on which the episodes depend. The others may change when a job is resumed.
_DEFINING = (
    *("model", "include_state", "action_mode", "action_repeat", "max_episode_steps"),
    *("control_hz", "joint_step_rad", "joint_lead_rad"),
)


@dataclass(frozen=True)
class Job:
    """Attempts are numbered from 0, and the dataset is the first `episodes` of them that are kept.

    An attempt's layout follows from its number, however the attempts are shared out.
    """

    keywords: dict[str, Any]  # the environment's, with every file read or its path made absolute
    episodes: int
    seed: int
    policy: str | None
    successes_only: bool
    calibration: Calibration

    @classmethod
    def checked(
        cls,
        episodes: int,
        seed: int,
        policy: str | None,
        successes_only: bool,
        calibration: str | None = None,
        **keywords: Any,
    ) -> "Job":
        """Raises ValueError for whatever can be found wrong without making an environment."""
        reference = keywords.get("task", ENV_ID)
        task = registry.get(reference)
        if task.expert is None and not policy:
            raise TaskError(task.name, "it has no expert, so collect needs --policy")
        keywords["task"] = with_absolute_file(reference) if ":" in reference else task.name
        if keywords.get("max_episode_steps") is None:
            keywords["max_episode_steps"] = registry.time_limit(reference)
        config = Config.from_keywords(**keywords)
        for height, width in config.image_sizes.values():
            if height % 2 or width % 2:
                raise ValueError(f"video needs an even width and height, not {width}x{height}")
        for name in ("cameras", "randomization", "servo", "max_episode_steps"):
            keywords[name] = getattr(config, name)
        if config.model not in MODELS and Path(config.model).is_file():
            keywords["model"] = str(Path(config.model).resolve())
        if policy:
            load_policy(policy)
            policy = with_absolute_file(policy)
        return cls(
            keywords,
            episodes,
            seed,
            policy,
            successes_only,
            calibration_named(calibration, task.is_v0),
        )

    @property
    def config(self) -> Config:
        return Config.from_keywords(**self.keywords)

    def seed_of(self, attempt: int) -> int:
        """Clear of the small seeds that evaluations use, and of every other `seed`'s."""
        return (self.seed + 1 << 32) + attempt

    def settings(self) -> dict[str, Any]:
        """All that decides the dataset's contents, as JSON has it."""
        config, is_v0 = self.config, registry.get(self.keywords["task"]).is_v0
        servo, randomization = (
            servo_named(config.servo or SO101.default_servo(is_v0)),
            config.randomization,
        )
        if servo is None:  # it then changes nothing, and the first release's presets lacked it
            randomization = randomization.without(ServoParameters)
        settings = {
            "episodes": self.episodes,
            "seed": self.seed,
            "task": _by_contents(config.task),
            "policy": self.policy and _by_contents(self.policy),
            "successes_only": self.successes_only,
            "cameras": [c if isinstance(c, str) else dataclasses.asdict(c) for c in config.cameras],
            "resolution": config.image_sizes,
            "randomization": to_text(randomization),
            "servo": IDEAL if servo is None else dataclasses.asdict(servo),
            "calibration": self.calibration.describe(),
        } | {name: getattr(config, name) for name in _DEFINING}
        if Path(config.model).is_absolute():
            settings["model"] = _fingerprint(str(config.model))
        return json.loads(json.dumps(settings))


def _by_contents(reference: str) -> str:
    if is_policy_file(reference):
        return _fingerprint(reference)
    source, _, name = reference.rpartition(":")
    return f"{_fingerprint(source)}:{name}" if source.endswith(".py") else reference


def _fingerprint(path: str) -> str:
    """A file by its name and contents, so that it may move but not change."""
    return f"{Path(path).name}@{hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]}"
