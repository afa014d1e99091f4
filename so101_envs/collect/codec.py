"""How a video is encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# A key frame every two, as in LeRobot, keeps random access quick.
_X264 = {"qp": "18", "g": "2", "bf": "0", "preset": "veryfast", "threads": "1"}


@dataclass(frozen=True)
class Codec:
    """One of FFmpeg's encoders, with its settings."""

    name: str = "libx264"
    pixel_format: str = "yuv420p"
    options: Mapping[str, str] = field(default_factory=_X264.copy)
