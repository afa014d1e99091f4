"""The messages of `render.proto`, which is compiled on import, so that there is only one source."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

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


def check_token(token: str) -> None:
    if not token or not all("!" <= character <= "~" for character in token):
        raise ValueError("a token must be printable ASCII with no spaces, and not empty")
