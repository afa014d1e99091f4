"""`so101-envs serve`."""

import os
import signal
import threading
from argparse import Namespace
from typing import Any

import mujoco

from so101_envs._support import documents
from so101_envs._support.progress import waiting
from so101_envs.config import ENV_ID
from so101_envs.physics.registry import device_for
from so101_envs.randomization.collection import resolve
from so101_envs.rendering.camera import Camera
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.robots.sources import read_mjcf
from so101_envs.scene.build import keep_log_out_of_cwd
from so101_envs.scene.cameras import add_camera
from so101_envs.serve import protocol
from so101_envs.serve.engine import Engine
from so101_envs.serve.server import Listener, Server
from so101_envs.serve.service import MIB, Limits, Service
from so101_envs.tasks.scenes import scene_of


def run(arguments: Namespace) -> dict[str, Any]:
    if arguments.print_proto:
        print(text := protocol.PROTO.read_text(), end="")
        return {"proto": text}
    tls = (arguments.tls_cert, arguments.tls_key)
    listener = Listener(arguments.host, arguments.port, *tls, _token(arguments))
    device = device_for("auto", arguments.device)
    options = {
        name: getattr(arguments, name) for name in ("renderer", "shadows", "antialias", "opaque")
    }
    render_config = RenderConfig(
        cameras={}, randomization=resolve(arguments.randomization), **options
    )
    limits = Limits(
        entries=arguments.max_entries,
        image_side=arguments.max_side,
        response_bytes=arguments.max_response_mib * MIB,
        queued=arguments.max_queued,
    )
    model = _model(arguments)
    with waiting("compiling kernels"):
        engine = Engine(model, render_config, device)

    done = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: done.set())
    server = Server(
        Service(engine, render_config.randomization, limits, listener.token), limits, listener
    )
    cameras = ", ".join(engine.cameras)
    print(f"serving on {server.address} ({device}; nq {model.nq}; cameras {cameras})", flush=True)
    while not done.wait(0.2):  # a signal that lands on another thread does not end a plain wait
        pass
    server.stop()
    return {"address": server.address}


def _token(arguments: Namespace) -> str | None:
    if arguments.token_file is None:
        return os.environ.get(protocol.TOKEN_VARIABLE) or None
    try:
        return documents.read_text(arguments.token_file).strip()
    except ValueError as error:
        raise ValueError(f"cannot read a token from {arguments.token_file}: {error}") from error


def _model(arguments: Namespace) -> mujoco.MjModel:
    cameras = [Camera.load(path) for path in arguments.cameras]
    if arguments.mjcf is None:
        robot, model = arguments.robot or "so101", arguments.model or "builtin"
        return scene_of(arguments.task or ENV_ID, robot, model, cameras).model
    if arguments.task or arguments.robot or arguments.model:
        raise ValueError(
            "--mjcf is a whole scene, so it goes with neither --robot nor --model nor --task"
        )
    keep_log_out_of_cwd()
    spec = read_mjcf(arguments.mjcf)
    for camera in cameras:
        add_camera(spec, camera)
    return spec.compile()
