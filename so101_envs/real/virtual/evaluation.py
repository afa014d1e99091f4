"""A policy's episodes through the whole of `deploy`, with the simulator in the arm's place."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from so101_envs.camera import Camera
from so101_envs.config import Config
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.policy.evaluation import Episode
from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import GOAL
from so101_envs.policy.video import Video
from so101_envs.randomization import CameraDelay, Randomization, ServoGain
from so101_envs.real.deploy.arm import Arm
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.frames import views_of
from so101_envs.real.deploy.loop import Deployment
from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.deploy.timing import RealClock
from so101_envs.real.deploy.webcams import Webcams
from so101_envs.real.virtual import arm as virtual
from so101_envs.real.virtual.webcam import VirtualWebcam

# The servos answer from a thread, which a busy computer can hold up for longer than LeRobot waits.
_REPLY_TIMEOUT_MS = 500
_CORRUPT_ONE_IN = 2003


class Rig:
    """A virtual arm with its webcams, and LeRobot's driver for them, not yet connected.

    Args:
        policy: Whose environment to make.
        calibration: LeRobot's JSON, or None for a typical arm.
        camera_latency_s: From taking a frame to delivering it.
        overrides: Keywords in place of the policy's.

    Attributes:
        config: The policy's keywords, with those overrides.
        time_limit_s: An episode's.
    """

    def __init__(
        self,
        policy: Policy,
        calibration: Path | None,
        camera_latency_s: float = 0.0,
        **overrides: Any,
    ) -> None:
        keywords = policy.keywords(**overrides)
        self.config = Config(**keywords)
        self.time_limit_s = keywords["max_episode_steps"] * self.config.action_period_s
        if self.config.servo_model is None:
            raise ValueError("the driver needs a real servo behind it, and not the ideal one")
        with contextlib.ExitStack() as stack:
            if calibration is None:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                virtual.write_typical_calibration(calibration := Path(folder, "typical.json"))
            Arm(
                "not yet open", calibration, RealClock()
            )  # raises for a file that LeRobot cannot read
            self.env = TaskVectorEnv(1, **keywords | virtual.KEYWORDS | _for_webcams(self.config))
            stack.callback(self.env.close)
            self.virtual = virtual.VirtualArm(self.env, calibration)
            stack.callback(self.virtual.close)
            self.cameras = {
                name: VirtualWebcam(self.virtual, view, camera_latency_s)
                for name, view in views_of(policy).items()
            }
            self.webcams = Webcams(self.cameras, self.virtual)
            self.virtual.bus.corrupts = lambda replies: (replies + 1) % _CORRUPT_ONE_IN == 0
            self.arm = Arm(self.virtual.bus.port, calibration, self.virtual)
            self.arm.bus.default_timeout = _REPLY_TIMEOUT_MS
            self.arm.bus.default_baudrate = 0  # macOS allows a pseudo-terminal no other
            self.close = stack.pop_all().close

    def deployment(self, policy: Policy, controller: Controller) -> Deployment:
        said = self.env.instructions()[0] if GOAL in policy.inputs else None
        return Deployment(policy, self.arm, self.webcams, controller, self.virtual, said)


def _for_webcams(config: Config) -> dict[str, Any]:
    """Keep the cameras in the scene with no crop, and have the environment draw next to nothing."""
    cameras = []
    for camera in config.cameras:
        if isinstance(camera, Camera) and (lens := camera.intrinsics):
            camera = dataclasses.replace(camera, crop=(0, 0, lens.width, lens.height))
        cameras.append(camera)
    # The arm sets each servo's gain, which takes a physical component.
    varied = Randomization([ServoGain(scale=1)]) + config.randomization.without(CameraDelay)
    return {"cameras": cameras, "resolution": 1, "camera_period": 2**30, "randomization": varied}


def play(
    policy: Policy, rig: Rig, controller: Controller, seeds: range, video: Video | None = None
) -> Iterator[Episode]:
    """Deploy the policy once for each seed. An episode ends at its first success, or at a stop.

    At a lower speed, it has that much more time.
    """
    with rig.arm, rig.webcams:
        for index, seed in enumerate(seeds):
            rig.virtual.reset(seed)
            watch, stopped = _Watch(rig.virtual, video, index), None
            try:
                seconds = rig.time_limit_s / controller.speed
                rig.deployment(policy, controller).run(seconds, watch.is_done)
            except SafetyStop as stop:
                stopped = str(stop)
            yield Episode(seed, watch.success, watch.time_s, watch.failed, stopped)


class _Watch:
    """Times and films an episode, from the policy's first period."""

    def __init__(self, arm: virtual.VirtualArm, video: Video | None, episode: int) -> None:
        self._arm, self._video, self._episode = arm, video, episode
        self._periods, self.success, self.failed = -1, False, False

    @property
    def time_s(self) -> float:
        return max(self._periods, 0) / self._arm.env.config.control_hz

    def is_done(self) -> bool:
        self._periods += 1
        if self._video and self._video.wants(self._episode, self.time_s):
            frames: Any = self._arm.env.render()
            caption = self._arm.env.simulation.caption(self._arm.env.get_state())
            self._video.add(self._episode, self.time_s, frames[0], caption)
        self.success, self.failed = (bool(self._arm.info[key]) for key in ("is_success", "failed"))
        return self.success or self.failed
