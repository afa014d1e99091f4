"""The command line's flags."""

import argparse
import math
from pathlib import Path
from typing import Any

from so101_envs import __version__
from so101_envs.cli.bench_arguments import add_benchmarks
from so101_envs.cli.flags import (
    CALIBRATION_HELP,
    COUNT,
    INDEX,
    MODEL_HELP,
    PORT,
    RANDOMIZATION_HELP,
    SERVO_HELP,
    add_command,
    add_scene_flags,
    add_servo_flags,
    add_task_flag,
    between,
    side_or_size,
    size,
    whole,
)
from so101_envs.cli.policy_arguments import add_policy_commands
from so101_envs.config import ENV_ID, MODALITIES

_POLICY = (
    "an .onnx policy file, whose keywords become the defaults; or FILE.py:NAME or MODULE:NAME, "
    "a function from observations to actions"
)
_TASKS_CALIBRATION = "(default: typical, and model for -v0)"
# What `_keyword_flags` adds.
KEYWORDS = (
    *("backend", "device", "randomization", "cameras", "resolution", "include_state"),
    *("action_mode", "action_repeat", "max_episode_steps", "nconmax", "njmax"),
    *("servo", "control_hz", "joint_step_rad", "joint_lead_rad"),
)


def _check_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, summary)
    add_scene_flags(parser, task=ENV_ID, robot="so101", model="builtin")
    add_servo_flags(parser)
    parser.add_argument("--device", help="cpu or cuda:N (default: the best there is)")
    parser.add_argument("--nconmax", type=COUNT, help="contacts for each world")
    parser.add_argument("--njmax", type=COUNT, help="constraint rows for each world")
    parser.add_argument("--seed", type=INDEX, default=0, help="default: 0")
    return parser


def _add_serve(commands: Any) -> None:
    serve = add_command(commands, "serve", "render batches of states for other programs, over gRPC")
    add_scene_flags(serve)
    add = serve.add_argument
    add("--mjcf", type=Path, help="any scene, in place of ours")
    add(
        "--camera",
        dest="cameras",
        type=Path,
        action="append",
        default=[],
        metavar="TOML",
        help="add the camera in this file; may be repeated",
    )
    add("--randomization", help=f"{RANDOMIZATION_HELP} (default: none)")
    add("--device", help="cpu or cuda:N (default: the best there is)")
    add("--renderer", default="btrace", help="btrace (the default), brast or auto")
    add("--shadows", action="store_true", help="trace shadows")
    add(
        "--soft-shadows", action="store_const", const="soft", dest="shadows", help="and soften them"
    )
    add("--antialias", type=whole(1, 4), default=1, help="samples along a pixel's side, up to 4")
    add("--opaque", action="store_true", help="render translucent geoms as if solid")
    add("--host", default="127.0.0.1", help="any but loopback needs TLS and a token")
    add("--port", type=PORT, default=50051, help="default: 50051; 0 takes any that is free")
    add("--tls-cert", type=Path, help="the certificate chain, in PEM")
    add("--tls-key", type=Path, help="its key, in PEM")
    add("--token-file", type=Path, help="holds the token (default: $SO101_ENVS_TOKEN)")
    add("--max-entries", type=whole(1, 65536), default=1024, help="in a batch (default: 1024)")
    add("--max-side", type=whole(1, 4096), default=2048, help="of an image (default: 2048)")
    add("--max-response-mib", type=whole(1, 2000), default=256, help="default: 256")
    add("--max-queued", type=whole(1, 1024), default=32, help="calls at once (default: 32)")
    add("--print-proto", action="store_true", help="print the service's .proto, and exit")


