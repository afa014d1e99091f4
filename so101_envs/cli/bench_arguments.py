"""The flags of `so101-envs bench`."""

import argparse
from pathlib import Path
from typing import Any

from so101_envs.cli.flags import (
    COUNT,
    INDEX,
    MODEL_HELP,
    RANDOMIZATION_HELP,
    add_command,
    add_scene_flags,
    add_servo_flags,
    add_task_flag,
)


def _interpreter(text: str) -> tuple[str, str]:
    engine, equals, path = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be ENGINE=PATH: {text!r}")
    return engine, path


def _benchmark(benchmarks: Any, name: str, summary: str) -> argparse.ArgumentParser:
    # A flag that is not given is left out, so that each default stands once, in its settings.
    parser = add_command(benchmarks, name, summary, argument_default=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=None, help="write the results here, as JSON")
    parser.add_argument("--plot", type=Path, default=None, help="plot them into this PNG")
    parser.add_argument(
        "--markdown", action="store_true", default=False, help="print them as the docs' tables"
    )
    return parser


def add_benchmarks(commands: Any) -> None:
    bench = commands.add_parser("bench", help="time the physics, the environment and the rest")
    benchmarks = bench.add_subparsers(dest="benchmark", required=True)

    physics = _benchmark(benchmarks, "physics", "time stepping alone, engine by engine")
    add_scene_flags(physics)
    physics.add_argument("--mjcf", help="any scene, in place of ours")
    physics.add_argument("--keyframe", help="default: the first")
    physics.add_argument("--worlds", type=COUNT, nargs="+", help="default: 1024 2048 4096 8192")
    physics.add_argument("--steps", type=COUNT, help="in a call (default: 20)")
    physics.add_argument("--warmups", type=INDEX, help="untimed calls (default: 2)")
    physics.add_argument("--calls", type=COUNT, help="timed calls (default: 3)")
    physics.add_argument("--nconmax", type=COUNT, help="default: 256")
    physics.add_argument("--njmax", type=COUNT, help="default: 256")
    physics.add_argument(
        "--engines",
        nargs="+",
        help="default: mujoco mjwarp-eager mjwarp-graph fused mjbatch motrixsim newton genesis; "
        "there is also genesis-static",
    )
    physics.add_argument(
        "--python",
        dest="interpreters",
        type=_interpreter,
        action="append",
        metavar="ENGINE=PATH",
        help="run that engine in another interpreter; may be repeated",
    )
    physics.add_argument("--timeout", dest="timeout_s", type=COUNT, help="seconds for each engine")

    env = _benchmark(benchmarks, "env", "time whole episodes, beside the bare engine")
    add_scene_flags(env)
    add_servo_flags(env)
    env.add_argument("--baselines", nargs="+", help="the bare engine's models (default: --model)")
    env.add_argument("--backend", help="auto (the default), mujoco, warp or fused")
    env.add_argument("--worlds", type=COUNT, nargs="+", help="default: 2048")
    env.add_argument("--policies", nargs="+", help="default: expert random")
    env.add_argument("--resolutions", type=INDEX, nargs="+", help="0 is no cameras (default: 0 64)")
    env.add_argument("--renderer", help="auto, btrace or brast (default: the task's)")
    env.add_argument("--randomization", help=f"{RANDOMIZATION_HELP}; timed beside none")
    env.add_argument("--action-mode", help="joint_delta (the default), joint_position or ee_delta")
    env.add_argument("--deterministic", action="store_true", help="as the keyword")
    env.add_argument("--steps", type=COUNT, help="in a rollout (default: 400)")
    env.add_argument("--repeats", type=COUNT, help="rollouts (default: 3)")

    nexus = _benchmark(benchmarks, "nexus", "time our stacking task beside so101-nexus's")
    nexus.add_argument("--python", help="an interpreter that has so101-nexus (default: this one)")
    nexus.add_argument("--task", help="ours (default: PickAndStack-v1)")
    nexus.add_argument("--models", nargs="+", help="ours (default: menagerie builtin)")
    nexus.add_argument("--worlds", type=COUNT, nargs="+", help="default: 2048")
    nexus.add_argument(
        "--resolutions", type=INDEX, nargs="+", help="0 is no cameras (default: 0 64)"
    )
    nexus.add_argument("--steps", type=COUNT, help="in a rollout (default: 100)")
    nexus.add_argument("--repeats", type=COUNT, help="rollouts (default: 3)")
    nexus.add_argument("--timeout", dest="timeout_s", type=COUNT, help="seconds for so101-nexus")

    render = _benchmark(benchmarks, "render", "time our renderers, beside MJWarp's")
    add_task_flag(render)
    render.add_argument("--model", help="cad (the default), builtin, menagerie, or an MJCF's path")
    render.add_argument("--worlds", type=COUNT, help="default: 2048")
    render.add_argument("--resolutions", type=COUNT, nargs="+", help="default: 64 128 256")
    render.add_argument("--parts", nargs="+", help="default: cameras shadows views stages scenes")
    render.add_argument("--frames", type=COUNT, help="in a call (default: 5)")
    render.add_argument("--calls", type=COUNT, help="timed calls (default: 3)")

    serve = _benchmark(benchmarks, "serve", "time the render server, with client processes")
    add_task_flag(serve)
    serve.add_argument("--model", help=MODEL_HELP)
    serve.add_argument("--randomization", help=f"{RANDOMIZATION_HELP} (default: visual)")
    serve.add_argument("--renderer", help="btrace (the default), brast or auto")
    serve.add_argument("--resolution", type=COUNT, help="default: 200")
    serve.add_argument("--batches", type=COUNT, nargs="+", help="entries in a call (default: 64)")
    serve.add_argument("--clients", type=COUNT, help="default: 4")
    serve.add_argument("--frames", type=COUNT, help="in a repeat (default: 16384)")
    serve.add_argument("--repeats", type=COUNT, help="default: 3")

    dynamics = _benchmark(
        benchmarks, "dynamics", "time the five algorithms, beside other libraries"
    )
    dynamics.add_argument(
        "--fixed",
        nargs="+",
        metavar="FILE",
        help="robots' URDFs or MJCFs (default: our SO-101, which only we can read)",
    )
    dynamics.add_argument("--floating", nargs="+", metavar="FILE", help="robots whose base floats")
    dynamics.add_argument("--batch", type=COUNT, help="default: 4096")
    dynamics.add_argument("--device", help="cpu or cuda:N (default: the best there is)")
    dynamics.add_argument(
        "--algorithms", nargs="+", help="default: forward_kinematics jacobian rnea crba aba"
    )
    dynamics.add_argument(
        "--libraries",
        nargs="+",
        help="default: all but torch-compiled; see docs/benchmarks.md",
    )
    dynamics.add_argument("--passes", nargs="+", help="default: forward backward")
    dynamics.add_argument("--milliseconds", type=COUNT, help="to spend on a repeat (default: 100)")
    dynamics.add_argument("--repeats", type=COUNT, help="default: 3")

    show = _benchmark(benchmarks, "show", "print or plot saved results")
    show.add_argument("files", type=Path, nargs="+", metavar="FILE", help="what --out wrote")
