"""The messages of `render.proto`, which is compiled on import, so that there is only one source."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

PROTO = Path(__file__).with_name("render.proto")
SERVICE = "so101_envs.v1.Render"
METHODS = ("RenderBatch", "Update", "Describe")
TOKEN_VARIABLE = "SO101_ENVS_TOKEN"


def _compile() -> SimpleNamespace:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "render.pb"
        if protoc.main(["protoc", f"-I{PROTO.parent}", f"--descriptor_set_out={out}", PROTO.name]):
            raise ImportError(f"protoc cannot compile {PROTO}")
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()  # our own, so the user's generated code cannot clash
    types = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return SimpleNamespace(**{n: message_factory.GetMessageClass(t) for n, t in types.items()})


messages = _compile()


def _field_head(message: type, name: str, size: int) -> bytes:
    """The tag and the length that go before `size` bytes of a field, as protobuf writes them."""
    head = [message.DESCRIPTOR.fields_by_name[name].number << 3 | 2]  # type: ignore[attr-defined]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def encode_response(arrays: Mapping[str, np.ndarray], randomization_id: str) -> bytes:
    """A RenderBatchResponse. The library would copy the pixels three times, and this does once."""
    response, tensor = messages.RenderBatchResponse, messages.Tensor
    parts = [response(randomization_id=randomization_id).SerializeToString()]
    for name, array in arrays.items():
        head = tensor(name=name, dtype=array.dtype.name, shape=array.shape).SerializeToString()
        head += _field_head(tensor, "data", array.nbytes)
        parts += [_field_head(response, "tensors", len(head) + array.nbytes), head, array.data]
    return b"".join(parts)


def decode_response(data: bytes) -> dict[str, np.ndarray]:
    return {
        tensor.name: np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)
        for tensor in messages.RenderBatchResponse.FromString(data).tensors
    }


def check_token(token: str) -> None:
    if not token or not all("!" <= character <= "~" for character in token):
        raise ValueError("a token must be printable ASCII with no spaces, and not empty")