def _add_calibrate(commands: Any) -> None:
    calibrate = add_command(commands, "calibrate", "fit a camera's pose and lens to a real one")
    add_scene_flags(calibrate, task=ENV_ID, robot="so101", model="builtin")
    add = calibrate.add_argument
    add("csv", type=Path, help="a column for each joint, then point, x and y")
    image = calibrate.add_mutually_exclusive_group(required=True)
    image.add_argument("--photo", type=Path, help="a picture from that camera, for the overlay")
    image.add_argument("--size", type=size, metavar="WIDTHxHEIGHT", help="if there is no photo")
    add(
        "--photo-line",
        type=COUNT,
        help="the CSV's line with the photo's pose (default: the first)",
    )
    add(
        "--units",
        default="radians",
        help="of the joints: radians (the default), degrees or lerobot",
    )
    add("--calibration", help=f"for --units lerobot: {CALIBRATION_HELP} {_TASKS_CALIBRATION}")
    add("--name", default="front", help="the camera's (default: front)")
    add("--body", help="that carries it (default: that of our camera of this name, or world)")
    add("--fovy", type=between(1, 179), help="the vertical field of view in degrees, if known")
    add("--lens", help="to fit: pinhole (the default), or plain or fisheye with distortion")
    add("--intrinsics", type=Path, help="a known lens, in an OpenCV or ROS calibration file")
    add("--max-error", type=between(0, math.inf), default=5.0, help="rms, in pixels (default: 5)")
    add("--out", type=Path, help="the camera's file (default: NAME.toml)")
    add("--overlay", type=Path, help="default: beside --out, ending in -overlay.png")
    add("--force", action="store_true", help="replace --out if it exists")


def _keyword_flags(parser: argparse.ArgumentParser, resolution: int, action_mode: str) -> Any:
    """The group of those that `view` and `collect` share."""
    keywords = parser.add_argument_group("the environment's keywords")
    add = keywords.add_argument
    add("--backend", default="auto", help="auto (the default), mujoco, warp or fused")
    add("--device", help="cpu or cuda:N (default: the best there is)")
    add("--randomization", help=f"{RANDOMIZATION_HELP} (default: none)")
    add(
        "--cameras",
        nargs="*",
        default=["front", "wrist"],
        help="names or files (default: front wrist)",
    )
    add(
        "--resolution",
        type=side_or_size,
        default=resolution,
        help=f"a side, or WIDTHxHEIGHT (default: {resolution})",
    )
    add("--include-state", action="store_true", help="observe the full state beside the images")
    add(
        "--action-mode",
        default=action_mode,
        help=f"joint_delta, joint_position or ee_delta (default: {action_mode})",
    )
    add("--action-repeat", type=COUNT, default=1, help="default: 1")
    add_servo_flags(keywords)
    for limit, what in (("step", "a target's move"), ("lead", "its lead over its joint")):
        words = f"the most of {what} in joint_delta: one number, or one for each servo"
        add(f"--joint-{limit}-rad", type=float, nargs="+", help=words)
    add("--max-episode-steps", type=COUNT, help="default: the task's")
    add("--nconmax", type=COUNT, help="contacts for each world")
    add("--njmax", type=COUNT, help="constraint rows for each world")
    return keywords


def _add_view(commands: Any) -> None:
    view = add_command(commands, "view", "watch and debug a batch of worlds, in the browser")
    add_scene_flags(view, model="builtin")
    add = view.add_argument
    add("--worlds", type=COUNT, help="default: 2048, or 16 with no GPU")
    add("--world", type=INDEX, default=0, help="the one to show first")
    add("--seed", type=INDEX, default=0, help="default: 0")
    add("--state", type=Path, help="open a saved State, paused, in place of a reset")
    add("--policy", help=_POLICY)
    add("--photo", type=Path, help="a picture from a real camera, to match")
    add("--native", action="store_true", help="MuJoCo's own window, in place of the browser")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1. The page has no password")
    add("--port", type=PORT, help="default: the first that is free from 8080")
    add = _keyword_flags(view, resolution=64, action_mode="joint_delta").add_argument
    add("--modalities", nargs="+", default=list(MODALITIES), help="default: all four")
    add("--output", default="numpy", help="what --policy is given: numpy (the default) or torch")


