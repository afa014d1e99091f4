"""The environment's keywords, checked before anything heavy is imported."""

import dataclasses
import math
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from so101_envs._support.messages import one_of, whole_number
from so101_envs.objects import Object
from so101_envs.randomization.collection import resolve
from so101_envs.rendering.camera import Camera
from so101_envs.robots.servos import IDEAL, ServoChoice, servo_named
from so101_envs.scene.timing import CONTROL_HZ, MAX_CONTROL_HZ, MIN_CONTROL_HZ

ENV_ID = "so101_envs/PickAndStack-v0"
MAX_EPISODE_STEPS = 400
# Each one's module in `tasks.builtin`, which is imported only when it is made; and its time limit.
BUILTIN_TASKS = {
    "so101_envs/Reach-v1": ("reach", 200),
    "so101_envs/Lift-v1": ("lift", 300),
    "so101_envs/Push-v1": ("push", 600),
    "so101_envs/PickAndPlace-v1": ("pick_and_place", 400),
    "so101_envs/PickAndStack-v1": ("pick_and_stack", 400),
    "so101_envs/StackThree-v1": ("stack_three", 800),
    ENV_ID: ("pick_and_stack_v0", MAX_EPISODE_STEPS),
}
BUILTIN_CAMERAS = ("front", "wrist")
MODALITIES = ("rgb", "depth", "segmentation", "normals")
DEFAULT_RESOLUTION = 64
MAX_IMAGE_SIDE = 4096
MAX_ACTION_REPEAT = 1000  # a step's graph holds every one

BACKENDS = {"mujoco": False, "warp": True, "fused": True}  # and whether each runs on CUDA
_CHOICES = {
    "backend": ("auto", *BACKENDS),
    "action_mode": ("joint_delta", "joint_position", "ee_delta"),
    "reward": ("dense", "sparse"),
    "output": ("numpy", "torch"),
    "on_failure": ("raise", "truncate"),
}
_FLAGS = ("include_state", "terminate_on_success", "deterministic")


class TimeLimit(int):
    """A task's own `max_episode_steps`, which follows `control_hz`, as a user's number does not.

    `gym.make_vec` passes both by one keyword, so only the type tells them apart.
    """


