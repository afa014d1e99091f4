"""The flags of the commands that run a policy file."""

from pathlib import Path
from typing import Any

from so101_envs.cli.flags import (
    COUNT,
    RANDOMIZATION_HELP,
    SERVO_HELP,
    add_command,
    whole,
)

# The environment's keywords that `evaluate` takes in place of the policy's own.
OVERRIDES = (
    *("task", "model", "servo", "randomization", "cameras", "renderer"),
    *("control_hz", "action_repeat", "max_episode_steps", "nconmax", "njmax"),
)


def add_policy_commands(commands: Any) -> None:
    _add_evaluate(commands)


def _add_evaluate(commands: Any) -> None:
    evaluate = add_command(commands, "evaluate", "measure how often a policy file succeeds")
    add = evaluate.add_argument
    add("policy", type=Path, help="an ONNX file from a trainer, or from Policy.export")
    add("--episodes", type=whole(1, 2**24), help="default: 2048, or 128 with no GPU")
    add("--seed", type=whole(0, 2**30), default=0, help="the first episode's (default: 0)")
    add("--worlds", type=COUNT, help="episodes at once (default: 2048, or 128 with no GPU)")
    add("--backend", default="auto", help="auto (the default), mujoco, warp or fused")
    add("--device", help="cpu or cuda:N (default: the best there is)")
    video = evaluate.add_mutually_exclusive_group()
    video.add_argument("--video", type=Path, help="a WebP (default: the policy's path, with .webp)")
    video.add_argument("--no-video", action="store_true", help="draw none")

    add = evaluate.add_argument_group("in place of what the policy was trained with").add_argument
    add("--task", help="an ID such as Lift-v1, or FILE.py:NAME")
    add("--model", help="builtin, cad, menagerie, or an MJCF's path")
    add("--servo", help=SERVO_HELP)
    add("--randomization", help=f"none, {RANDOMIZATION_HELP}")
    add("--cameras", nargs="+", help="names or files")
    add("--renderer", help="btrace or brast")
    add("--control-hz", type=float, help="from 10 to 100")
    add("--action-repeat", type=COUNT, help="control steps for each action")
    add("--max-episode-steps", type=COUNT, help="actions (default: the task's time limit)")
    add("--nconmax", type=COUNT, help="contacts for each world")
    add("--njmax", type=COUNT, help="constraint rows for each world")
