"""The checkpoint of either algorithm, and the earlier ones that each had to itself."""

import dataclasses
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from so101_envs._support.checked import field_names
from so101_envs._support.documents import check_version
from so101_envs._support.files import write_atomically
from so101_envs.keywords import make_config
from so101_envs.learning.settings import Settings
from so101_envs.policy import environment
from so101_envs.randomization import CameraDelay
from so101_envs.registration import DEFAULT_TASK, FIRST_TASK
from so101_envs.tasks.task import full_name

FORMAT, VERSION = "so101_envs.checkpoint", 3
_EARLIER = {
    "so101_envs SAC checkpoint, version 1": ("sac", 5),  # with its action_repeat
    "so101_envs DAgger checkpoint, version 1": ("dagger", 4),
    "so101_envs DAgger checkpoint, version 2": ("dagger", 4),
}
_DAGGER_1 = {"task": FIRST_TASK, "cameras": ["front", "wrist"], "randomization": "sim2real"}


@dataclass(kw_only=True)
class Checkpoint:
    """All that a run needs to go on, but for its samples.

    Attributes:
        settings: Those of `Settings` that are not paths.
        environment: The task and the keywords, as a policy file has them.
        done, seconds: The iterations so far, and how long they took.
        best: The best evaluation's `success`, when it was `done`, and the `policy`'s weights then.
    """

    settings: dict[str, Any]
    environment: dict[str, Any]
    done: int = 0
    seconds: float = 0.0
    network: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    optimizers: dict[str, Any] = dataclasses.field(default_factory=dict)
    best: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def success(self) -> float:
        """The best evaluation's, or 0 before the first."""
        return self.best.get("success", 0.0)

    def save(self, path: Path) -> None:
        with write_atomically(path) as file:
            torch.save({"format": FORMAT, "version": VERSION, **vars(self)}, file)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            with zipfile.ZipFile(path) as archive:
                if part := archive.testzip():  # torch.load does not look at the checksums
                    raise ValueError(f"{part} fails its checksum")
            saved = torch.load(path, map_location="cpu", weights_only=True)
            if (found := saved.pop("format", None)) in _EARLIER:
                return _migrated(saved, *_EARLIER[found], path.parent)
            if found != FORMAT:
                raise ValueError("so101-envs train did not write it")
            check_version(saved.pop("version"), VERSION)
            return cls(**saved)
        except Exception as error:  # a damaged file can raise almost anything
            cause = getattr(error, "strerror", None) or error
            raise ValueError(f"cannot read the checkpoint {path}: {cause}") from error


def _migrated(saved: dict[str, Any], algorithm: str, repeat: int, folder: Path) -> Checkpoint:
    """Those have their trainer's flags, in which files are named from the working folder."""
    flags: dict[str, Any] = saved.get("settings") or _DAGGER_1 | {"width": saved["width"]}
    names = ("cameras", "resolution", "model", "servo", "randomization")
    keywords = {name: flags[name] for name in names if flags.get(name) is not None}
    task = flags["task"] if ":" in flags["task"] else full_name(flags["task"])
    if task == FIRST_TASK:
        task, keywords = DEFAULT_TASK, {"servo": "ideal"} | keywords
    config = make_config(keywords, {"action_repeat": repeat})
    on_time = config.randomization.without(CameraDelay)  # no preset had it then
    config = dataclasses.replace(config, randomization=on_time)
    network = saved["network"]
    for index, name in enumerate(config.camera_names):
        old = f"eyes.{index}." if algorithm == "sac" else f"eyes.{name}_rgb."
        network = {key.replace(old, f"encoders.{index}."): x for key, x in network.items()}
    settings = {name: flags[name] for name in field_names(Settings) if flags.get(name) is not None}
    return Checkpoint(
        settings=settings | {"algorithm": algorithm},
        environment=environment.store(config, folder.resolve()) | {"task": {"id": task}},
        done=saved["done"],
        seconds=saved["seconds"],
        network=network,
        optimizers=saved.get("optimizers") or {"student": saved["optimizer"]},
    )
