"""A simulated camera with a webcam's size and frame rate, as one of LeRobot's cameras."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np
import warp as wp
from lerobot.cameras import Camera

from so101_envs.env.cameras import make_rig
from so101_envs.real.deploy.frames import USUAL_FPS, View
from so101_envs.real.virtual.arm import VirtualArm
from so101_envs.rendering.rig import observation_render_config

_NOISE_PATTERNS = 61


@dataclasses.dataclass
class _Format:
    height: int
    width: int
    fps: int


class VirtualWebcam(Camera):
    """Takes 30 whole frames in each of the arm's seconds, and draws those that are read.

    Args:
        arm: Its environment has this camera, with no crop.
        view: Which camera.
        latency_s: From taking a frame to delivering it.

    Attributes:
        frozen: While it is set, no more frames arrive.
        distinct_fps: How many of its frames in a second are new. It repeats them for the rest.
    """

    def __init__(self, arm: VirtualArm, view: View, latency_s: float = 0.0) -> None:
        super().__init__(_Format(*view.usual_frame, USUAL_FPS))
        self._arm, self._name, self._latency_s = arm, view.name, latency_s
        self._connected = self.frozen = False
        self.distinct_fps: float = USUAL_FPS
        self._latest: tuple[int | None, Any] = None, None  # a frame's number, and its pixels
        simulation = arm.env.simulation
        self._poses = wp.clone(simulation.context.poses)
        shape = (view.usual_frame[0] + _NOISE_PATTERNS, view.usual_frame[1], 3)
        self._noise = np.random.default_rng(0).integers(0, 2, shape, np.uint8)
        # The other cameras stay, at one pixel, so that each draws the same values as in a batch.
        sizes = dict.fromkeys(arm.env.config.camera_names, (1, 1)) | {view.name: view.usual_frame}
        render_config = dataclasses.replace(
            observation_render_config(arm.env.config), cameras=sizes, antialias=1
        )
        self._rig = make_rig(simulation.scene, simulation.worlds, self._poses, render_config)
        # The time and the bodies' poses of each control step that a frame may yet show.
        self._recent: collections.deque[tuple[float, np.ndarray]] = collections.deque(
            maxlen=math.ceil((latency_s + 1 / USUAL_FPS) * arm.env.config.control_hz) + 2
        )
        arm.listeners.append(self._remember)

    def _remember(self) -> None:
        if (time_s := self._arm.world_time_s) == 0:
            self._recent.clear()
            self._latest = None, None
        if not self.frozen:
            self._recent.append((time_s, self._arm.env.simulation.context.poses.numpy().copy()))

    def read_latest(self, max_age_ms: int = 500) -> np.ndarray:
        """Draw the control step that is nearest in time to the last frame that has arrived."""
        now_s = self._arm.perf_counter() - self._latency_s
        taken_s = math.floor(now_s * USUAL_FPS + 1e-6) / USUAL_FPS
        time_s, poses = min(self._recent, key=lambda step: abs(step[0] - taken_s))
        if (age_ms := 1000 * (now_s - time_s)) > max_age_ms:
            raise TimeoutError(f"its latest frame is {age_ms:.0f} ms old")
        if (number := math.floor(now_s * self.distinct_fps + 1e-6)) != self._latest[0]:
            self._poses.assign(poses)
            self._rig.render()
            frame = self._rig.scene_renderer.buffers.arrays[f"{self._name}_rgb"].numpy()[0]
            # A sensor's noise, in the last bit.
            self._latest = number, frame ^ self._noise[number % _NOISE_PATTERNS :][: len(frame)]
        return self._latest[1]

    def read(self) -> np.ndarray:
        self._arm.sleep(1 / USUAL_FPS)
        return self.read_latest()

    def async_read(self, timeout_ms: float = 200) -> np.ndarray:
        return self.read()

    @property
    def is_connected(self) -> bool:
        return self._connected

    def connect(self, warmup: bool = True) -> None:
        self._connected = True

    def disconnect(self) -> None:
        self._connected = False

    @staticmethod
    def find_cameras() -> list[dict[str, Any]]:
        return []
