"""The environment's keywords, each declared once, and checked before anything heavy is imported.

Flags, setup files, policies, datasets and checkpoints all derive from these classes.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from gymnasium.vector import AutoresetMode
from pydantic import BeforeValidator, PlainValidator

from so101_envs._support.checked import ONE_OR_MORE, Count, checked, within
from so101_envs._support.messages import one_of, whole_number
from so101_envs.camera import Camera
from so101_envs.objects import Object
from so101_envs.objects.entries import from_entries
from so101_envs.randomization.collection import Randomization, labelled, resolve
from so101_envs.randomization.optics import CAMERA_FPS, MAX_CAMERA_DELAY_S
from so101_envs.registration import DEFAULT_TASK
from so101_envs.scene.config import BUILTIN_CAMERAS, SceneConfig

MODALITIES = ("rgb", "depth", "segmentation", "normals")
DEFAULT_RESOLUTION = (64, 64)
MAX_IMAGE_SIDE = 4096
MAX_ACTION_REPEAT = 1000  # a step's graph holds every one
NO_LIMIT = -1  # Gymnasium's spelling, for max_episode_steps
BACKENDS = {"mujoco": False, "warp": True, "fused": True}  # and whether each runs on CUDA
# What `collect` records and `lerobot-eval` shows, unless they are told otherwise.
LEROBOT_DEFAULTS = {"cameras": BUILTIN_CAMERAS, "resolution": 128, "action_mode": "joint_position"}

Size = tuple[int, int]


def image_size(size: Any) -> Size:
    """Give (height, width) from those two, from one side, or from text such as "640x480"."""
    if isinstance(size, str) and (found := re.fullmatch(r"(\d+)(?:[xX](\d+))?", size)):
        size = (int(found[2] or found[1]), int(found[1]))
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or isinstance(size, str):
        raise ValueError(
            f"resolution must be a side, (height, width) or WIDTHxHEIGHT, not {size!r}"
        )
    height, width = (whole_number("resolution", side, high=MAX_IMAGE_SIDE) for side in sides)
    return height, width


def names_in(keyword: str, value: Any) -> tuple[Any, ...]:
    """Give a tuple, from a tuple, a list or one item."""
    if isinstance(value, str | os.PathLike | Camera | dict):
        return (value,)
    if not isinstance(value, Sequence):
        raise ValueError(f"{keyword} must be a tuple or a list, not {value!r}")
    return tuple(value)


def _sizes(value: Any) -> Size | dict[str, Size]:
    if isinstance(value, dict):
        return {name: image_size(size) for name, size in value.items()}
    return image_size(value)


def _shadows(value: Any) -> Any:
    if not isinstance(value, bool) and value != "soft":
        raise ValueError(f"must be True or False, or 'soft', not {value!r}")
    return value


def _autoreset_mode(value: Any) -> AutoresetMode:
    one_of("autoreset_mode", getattr(value, "value", value), [m.value for m in AutoresetMode])
    return AutoresetMode(value)


_JointBounds = Annotated[tuple[Annotated[float, within(1e-9, 1.5)], ...], ONE_OR_MORE]
_Objects = tuple[Annotated[Object, PlainValidator(from_entries)], ...]
_Clutter = Annotated[_Objects, ONE_OR_MORE, BeforeValidator(lambda value: value or ())]
_Capacity = Annotated[int, within(1, 2**31 - 1)]


@checked
class Description(SceneConfig):
    """The keywords that decide what happens in an episode, and so are stored with its results."""

    _: KW_ONLY
    task: str = DEFAULT_TASK
    """An ID such as Lift-v1, or FILE.py:NAME."""
    instruction: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """Wordings in place of the task's own, as in 'Grab the {item}.'."""
    objects: dict[str, Annotated[Object, PlainValidator(from_entries)]] | None = None
    """Objects in place of the task's own, as in '{item: {type: box, size_m: 0.03}}'."""
    clutter: _Clutter = ()
    """Objects that stand about and collide, as in '[{type: box, size_m: 0.03}]'."""
    held_width_m: Annotated[float, within(0.01, 0.076)] | None = None
    """The width of the task's own boxes that it grasps, in place of theirs."""
    randomization: Annotated[Randomization, PlainValidator(resolve)] = Randomization()
    """none, visual, physics, sim2real, or a TOML file."""
    action_mode: Literal["joint_delta", "joint_position", "ee_delta"] = "joint_delta"
    """What an action means."""
    action_repeat: Annotated[int, within(1, MAX_ACTION_REPEAT)] = 1
    """Control steps for each action."""
    joint_step_rad: _JointBounds | None = None
    """The most that joint_delta moves a target in a control step: one number, or one a servo."""
    joint_lead_rad: _JointBounds | None = None
    """The most that joint_delta lets a target lead its joint: one number, or one a servo."""
    reward: Literal["dense", "sparse"] = "dense"
    """The task's shaped reward, or 1 for a success."""
    terminate_on_success: bool = True
    """Whether a success ends the episode."""
    max_episode_steps: Annotated[int, within(NO_LIMIT, 2**31 - 1)] | None = None
    """The time limit in actions, in place of the task's; or -1 for none."""
    resolution: Annotated[Size | dict[str, Size], PlainValidator(_sizes)] = DEFAULT_RESOLUTION
    """The size of the cameras' images: a side, or WIDTHxHEIGHT."""
    modalities: Annotated[tuple[str, ...], ONE_OR_MORE] = ("rgb",)
    """The kinds of image: rgb, depth, segmentation and normals."""
    include_state: bool = False
    """Whether the state vector is observed beside the images."""
    track: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """Bodies or geoms to find in each image."""
    camera_period: Count = 1
    """Actions for each new frame."""
    camera_delay_s: Annotated[float, within(0, MAX_CAMERA_DELAY_S)] = 0.0
    """How long a frame takes to arrive, unless the randomization samples it."""
    camera_fps: Annotated[float, within(*CAMERA_FPS)] | None = None
    """The rate at which the cameras take frames, in place of one whenever it is asked for."""
    history_s: Annotated[tuple[Annotated[float, within(0, 1, ends=False)], ...], ONE_OR_MORE] = ()
    """How long ago each of the joints' earlier readings was, to be observed beside the images."""
    shadows: Annotated[bool | str, PlainValidator(_shadows)] = False
    """Whether to render shadows. They may also be soft."""
    antialias: Annotated[int, within(1, 4)] = 1
    """Samples along each side of a pixel, up to 4."""
    detail_m: Annotated[float, within(0, 1)] | None = None
    """How far a mesh's surface may move when it is simplified, in place of 0.3 mm."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_episode_steps == 0:
            raise ValueError("max_episode_steps must be at least 1, or -1 for no limit, not 0")
        if any(each.marker for each in self.clutter):
            raise ValueError("clutter collides, so it cannot be a marker")
        if self.track and not self.cameras:
            raise ValueError("track finds objects in images, so it needs cameras")
        for modality in self.modalities:
            one_of("modality", modality, MODALITIES)
        for keyword, names in (("cameras", self.camera_names), ("modalities", self.modalities)):
            if len(set(names)) < len(names):
                raise ValueError(f"{keyword} names the same one twice: {names}")
        if self.cameras and not self.modalities:
            raise ValueError(f"modalities is empty; choose from {', '.join(MODALITIES)}")
        for name in self.resolution if isinstance(self.resolution, dict) else ():
            one_of("camera in resolution:", name, self.camera_names or BUILTIN_CAMERAS)

    @property
    def image_sizes(self) -> dict[str, Size]:
        """Each camera's (height, width)."""
        if not isinstance(self.resolution, dict):
            return dict.fromkeys(self.camera_names, self.resolution)
        return {name: self.resolution.get(name, DEFAULT_RESOLUTION) for name in self.camera_names}

    @property
    def history_ages(self) -> list[int]:
        """Each of `history_s` in control steps. Without cameras there are none."""
        times = self.history_s if self.cameras else ()
        return [max(round(seconds * self.control_hz), 1) for seconds in times]

    @property
    def is_physics_randomized(self) -> bool:
        return bool(labelled(self.randomization, physical=True))

    @property
    def action_period_s(self) -> float:
        return self.action_repeat / self.control_hz


