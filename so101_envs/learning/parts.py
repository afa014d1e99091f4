"""What the algorithms share: their interface, the image encoder and the replay buffer."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from so101_envs.env.vector import TaskVectorEnv

Sample = dict[str, Tensor]
_MOTION_RAD = 0.1
_FIRST_ACTIVATION = 2  # among an encoder's layers


class Learner(Protocol):
    """An algorithm, bound to the worlds in which it learns.

    Attributes:
        envs: Those worlds.
        network: All that a checkpoint keeps, besides the `optimizers`.
        policy: The part of it that is evaluated and exported. It takes the `inputs`, in order.
    """

    envs: TaskVectorEnv
    network: nn.Module
    optimizers: Mapping[str, torch.optim.Optimizer]
    policy: nn.Module
    inputs: Sequence[str]

    def load(self, network: Mapping[str, Tensor]) -> None: ...

    def iterate(self, iteration: int) -> dict[str, Tensor]:
        """Take one action in every world, and learn. Return figures for the log."""


def parts_of(observation: Any, envs: TaskVectorEnv) -> Sample:
    """Give an observation as a dict, even if it is one state vector."""
    if isinstance(observation, dict):
        return observation
    width = envs.observation_layout["joint_target"].stop
    return {"state": observation, "proprio": observation[:, :width]}


def pixel_inputs(envs: TaskVectorEnv) -> list[str]:
    extras = ["history"] * bool(envs.config.history_ages) + ["goal"] * bool(envs.task.goal)
    return ["proprio", *extras, *(f"{name}_rgb" for name in envs.config.camera_names)]


class Sight(nn.Module):
    """Runs the encoders. Any goal chooses what they look for, by scaling their first features."""

    def __init__(self, envs: TaskVectorEnv, features: int) -> None:
        super().__init__()
        self.said = sum(map(len, envs.goal_names.values()))
        self._ages = bool(envs.config.history_ages)
        self.gains = (
            nn.Embedding(self.said, Encoder.first_channels(features)) if self.said else None
        )

    def forward(
        self, encoders: nn.ModuleList, parts: Sequence[Tensor]
    ) -> tuple[Sequence[Tensor], list[Tensor]]:
        """Give any `history` among the parts; and any goal with each image's features."""
        history, goal = parts[: self._ages], parts[self._ages : -len(encoders)]
        gain = 2 * torch.sigmoid(goal[0] @ self.gains.weight) if self.gains else None
        images = zip(encoders, parts[-len(encoders) :], strict=True)
        return history, [*goal, *(encoder(image, gain) for encoder, image in images)]


def recent_motion(proprio: Tensor, history: Sequence[Tensor]) -> list[Tensor]:
    """Give how far the joints have moved since the readings in any `history`, scaled to about 1."""
    position = proprio.chunk(2, dim=1)[0][:, None]
    moved = [position - each.unflatten(1, (-1, position.shape[2])) for each in history]
    return [each.flatten(1) / _MOTION_RAD for each in moved]


class Encoder(nn.Sequential):
    """Turns uint8 images of shape (N, height, width, 3), with even sides, into (N, features)."""

    def __init__(self, size: tuple[int, int], features: int) -> None:
        layers: list[nn.Module] = []
        channels = 16
        sides = [side // 2 for side in size]
        for share, stride in ((8, 2), (4, 1), (4, 2), (2, 2)):
            convolution = nn.Conv2d(channels, -(-features // share), 3, stride, 1, bias=False)
            channels = convolution.out_channels
            sides = [-(-side // stride) for side in sides]
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        flat = nn.Linear(channels * sides[0] * sides[1], features)
        super().__init__(*layers, nn.Flatten(), flat, nn.LayerNorm(features))

    @staticmethod
    def first_channels(features: int) -> int:
        return -(-features // 8)

    def forward(self, image: Tensor, gain: Tensor | None = None) -> Tensor:
        # Each 2x2 block of pixels becomes 16 channels, which suits tensor cores.
        rows, columns = image.shape[1] // 2, image.shape[2] // 2
        blocks = nn.functional.pad(image, (0, 1), value=128).view(-1, rows, 2, columns, 8)
        blocks = blocks.transpose(2, 3).reshape(-1, rows, columns, 16).permute(0, 3, 1, 2)
        if not image.is_cuda:
            return self._features(blocks.float() - 128, gain)
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            return self._features(blocks.bfloat16().sub_(128), gain)

    def _features(self, x: Tensor, gain: Tensor | None) -> Tensor:
        for index, layer in enumerate(self):
            x = layer(x)
            if index == _FIRST_ACTIVATION and gain is not None:
                x = x * gain[:, :, None, None].to(x.dtype)
        return x


class ReplayBuffer:
    """Keeps some parts of the latest iterations' samples, on their device."""

    def __init__(self, names: Sequence[str], iterations: int) -> None:
        self._names = names
        self._iterations = iterations
        self.added = 0

    def add(self, sample: Sample) -> None:
        first = sample[self._names[0]]
        if not self.added:
            kept = {name: sample[name] for name in self._names}
            self._parts = {
                name: x.new_empty(self._iterations, *x.shape) for name, x in kept.items()
            }
            self._size = first.new_zeros((), dtype=torch.long)  # a CUDA graph reads it there
        for name, part in self._parts.items():
            part[self.added % self._iterations] = sample[name]
        self.added += 1
        self._size.fill_(min(self.added, self._iterations) * len(first))

    def sample(self, count: int) -> Sample:
        rows = torch.randint(2**62, (count,), device=self._size.device) % self._size
        return {name: part.flatten(0, 1)[rows] for name, part in self._parts.items()}
