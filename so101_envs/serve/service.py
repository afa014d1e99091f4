"""The three calls: checking each request, and answering with a result or a clear status."""

import contextlib
import dataclasses
import hmac
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import mujoco
import numpy as np

from so101_envs._support.messages import one_of, whole_number
from so101_envs.config import MODALITIES
from so101_envs.randomization.collection import Randomization, from_text
from so101_envs.randomization.rng import keys_of_seeds
from so101_envs.rendering.tracker import COLUMNS
from so101_envs.serve import protocol, wire
from so101_envs.serve.engine import AbandonedError, Engine, ImageRequest, WrongRandomizationError
from so101_envs.serve.protocol import messages
from so101_renderers.images import PIXEL_BYTES

MIB = 2**20
_TRACK_BYTES = 4 * len(COLUMNS)  # in float32
_FARTHEST = 1e6  # beyond this, float32 has no use for a position
_QUATERNION_AT = {int(mujoco.mjtJoint.mjJNT_FREE): 3, int(mujoco.mjtJoint.mjJNT_BALL): 0}


@dataclass(frozen=True)
class Limits:
    entries: int = 1024
    image_side: int = 2048
    request_bytes: int = 16 * MIB
    response_bytes: int = 256 * MIB
    queued: int = 32


def _folders(randomization: Randomization) -> set[str]:
    return {getattr(item, "folder", None) or "" for item in randomization.components} - {""}


class Service:
    """With a `token`, every call must bear it."""

    def __init__(
        self, engine: Engine, first: Randomization, limits: Limits, token: str | None
    ) -> None:
        self._engine, self._limits, self._token = engine, limits, token
        self._folders = _folders(first)
        self._room = threading.Semaphore(limits.queued)
        model = engine.model
        starts = [
            at + _QUATERNION_AT[kind]
            for kind, at in zip(model.jnt_type.tolist(), model.jnt_qposadr, strict=True)
            if kind in _QUATERNION_AT
        ]
        self._quaternions = np.array(starts, dtype=int)[:, None] + np.arange(4)

    def handler(self) -> grpc.GenericRpcHandler:
        answers = (self._render_batch, self._update, self._describe)
        return grpc.method_handlers_generic_handler(
            protocol.SERVICE,
            {
                name: grpc.unary_unary_rpc_method_handler(
                    self._guarded(answer), getattr(messages, f"{name}Request").FromString
                )
                for name, answer in zip(protocol.METHODS, answers, strict=True)
            },
        )

    def _guarded(self, answer: Callable[[Any, Any], bytes]) -> Callable[[Any, Any], bytes]:
        def call(request: Any, context: Any) -> bytes:
            given = dict(context.invocation_metadata()).get("authorization", "")
            if self._token and not hmac.compare_digest(
                given.encode(), f"Bearer {self._token}".encode()
            ):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
            try:
                return answer(request, context)
            except AbandonedError as error:
                return context.abort(grpc.StatusCode.CANCELLED, str(error))
            except WrongRandomizationError as error:
                return context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
            except ValueError as error:  # a status travels in a header, which must be short
                return context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1500])

        return call

    @contextlib.contextmanager
    def _queued(self, context: Any) -> Iterator[None]:
        if not self._room.acquire(blocking=False):
            detail = f"the queue is full at {self._limits.queued} calls; try again shortly"
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, detail)
        try:
            yield
        finally:
            self._room.release()

    def _render_batch(self, request: Any, context: Any) -> bytes:
        order, qpos = self._order(request), self._qpos(request.entries)
        with self._queued(context):
            keys = keys_of_seeds([entry.seed for entry in request.entries])
            with self._engine.render(
                order, qpos, keys, request.randomization_id, context.is_active
            ) as result:
                return wire.encode_response(*result)

    def _order(self, request: Any) -> ImageRequest:
        limits = self._limits
        count = whole_number("the number of entries", len(request.entries), high=limits.entries)
        height, width = (
            whole_number(side, getattr(request, side), high=limits.image_side)
            for side in ("height", "width")
        )
        cameras, modalities = sorted({*request.cameras}), sorted({*request.modalities} or {"rgb"})
        if not cameras:
            raise ValueError(f"cameras is empty; choose from {', '.join(self._engine.cameras)}")
        for camera in cameras:
            one_of("camera", camera, self._engine.cameras)
        for modality in modalities:
            one_of("modality", modality, MODALITIES)
        if request.alpha and "rgb" not in modalities:
            raise ValueError("alpha is a channel of rgb, which is not among the modalities")
        pixel = sum(PIXEL_BYTES[name] for name in modalities) + request.alpha
        entry = len(cameras) * (height * width * pixel + _TRACK_BYTES * len(request.track))
        if count * entry > limits.response_bytes:
            raise ValueError(
                f"the response would take {count * entry / MIB:,.1f} MiB, and the limit is "
                f"{limits.response_bytes / MIB:g} MiB, "
                f"or {limits.response_bytes // entry} such entries"
            )
        track = tuple(request.track)
        return ImageRequest(
            tuple(cameras), (height, width), tuple(modalities), request.alpha, track
        )

    def _qpos(self, entries: Any) -> np.ndarray:
        nq = self._engine.model.nq
        for index, entry in enumerate(entries):
            if len(entry.qpos) != nq:
                raise ValueError(
                    f"entry {index} has {len(entry.qpos)} qpos, and the scene has {nq}"
                )
        qpos = np.array([entry.qpos[:] for entry in entries], dtype=np.float64)
        if (bad := ~(np.abs(qpos) < _FARTHEST)).any():
            index, at = np.argwhere(bad)[0]
            raise ValueError(
                f"entry {index} has qpos[{at}] = {qpos[index, at]}; "
                f"it must be finite and under {_FARTHEST:g}"
            )
        if (bad := np.linalg.norm(qpos[:, self._quaternions], axis=-1) < 1e-9).any():
            index, joint = np.argwhere(bad)[0]
            raise ValueError(
                f"entry {index} has a zero quaternion at qpos[{self._quaternions[joint, 0]}]"
            )
        return qpos

    def _update(self, request: Any, context: Any) -> bytes:
        try:
            randomization = from_text(request.toml, Path.cwd())
        except ValueError as error:
            raise ValueError(f"cannot use that randomization: {error}") from error
        if _folders(randomization) - self._folders:  # or a client could look at any of our pictures
            raise ValueError(
                "an update may name only those folders that the server was started with"
            )
        with self._queued(context):
            digest = self._engine.update(randomization, context.is_active)
        return messages.UpdateResponse(randomization_id=digest).SerializeToString()

    def _describe(self, request: Any, context: Any) -> bytes:
        engine = self._engine
        return messages.DescribeResponse(
            nq=engine.model.nq,
            qpos0=engine.model.qpos0,
            cameras=engine.cameras,
            limits=dataclasses.asdict(self._limits),
            **engine.description,
        ).SerializeToString()