@dataclass(frozen=True)
class Config:
    """Every keyword of `gym.make_vec`. docs/environment.md describes them."""

    task: str = ENV_ID
    objects: Mapping[str, Object] | None = None
    num_envs: int = 1
    backend: str = "auto"
    device: str | None = None
    robot: str = "so101"
    model: str | os.PathLike[str] = "builtin"
    servo: ServoChoice | None = None  # a file becomes its ServoModel
    control_hz: float = CONTROL_HZ
    cameras: Sequence[str | Camera] = ()
    resolution: Any = DEFAULT_RESOLUTION
    modalities: Sequence[str] = ("rgb",)
    include_state: bool = False
    renderer: str | None = None  # "btrace" on -v0, and "auto" on any other task
    detail_m: float | None = None
    shadows: bool | str = False
    antialias: int = 1
    camera_period: int = 1
    track: Sequence[str] = ()
    randomization: Any = None  # it becomes a Randomization
    action_mode: str = "joint_delta"
    action_repeat: int = 1
    joint_step_rad: Any = None  # these two become tuples
    joint_lead_rad: Any = None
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
    render_worlds: int = 2048
    render_resolution: Any = None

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
        if not isinstance(self.shadows, bool | np.bool_) and self.shadows != "soft":
            raise ValueError(f"shadows must be True or False, or 'soft', not {self.shadows!r}")
        self._check_control()
        if self.max_episode_steps == -1:  # Gymnasium's spelling of "no limit"
            self._set("max_episode_steps", None)
        repeat = whole_number("action_repeat", self.action_repeat, high=MAX_ACTION_REPEAT)
        self._set("action_repeat", repeat)
        for keyword in ("num_envs", "camera_period", "render_worlds"):
            self._set(keyword, whole_number(keyword, getattr(self, keyword)))
        for keyword in ("max_episode_steps", "nconmax", "njmax"):
            if getattr(self, keyword) is not None:
                self._set(keyword, whole_number(keyword, getattr(self, keyword), high=2**31 - 1))
        self._set("antialias", whole_number("antialias", self.antialias, high=4))
        detail = 0.0 if self.detail_m is None else self.detail_m
        if not _is_number(detail) or not 0 <= detail < 1:
            raise ValueError(f"detail_m must be 0 or a distance in metres, not {detail!r}")
        if not isinstance(self.autoreset_mode, AutoresetMode):
            one_of("autoreset_mode", self.autoreset_mode, [mode.value for mode in AutoresetMode])
            self._set("autoreset_mode", AutoresetMode(self.autoreset_mode))
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model must be a name or the path of an MJCF, not {self.model!r}")
        if self.render_mode is not None:
            one_of("render_mode", self.render_mode, ("rgb_array",))
        if self.render_resolution is not None:
            self._set("render_resolution", image_size(self.render_resolution))
        self._set("randomization", resolve(self.randomization))
        self._check_device()
        self._check_cameras()

    def _set(self, keyword: str, value: Any) -> None:
        object.__setattr__(self, keyword, value)

    def _check_control(self) -> None:
        rate = self.control_hz
        if not _is_number(rate) or not MIN_CONTROL_HZ <= rate <= MAX_CONTROL_HZ:
            raise ValueError(
                f"control_hz must be from {MIN_CONTROL_HZ} to {MAX_CONTROL_HZ}, not {rate!r}"
            )
        self._set("control_hz", int(rate) if rate == int(rate) else float(rate))
        if isinstance(self.max_episode_steps, TimeLimit):
            self._set("max_episode_steps", math.ceil(self.max_episode_steps * rate / CONTROL_HZ))
        if self.servo is not None:
            self._set("servo", servo_named(self.servo) or IDEAL)
        for keyword in ("joint_step_rad", "joint_lead_rad"):
            if (given := getattr(self, keyword)) is not None:
                values = np.ravel(np.array(given, dtype=object)).tolist()
                if not values or not all(_is_number(x) and 0 < x <= 1.5 for x in values):
                    raise ValueError(
                        f"{keyword} must be radians above 0 and up to 1.5, as one number or one "
                        f"for each servo, not {given!r}"
                    )
                self._set(keyword, tuple(map(float, values)))

    def _check_device(self) -> None:
        if self.device is None:
            return
        self._set("device", str(self.device))
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"device must be None, 'cpu' or 'cuda:N', not {self.device!r}")
        if not BACKENDS.get(self.backend, True) and self.device != "cpu":
            raise ValueError(
                f"backend={self.backend!r} runs on the CPU; for {self.device!r} pass backend='warp'"
            )

    def _check_cameras(self) -> None:
        if self.renderer is not None:
            one_of("renderer", self.renderer, ("auto", "btrace", "brast"))
        for keyword in ("cameras", "modalities", "track"):
            self._set(keyword, names_in(keyword, getattr(self, keyword)))
        if self.track and not self.cameras:
            raise ValueError("track finds objects in images, so it needs cameras")
        self._set("cameras", tuple(_loaded(camera) for camera in self.cameras))
        for camera in self.cameras:
            # Another model may bring cameras of its own, which are checked once it is read.
            is_models_own = isinstance(camera, str) and self.model not in ("builtin", "cad")
            if not isinstance(camera, Camera) and not is_models_own:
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
        for camera in self.cameras:
            if isinstance(camera, Camera):
                camera.warn_if_squashed(self.image_sizes[camera.name])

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


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def register_with_gymnasium(task: str, max_episode_steps: int) -> None:
    gymnasium.register(
        task,
        entry_point="so101_envs.env.single:TaskEnv",
        vector_entry_point="so101_envs.env.vector:TaskVectorEnv",
        max_episode_steps=TimeLimit(max_episode_steps),
        kwargs={"task": task},
    )


def names_in(keyword: str, value: Any) -> tuple[Any, ...]:
    """A tuple, from a tuple, a list or one item."""
    if isinstance(value, str | os.PathLike | Camera):
        return (value,)
    if not isinstance(value, Sequence):
        raise ValueError(f"{keyword} must be a tuple or a list, not {value!r}")
    return tuple(value)


def _loaded(camera: Any) -> Any:
    is_file = isinstance(camera, str) and camera.lower().endswith(".toml")
    return Camera.load(camera) if is_file or isinstance(camera, os.PathLike) else camera


def image_size(size: Any) -> tuple[int, int]:
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"resolution must be one number or (height, width), not {size!r}")
    height, width = (whole_number("resolution", side, high=MAX_IMAGE_SIDE) for side in sides)
    return height, width
