"""`so101-envs view`."""

import contextlib
from pathlib import Path
from typing import Any

from so101_envs._support.messages import whole_number
from so101_envs._support.progress import COMPILING, waiting
from so101_envs.cli.arguments import VIEW_DEFAULTS, View
from so101_envs.config import Config
from so101_envs.env.state import State
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.env.window import Window
from so101_envs.keywords import Keywords
from so101_envs.physics.registry import device_for
from so101_envs.policy.file import Policy
from so101_envs.policy.references import keywords_for, load_policy
from so101_envs.randomization.collection import labelled
from so101_envs.randomization.parameters import Parameters
from so101_envs.randomization.physical import Payload
from so101_envs.tasks.scenes import scene_of
from so101_envs.viewer.page import check_address
from so101_envs.viewer.standalone import Standalone, run_native
from so101_envs.workflow.batch import GPU_WORLDS
from so101_renderers.randomize.pictures import read_picture

_CPU_WORLDS = 16


def run(arguments: View) -> dict[str, Any]:
    if arguments.native:
        Window.check_display("--native", "leave it out, to use the browser")
    else:
        check_address(arguments.host, arguments.port)
    if arguments.photo:
        read_picture(arguments.photo, 1)
    state = State.load(arguments.state) if arguments.state else None
    policy = load_policy(arguments.policy) if arguments.policy else None
    keywords = _keywords(arguments, state, policy)
    world = whole_number("--world", arguments.world, 0, keywords["num_envs"] - 1)
    start = arguments.seed if state is None else state
    with waiting(COMPILING):
        env = TaskVectorEnv(**keywords)
    with contextlib.closing(env):
        if isinstance(policy, Policy):
            policy.check(env)
        if arguments.native:
            run_native(env, start, world, policy)
            return {}
        with waiting("building the page"):
            viewer = Standalone(env, start, world, policy, arguments.host, arguments.port)
            for photo in _photos(arguments):
                viewer.playback.page.real_camera_tab.load(photo)
        page = viewer.playback.page
        port = page.server.get_port()
        print(f"viewer at {page.url} ({env.num_envs} worlds, {env.backend} on {env.device})")
        print(
            f"from another machine: ssh -L {port}:127.0.0.1:{port} HOST. Ctrl-C ends it.",
            flush=True,
        )
        with contextlib.suppress(KeyboardInterrupt):
            viewer.run()
        return {"url": page.url}


def _photos(arguments: View) -> list[Path]:
    """Give any frames that `match` has left beside the setup file, and then --photo."""
    setup = arguments.keywords.get("setup")
    frames = Path(setup).expanduser().parent.glob("camera-*-frame.png") if setup else ()
    return [*sorted(frames, reverse=True), *filter(None, [arguments.photo])]


def _keywords(arguments: View, state: State | None, policy: Any) -> Keywords:
    of_state = {"task": str(state.task[0]), "robot": state.robot} if state else {}
    keywords = keywords_for(policy, VIEW_DEFAULTS | of_state, arguments.keywords)
    config, worlds = Config(**keywords), arguments.worlds
    if state is not None:
        if worlds not in (None, len(state)):
            raise ValueError(f"{arguments.state} holds {len(state)} worlds, so leave --worlds out")
        worlds = len(state)
        table = Parameters.of_scene(scene_of(config))
        varies = table.changed(table.conform(state.physics))
        if varies and not labelled(config.randomization, physical=True):
            # Any physical component lets the state's own values in.
            keywords["randomization"] = config.randomization + Payload(mass_kg=0)
    elif worlds is None:
        worlds = GPU_WORLDS if device_for(config.backend, config.device).is_cuda else _CPU_WORLDS
    return keywords | {"num_envs": worlds}
