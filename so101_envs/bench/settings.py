"""Each benchmark's settings, which are the flags of `so101-envs bench`."""

import json
import sys
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, UseAppendAction, arg

from so101_envs._support.checked import Count, Index, checked, field_names
from so101_envs.config import Config
from so101_envs.flags import SCENE_KEYWORDS, Command, Maybe, Switch, flags_of, no_flags
from so101_envs.keywords import Keywords, make_config

_Timeout = Annotated[Count, arg(name="timeout")]
RENDER_DEFAULTS = {"model": "cad"}
SERVE_DEFAULTS = {"randomization": "visual", "renderer": "btrace"}


@checked
class Benchmark(Command):
    _: KW_ONLY
    out: Maybe[Path] = None
    """Write the results here, as JSON."""
    plot: Maybe[Path] = None
    """Plot them into this PNG."""
    markdown: Switch = False
    """Print them as the docs' tables."""
    force: Switch = False
    """Replace --out and --plot if they exist."""

    def entries(self, config: Config | None = None) -> dict[str, Any]:
        """Give what the results record: the settings, and any keywords that were given."""
        found = {name: x for name, x in vars(self).items() if name not in field_names(Benchmark)}
        found.pop("python", None)
        if config:
            found |= {"task": config.task, "robot": config.robot, "model": config.model}
        return json.loads(json.dumps(found | found.pop("keywords", {}), default=str))


@checked
class Physics(Benchmark):
    """Time stepping alone, engine by engine."""

    _: KW_ONLY
    mjcf: Maybe[str] = None
    """Any scene, in place of ours."""
    keyframe: Maybe[str] = None
    """Each call starts from this one, with its controls held. The default is the first."""
    worlds: tuple[Count, ...] = (1024, 2048, 4096, 8192)
    steps: Count = 20
    """Physics steps in a call."""
    warmups: Index = 2
    """Calls that are not timed."""
    calls: Count = 3
    nconmax: Count = 256
    njmax: Count = 256
    engines: tuple[str, ...] = (
        *("mujoco", "mjwarp-eager", "mjwarp-graph", "fused"),
        *("mjbatch", "motrixsim", "newton", "genesis"),
    )
    """There is also genesis-static."""
    python: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="ENGINE=PATH")] = ()
    """Run that engine in another interpreter."""
    timeout_s: _Timeout = 1800
    """Seconds for each engine."""
    keywords: Annotated[Keywords, flags_of(only=SCENE_KEYWORDS)] = no_flags()

    @property
    def interpreters(self) -> dict[str, str]:
        if wrong := [text for text in self.python if "=" not in text]:
            raise ValueError(f"--python must be ENGINE=PATH, not {wrong[0]!r}")
        return dict(text.split("=", 1) for text in self.python)


@checked
class Env(Benchmark):
    """Time whole episodes, beside the bare engine, or else with and without --randomization."""

    _: KW_ONLY
    baselines: tuple[str, ...] = ()
    """The bare engine's models, in place of --model."""
    worlds: tuple[Count, ...] = (2048,)
    policies: tuple[str, ...] = ()
    """expert, random, or by default both."""
    resolutions: tuple[Index, ...] = (0, 64)
    """Of the front and the wrist camera. 0 is no cameras."""
    steps: Count = 400
    """Actions in a rollout."""
    repeats: Count = 3
    keywords: Annotated[Keywords, flags_of(without=("output", "cameras", "resolution"))] = (
        no_flags()
    )


@checked
class Nexus(Benchmark):
    """Time our stacking task beside so101-nexus's."""

    _: KW_ONLY
    python: str = sys.executable
    """An interpreter that has so101-nexus."""
    models: tuple[str, ...] = ("menagerie", "builtin")
    """Ours."""
    worlds: tuple[Count, ...] = (2048,)
    resolutions: tuple[Index, ...] = (0, 64)
    """Of both cameras. 0 is no cameras."""
    steps: Count = 100
    """Actions in a rollout."""
    repeats: Count = 3
    timeout_s: _Timeout = 1800
    """Seconds for so101-nexus."""
    keywords: Annotated[Keywords, flags_of(only=SCENE_KEYWORDS, without=("model", "cameras"))] = (
        no_flags()
    )


@checked
class Render(Benchmark):
    """Time our renderers, beside MJWarp's."""

    _: KW_ONLY
    worlds: Count = 2048
    resolutions: tuple[Count, ...] = (64, 128, 256)
    parts: tuple[str, ...] = ("cameras", "shadows", "views", "stages", "scenes")
    frames: Count = 5
    """Frames in each timed call."""
    calls: Count = 3
    keywords: Annotated[
        Keywords, flags_of(only=SCENE_KEYWORDS, without=("cameras",), defaults=RENDER_DEFAULTS)
    ] = no_flags()

    def config(self, **fixed: Any) -> Config:
        return make_config(RENDER_DEFAULTS, self.keywords, {"cameras": (), "track": (), **fixed})


@checked
class Serve(Benchmark):
    """Time the render server, with client processes."""

    _: KW_ONLY
    resolution: Count = 200
    batches: tuple[Count, ...] = (64,)
    """Entries in a call."""
    clients: Count = 4
    frames: Count = 16384
    """Frames for all the clients together, in each repeat."""
    repeats: Count = 3
    keywords: Annotated[
        Keywords, flags_of(only=(*SCENE_KEYWORDS, *SERVE_DEFAULTS), defaults=SERVE_DEFAULTS)
    ] = no_flags()


@checked
class Dynamics(Benchmark):
    """Time the five algorithms, beside other libraries."""

    _: KW_ONLY
    fixed: tuple[str, ...] = ()
    """Robots' URDFs or MJCFs, in place of our SO-101, which only we can read."""
    floating: tuple[str, ...] = ()
    """Those of robots whose base floats."""
    batch: Count = 4096
    device: Maybe[str] = None
    """cpu or cuda:N. The default is a GPU, if there is one."""
    algorithms: tuple[str, ...] = ("forward_kinematics", "jacobian", "rnea", "crba", "aba")
    libraries: tuple[str, ...] = ()
    """The default is all that docs/benchmarks.md lists but torch-compiled."""
    passes: tuple[str, ...] = ("forward", "backward")
    milliseconds: Count = 100
    """The time to spend on a repeat."""
    repeats: Count = 3


@checked
class Show(Benchmark):
    """Print or plot saved results."""

    files: Positional[tuple[Path, ...]]
    """What --out wrote."""
