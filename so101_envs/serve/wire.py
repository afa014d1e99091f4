"""A RenderBatchResponse to and from bytes, with its pixels handled by hand.

The protobuf library would copy them several times, on the way out and on the way in. That sets the
server's speed, which docs/benchmarks.md gives for both.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from so101_envs.serve.protocol import messages

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_TENSORS = messages.RenderBatchResponse.TENSORS_FIELD_NUMBER << 3 | _DELIMITED
_DATA = messages.Tensor.DATA_FIELD_NUMBER << 3 | _DELIMITED


def _field_head(tag: int, size: int) -> bytes:
    head = [tag]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def encode_response(arrays: Mapping[str, np.ndarray], ids: Mapping[str, str]) -> bytes:
    """From contiguous arrays, with one copy."""
    parts: list[Any] = [messages.RenderBatchResponse(**ids).SerializeToString()]
    for name, array in arrays.items():
        tensor = messages.Tensor(name=name, dtype=array.dtype.name, shape=array.shape)
        head = tensor.SerializeToString() + _field_head(_DATA, array.nbytes)
        head = _field_head(_TENSORS, len(head) + array.nbytes) + head
        parts += [head, array]
    return b"".join(parts)


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's tag, its content, and the whole of it."""
    end = 0
    while (start := end) < len(data):
        tag, at = _varint(data, start)
        if tag & 7 == _DELIMITED:
            size, at = _varint(data, at)
            end = at + size
        else:
            end = _varint(data, at)[1] if tag & 7 == _VARINT else at + _FIXED_SIZES[tag & 7]
        yield tag, data[at:end], data[start:end]


def decode_response(data: bytes) -> tuple[dict[str, np.ndarray], Any]:
    """Read-only arrays, and the rest of the message. They are views of `data`, where aligned."""
    arrays, rest = {}, messages.RenderBatchResponse()
    for tag, body, whole in _fields(memoryview(data)):
        if tag != _TENSORS:
            rest.MergeFromString(bytes(whole))
        else:
            fields = list(_fields(body))
            tensor = messages.Tensor.FromString(b"".join(f[2] for f in fields if f[0] != _DATA))
            (pixels,) = (content for tag, content, _ in fields if tag == _DATA)
            array = np.require(np.frombuffer(pixels, tensor.dtype), requirements="A")
            array.flags.writeable = False
            arrays[tensor.name] = array.reshape(tensor.shape)
    return arrays, rest
