"""Small policy files, made from plain functions of torch tensors."""

import torch

from helpers import make
from so101_envs import Policy


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *parts):
        return self.function(*parts)


def policy_of(folder, function, inputs=("proprio",), task="Lift-v1", **keywords):
    return Policy.export(Function(function), make(1, task, **keywords), folder / "p.onnx", inputs)


def going_to(pose):
    """Gives a function of `proprio` whose `joint_delta` actions bring the targets to that pose."""
    return lambda proprio, *_: (5 * (torch.tensor(pose) - proprio[:, 6:])).clamp(-1, 1)
