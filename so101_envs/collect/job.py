"""What is to be collected."""

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.checked import field_names
from so101_envs._support.files import digest_of
from so101_envs._support.references import is_policy_file, with_absolute_file
from so101_envs.collect.like import Like, keywords_like
from so101_envs.config import LEROBOT_DEFAULTS, Config, Description
from so101_envs.demos.study import Lesson, study
from so101_envs.errors import TaskError
from so101_envs.keywords import Keywords, check_task_id, combine, make_config, to_entries
from so101_envs.policy.references import keywords_for, load_policy
from so101_envs.real.dataset import Dataset
from so101_envs.real.units import Calibration, calibration_named
from so101_envs.robots.profiles import MODELS
from so101_envs.scene.config import BUILTIN_CAMERAS
from so101_envs.scene.start import start_pose
from so101_envs.tasks import registry

_EXPERT_RAD_S = 2.0  # its top speed, for which the tasks' time limits are made


@dataclass(frozen=True)
class Job:
    """Attempts are numbered from 0, and the dataset is the first `episodes` of them that are kept.

    An attempt's layout follows from its number, however the attempts are shared out.
    """

    config: Config  # with every file read or its path made absolute
    calibration: Calibration
    episodes: int = 100
    seed: int = 0
    policy: str | None = None
    successes_only: bool = False
    like: Like | None = None
    demos: Lesson | None = None

    @classmethod
    def checked(cls, given: Keywords, stored: Mapping[str, Any] | None, **options: Any) -> "Job":
        """Raises ValueError for whatever can be found wrong without making an environment.

        Args:
            given: The keywords that the user gave.
            stored: The settings of a dataset to resume, which take the place of the defaults.
            options: Those of this class's other fields that were given. `like` and `demos` are
                each a `Dataset`.
        """
        if model := options.get("like"):
            options = {"calibration": model.log.calibration} | options | {"like": Like.of(model)}
            given = _like(model, given, is_expert="policy" not in options)
        if stored is not None:
            own = {name: stored[name] for name in ("episodes", "seed", "successes_only")}
            own["like"] = stored["like"] and Like.from_entries(stored["like"])
            options = (
                own | {"calibration": Calibration.of_travel(**stored["calibration"])} | options
            )
            given = combine(_keywords_in(stored, combine(given)), given)
        policy = load_policy(options["policy"]) if "policy" in options else None
        options.setdefault("successes_only", policy is None)
        config = Config(**keywords_for(policy, LEROBOT_DEFAULTS, given))
        task = registry.task_of(config)
        if demos := options.get("demos"):
            if policy is not None:
                raise ValueError("--demos and --policy each take the place of the expert; give one")
            options |= {"demos": study(demos, config), "successes_only": True}
        elif policy is not None:
            options["policy"] = with_absolute_file(options["policy"])
        elif task.expert is None:
            raise TaskError(task.name, "it has no expert, so collect needs --policy or --demos")
        registry.check_ends(config)
        for height, width in config.image_sizes.values():
            if height % 2 or width % 2:
                raise ValueError(f"video needs an even width and height, not {width}x{height}")
        if config.model not in MODELS and not Path(config.model).expanduser().is_file():
            raise ValueError(f"model must be {', '.join(MODELS)} or a file, not {config.model!r}")
        limit = registry.time_limit(config)
        if demos and config.max_episode_steps is None:
            limit = math.ceil(options["demos"].steps / config.action_repeat)
        elif model and config.max_episode_steps is None:
            limit = math.ceil(limit * max(_EXPERT_RAD_S / options["like"].pace.arm_rad_s, 1))
        config = dataclasses.replace(
            config,
            task=with_absolute_file(config.task) if ":" in config.task else task.name,
            model=config.model
            if config.model in MODELS
            else str(Path(config.model).expanduser().resolve()),
            max_episode_steps=limit,
            output="numpy",
        )
        return cls(config, calibration_named(options.pop("calibration", None)), **options)

    def seed_of(self, attempt: int) -> int:
        """Clear of the small seeds that evaluations use, and of every other `seed`'s."""
        return (self.seed + 1 << 32) + attempt

    def settings(self) -> dict[str, Any]:
        """All that decides the dataset's contents, as JSON has it."""
        return {
            "episodes": self.episodes,
            "seed": self.seed,
            "task": _by_contents(self.config.task),
            "policy": self.policy and _by_contents(self.policy),
            "successes_only": self.successes_only,
            "calibration": self.calibration.describe(),
            "demos": self.demos and self.demos.fingerprint,
            "like": self.like and self.like.to_entries(),
        } | to_entries(self.config, _fingerprint)


def _like(dataset: Dataset, given: Keywords, is_expert: bool) -> Keywords:
    """Put a dataset's form over the keywords of any setup file, and its start pose under them."""
    fixed = keywords_like(dataset) | ({"action_mode": "joint_position"} if is_expert else {})
    if flags := [f"--{name.replace('_', '-')}" for name in fixed if name in given]:
        raise ValueError(f"--like decides {' and '.join(flags)}, so leave that out")
    known = [*BUILTIN_CAMERAS, *make_config(given).camera_names]
    if unknown := [name for name in dataset.cameras if name not in known]:
        raise ValueError(
            f"the simulator does not know where the camera {unknown[0]!r} is; run `so101-envs "
            f"match {dataset.root} --out desk`, and pass --setup desk/setup.toml"
        )
    config = make_config(keywords := combine(given, fixed))
    if config.home_rad is None:
        starts = np.array([episode.reading[0] for episode in dataset.log.episodes])
        keywords["home_rad"] = start_pose(starts - config.desk.zero_offsets_rad, config)
    return keywords


def _keywords_in(settings: Mapping[str, Any], given: Keywords) -> Keywords:
    """Read those that were not given. A record cannot say where a file is, so those must be."""
    keywords = {}
    for name in (settings.keys() & field_names(Description)) - given.keys():
        if re.search(r"@[0-9a-f]{12}\b", str(settings[name])):
            raise ValueError(f"the dataset's {name} is from a file; name it again with --{name}")
        keywords[name] = check_task_id(settings[name]) if name == "task" else settings[name]
    return keywords


def _by_contents(reference: str) -> str:
    if is_policy_file(reference):
        return _fingerprint(reference)
    source, _, name = reference.rpartition(":")
    return f"{_fingerprint(source)}:{name}" if source.endswith(".py") else reference


def _fingerprint(path: str) -> str:
    """Name a file by its contents, so that it may move but not change. A folder keeps its path."""
    return f"{Path(path).name}@{digest_of(path)[:12]}" if Path(path).is_file() else path
