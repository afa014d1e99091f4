"""The kinds of value, and the flags, that several commands share."""

import argparse
import math
from collections.abc import Callable
from typing import Any


def whole(low: int, high: float = math.inf) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be a whole number {bounds}: {text!r}")
        return int(text)

    return number


def between(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low < float(text) < high:
            raise argparse.ArgumentTypeError(f"must lie between {low:g} and {high:g}: {text!r}")
        return float(text)

    return number


def size(text: str) -> tuple[int, int]:
    width, by, height = text.lower().partition("x")
    if not by:
        raise argparse.ArgumentTypeError(f"must be WIDTHxHEIGHT, as in 640x480: {text!r}")
    return COUNT(height), COUNT(width)


def side_or_size(text: str) -> int | tuple[int, int]:
    return size(text) if "x" in text.lower() else COUNT(text)


COUNT, INDEX, PORT = whole(1), whole(0), whole(0, 65535)
MODEL_HELP = "builtin (the default), cad, menagerie, or an MJCF's path"
RANDOMIZATION_HELP = "visual, physics, sim2real or a TOML file"
SERVO_HELP = "sts3215, sts3215_12v, ideal, or a file from identify"
CALIBRATION_HELP = "LeRobot's calibration JSON for your follower; or typical, or model"


class _Store(argparse.Action):
    """Stores a value as argparse does, and adds its name to `given`, to tell it from a default."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, values)
        namespace.given = {*getattr(namespace, "given", ()), self.dest}


def add_command(commands: Any, name: str, summary: str, **options: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False, **options
    )
    parser.register("action", None, _Store)
    parser.add_argument("--json", action="store_true", default=False, help="print one JSON object")
    return parser


def add_task_flag(parser: Any, **default: str) -> None:
    words = "an ID such as Lift-v1, or FILE.py:NAME (default: PickAndStack-v0)"
    parser.add_argument("--task", help=words, **default)


def add_scene_flags(parser: argparse.ArgumentParser, **defaults: str) -> None:
    add_task_flag(parser)
    parser.add_argument("--robot", help="so101 (the default) or rebot")
    parser.add_argument("--model", help=MODEL_HELP)
    parser.set_defaults(**defaults)


def add_servo_flags(parser: Any) -> None:
    parser.add_argument("--servo", help=f"{SERVO_HELP} (default: sts3215, and ideal for -v0)")
    parser.add_argument("--control-hz", type=float, default=50, help="from 10 to 100 (default: 50)")
