"""The `so101-envs` command. Exit status: 0 passed, 1 a check failed, 2 wrong use."""

import contextlib
import json
import sys
from collections.abc import Sequence

from so101_envs.cli.arguments import make_parser
from so101_envs.errors import StepError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    # With --json, stdout holds the one object, and all that is said on the way goes to stderr.
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        try:
            from so101_envs.cli import commands  # only now, so that --help is instant

            report = commands.dispatch(arguments)
            status = 0 if report.get("passed", True) else 1
        except (StepError, ValueError, OSError, ModuleNotFoundError) as error:
            print(f"so101-envs: {error}", file=sys.stderr)
            report = {"passed": False, "error": str(error)}
            status = 1 if isinstance(error, StepError) else 2
        except KeyboardInterrupt:
            print("so101-envs: interrupted", file=sys.stderr)
            return 130
    if arguments.json:
        print(json.dumps(report, indent=1))
    return status
