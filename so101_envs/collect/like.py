"""What a new dataset must share with a user's own, for LeRobot to merge the two."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs.collect.codec import Codec
from so101_envs.control.pace import Pace
from so101_envs.keywords import Keywords
from so101_envs.real.dataset import IMAGES, Dataset
from so101_envs.real.logs import JOINTS, joint_names

JOINT_FEATURES = ("action", "observation.state")
OUTCOMES = ("next.reward", "next.success", "next.done")
_INDICES = ("timestamp", "frame_index", "episode_index", "index", "task_index")


@dataclass(frozen=True)
class Like:
    """A dataset's form.

    Attributes:
        features: As in its `meta/info.json`, without the indices that every dataset has.
        normalised: Whether the arm's joints go from -100 to 100, and are not in degrees.
    """

    robot_type: str | None
    features: dict[str, dict[str, Any]]
    normalised: bool
    codecs: dict[str, Codec]
    pace: Pace

    @classmethod
    def of(cls, dataset: Dataset) -> "Like":
        """Raises ValueError if it has anything that the simulator cannot record."""
        from lerobot.configs.video import RGBEncoderConfig

        if not str(version := dataset.info.get("codebase_version")).startswith("v3"):
            raise ValueError(
                f"{dataset.root} is in LeRobot's format {version}, which LeRobot cannot merge; "
                "convert it to v3 first"
            )
        features = {k: v for k, v in dataset.info["features"].items() if k not in _INDICES}
        known, codecs = (*JOINT_FEATURES, *OUTCOMES, *(IMAGES + n for n in dataset.cameras)), {}
        others = [key for key in features if key not in known]
        others += [k for k in JOINT_FEATURES if sorted(joint_names(features[k])) != sorted(JOINTS)]
        if others:
            raise ValueError(
                f"the simulator cannot record {', '.join(others)} as {dataset.root} has it; it "
                "records colour videos, and the six joints' readings and targets"
            )
        for name in dataset.cameras:
            encoder = RGBEncoderConfig.from_video_info(features[IMAGES + name].get("info"))
            options = encoder.get_codec_options(encoder_threads=1, as_strings=True)
            codecs[name] = Codec(encoder.vcodec, encoder.pix_fmt, options)
        pace = Pace.of([episode.command for episode in dataset.log.episodes], dataset.fps)
        is_normalised = dataset.log.units == "normalised"
        return cls(dataset.info.get("robot_type"), features, is_normalised, codecs, pace)

    @classmethod
    def from_entries(cls, entries: dict[str, Any]) -> "Like":
        codecs = {name: Codec(**each) for name, each in entries["codecs"].items()}
        return dataclasses.replace(cls(**entries), codecs=codecs, pace=Pace(**entries["pace"]))

    def to_entries(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def in_order(self, feature: str, joints: np.ndarray) -> np.ndarray:
        """Put (..., 6) values in the order in which that feature names the joints."""
        return joints[..., [JOINTS.index(name) for name in joint_names(self.features[feature])]]


def keywords_like(dataset: Dataset) -> Keywords:
    """Give the keywords that decide the form of what is recorded."""
    timing = {"control_hz": dataset.fps, "action_repeat": 1}
    return timing | {"cameras": tuple(dataset.cameras), "resolution": dataset.cameras}