def _add_collect(commands: Any) -> None:
    collect = add_command(commands, "collect", "record episodes as a LeRobot dataset")
    add_task_flag(collect, default=ENV_ID)
    add = collect.add_argument
    add("out", type=Path, help="a new or empty folder, or an unfinished dataset's to resume it")
    add("--episodes", type=whole(1, 2**24), default=100, help="default: 100")
    add("--seed", type=whole(0, 2**30), default=0, help="default: 0")
    add("--policy", help=f"{_POLICY} (default: the expert)")
    add("--calibration", help=f"for the dataset's units: {CALIBRATION_HELP} {_TASKS_CALIBRATION}")
    add("--successes-only", action="store_true", help="replace each episode that does not succeed")
    add(
        "--on-failure",
        choices=("raise", "skip"),
        default="raise",
        help="when the physics overflows or diverges: stop (the default), or replace the episode",
    )
    add("--worlds", type=COUNT, help="episodes in a shard (default: 256, or 8 with no GPU)")
    add(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="share the shards over a Ray cluster (default: one of its own, on this machine)",
    )
    add = _keyword_flags(collect, resolution=128, action_mode="joint_position").add_argument
    add("--model", default="builtin", help=MODEL_HELP)


def _log_flags(parser: argparse.ArgumentParser, skip_s: float) -> None:
    add = parser.add_argument
    add("--units", help="degrees or normalised (default: what the readings show)")
    add("--calibration", help=f"{CALIBRATION_HELP} (default: what the log shows, or typical)")
    add(
        "--skip",
        type=between(-1e-9, math.inf),
        default=skip_s,
        help=f"seconds at the start of each episode that do not count (default: {skip_s:g})",
    )


def _add_replay_and_identify(commands: Any) -> None:
    log = "a LeRobot dataset's folder, or a CSV with time_s, action.JOINT and state.JOINT"
    replay = add_command(commands, "replay", "play a real arm's recording, and compare")
    add = replay.add_argument
    add("log", type=Path, help=log)
    add("--servo", default="sts3215", help=f"{SERVO_HELP} (default: sts3215)")
    _log_flags(replay, skip_s=2.0)
    add("--episodes", type=COUNT, help="play only the first so many")
    add("--plot", type=Path, help="a PNG (default: LOG-replay.png, in the working folder)")

    identify = add_command(commands, "identify", "fit the servo to a real arm's recordings")
    add = identify.add_argument
    add("logs", type=Path, nargs="+", metavar="log", help=log)
    add("--out", type=Path, default=Path("my_arm.toml"), help="default: my_arm.toml")
    add("--servo", help="where the fit starts: a preset or a file (default: the nearer preset)")
    _log_flags(identify, skip_s=0.0)
    add("--force", action="store_true", help="replace --out if it exists")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="so101-envs",
        description="SO-101 environments: checks, benchmarks and tools.",
        epilog="Exit status: 0 passed, 1 a check failed, 2 wrong use.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    run = _check_command(
        commands, "run", "do the task on the CPU, check parity, then run many worlds"
    )
    run.add_argument("--worlds", type=COUNT, help="in stage 3 (default: 2048, or 8 with no GPU)")
    run.add_argument("--out", type=Path, help="folder for the pictures (default: a temporary one)")

    parity = _check_command(commands, "parity", "compare whole episodes with CPU MuJoCo's")
    parity.add_argument("--seeds", type=COUNT, default=3, help="how many, from --seed (default: 3)")
    parity.add_argument("--plot", type=Path, help="plot the differences into this PNG")

    capacity = _check_command(commands, "capacity", "measure what nconmax and njmax need to be")
    capacity.add_argument(
        "--backend", default="auto", help="auto (the default), mujoco, warp or fused"
    )
    accuracy = _check_command(commands, "accuracy", "compare single steps with CPU MuJoCo's")
    for command in (capacity, accuracy):
        command.add_argument("--worlds", type=COUNT, help="default: 2048, or 64 with no GPU")
        command.add_argument("--steps", type=COUNT, default=400, help="in a rollout (default: 400)")
        command.add_argument("--randomization", help=f"{RANDOMIZATION_HELP} (default: none)")
        command.add_argument("--rollouts", nargs="+", help="default: expert random crowded")

    add_benchmarks(commands)
    _add_view(commands)
    _add_serve(commands)
    _add_calibrate(commands)
    _add_collect(commands)
    _add_replay_and_identify(commands)
    add_policy_commands(commands)
    return parser
