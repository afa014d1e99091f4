"""Rendering over gRPC. `so101-envs serve` is the server; docs/server.md describes both ends."""

import importlib.util

if not all(importlib.util.find_spec(name) for name in ("grpc", "grpc_health", "grpc_tools")):
    raise ModuleNotFoundError(
        "the render service needs gRPC: install this package's `serve` extra", name="grpc"
    )

from so101_envs.serve.client import RenderClient

__all__ = ["RenderClient"]
