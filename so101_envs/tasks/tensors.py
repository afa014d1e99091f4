"""Warp's numbers, vectors and structs as torch tensors, with a row for each world."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import warp as wp


def _layout(kind: Any) -> np.dtype:
    if hasattr(kind, "vars"):
        return np.dtype(kind.numpy_dtype())
    if hasattr(kind, "_wp_scalar_type_"):
        return np.dtype(("f4", kind._shape_))
    return np.dtype(
        wp.dtype_to_numpy({int: wp.int32, float: wp.float32, bool: wp.bool}.get(kind, kind))
    )


def _views(rows: Any, layout: np.dtype, start: int = 0) -> Any:
    """See (N, bytes) as values of that layout."""
    import torch

    if layout.fields:
        fields = layout.fields.items()
        return SimpleNamespace(**{name: _views(rows, x[0], start + x[1]) for name, x in fields})
    values = rows[:, start : start + layout.itemsize].view(getattr(torch, layout.base.name))
    return values.unflatten(1, layout.shape) if layout.shape else values[:, 0]


def empty(kind: Any, count: int, device: Any) -> tuple[wp.array, Any]:
    """Make an array of that type, and tensors that share its memory."""
    import torch

    layout = _layout(kind)
    rows = torch.empty((count, layout.itemsize), dtype=torch.uint8, device=device)
    array = wp.array(
        ptr=rows.data_ptr(),
        dtype=kind,
        shape=count,
        device=wp.device_from_torch(rows.device),
        deleter=lambda *_: rows,  # which keeps them alive
    )
    return array, _views(rows, layout)


def to_warp(what: str, value: Any, kind: Any, count: int, device: Any) -> wp.array:
    """Copy one value, or one for each world, into a new array. Raises ValueError for any other."""
    array, target = empty(kind, count, device)
    _copy(what, value, target)
    return array


def _copy(what: str, value: Any, target: Any) -> None:
    import torch

    if isinstance(target, SimpleNamespace):
        for name, field in vars(target).items():
            if not hasattr(value, name):
                raise ValueError(f"{what} with the field {name!r}, not a {type(value).__name__}")
            _copy(f"{what} with a {name}", getattr(value, name), field)
        return
    given = torch.as_tensor(np.array(value) if hasattr(value, "_wp_scalar_type_") else value)
    if given.shape not in (target.shape, target.shape[1:]):
        raise ValueError(
            f"{what} of shape {tuple(target.shape)} or {tuple(target.shape[1:])}, "
            f"not {tuple(given.shape)}"
        )
    if given.ndim:
        target.copy_(given)
    else:
        target.fill_(given)  # a number needs no transfer, so nothing waits for the device
