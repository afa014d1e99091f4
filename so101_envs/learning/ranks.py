"""The processes of one run under torchrun, each of which is called a rank."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import Tensor, distributed

RANK = int(os.environ.get("RANK", 0))
RANKS = int(os.environ.get("WORLD_SIZE", 1))
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", 0))


@contextlib.contextmanager
def joined(device: str) -> Iterator[None]:
    """Use that device, and join the other ranks if torchrun started this process."""
    with contextlib.ExitStack() as stack:
        if device != "cpu":
            stack.enter_context(torch.cuda.device(device))
        if "RANK" in os.environ and not distributed.is_initialized():
            distributed.init_process_group("gloo" if device == "cpu" else "nccl")
            stack.callback(distributed.destroy_process_group)
        yield


def total(tensor: Tensor) -> Tensor:
    """Add a tensor up over the ranks, in place."""
    if distributed.is_initialized():
        distributed.all_reduce(tensor)
    return tensor
