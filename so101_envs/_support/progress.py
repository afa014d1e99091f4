"""Signs of life on stderr, for long waits."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
COMPILING = "setting up (the first time, compiling kernels takes a few minutes)"
_LOG_INTERVAL_S = 15.0  # when stderr is a file or a pipe


def _interval_s() -> float:
    return 0.2 if sys.stderr.isatty() else _LOG_INTERVAL_S


def counted(items: Iterable[T], what: str) -> Iterator[T]:
    """`items`, with a progress bar once they have taken more than a moment."""
    interval = _interval_s()
    yield from tqdm(items, desc=f"  {what}", leave=False, mininterval=interval, delay=interval)


def bar(what: str, total: int | None = None, done: int = 0, hidden: bool = False) -> tqdm:
    """A progress bar that its user updates."""
    options = {"unit": "", "mininterval": _interval_s(), "disable": hidden}
    return tqdm(desc=f"  {what}", total=total, initial=done, **options)


@contextlib.contextmanager
def waiting(what: str) -> Iterator[None]:
    """Say what is going on, and for how long, while the body runs."""
    terminal, done, start = sys.stderr.isatty(), threading.Event(), time.monotonic()

    def tick() -> None:
        wait_s = 1.0
        while not done.wait(wait_s):
            line = f"  {what}: {time.monotonic() - start:.0f} s"
            print(line, end="\r" if terminal else "\n", file=sys.stderr, flush=True)
            wait_s = 1.0 if terminal else _LOG_INTERVAL_S

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
