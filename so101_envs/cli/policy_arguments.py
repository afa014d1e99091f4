"""The flags of the commands that run a policy file."""

import math
from pathlib import Path
from typing import Any

from so101_envs.cli.flags import (
    COUNT,
    RANDOMIZATION_HELP,
    SERVO_HELP,
    add_command,
    between,
    whole,
)

# The environment's keywords that `evaluate` takes in place of the policy's own.
OVERRIDES = (
    *("task", "model", "servo", "randomization", "cameras", "renderer"),
    *("control_hz", "action_repeat", "max_episode_steps", "nconmax", "njmax"),
)
_POLICY = "an ONNX file from a trainer, or from Policy.export"


def add_policy_commands(commands: Any) -> None:
    _add_evaluate(commands)
    _add_deploy(commands)


def _add_evaluate(commands: Any) -> None:
    evaluate = add_command(commands, "evaluate", "measure how often a policy file succeeds")
    add = evaluate.add_argument
    add("policy", type=Path, help=_POLICY)
    add("--episodes", type=whole(1, 2**24), help="default: 2048, or 128 with no GPU")
    add("--seed", type=whole(0, 2**30), default=0, help="the first episode's (default: 0)")
    add("--worlds", type=COUNT, help="episodes at once (default: 2048, or 128 with no GPU)")
    add("--backend", default="auto", help="auto (the default), mujoco, warp or fused")
    add("--device", help="cpu or cuda:N (default: the best there is)")
    video = evaluate.add_mutually_exclusive_group()
    video.add_argument("--video", type=Path, help="a WebP (default: the policy's path, with .webp)")
    video.add_argument("--no-video", action="store_true", help="save none")

    add = evaluate.add_argument_group("in place of what the policy was trained with").add_argument
    add("--task", help="an ID such as Lift-v1, or FILE.py:NAME")
    add("--model", help="builtin, cad, menagerie, or an MJCF's path")
    add("--servo", help=SERVO_HELP)
    add("--randomization", help=f"none, {RANDOMIZATION_HELP}")
    add("--cameras", nargs="+", help="names or files")
    add("--renderer", help="auto, btrace or brast")
    add("--control-hz", type=float, help="from 10 to 100")
    add("--action-repeat", type=COUNT, help="control steps for each action")
    add("--max-episode-steps", type=COUNT, help="actions (default: the task's time limit)")
    add("--nconmax", type=COUNT, help="contacts for each world")
    add("--njmax", type=COUNT, help="constraint rows for each world")

    add = evaluate.add_argument_group("through deploy, on a simulated arm").add_argument
    add(
        "--through-driver",
        action="store_true",
        help="play each episode through deploy's loop and LeRobot's driver (default: 50 episodes)",
    )
    add("--calibration", type=Path, help="LeRobot's JSON for that arm (default: a typical arm)")
    add(
        "--camera-latency-s",
        type=between(-1e-9, 10),
        default=0.0,
        help="of its webcams (default: 0)",
    )
    _add_limits(add)


def _add_deploy(commands: Any) -> None:
    deploy = add_command(commands, "deploy", "run a policy file on a real SO-101")
    add = deploy.add_argument
    add("policy", type=Path, help=_POLICY)
    add("--port", required=True, help="the follower's serial port, as lerobot-find-port gives it")
    arm = deploy.add_mutually_exclusive_group(required=True)
    arm.add_argument("--id", help="the --robot.id that you gave to lerobot-calibrate")
    arm.add_argument("--calibration", type=Path, help="or the JSON file that it wrote")
    add(
        "--cameras",
        metavar="YAML",
        help="as LeRobot's --robot.cameras, or just an index or a path for each: '{wrist: 0}'",
    )
    add("--seconds", type=between(0, math.inf), default=10.0, help="of the policy (default: 10)")
    _add_limits(add)
    add("--dry-run", action="store_true", help="move nothing, and compare the images with ours")
    add("--out", type=Path, default=Path("dry-run.png"), help="for that (default: dry-run.png)")


def _add_limits(add: Any) -> None:
    add(
        "--speed",
        type=between(0, 1 + 1e-9),
        default=1.0,
        help="the share of the policy's top speed to allow, up to 1 (the default)",
    )
    add(
        "--table-height-m",
        type=between(-1, 0.1),
        default=0.0,
        help="the hand stays above this height, from the underside of the base (default: 0)",
    )
