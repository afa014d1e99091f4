"""What the algorithms share: their interface, the image encoder and the replay buffer."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from so101_envs.env.vector import TaskVectorEnv

Sample = dict[str, Tensor]
_MOTION_RAD = 0.1
_FIRST_ACTIVATION = 2  # among an encoder's layers
_POINT = 3  # where in an image something is, and how surely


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

    def iterate(self, iteration: int, success: float) -> dict[str, Tensor]:
        """Take one action in every world, and learn. Return figures for the log.

        Args:
            iteration: Its number in the run, from 1.
            success: The best share of successes that an evaluation has had so far.
        """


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
    """Runs the encoders. Each part of any goal gives them something to look for.

    Attributes:
        width: How many numbers it gives, besides any history.
    """

    part_of_word: Tensor

    def __init__(self, envs: TaskVectorEnv, features: int) -> None:
        super().__init__()
        counts = [len(names) for names in envs.goal_names.values()]
        self._parts, self._ages = len(counts), bool(envs.config.history_ages)
        self._sizes, self._features = list(envs.config.image_sizes.values()), features
        self.width = sum(counts) + len(self._sizes) * (features + _POINT * self._parts)
        channels = Encoder.first_channels(features)
        self.words = nn.Embedding(sum(counts), channels) if counts else None
        marks = torch.eye(self._parts).repeat_interleave(torch.tensor(counts, dtype=torch.long), 1)
        self.register_buffer("part_of_word", marks, persistent=False)

    def make_encoders(self) -> nn.ModuleList:
        """Make one for each camera. The network keeps them, where its checkpoints have them."""
        return nn.ModuleList(Encoder(size, self._features, self._parts) for size in self._sizes)

    def forward(
        self, encoders: nn.ModuleList, parts: Sequence[Tensor]
    ) -> tuple[Sequence[Tensor], list[Tensor]]:
        """Give any `history` among the parts; and any goal with each image's features."""
        history, goal = parts[: self._ages], parts[self._ages : -len(encoders)]
        queries = (goal[0][:, None] * self.part_of_word) @ self.words.weight if self.words else None
        images = zip(encoders, parts[-len(encoders) :], strict=True)
        return history, [*goal, *(encoder(image, queries) for encoder, image in images)]


def recent_motion(proprio: Tensor, history: Sequence[Tensor]) -> list[Tensor]:
    """Give how far the joints have moved since the readings in any `history`, scaled to about 1."""
    position = proprio.chunk(2, dim=1)[0][:, None]
    moved = [position - each.unflatten(1, (-1, position.shape[2])) for each in history]
    return [each.flatten(1) / _MOTION_RAD for each in moved]


class Encoder(nn.Sequential):
    """Turns uint8 images of shape (N, height, width, 3), with even sides, into (N, features).

    Each of any `queries` is matched with the first layer's features. The match joins them as one
    more channel, and its spatial softmax (Levine et al., 2016) is added to the output.
    """

    def __init__(self, size: tuple[int, int], features: int, queries: int = 0) -> None:
        layers: list[nn.Module] = []
        channels = 16
        sides = [side // 2 for side in size]
        for share, stride in ((8, 2), (4, 1), (4, 2), (2, 2)):
            convolution = nn.Conv2d(channels, -(-features // share), 3, stride, 1, bias=False)
            channels = convolution.out_channels
            sides = [-(-side // stride) for side in sides]
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
            channels += queries * (len(layers) == _FIRST_ACTIVATION + 1)
        flat = nn.Linear(channels * sides[0] * sides[1], features)
        super().__init__(*layers, nn.Flatten(), flat, nn.LayerNorm(features))

    @staticmethod
    def first_channels(features: int) -> int:
        return -(-features // 8)

    def forward(self, image: Tensor, queries: Tensor | None = None) -> Tensor:
        # Each 2x2 block of pixels becomes 16 channels, which suits tensor cores.
        rows, columns = image.shape[1] // 2, image.shape[2] // 2
        blocks = nn.functional.pad(image, (0, 1), value=128).view(-1, rows, 2, columns, 8)
        blocks = blocks.transpose(2, 3).reshape(-1, rows, columns, 16).permute(0, 3, 1, 2)
        if not image.is_cuda:
            return self._features(blocks.float() - 128, queries)
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            return self._features(blocks.bfloat16().sub_(128), queries)

    def _features(self, x: Tensor, queries: Tensor | None) -> Tensor:
        points = []
        for index, layer in enumerate(self):
            x = layer(x)
            if index == _FIRST_ACTIVATION and queries is not None:
                match = (queries.to(x.dtype) @ x.flatten(2)).unflatten(2, x.shape[2:])
                points = [_pointed_at(match.float())]
                x = torch.cat([x, torch.relu(match / x.shape[1] ** 0.5)], 1)
        return torch.cat([x, *points], 1) if points else x


def _pointed_at(match: Tensor) -> Tensor:
    """Give the row and column at which each channel peaks, and how sharply it does."""
    weights = match.flatten(2).softmax(2).view_as(match)
    down, across = (torch.linspace(-2, 2, side, device=match.device) for side in match.shape[2:])
    row, column = (weights.sum(3) * down).sum(2), (weights.sum(2) * across).sum(2)
    return torch.cat([row, column, weights.amax((2, 3))], 1)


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
