"""Training a policy, by SAC or by DAgger. docs/learning.md shows how to use it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from so101_envs.learning.settings import Settings

__all__ = ["Result", "Settings", "train"]


@dataclass(frozen=True)
class Result:
    """How a run ended.

    Attributes:
        policy: The path of `policy.onnx`, which is the best policy of the run.
        success: Its share of successes in the evaluation that chose it.
        best_iteration: When that evaluation was.
        iterations: How many the run has had, counting those before it was resumed.
        seconds: How long they took, with the evaluations.
    """

    policy: Path
    success: float
    best_iteration: int
    iterations: int
    seconds: float


def train(**options: Any) -> Result:
    """Do as `so101-envs train` does.

    Args:
        **options: Any of `Settings`, and any of the environment's keywords, `setup` among them.

    Raises:
        ValueError: An option is wrong, or the run would replace another.
    """
    from so101_envs.learning import loop  # it imports torch

    return loop.train(options)
