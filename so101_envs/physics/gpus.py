"""Which GPUs Warp can use, and why it cannot use the machine's others."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import warp as wp

from so101_envs._support import runtime

LEAST_ARCH = 75
NEEDS = "Warp needs NVIDIA's driver R580 or later, and compute capability 7.5 or later"
_PCI = Path("/sys/bus/pci/devices")
_NVIDIA_DISPLAY = ("0x10de", "0x03")  # a PCI vendor, and the start of a class


def _has_nvidia_card() -> bool:
    return any(
        ((card / "vendor").read_text().strip(), (card / "class").read_text()[:4]) == _NVIDIA_DISPLAY
        for card in _PCI.glob("*")
    )


def _describe_gpu() -> str | None:
    """Say what NVIDIA GPU the machine has, without Warp. One that the user hides is not counted."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if not shutil.which("nvidia-smi"):
        return "no driver for it is installed, or passed in" if _has_nvidia_card() else None
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"nvidia-smi failed: {error}"
    line = (answer.stdout + answer.stderr).strip().partition("\n")[0]
    if answer.returncode == 0 and line.count(", ") == 2:
        return "{}, with driver {} and compute capability {}".format(*line.split(", "))
    return f"nvidia-smi says: {line}" if _has_nvidia_card() else None


@contextlib.contextmanager
def _native_stderr_dropped() -> Iterator[None]:
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@functools.cache
@runtime.locked
def count() -> int:
    """Start Warp, and count its CUDA devices. With no GPU, its complaint about that is dropped."""
    if not (shutil.which("nvidia-smi") or _has_nvidia_card()):
        with runtime.quiet_log(), _native_stderr_dropped():
            wp.init()
    return wp.get_cuda_device_count()


@functools.cache
def why_unusable(ordinal: int = 0) -> str | None:
    """Give a sentence if the machine has an NVIDIA GPU, and Warp cannot use that one or any."""
    if ordinal < count():
        device = wp.get_cuda_device(ordinal)
        old = f"{device.name}, with compute capability {device.arch / 10:.1f}"
        found = old if device.arch < LEAST_ARCH else None
    else:
        found = None if count() else _describe_gpu()
    return found and f"this machine has an NVIDIA GPU that cannot be used ({found}). {NEEDS}"


@functools.cache
def can_use_first() -> bool:
    """Tell whether "auto" can take a GPU. If it has to pass one over, say so, once."""
    if reason := why_unusable():
        said = f"{reason}. RUNNING ON THE CPU, which is far slower; device='cpu' hides this."
        print(f"so101_envs: {said}", file=sys.stderr, flush=True)
    return count() > 0 and not reason
