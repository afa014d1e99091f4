"""Actions in and results out, as NumPy arrays or as torch tensors that stay on the device."""

import contextlib
import sys
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import warp as wp

from so101_envs._support.messages import name_worlds

_LARGE_BYTES, _MOST_LENT = 2**20, 4


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> np.ndarray:
    if is_tensor(value):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value  # NumPy has no bfloat16
    return np.asarray(value)


def check_finite(actions: np.ndarray) -> None:
    bad = np.flatnonzero(~np.isfinite(actions).all(axis=1))
    if bad.size:
        raise ValueError(
            f"the action is NaN or infinite for {name_worlds(bad.tolist())}; no world was stepped"
        )


def _check_shape(shape: tuple[int, ...], buffer: wp.array) -> None:
    if shape != buffer.shape:
        raise ValueError(f"actions must have shape {buffer.shape}, not {shape}")


class _Lender:
    """Copies one large buffer into pinned memory, which it uses again once nothing refers to it.

    A copy into fresh memory spends most of its time on page faults.
    """

    def __init__(self, buffer: wp.array) -> None:
        self._buffer = buffer
        self._free: list[wp.array] = []
        self._made = 0

    def copy(self) -> np.ndarray | None:
        """Give None if the caller is keeping its results, since pinned memory is scarce."""
        buffer = self._buffer
        if not self._free and self._made < _MOST_LENT:
            self._made += 1
            self._free.append(wp.empty_like(buffer, "cpu", pinned=buffer.device.is_cuda))
        if not self._free:
            return None
        memory = self._free.pop()
        wp.copy(memory, buffer)
        wp.synchronize_device(buffer.device)
        loan = memory.reshape(memory.shape)  # the result and all its views keep this alive
        weakref.finalize(loan, self._free.append, memory)
        return loan.numpy()


class NumpyTransfer:
    """Every result is a new array on the host."""

    def __init__(self, device: wp.Device) -> None:
        self._device = device
        self._views: dict[int, tuple[wp.array, Any]] = {}
        self._lenders: dict[int, _Lender] = {}

    def _share(self, buffer: wp.array) -> Any:
        return buffer.numpy()

    def _view(self, buffer: wp.array) -> Any:
        """The buffer's own memory in our form. It is kept, since making one takes microseconds."""
        if id(buffer) not in self._views:
            self._views[id(buffer)] = (buffer, self._share(buffer))
        return self._views[id(buffer)][1]

    def stream(self) -> contextlib.AbstractContextManager[None]:
        """The context in which all of the environment's device work is queued."""
        return contextlib.nullcontext()

    def put(self, actions: Any, buffer: wp.array) -> None:
        try:
            values = to_numpy(actions).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise ValueError(f"actions must be an array of real numbers: {error}") from error
        _check_shape(values.shape, buffer)
        check_finite(values)
        buffer.assign(values.clip(-1.0, 1.0).astype(np.float32))

    def take(self, buffer: wp.array) -> Any:
        """A copy of `buffer` that no later step will touch."""
        if buffer.capacity >= _LARGE_BYTES:
            if id(buffer) not in self._lenders:
                self._lenders[id(buffer)] = _Lender(buffer)
            if (lent := self._lenders[id(buffer)].copy()) is not None:
                return lent
        return buffer.numpy() if self._device.is_cuda else self._view(buffer).copy()

    def flags(self, values: np.ndarray) -> Any:
        return values.copy()

    def all_true(self, rows: int, count: int) -> Iterator[Any]:
        """Give that many masks, which cost one launch together."""
        return iter(np.ones((rows, count), dtype=bool))

    def read_word(self, buffer: wp.array) -> int:
        """Wait for the queued work, and return the buffer's one element."""
        return int(self.take(buffer)[0])


class TorchTransfer(NumpyTransfer):
    """Every result is a new tensor on the device, made on torch's current stream."""

    def __init__(self, device: wp.Device) -> None:
        import torch

        super().__init__(device)
        if device.is_cuda and not torch.cuda.is_available():
            raise ValueError(
                f"output='torch' on {device} needs a CUDA build of torch, and this is "
                f"{torch.__version__}; install one, or pass output='numpy'"
            )
        self._torch = torch
        self._torch_device = torch.device(wp.device_to_torch(device))
        self._streams: dict[int, wp.Stream] = {}
        self._last_stream = device.stream if device.is_cuda else None

    @contextlib.contextmanager
    def stream(self) -> Iterator[None]:
        if not self._device.is_cuda:
            yield
            return
        current = self._torch.cuda.current_stream(self._torch_device)
        if current.cuda_stream not in self._streams:
            self._streams[current.cuda_stream] = wp.stream_from_torch(current)
        stream = self._streams[current.cuda_stream]
        with wp.ScopedStream(stream, sync_enter=False):  # it also makes CUDA's context current
            if stream is not self._last_stream:  # our buffers may still be in use on the last one
                stream.wait_stream(self._last_stream)
                self._last_stream = stream
            yield

    def _share(self, buffer: wp.array) -> Any:
        # A tensor made in inference mode could not be written to outside it.
        with self._torch.inference_mode(False):
            return wp.to_torch(buffer)

    def put(self, actions: Any, buffer: wp.array) -> None:
        if not is_tensor(actions) or actions.is_complex():
            return super().put(actions, buffer)
        _check_shape(tuple(actions.shape), buffer)
        if actions.dtype == self._torch.float64:  # what is finite must stay so in float32
            actions = actions.where(~actions.isfinite(), actions.clamp(-1.0, 1.0))
        self._view(buffer).copy_(actions.detach())  # the step itself looks for NaN

    def take(self, buffer: wp.array) -> Any:
        return self._view(buffer).clone()

    def flags(self, values: np.ndarray) -> Any:
        return self._torch.tensor(values, device=self._torch_device)

    def all_true(self, rows: int, count: int) -> Iterator[Any]:
        torch = self._torch
        return iter(torch.ones((rows, count), dtype=torch.bool, device=self._torch_device))

    def read_word(self, buffer: wp.array) -> int:
        return int(self._view(buffer).item())
