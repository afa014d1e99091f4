"""A user's code, named on the command line as FILE.py:NAME or MODULE:NAME."""

import hashlib
import importlib
import importlib.util
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from so101_envs._support.messages import one_of

Policy = Callable[[Any], Any]


def split_file_reference(what: str, reference: str) -> tuple[str, str] | None:
    """Give the file and the name of FILE.py:NAME, or None for what names no file."""
    if reference.endswith(".py"):
        raise ValueError(f"say which {what} in the file it is, as in {reference}:NAME")
    source, _, name = reference.rpartition(":")
    return (source, name) if source.endswith(".py") else None


def is_policy_file(reference: str) -> bool:
    return reference.lower().endswith(".onnx")


def with_absolute_file(reference: str) -> str:
    """Make a reference good in a process with another working directory."""
    if is_policy_file(reference):
        return str(Path(reference).expanduser().resolve())
    source, _, name = reference.rpartition(":")
    return f"{Path(source).resolve()}:{name}" if source.endswith(".py") else reference


def load_module(file: str) -> ModuleType:
    """Import a file, once for as long as its text stays the same."""
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(path.parent))
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def load_policy(reference: str) -> Policy:
    """From FILE.py:NAME or MODULE:NAME."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise ValueError(
            f"--policy must be FILE.py:NAME or MODULE:NAME, or an .onnx file, not {reference!r}"
        )
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).parent if is_file else Path.cwd()))
    found = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
    one_of(f"function in {source}:", name, [n for n in found if callable(found[n]) and n[0] != "_"])
    return found[name]