@checked
class Config(Description):
    """Every keyword of `gym.make_vec`: a description, and how to run it."""

    _: KW_ONLY
    num_envs: Count = 1
    """The number of worlds."""
    backend: Literal["auto", "mujoco", "warp", "fused"] = "auto"
    """The physics engine."""
    device: Annotated[str, BeforeValidator(str)] | None = None
    """cpu or cuda:N. The default is a GPU, if there is one."""
    renderer: Literal["auto", "btrace", "brast"] = "auto"
    """The ray tracer, the rasteriser, or the faster for the scene."""
    nconmax: _Capacity | None = None
    """Room for contacts in each world, in place of the scene's own."""
    njmax: _Capacity | None = None
    """Room for constraint rows in each world, in place of the scene's own."""
    on_failure: Literal["raise", "truncate"] = "raise"
    """Whether physics that overflows or diverges is an error, or only ends its episode."""
    deterministic: bool = False
    """Whether MJWarp on a GPU repeats bit for bit, at a high cost."""
    autoreset_mode: Annotated[AutoresetMode, PlainValidator(_autoreset_mode)] = (
        AutoresetMode.NEXT_STEP
    )
    """When a finished world is reset."""
    output: Literal["numpy", "torch"] = "numpy"
    """The form of the observations."""
    render_mode: Literal["rgb_array"] | None = None
    """Whether `render` gives frames for a video."""
    render_worlds: Count = 2048
    """How many worlds a video shows."""
    render_resolution: Annotated[Size, PlainValidator(image_size)] | None = None
    """The size of each world's frames in a video."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device or "cpu"):
            raise ValueError(f"device must be None, 'cpu' or 'cuda:N', not {self.device!r}")
        if not BACKENDS.get(self.backend, True) and self.device not in (None, "cpu"):
            raise ValueError(
                f"backend={self.backend!r} runs on the CPU; for {self.device!r} pass backend='warp'"
            )
