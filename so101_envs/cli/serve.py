"""`so101-envs serve`."""

import dataclasses
import os
import signal
import threading
from typing import Any

import mujoco

from so101_envs._support import documents
from so101_envs._support.progress import waiting
from so101_envs.camera import Camera
from so101_envs.cli.arguments import RENDER_KEYWORDS, SERVE_DEFAULTS, Serve
from so101_envs.config import Config
from so101_envs.keywords import make_config
from so101_envs.physics.registry import device_for
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.robots.sources import read_mjcf
from so101_envs.scene.build import keep_log_out_of_cwd
from so101_envs.scene.cameras import add_camera
from so101_envs.serve import protocol
from so101_envs.serve.engine import Engine
from so101_envs.serve.server import Listener, Server
from so101_envs.serve.service import MIB, Limits, Service
from so101_envs.tasks.scenes import scene_of


def run(arguments: Serve) -> dict[str, Any]:
    if arguments.print_proto:
        print(text := protocol.PROTO.read_text(), end="")
        return {"proto": text}
    tls = (arguments.tls_cert, arguments.tls_key)
    listener = Listener(arguments.host, arguments.port, *tls, _token(arguments))
    config = make_config(SERVE_DEFAULTS, arguments.keywords)
    device = device_for("auto", config.device)
    render_config = RenderConfig(
        cameras={},
        randomization=config.randomization,
        renderer=config.renderer,
        shadows="soft" if arguments.soft_shadows else config.shadows,
        antialias=config.antialias,
        opaque=arguments.opaque,
    )
    limits = Limits(
        entries=arguments.max_entries,
        image_side=arguments.max_side,
        response_bytes=arguments.max_response_mib * MIB,
        queued=arguments.max_queued,
    )
    model = _model(arguments, config)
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


def _token(arguments: Serve) -> str | None:
    if arguments.token_file is None:
        return os.environ.get(protocol.TOKEN_VARIABLE) or None
    try:
        return documents.read_text(arguments.token_file).strip()
    except ValueError as error:
        raise ValueError(f"cannot read a token from {arguments.token_file}: {error}") from error


def _model(arguments: Serve, config: Config) -> mujoco.MjModel:
    cameras = [c for c in config.cameras if isinstance(c, Camera)]
    cameras += map(Camera.load, arguments.camera)
    if arguments.mjcf is None:
        return scene_of(
            dataclasses.replace(config, cameras=tuple(cameras), resolution=(1, 1))
        ).model
    if others := [name for name in arguments.keywords if name not in RENDER_KEYWORDS]:
        raise ValueError(
            f"--mjcf is a whole scene, so it cannot go with {arguments.label_of(others[0])}"
        )
    keep_log_out_of_cwd()
    spec = read_mjcf(arguments.mjcf)
    for camera in cameras:
        add_camera(spec, camera)
    return spec.compile()
