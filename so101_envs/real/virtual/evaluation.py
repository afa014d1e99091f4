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
from so101_envs.policy.video import Video
from so101_envs.real.deploy.arm import Arm, SafetyStop
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.frames import views_of
from so101_envs.real.deploy.loop import Deployment
from so101_envs.real.virtual import arm as virtual
from so101_envs.real.virtual.webcam import VirtualWebcam

# The servos answer from a thread, which a busy computer can hold up for longer than LeRobot waits.
_REPLY_TIMEOUT_MS = 5000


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
        with contextlib.ExitStack() as stack:
            if calibration is None:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                virtual.write_typical_calibration(calibration := Path(folder, "typical.json"))
            Arm("not yet open", calibration, {})  # raises for a file that LeRobot cannot read
            self.env = TaskVectorEnv(1, **keywords | virtual.KEYWORDS | _whole_frames(keywords))
            stack.callback(self.env.close)
            self.virtual = virtual.VirtualArm(self.env, calibration)
            stack.callback(self.virtual.close)
            self.webcams = {
                name: VirtualWebcam(self.virtual, view, camera_latency_s)
                for name, view in views_of(policy).items()
            }
            self.arm = Arm(self.virtual.bus.port, calibration, self.webcams)
            self.arm.follower.bus.default_timeout = _REPLY_TIMEOUT_MS
            self.close = stack.pop_all().close


def _whole_frames(keywords: dict[str, Any]) -> dict[str, Any]:
    """Keep the cameras in the scene with no crop, and have the environment draw next to nothing."""
    cameras = []
    for camera in keywords["cameras"]:
        if isinstance(camera, Camera) and (lens := camera.intrinsics):
            camera = dataclasses.replace(camera, crop=(0, 0, lens.width, lens.height))
        cameras.append(camera)
    return {"cameras": cameras, "resolution": 1, "camera_period": 2**30}


def play(
    policy: Policy, rig: Rig, controller: Controller, seeds: range, video: Video | None = None
) -> Iterator[Episode]:
    """Deploy the policy once for each seed. An episode ends at its first success."""
    with rig.arm:
        for index, seed in enumerate(seeds):
            rig.virtual.reset(seed)
            watch = _Watch(rig.virtual, video, index)
            try:
                deployment = Deployment(policy, rig.arm, controller, rig.virtual)
                deployment.run(rig.time_limit_s, watch.is_done)
            except SafetyStop as stop:
                raise ValueError(f"deploy stopped in the episode of seed {seed}: {stop}") from stop
            success, failed = (bool(rig.virtual.info[key]) for key in ("is_success", "failed"))
            yield Episode(seed, success, watch.time_s, failed)


class _Watch:
    """Times and films an episode, from the policy's first period."""

    def __init__(self, arm: virtual.VirtualArm, video: Video | None, episode: int) -> None:
        self._arm, self._video, self._episode = arm, video, episode
        self._periods = -1

    @property
    def time_s(self) -> float:
        return self._periods / self._arm.env.config.control_hz

    def is_done(self) -> bool:
        self._periods += 1
        if self._video and self._video.wants(self._episode, self.time_s):
            frames: Any = self._arm.env.render()
            self._video.add(self._episode, self.time_s, frames[0])
        return self._arm.info["is_success"] or self._arm.info["failed"]
