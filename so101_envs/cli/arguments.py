"""The command line's flags."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from so101_envs import __version__
from so101_envs.config import ENV_ID, MODALITIES


def _whole(low: int, high: float = math.inf) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be a whole number {bounds}: {text!r}")
        return int(text)

    return number


def _between(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low < float(text) < high:
            raise argparse.ArgumentTypeError(f"must lie between {low:g} and {high:g}: {text!r}")
        return float(text)

    return number


def _size(text: str) -> tuple[int, int]:
    width, by, height = text.lower().partition("x")
    if not by:
        raise argparse.ArgumentTypeError(f"must be WIDTHxHEIGHT, as in 640x480: {text!r}")
    return _COUNT(height), _COUNT(width)


def _side_or_size(text: str) -> int | tuple[int, int]:
    return _size(text) if "x" in text.lower() else _COUNT(text)


def _interpreter(text: str) -> tuple[str, str]:
    engine, equals, path = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be ENGINE=PATH: {text!r}")
    return engine, path


_COUNT, _INDEX, _PORT = _whole(1), _whole(0), _whole(0, 65535)
_MODEL = "builtin (the default), cad, menagerie, or an MJCF's path"
_POLICY = "or MODULE:NAME: a function from observations to actions"
# What `_keyword_flags` adds.
KEYWORDS = (
    *("backend", "device", "randomization", "cameras", "resolution", "include_state"),
    *("action_mode", "action_repeat", "max_episode_steps", "nconmax", "njmax"),
)
_RANDOMIZATION = "visual, physics, sim2real or a TOML file"


def _command(commands: Any, name: str, summary: str, **options: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False, **options
    )
    parser.add_argument("--json", action="store_true", default=False, help="print one JSON object")
    return parser


def _task_flag(parser: Any, **default: str) -> None:
    words = "an ID such as Lift-v1, or FILE.py:NAME (default: PickAndStack-v0)"
    parser.add_argument("--task", help=words, **default)


def _scene_flags(parser: argparse.ArgumentParser, **defaults: str) -> None:
    _task_flag(parser)
    parser.add_argument("--robot", help="so101 (the default) or rebot")
    parser.add_argument("--model", help=_MODEL)
    parser.set_defaults(**defaults)


def _check_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = _command(commands, name, summary)
    _scene_flags(parser, task=ENV_ID, robot="so101", model="builtin")
    parser.add_argument("--device", help="cpu or cuda:N (default: the best there is)")
    parser.add_argument("--nconmax", type=_COUNT, help="contacts for each world")
    parser.add_argument("--njmax", type=_COUNT, help="constraint rows for each world")
    parser.add_argument("--seed", type=_INDEX, default=0, help="default: 0")
    return parser


def _benchmark(benchmarks: Any, name: str, summary: str) -> argparse.ArgumentParser:
    # A flag that is not given is left out, so that each default stands once, in its settings.
    parser = _command(benchmarks, name, summary, argument_default=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=None, help="write the results here, as JSON")
    parser.add_argument("--plot", type=Path, default=None, help="draw them into this PNG")
    return parser


def _add_benchmarks(commands: Any) -> None:
    bench = commands.add_parser("bench", help="time the physics, the environment and the rest")
    benchmarks = bench.add_subparsers(dest="benchmark", required=True)

    physics = _benchmark(benchmarks, "physics", "time stepping alone, engine by engine")
    _scene_flags(physics)
    physics.add_argument("--mjcf", help="any scene, in place of ours")
    physics.add_argument("--keyframe", help="default: the first")
    physics.add_argument("--worlds", type=_COUNT, nargs="+", help="default: 1024 2048 4096 8192")
    physics.add_argument("--steps", type=_COUNT, help="in a call (default: 20)")
    physics.add_argument("--warmups", type=_INDEX, help="untimed calls (default: 2)")
    physics.add_argument("--calls", type=_COUNT, help="timed calls (default: 3)")
    physics.add_argument("--nconmax", type=_COUNT, help="default: 256")
    physics.add_argument("--njmax", type=_COUNT, help="default: 256")
    physics.add_argument(
        "--engines",
        nargs="+",
        help="default: mujoco mjwarp-eager mjwarp-graph mjbatch motrixsim newton genesis",
    )
    physics.add_argument(
        "--python",
        dest="interpreters",
        type=_interpreter,
        action="append",
        metavar="ENGINE=PATH",
        help="run that engine in another interpreter; may be repeated",
    )
    physics.add_argument("--timeout", dest="timeout_s", type=_COUNT, help="seconds for each engine")

    env = _benchmark(benchmarks, "env", "time whole episodes, beside the bare engine")
    _scene_flags(env)
    env.add_argument("--baselines", nargs="+", help="the bare engine's models (default: --model)")
    env.add_argument("--backend", help="auto (the default), mujoco or warp")
    env.add_argument("--worlds", type=_COUNT, nargs="+", help="default: 2048")
    env.add_argument("--policies", nargs="+", help="default: expert random")
    env.add_argument(
        "--resolutions", type=_INDEX, nargs="+", help="0 is no cameras (default: 0 64)"
    )
    env.add_argument("--renderer", help="btrace (the default) or brast")
    env.add_argument("--randomization", help=f"{_RANDOMIZATION}; timed beside none")
    env.add_argument("--action-mode", help="joint_delta (the default), joint_position or ee_delta")
    env.add_argument("--deterministic", action="store_true", help="as the keyword")
    env.add_argument("--steps", type=_COUNT, help="in a rollout (default: 400)")
    env.add_argument("--repeats", type=_COUNT, help="rollouts (default: 3)")

    render = _benchmark(benchmarks, "render", "time our renderers, beside MJWarp's")
    _task_flag(render)
    render.add_argument("--model", help="cad (the default), builtin, menagerie, or an MJCF's path")
    render.add_argument("--worlds", type=_COUNT, help="default: 2048")
    render.add_argument("--resolutions", type=_COUNT, nargs="+", help="default: 64 128 256")
    render.add_argument("--parts", nargs="+", help="default: cameras shadows views stages scenes")
    render.add_argument("--frames", type=_COUNT, help="in a call (default: 5)")
    render.add_argument("--calls", type=_COUNT, help="timed calls (default: 3)")

    serve = _benchmark(benchmarks, "serve", "time the render server, with client processes")
    _task_flag(serve)
    serve.add_argument("--model", help=_MODEL)
    serve.add_argument("--randomization", help=f"{_RANDOMIZATION} (default: visual)")
    serve.add_argument("--renderer", help="btrace (the default) or brast")
    serve.add_argument("--resolution", type=_COUNT, help="default: 200")
    serve.add_argument("--batches", type=_COUNT, nargs="+", help="entries in a call (default: 64)")
    serve.add_argument("--clients", type=_COUNT, help="default: 4")
    serve.add_argument("--frames", type=_COUNT, help="in a repeat (default: 16384)")
    serve.add_argument("--repeats", type=_COUNT, help="default: 3")

    dynamics = _benchmark(
        benchmarks, "dynamics", "time the five algorithms, beside other libraries"
    )
    dynamics.add_argument(
        "--fixed",
        nargs="+",
        metavar="FILE",
        help="robots' URDFs or MJCFs (default: our SO-101, which only we can read)",
    )
    dynamics.add_argument("--floating", nargs="+", metavar="FILE", help="robots whose base floats")
    dynamics.add_argument("--batch", type=_COUNT, help="default: 4096")
    dynamics.add_argument("--device", help="cpu or cuda:N (default: the best there is)")
    dynamics.add_argument(
        "--algorithms", nargs="+", help="default: forward_kinematics jacobian rnea crba aba"
    )
    dynamics.add_argument(
        "--libraries",
        nargs="+",
        help="default: all but torch-compiled; see docs/benchmarks.md",
    )
    dynamics.add_argument("--passes", nargs="+", help="default: forward backward")
    dynamics.add_argument("--milliseconds", type=_COUNT, help="to spend on a repeat (default: 100)")
    dynamics.add_argument("--repeats", type=_COUNT, help="default: 3")

    show = _benchmark(benchmarks, "show", "print or plot saved results")
    show.add_argument("file", type=Path, help="what --out wrote")


def _add_serve(commands: Any) -> None:
    serve = _command(commands, "serve", "render batches of states for other programs, over gRPC")
    _scene_flags(serve)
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
    add("--randomization", help=f"{_RANDOMIZATION} (default: none)")
    add("--device", help="cpu or cuda:N (default: the best there is)")
    add("--renderer", default="btrace", help="btrace (the default) or brast")
    add("--shadows", action="store_true", help="trace shadows")
    add("--antialias", type=_whole(1, 4), default=1, help="samples along a pixel's side, up to 4")
    add("--opaque", action="store_true", help="draw translucent geoms as if they were solid")
    add("--host", default="127.0.0.1", help="any but loopback needs TLS and a token")
    add("--port", type=_PORT, default=50051, help="default: 50051; 0 takes any that is free")
    add("--tls-cert", type=Path, help="the certificate chain, in PEM")
    add("--tls-key", type=Path, help="its key, in PEM")
    add("--token-file", type=Path, help="holds the token (default: $SO101_ENVS_TOKEN)")
    add("--max-entries", type=_whole(1, 65536), default=1024, help="in a batch (default: 1024)")
    add("--max-side", type=_whole(1, 4096), default=2048, help="of an image (default: 2048)")
    add("--max-response-mib", type=_whole(1, 2000), default=256, help="default: 256")
    add("--max-queued", type=_whole(1, 1024), default=32, help="calls at once (default: 32)")
    add("--print-proto", action="store_true", help="print the service's .proto, and exit")


def _add_calibrate(commands: Any) -> None:
    calibrate = _command(
        commands, "calibrate", "fit a camera's pose and field of view to a real one"
    )
    _scene_flags(calibrate, task=ENV_ID, robot="so101", model="builtin")
    add = calibrate.add_argument
    add("csv", type=Path, help="a column for each joint, then point, x and y")
    image = calibrate.add_mutually_exclusive_group(required=True)
    image.add_argument("--photo", type=Path, help="a picture from that camera, for the overlay")
    image.add_argument("--size", type=_size, metavar="WIDTHxHEIGHT", help="if there is no photo")
    add(
        "--photo-line",
        type=_COUNT,
        help="the CSV's line with the photo's pose (default: the first)",
    )
    add(
        "--units",
        default="radians",
        help="of the joints: radians (the default), degrees or lerobot",
    )
    add("--name", default="front", help="the camera's (default: front)")
    add("--body", help="that carries it (default: that of our camera of this name, or world)")
    add("--fovy", type=_between(1, 179), help="the vertical field of view in degrees, if known")
    add("--max-error", type=_between(0, math.inf), default=5.0, help="rms, in pixels (default: 5)")
    add("--out", type=Path, help="the camera's file (default: NAME.toml)")
    add("--overlay", type=Path, help="default: beside --out, ending in -overlay.png")
    add("--force", action="store_true", help="replace --out if it exists")


def _keyword_flags(parser: argparse.ArgumentParser, resolution: int, action_mode: str) -> Any:
    """The group of those that `view` and `collect` share."""
    keywords = parser.add_argument_group("the environment's keywords")
    add = keywords.add_argument
    add("--backend", default="auto", help="auto (the default), mujoco or warp")
    add("--device", help="cpu or cuda:N (default: the best there is)")
    add("--randomization", help=f"{_RANDOMIZATION} (default: none)")
    add(
        "--cameras",
        nargs="*",
        default=["front", "wrist"],
        help="names or files (default: front wrist)",
    )
    add(
        "--resolution",
        type=_side_or_size,
        default=resolution,
        help=f"a side, or WIDTHxHEIGHT (default: {resolution})",
    )
    add("--include-state", action="store_true", help="observe the full state beside the images")
    add(
        "--action-mode",
        default=action_mode,
        help=f"joint_delta, joint_position or ee_delta (default: {action_mode})",
    )
    add("--action-repeat", type=_COUNT, default=1, help="default: 1")
    add("--max-episode-steps", type=_COUNT, help="default: the task's")
    add("--nconmax", type=_COUNT, help="contacts for each world")
    add("--njmax", type=_COUNT, help="constraint rows for each world")
    return keywords


def _add_view(commands: Any) -> None:
    view = _command(commands, "view", "watch and debug a batch of worlds, in the browser")
    _scene_flags(view, model="builtin")
    add = view.add_argument
    add("--worlds", type=_COUNT, help="default: 2048, or 16 with no GPU")
    add("--world", type=_INDEX, default=0, help="the one to show first")
    add("--seed", type=_INDEX, default=0, help="default: 0")
    add("--state", type=Path, help="open a saved State, paused, in place of a reset")
    add("--policy", metavar="FILE.py:NAME", help=_POLICY)
    add("--photo", type=Path, help="a picture from a real camera, to match")
    add("--native", action="store_true", help="MuJoCo's own window, in place of the browser")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1. The page has no password")
    add("--port", type=_PORT, help="default: the first that is free from 8080")
    add = _keyword_flags(view, resolution=64, action_mode="joint_delta").add_argument
    add("--modalities", nargs="+", default=list(MODALITIES), help="default: all four")
    add("--output", default="numpy", help="what --policy is given: numpy (the default) or torch")


def _add_collect(commands: Any) -> None:
    collect = _command(commands, "collect", "record episodes as a LeRobot dataset")
    _task_flag(collect, default=ENV_ID)
    add = collect.add_argument
    add("out", type=Path, help="a new or empty folder, or an unfinished dataset's to resume it")
    add("--episodes", type=_whole(1, 2**24), default=100, help="default: 100")
    add("--seed", type=_whole(0, 2**30), default=0, help="default: 0")
    add("--policy", metavar="FILE.py:NAME", help=f"{_POLICY} (default: the expert)")
    add("--successes-only", action="store_true", help="replace each episode that does not succeed")
    add(
        "--on-failure",
        choices=("raise", "skip"),
        default="raise",
        help="when the physics overflows or diverges: stop (the default), or replace the episode",
    )
    add("--worlds", type=_COUNT, help="episodes in a shard (default: 256, or 8 with no GPU)")
    add(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="share the shards over a Ray cluster (default: one of its own, on this machine)",
    )
    add = _keyword_flags(collect, resolution=128, action_mode="joint_position").add_argument
    add("--model", default="builtin", help=_MODEL)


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
    run.add_argument("--worlds", type=_COUNT, help="in stage 3 (default: 2048, or 8 with no GPU)")
    run.add_argument("--out", type=Path, help="folder for the pictures (default: a temporary one)")

    parity = _check_command(commands, "parity", "compare one MJWarp world with CPU MuJoCo")
    parity.add_argument(
        "--seeds", type=_COUNT, default=3, help="how many, from --seed (default: 3)"
    )
    parity.add_argument("--plot", type=Path, help="draw the differences into this PNG")

    capacity = _check_command(commands, "capacity", "measure what nconmax and njmax need to be")
    capacity.add_argument("--backend", default="auto", help="auto (the default), mujoco or warp")
    capacity.add_argument("--worlds", type=_COUNT, help="default: 2048, or 64 with no GPU")
    capacity.add_argument("--steps", type=_COUNT, default=400, help="in a rollout (default: 400)")
    capacity.add_argument("--rollouts", nargs="+", help="default: expert random crowded")

    _add_benchmarks(commands)
    _add_view(commands)
    _add_serve(commands)
    _add_calibrate(commands)
    _add_collect(commands)
    return parser
