"""The `so101-envs` command. Exit status: 0 passed, 1 a check or the disk failed, 2 wrong use."""

import contextlib
import errno
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

from so101_envs import __version__
from so101_envs.cli.arguments import parse
from so101_envs.errors import StepError

_DISK_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def _end_with_children(number: int, frame: object) -> None:
    import psutil

    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.terminate()
    sys.exit(128 + number)  # an exception, so that half-written files are removed


@contextlib.contextmanager
def _handling_sigterm() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, _end_with_children)
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if list(argv) == ["--version"]:
        print(__version__)
        return 0
    try:
        arguments = parse(argv)
    except BrokenPipeError:  # as in `--help | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 0
    # With --json, stdout holds the one object, and all that is said on the way goes to stderr.
    output = sys.stderr if arguments.json else sys.stdout
    with contextlib.redirect_stdout(output), _handling_sigterm():
        try:
            from so101_envs.cli import commands  # only now, so that --help is instant

            report = commands.dispatch(arguments)
            status = 0 if report.get("passed", True) else 1
        except (StepError, ValueError, OSError, ModuleNotFoundError) as error:
            message, is_disk = str(error), getattr(error, "errno", None) in _DISK_FAILURES
            if is_disk and not getattr(error, "filename", None) and getattr(arguments, "out", None):
                message += f", while writing {vars(arguments)['out']}"
            print(f"so101-envs: {message}", file=sys.stderr)
            report = {"passed": False, "error": message}
            status = 1 if is_disk or isinstance(error, StepError) else 2
        except KeyboardInterrupt:
            print("so101-envs: interrupted", file=sys.stderr)
            return 130
    if arguments.json:
        print(json.dumps(report, indent=1, default=str))
    return status
