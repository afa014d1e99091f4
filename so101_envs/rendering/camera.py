"""A camera of the user's own, and its file format."""

import dataclasses
import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from so101_envs._support import documents
from so101_envs._support.messages import one_of, whole_number

VERSION = 1


def _vector(what: str, value: Any, length: int) -> tuple[float, ...]:
    try:
        vector = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        vector = np.empty(0)
    if vector.shape != (length,) or not np.isfinite(vector).all():
        raise ValueError(f"{what} must be {length} finite numbers, not {value!r}")
    return tuple(vector.tolist())


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole calibration in pixels, as OpenCV gives it: pixel centres lie on whole numbers.

    At a resolution other than `width` by `height`, the image is that one, resized.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    def __post_init__(self) -> None:
        whole_number("width", self.width)
        whole_number("height", self.height)
        fx, fy, _, _ = _vector("fx, fy, cx and cy", (self.fx, self.fy, self.cx, self.cy), 4)
        if min(fx, fy) <= 0:
            raise ValueError(f"focal lengths must be positive, not fx={fx} and fy={fy}")


@dataclass(frozen=True)
class Camera:
    """A camera of your own, for `cameras=`. It looks along its -z axis, with +y up.

    Attributes:
        name: Its images are `<name>_<modality>`. "front" or "wrist" replaces that camera.
        pos: Metres, in the frame of `body`.
        quat: Orientation (w, x, y, z) in that frame. Give this or `look_at`.
        look_at: A point in that frame to aim at, with the frame's +z upwards in the image.
        body: The body that carries the camera.
        fovy_deg: Vertical field of view, unless `intrinsics` is given.
    """

    name: str
    pos: Sequence[float]
    _: dataclasses.KW_ONLY
    quat: Sequence[float] | None = None
    look_at: Sequence[float] | None = None
    body: str = "world"
    fovy_deg: float = 45.0
    intrinsics: Intrinsics | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"a camera's name must be a non-empty string, not {self.name!r}")
        what = f"camera {self.name!r}"
        if (self.quat is None) == (self.look_at is None):
            raise ValueError(f"{what} needs exactly one of quat and look_at")
        for field, length in (("pos", 3), ("quat", 4), ("look_at", 3)):
            if field == "pos" or getattr(self, field) is not None:
                vector = _vector(f"{what}: {field}", getattr(self, field), length)
                object.__setattr__(self, field, vector)
        if self.quat is not None and math.hypot(*self.quat) < 1e-9:
            raise ValueError(f"{what}: quat is zero")
        if self.look_at == self.pos:
            raise ValueError(f"{what}: look_at is the camera's own position")
        if not isinstance(self.intrinsics, Intrinsics | None):
            raise ValueError(f"{what}: intrinsics must be a so101_envs.Intrinsics")
        if not isinstance(self.fovy_deg, numbers.Real | float) or not 0 < self.fovy_deg < 180:
            raise ValueError(f"{what}: fovy_deg must lie between 0 and 180, not {self.fovy_deg!r}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write TOML, atomically. `cameras=` takes the file's path."""
        entries = dataclasses.asdict(self) | {"fovy_deg": float(self.fovy_deg)}
        if self.intrinsics is not None:
            entries["intrinsics"] = {
                k: np.array(v).item() for k, v in vars(self.intrinsics).items()
            }
        documents.save(path, entries, VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Camera":
        """Read TOML. Raises ValueError, naming whatever is wrong with it."""
        try:
            entries = documents.parse(documents.read_text(path), VERSION)
            if isinstance(entries.get("intrinsics"), dict):
                entries["intrinsics"] = _from_table(Intrinsics, entries["intrinsics"])
            return _from_table(cls, entries)
        except ValueError as error:
            raise ValueError(f"cannot load a camera from {path}: {error}") from error


def _from_table(cls: Any, entries: dict[str, Any]) -> Any:
    fields = dataclasses.fields(cls)
    for key in entries:
        one_of("key", key, [field.name for field in fields])
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in entries:
            raise ValueError(f"it lacks {field.name}")
    return cls(**entries)
