"""A training run's own settings, beside the environment's keywords."""

from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Strict

from so101_envs._support.checked import Count, checked, within


@checked
class Settings:
    """A run's settings. These defaults are SAC's on a GPU, and docs/learning.md has the others."""

    has_flags = True
    _: KW_ONLY
    algorithm: Literal["sac", "dagger"] = "sac"
    """SAC learns from the reward alone. DAgger imitates the task's expert, from the cameras."""
    out: Annotated[Path, Strict(False)] | None = None
    """The folder for policy.onnx, the checkpoint and TensorBoard's logs, in place of runs/sac."""
    resume: bool = False
    """Go on with the run in that folder, with the settings and the environment that it has."""
    start_from: Annotated[Path, Strict(False)] | None = None
    """Another run's checkpoint, whose networks a new run begins with."""
    demos: Annotated[Path, Strict(False)] | None = None
    """A LeRobot dataset of the task, from whose states most of SAC's episodes start."""
    units: str | None = None
    """That dataset's units, degrees or normalised, in place of what its readings show."""
    seed: Annotated[int, within(0, 2**30)] = 0
    """The seed of the networks and of the training layouts."""
    worlds: Count = 2048
    """Worlds for each process."""
    iterations: Count = 6000
    """The most iterations. Each is one action in every world, and then the updates."""
    goal: Annotated[float, within(0, ends=False)] = 0.99
    """Stop when an evaluation has this share of successes. Above 1, it never stops early."""
    episode: Count | None = None
    """The most actions in a training episode. For SAC they last 5 s for each object grasped."""
    updates: Count = 16
    """Updates in an iteration. That is for SAC's critic, and its actors get fewer."""
    batch: Annotated[int, within(2)] = 4096
    """Samples in an update, for each process."""
    memory: Count = 500
    """Iterations for which a sample is kept. SAC keeps its images for a third of that."""
    width: Count = 256
    """The width of SAC's actor, or the channels of DAgger's first convolution."""
    learning_rate: Annotated[float, within(0, ends=False)] = 1e-3
    """Adam's learning rate. SAC's falls to a fifth of it as the policy comes to succeed."""
    entropy: Annotated[float, within(0, 0.69, ends=False)] = 0.3
    """What SAC's exploration keeps for each action. At 0.69 it would be uniform."""
    every: Count = 250
    """Iterations between evaluations and checkpoints."""
    layouts: Annotated[int, within(1, 2**24)] = 2048
    """Episodes in an evaluation."""


FIXED_ON_RESUME = ("algorithm", "seed", "width")
_DAGGER = {
    "iterations": 1200,
    "goal": 1.0,
    "updates": 4,
    "batch": 1024,
    "memory": 200,
    "width": 32,
    "learning_rate": 2e-3,
    "every": 100,
}
_ON_CPU = {
    "sac": {"worlds": 128, "updates": 8, "batch": 256, "width": 96, "every": 100, "layouts": 128},
    "dagger": {"worlds": 32, "batch": 64, "width": 8, "layouts": 64},
}
DECISIONS_HZ = {"sac": 10.0, "dagger": 12.5}  # the default action_repeat comes nearest to this
HISTORY_S = (0.06, 0.12, 0.2)  # the default for a policy whose cameras are late


def defaults_for(algorithm: str, on_gpu: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the settings and the keywords whose defaults differ from the declared ones."""
    settings = {} if on_gpu else _ON_CPU[algorithm]
    if algorithm == "sac":
        return settings, {} if on_gpu else {"resolution": 32}
    return _DAGGER | settings, {"cameras": ("front", "wrist"), "randomization": "sim2real"}
