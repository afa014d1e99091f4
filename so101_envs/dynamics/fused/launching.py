"""Launching a kernel on torch's tensors and stream, with as little host work as can be."""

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
# `kernels.call.Call`, with so many of its addresses and strides given, and zeros for the rest.
_WORDS = 2 * (2 + 2 * len(INPUTS))
_LAYOUTS = [struct.Struct(f"Qii{given}Q{8 * (_WORDS - given)}x") for given in range(_WORDS + 1)]
_NO_ROWS = (0, 0)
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
        assert ctypes.sizeof(self._call) == _LAYOUTS[0].size
        self._launch.set_param_at_index_from_ctype(0, self._call)
        link = getattr(module, "SCRATCH", {}).get(name)
        self._link_bytes = ctypes.sizeof(link.ctype) if link else 0
        self._batch, self._lock = 0, threading.Lock()
        self._gpu = device.index if device.type == "cuda" else None
        self._streams: dict[int, wp.Stream] = {}

    def __call__(
        self,
        table: Tensor,
        node: int,
        nv: int,
        result: Tensor,
        inputs: Sequence[Tensor | None],
        gradients: Sequence[Tensor | None] = (),
    ) -> None:
        """`inputs` and `gradients` are in the order of INPUTS. `result` must be contiguous."""
        if not (batch := result.shape[0]):
            return
        size, alive, stream = node * self._link_bytes, [], None
        scratch = table.new_empty(batch * size) if size else table
        words = [result.data_ptr(), result.nbytes // batch, scratch.data_ptr(), size]
        for tensor in inputs:
            if tensor is None:
                words += _NO_ROWS
            else:
                shared = tensor.ndim == SHARED_DIMENSIONS[len(words) // 2 - 2]
                alive.append(tensor := tensor.contiguous())
                words += (tensor.data_ptr(), 0 if shared else tensor.nbytes // batch)
        if gradients:
            words += _NO_ROWS * (len(INPUTS) - len(inputs))
            for tensor in gradients:
                words += _NO_ROWS if tensor is None else (tensor.data_ptr(), tensor.nbytes // batch)
        if self._gpu is not None:
            # torch.cuda.current_stream builds an object, and these calls are bound by the host.
            handle = torch._C._cuda_getCurrentRawStream(self._gpu)  # noqa: SLF001
            if (stream := self._streams.get(handle)) is None:
                stream = self._streams[handle] = wp.Stream(self._device, cuda_stream=handle)
        with self._lock:
            _LAYOUTS[len(words)].pack_into(self._call, 0, table.data_ptr(), node, nv, *words)
            if batch != self._batch:
                self._launch.set_dim(batch)
                self._batch = batch
            self._launch.launch(stream)


launcher = functools.cache(_Launcher)
