"""Launching a kernel on torch's tensors and stream, in a few microseconds."""

import ctypes
import functools
import importlib
import importlib.util
import struct
import sys
import threading
from collections.abc import Sequence
from typing import Any

import torch
import warp as wp
from torch import Tensor

INPUTS = ("q", "mass", "com", "inertia", "armature", "gravity", "qd", "given", "external")
SHARED_DIMENSIONS = (0, 1, 2, 3, 1, 1, 0, 0, 0)  # an input with this many has no batch axis

_KERNELS = f"{__package__}.kernels"
_MODULES = {
    "forward_kinematics": "frames",
    "jacobian": "frames",
    "rnea": "newton_euler",
    "crba": "composite",
    "aba": "articulated",
}
_HEAD = struct.Struct("QiiQQQQ")  # `kernels.call.Call` is this, and then its inputs and gradients
_ROWS = struct.Struct("QQ")
_NO_ROWS = bytes(2 * len(INPUTS) * _ROWS.size)
_BLOCK = 32  # a batch of 4096 then spreads over every multiprocessor
_building = threading.Lock()


def _module(name: str, dtype: torch.dtype) -> Any:
    package = _KERNELS + ("64" if dtype == torch.float64 else "")
    if package not in sys.modules:
        found: Any = importlib.util.find_spec(_KERNELS)
        spec: Any = importlib.util.spec_from_file_location(package, found.origin)
        sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
    return importlib.import_module(f"{package}.{name}")


class _Launcher:
    """One kernel on one device."""

    def __init__(self, name: str, dtype: torch.dtype, device: torch.device) -> None:
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"backend='warp' runs on the CPU and on CUDA, not on {device}")
        with _building:
            module = _module(_MODULES[name.removesuffix("_backward")], dtype)
            self._device = wp.get_device(str(device))
            self._launch = wp.Launch(getattr(module, name), self._device, block_dim=_BLOCK)
        self._call = module.Call().__ctype__()
        self._bytes = memoryview(self._call).cast("B")
        self._launch.set_param_at_index_from_ctype(0, self._call)
        link = getattr(module, "SCRATCH", {}).get(name)
        self._link_bytes = ctypes.sizeof(link.ctype) if link else 0
        self._batch, self._lock = 0, threading.Lock()
        self._gpu = device.index if device.type == "cuda" else None
        self._streams: dict[int, wp.Stream] = {}

    def _stream(self) -> wp.Stream | None:
        if self._gpu is None:
            return None
        handle = torch._C._cuda_getCurrentRawStream(self._gpu)
        if handle not in self._streams:
            self._streams[handle] = wp.Stream(self._device, cuda_stream=handle)
        return self._streams[handle]

    def __call__(self, table: Tensor, node: int, nv: int, result: Tensor, rows: bytes) -> None:
        batch, size = result.shape[0], node * self._link_bytes
        scratch = table.new_empty(batch * size) if size else table
        stream, stride = self._stream(), result.nbytes // batch
        head = _HEAD.pack(
            table.data_ptr(), node, nv, result.data_ptr(), stride, scratch.data_ptr(), size
        )
        with self._lock:
            self._bytes[:] = head + rows + _NO_ROWS[len(rows) :]
            if batch != self._batch:
                self._launch.set_dim(batch)
                self._batch = batch
            self._launch.launch(stream)


_launcher = functools.cache(_Launcher)


def launch(
    name: str,
    table: Tensor,
    node: int,
    nv: int,
    result: Tensor,
    inputs: Sequence[Tensor | None],
    gradients: Sequence[Tensor | None] = (),
) -> None:
    """`inputs` and `gradients` are in the order of INPUTS. `result` must be contiguous."""
    batch, rows, alive = result.shape[0], b"", []
    if batch == 0:
        return
    for place, tensor in enumerate(inputs):
        if tensor is None:
            rows += _ROWS.pack(0, 0)
        else:
            alive.append(tensor := tensor.contiguous())
            stride = 0 if tensor.ndim == SHARED_DIMENSIONS[place] else tensor.nbytes // batch
            rows += _ROWS.pack(tensor.data_ptr(), stride)
    if gradients:
        rows = rows.ljust(len(INPUTS) * _ROWS.size, b"\0")
        for tensor in gradients:
            rows += _ROWS.pack(
                *(0, 0) if tensor is None else (tensor.data_ptr(), tensor.nbytes // batch)
            )
    _launcher(name, result.dtype, result.device)(table, node, nv, result, rows)
