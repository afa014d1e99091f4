"""What Warp has one of for the whole process: its capture, its current device, and its log."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import warp as wp

P = ParamSpec("P")
T = TypeVar("T")

# While one thread records a graph, Warp takes any other thread's launches into it, or fails them.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a child could inherit it from a thread that it lacks
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
_POLL_S = 0.1


def locked(function: Callable[P, T]) -> Callable[P, T]:
    """Make threads take turns at a function that uses Warp."""

    @functools.wraps(function)
    def in_turn(*arguments: P.args, **keywords: P.kwargs) -> T:
        with LOCK:
            return function(*arguments, **keywords)

    return in_turn


@contextlib.contextmanager
def quiet_log() -> Iterator[bool]:
    """Leave out Warp's banner and its line for each module, unless the user has set its level.

    It gives whether it did so.
    """
    if wp.config.log_level != wp.LOG_INFO:
        yield False
        return
    wp.config.log_level = wp.LOG_WARNING
    try:
        yield True
    finally:
        wp.config.log_level = wp.LOG_INFO


@contextlib.contextmanager
def announcing_compiles() -> Iterator[None]:
    """Say so on stderr when Warp starts to compile, which it shows by writing into its cache."""
    cache, done = wp.config.kernel_cache_dir, threading.Event()
    os.makedirs(cache, exist_ok=True)
    written_at = os.stat(cache).st_mtime_ns

    def watch() -> None:
        while not done.wait(_POLL_S):
            if os.stat(cache).st_mtime_ns != written_at:
                said = f"compiling kernels, which can take a few minutes; they are kept in {cache}"
                print(f"so101_envs: {said}", file=sys.stderr, flush=True)
                return

    with quiet_log() as quietened:
        if quietened:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
