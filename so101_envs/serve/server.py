"""Listening: on loopback, or with TLS and a token."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from so101_envs._support import network
from so101_envs.serve import protocol
from so101_envs.serve.service import Limits, Service

_SPARE_THREADS = 4  # so that health checks and refusals are quick while the queue is full


@dataclass(frozen=True)
class Listener:
    """Where to listen. Making one raises ValueError if that is unsafe or impossible."""

    host: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    key: Path | None = None
    token: str | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        if not network.is_loopback(self.host) and not (self.certificate and self.token):
            raise ValueError(
                f"{self.host!r} is not loopback, so it needs TLS (--tls-cert and --tls-key) and a "
                f"token (--token-file, or {protocol.TOKEN_VARIABLE})"
            )
        if self.token is not None:
            protocol.check_token(self.token)
        if self.certificate:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate, self.key, password="")
            except OSError as error:
                raise ValueError(
                    f"{self.certificate} and {self.key} must be a PEM certificate and its "
                    f"unencrypted key: {error}"
                ) from error
        network.check_free(self.host, self.port)


class Server:
    """Serves from the moment it is made, at `address`."""

    def __init__(self, service: Service, limits: Limits, listener: Listener) -> None:
        threads = limits.queued + _SPARE_THREADS
        self._server = server = grpc.server(
            ThreadPoolExecutor(threads),
            handlers=[service.handler()],
            maximum_concurrent_rpcs=8 * threads,
            options=[
                ("grpc.max_receive_message_length", limits.request_bytes),
                ("grpc.so_reuseport", 0),  # or a second server would share the port in silence
            ],
        )
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        self._health.set(protocol.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        wanted = network.address(listener.host, listener.port)
        try:
            if listener.certificate and listener.key:
                pair = (listener.key.read_bytes(), listener.certificate.read_bytes())
                port = server.add_secure_port(wanted, grpc.ssl_server_credentials([pair]))
            else:
                port = server.add_insecure_port(wanted)
        except RuntimeError as error:
            raise ValueError(f"cannot listen on {wanted}") from error
        self.address = network.address(listener.host, port)
        server.start()

    def stop(self, grace_s: float = 10.0) -> None:
        """Refuse new calls, and give those under way this long to finish."""
        self._health.enter_graceful_shutdown()
        self._server.stop(grace_s).wait()
