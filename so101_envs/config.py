"""The environment's keywords, checked before anything heavy is imported."""

import dataclasses
import math
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from so101_envs.messages import one_of, whole_number

ENV_ID = "so101_envs/PickAndStack-v0"
MAX_EPISODE_STEPS = 400
BUILTIN_CAMERAS = ("front", "wrist")
MODALITIES = ("rgb", "depth", "segmentation", "normals")
DEFAULT_RESOLUTION = 64
MAX_IMAGE_SIDE = 4096

_CHOICES = {
    "backend": ("auto", "mujoco", "warp"),
    "renderer": ("btrace", "brast"),
    "action_mode": ("joint_delta", "joint_position"),
    "reward": ("dense", "sparse"),
    "output": ("numpy", "torch"),
    "on_failure": ("raise", "truncate"),
}
_FLAGS = ("include_state", "terminate_on_success", "deterministic", "shadows")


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


@dataclass(frozen=True)
class Config:
    """Every keyword of `gym.make_vec`. docs/environment.md describes them."""

    num_envs: int = 1
    backend: str = "auto"
    device: str | None = None
    robot: str = "so101"
    model: str | os.PathLike[str] = "builtin"
    cameras: Sequence[str | Camera] = ()
    resolution: Any = DEFAULT_RESOLUTION
    modalities: Sequence[str] = ("rgb",)
    include_state: bool = False
    renderer: str = "btrace"
    detail_m: float | None = None
    shadows: bool = False
    antialias: int = 1
    camera_period: int = 1
    action_mode: str = "joint_delta"
    action_repeat: int = 1
    reward: str = "dense"
    terminate_on_success: bool = True
    max_episode_steps: int | None = MAX_EPISODE_STEPS
    autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    output: str = "numpy"
    nconmax: int | None = None
    njmax: int | None = None
    on_failure: str = "raise"
    deterministic: bool = False
    render_mode: str | None = None

    @classmethod
    def from_keywords(cls, **keywords: Any) -> "Config":
        """Like the constructor, but a misspelt keyword is answered with the nearest one."""
        for keyword in keywords:
            one_of("keyword", keyword, [field.name for field in dataclasses.fields(cls)])
        return cls(**keywords)

    def __post_init__(self) -> None:
        for keyword, choices in _CHOICES.items():
            one_of(keyword, getattr(self, keyword), choices)
        for keyword in _FLAGS:
            if not isinstance(getattr(self, keyword), bool | np.bool_):
                raise ValueError(f"{keyword} must be True or False, not {getattr(self, keyword)!r}")
        if self.max_episode_steps == -1:  # Gymnasium's spelling of "no limit"
            self._set("max_episode_steps", None)
        for keyword in ("num_envs", "action_repeat", "camera_period"):
            self._set(keyword, whole_number(keyword, getattr(self, keyword)))
        for keyword in ("max_episode_steps", "nconmax", "njmax"):
            if getattr(self, keyword) is not None:
                self._set(keyword, whole_number(keyword, getattr(self, keyword), high=2**31 - 1))
        self._set("antialias", whole_number("antialias", self.antialias, high=4))
        detail = 0.0 if self.detail_m is None else self.detail_m
        if (
            isinstance(detail, bool)
            or not isinstance(detail, numbers.Real | float)
            or not 0 <= detail < 1
        ):
            raise ValueError(f"detail_m must be 0 or a distance in metres, not {detail!r}")
        if not isinstance(self.autoreset_mode, AutoresetMode):
            one_of("autoreset_mode", self.autoreset_mode, [mode.value for mode in AutoresetMode])
            self._set("autoreset_mode", AutoresetMode(self.autoreset_mode))
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model must be a name or the path of an MJCF, not {self.model!r}")
        if self.render_mode is not None:
            one_of("render_mode", self.render_mode, ("rgb_array",))
        self._check_device()
        self._check_cameras()

    def _set(self, keyword: str, value: Any) -> None:
        object.__setattr__(self, keyword, value)

    def _check_device(self) -> None:
        if self.device is None:
            return
        self._set("device", str(self.device))
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"device must be None, 'cpu' or 'cuda:N', not {self.device!r}")
        if self.backend == "mujoco" and self.device != "cpu":
            raise ValueError(
                f"backend='mujoco' runs on the CPU; for {self.device!r} pass backend='warp'"
            )

    def _check_cameras(self) -> None:
        for keyword in ("cameras", "modalities"):
            value = getattr(self, keyword)
            if isinstance(value, str | Camera):
                value = (value,)
            if not isinstance(value, Sequence):
                raise ValueError(f"{keyword} must be a tuple or a list, not {value!r}")
            self._set(keyword, tuple(value))
        for camera in self.cameras:
            if not isinstance(camera, Camera):
                one_of("camera", camera, BUILTIN_CAMERAS)
        for modality in self.modalities:
            one_of("modality", modality, MODALITIES)
        for keyword, names in (("cameras", self.camera_names), ("modalities", self.modalities)):
            if len(set(names)) < len(names):
                raise ValueError(f"{keyword} names the same one twice: {names}")
        if self.cameras and not self.modalities:
            raise ValueError(f"modalities is empty; choose from {', '.join(MODALITIES)}")
        sizes = [self.resolution]
        if isinstance(self.resolution, Mapping):
            sizes = list(self.resolution.values())
            for name in self.resolution:
                one_of("camera in resolution:", name, self.camera_names or BUILTIN_CAMERAS)
        for size in sizes:
            image_size(size)

    @property
    def camera_names(self) -> tuple[str, ...]:
        return tuple(c.name if isinstance(c, Camera) else c for c in self.cameras)

    @property
    def image_sizes(self) -> dict[str, tuple[int, int]]:
        """Each camera's (height, width)."""
        sizes = self.resolution
        if not isinstance(sizes, Mapping):
            sizes = dict.fromkeys(self.camera_names, sizes)
        return {n: image_size(sizes.get(n, DEFAULT_RESOLUTION)) for n in self.camera_names}


def image_size(size: Any) -> tuple[int, int]:
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"resolution must be one number or (height, width), not {size!r}")
    height, width = (whole_number("resolution", side, high=MAX_IMAGE_SIDE) for side in sides)
    return height, width
