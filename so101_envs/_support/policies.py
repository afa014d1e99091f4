"""A user's policy, named on the command line."""

import importlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from so101_envs._support.messages import one_of

Policy = Callable[[Any], Any]


def load_policy(reference: str) -> Policy:
    """From FILE.py:NAME or MODULE:NAME."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise ValueError(f"--policy must be FILE.py:NAME or MODULE:NAME, not {reference!r}")
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).parent if is_file else Path.cwd()))
    found = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
    one_of(f"function in {source}:", name, [n for n in found if callable(found[n]) and n[0] != "_"])
    return found[name]
