"""A client that spreads batches over several servers, and outlives any but the last."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
import numpy as np

from so101_envs._support import network
from so101_envs._support.messages import as_list, whole_number
from so101_envs.config import image_size, names_in
from so101_envs.randomization.collection import resolve, to_text
from so101_envs.serve import protocol, wire
from so101_envs.serve.protocol import messages

T = TypeVar("T")
Frames = dict[str, np.ndarray]
_Code = grpc.StatusCode
_SHUNNED_S = 2.0  # a server that has failed is the last choice for this long
_PAUSE_S = 0.05
_CHANNEL = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
]


class _Link:
    """One server."""

    def __init__(
        self, address: str, token: str | None, tls: grpc.ChannelCredentials | None
    ) -> None:
        host, _, port = str(address).rpartition(":")
        if not host or not port.isdecimal():
            raise ValueError(f"a server's address must be HOST:PORT, not {address!r}")
        local = network.is_loopback(host)
        if tls is None and not local:
            raise ValueError(f"{address} is not loopback, so it needs tls=True or tls=CA_FILE")
        options = [*_CHANNEL, *([("grpc.enable_http_proxy", 0)] if local else [])]
        if tls is None:
            self.channel = grpc.insecure_channel(address, options)
        else:
            self.channel = grpc.secure_channel(address, tls, options)
        self.address, self.busy, self.used_at, self.failed_at = address, 0, 0.0, -_SHUNNED_S
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def call(self, method: str, request: Any, timeout_s: float) -> bytes:
        send = self.channel.unary_unary(f"/{protocol.SERVICE}/{method}")
        return send(request.SerializeToString(), timeout=timeout_s, metadata=self._metadata)

    def update(self, toml: str, timeout_s: float) -> str:
        answer = self.call("Update", messages.UpdateRequest(toml=toml), timeout_s)
        return messages.UpdateResponse.FromString(answer).randomization_id


class RenderClient:
    """A client for one or more render servers of the same scene. Threads may share it.

    When a server fails, its batch goes to another. Use it in a `with` block, or call `close`.

    Args:
        servers: "HOST:PORT", or a list of those.
        token: The default is the environment variable SO101_ENVS_TOKEN.
        tls: True to trust the system's authorities, or the path of a PEM file of your own. Any
            address but loopback needs it.
        timeout_s: How long a server may take over one call, or stay too busy to take it.

    Raises:
        ValueError: From any method, if the request is wrong or the servers' scenes differ.
        PermissionError: From any method, if the token is wrong.
        ConnectionError: From any method, if every server has failed.
    """

    def __init__(
        self,
        servers: str | Sequence[str],
        *,
        token: str | None = None,
        tls: bool | str | os.PathLike[str] = False,
        timeout_s: float = 120.0,
    ) -> None:
        if token := token or os.environ.get(protocol.TOKEN_VARIABLE):
            protocol.check_token(token)
        credentials = None
        if tls:
            credentials = grpc.ssl_channel_credentials(
                None if tls is True else Path(tls).read_bytes()
            )
        self._links = [_Link(server, token, credentials) for server in names_in("servers", servers)]
        if not self._links:
            raise ValueError("servers is empty")
        self._timeout_s, self._lock = timeout_s, threading.Lock()
        self._randomization = ("", "")  # the id and the text of our latest update
        self._first: tuple[str, Any] | None = None  # who answered first, and with which ids

    def render(
        self,
        qpos: Any,
        seeds: Iterable[int],
        *,
        cameras: str | Sequence[str],
        resolution: int | tuple[int, int],
        modalities: str | Sequence[str] = ("rgb",),
        alpha: bool = False,
        track: Sequence[str] = (),
    ) -> Frames:
        """Render a batch of states.

        Args:
            qpos: (entries, nq) positions, laid out as in the server's model.
            seeds: One for each entry, from which its randomization is sampled.
            cameras: The name of a camera, or a list of names.
            resolution: (height, width) in pixels, or one number for both.
            modalities: Some of "rgb", "depth", "segmentation" and "normals".
            alpha: Give "rgb" a fourth channel, which is 255 on a surface and 0 on the background.
            track: The names of bodies or geoms to find in each image.

        Returns:
            A read-only array (entries, height, width, channels) for each `<camera>_<modality>`.
                With `track`, there is also one of shape (entries, objects, 8) for each
                `<camera>_tracks`.
        """
        qpos = np.asarray(qpos, dtype=np.float64)
        seeds = [whole_number("seed", seed, 0, 2**64 - 1) for seed in as_list(seeds)]
        if qpos.ndim != 2 or len(qpos) != len(seeds):
            raise ValueError(
                f"qpos must have a row for each of {len(seeds)} seeds, not {qpos.shape}"
            )
        height, width = image_size(resolution)
        request = messages.RenderBatchRequest(
            entries=[{"qpos": q, "seed": s} for q, s in zip(qpos.tolist(), seeds, strict=True)],
            height=height,
            width=width,
            cameras=names_in("cameras", cameras),
            modalities=names_in("modalities", modalities),
            alpha=alpha,
            track=names_in("track", track),
        )
        return self._anywhere(lambda link: self._render(link, request))

    def stream(
        self, batches: Iterable[tuple[Any, Iterable[int]]], *, ahead: int = 3, **options: Any
    ) -> Iterator[Frames]:
        """Render many batches, and yield each result exactly once, in order.

        Args:
            batches: Pairs of `qpos` and `seeds`, as `render` takes them.
            ahead: How many batches to keep under way for each server.
            **options: The keywords of `render`.
        """
        most = whole_number("ahead", ahead) * len(self._links)
        pool, pending = ThreadPoolExecutor(most), deque[Future[Frames]]()
        try:
            for qpos, seeds in batches:  # copied, since the caller may reuse its buffers
                pending.append(pool.submit(self.render, np.array(qpos), as_list(seeds), **options))
                if len(pending) >= most:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def update(self, randomization: Any) -> None:
        """Render under this from now on. It takes the forms of the environment's keyword.

        One server checks it now. Each other gets it before its next batch, as does one that has
        been restarted, or updated by someone else.
        """
        toml = to_text(resolve(randomization))
        self._randomization = self._anywhere(lambda link: link.update(toml, self._timeout_s)), toml

    def describe(self) -> dict[str, Any]:
        """Return a server's `nq`, `qpos0`, `cameras`, `segment_names`, `limits` and the rest.

        The dict has the fields of `DescribeResponse` in render.proto.
        """
        request = messages.DescribeRequest()
        answer = self._anywhere(lambda link: link.call("Describe", request, self._timeout_s))
        return _plain(messages.DescribeResponse.FromString(answer))

    def close(self) -> None:
        """Close the connections."""
        for link in self._links:
            link.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _render(self, link: _Link, request: Any) -> Frames:
        frames, found = wire.decode_response(self._fetch(link, request))
        with self._lock:
            address, first = self._first = self._first or (link.address, found)
        if found.scene_id != first.scene_id:
            raise ValueError(f"{link.address} has another scene or renderer than {address} had")
        unsettled = len(self._links) > 1 and not request.randomization_id
        if unsettled and found.randomization_id != first.randomization_id:
            raise ValueError(
                f"{link.address} has another randomization than {address} had; choose one for "
                "them all with update()"
            )
        return frames

    def _fetch(self, link: _Link, request: Any) -> bytes:
        request.randomization_id, toml = self._randomization
        try:
            return link.call("RenderBatch", request, self._timeout_s)
        except grpc.RpcError as error:
            if error.code() != _Code.FAILED_PRECONDITION:
                raise
        request.randomization_id = link.update(toml, self._timeout_s)
        return link.call("RenderBatch", request, self._timeout_s)

    def _anywhere(self, attempt: Callable[[_Link], T]) -> T:
        """Rendering changes nothing on a server, so a batch is safe to send again."""
        failures: dict[_Link, str] = {}
        give_up = time.monotonic() + self._timeout_s
        while len(failures) < len(self._links):
            link = self._claim(failures)
            try:
                return attempt(link)
            except grpc.RpcError as error:
                code, detail = error.code(), error.details() or ""
                too_large = code == _Code.RESOURCE_EXHAUSTED and "larger than max" in detail
                if code == _Code.INVALID_ARGUMENT or too_large:
                    raise ValueError(detail) from None
                if code == _Code.UNAUTHENTICATED:
                    raise PermissionError(f"{link.address}: {detail}") from None
                passing = code in (_Code.RESOURCE_EXHAUSTED, _Code.FAILED_PRECONDITION)
                if passing and time.monotonic() < give_up:
                    time.sleep(_PAUSE_S)
                else:
                    link.failed_at = time.monotonic()
                    failures[link] = f"{link.address}: {code.name}, {detail}"
            finally:
                with self._lock:
                    link.busy -= 1
        raise ConnectionError(f"no server could answer. {'; '.join(failures.values())}")

    def _claim(self, failed: Iterable[_Link]) -> _Link:
        with self._lock:
            now = time.monotonic()
            link = min(
                (link for link in self._links if link not in failed),
                key=lambda link: (now - link.failed_at < _SHUNNED_S, link.busy, link.used_at),
            )
            link.busy, link.used_at = link.busy + 1, now
        return link


def _plain(message: Any) -> dict[str, Any]:
    found = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        found[field.name] = list(value) if field.is_repeated else value
        if field.message_type:
            found[field.name] = _plain(value)
    return found
