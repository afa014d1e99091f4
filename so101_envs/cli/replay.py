"""`so101-envs replay`."""

import importlib.util
from pathlib import Path
from typing import Any

from so101_envs._support.progress import waiting
from so101_envs.cli.arguments import Replay
from so101_envs.cli.checks import output_file
from so101_envs.real import scores
from so101_envs.real.logs import JOINTS, read_log
from so101_envs.real.replay import simulate
from so101_envs.robots.servos import servo_named


def run(arguments: Replay) -> dict[str, Any]:
    servo, plot = servo_named(arguments.servo), arguments.plot
    log = read_log(arguments.log, arguments.units, arguments.calibration)
    if plot is None and importlib.util.find_spec("matplotlib"):
        default = Path(f"{arguments.log.resolve().stem}-replay.png")
        plot = output_file("--plot", None, default, arguments.force)
    episodes = log.episodes[: arguments.episodes]
    seconds = float(sum(episode.time_s[-1] for episode in episodes))
    print(f"{arguments.log}: {len(episodes)} episode(s), {seconds:.1f} s, {log.note}")
    with waiting("replaying"):
        played = simulate(episodes, [servo] * len(episodes))
    report = scores.score(episodes, played, arguments.skip)
    print(f"{'joint':<15}{'rms':>8}{'worst':>8}{'real lag':>11}{'simulated lag':>15}")
    for name in JOINTS:
        print(f"{name:<15}{_cells(report['joints'].get(name))}")
    summary = f"servo {arguments.servo}: {report['rms_deg']:.2f} degrees rms"
    print(f"{summary}, after the first {arguments.skip:g} s of each episode")
    if plot:
        scores.plot(episodes, played, f"{arguments.log.resolve().name}, {summary}", plot)
    print(f"saved {plot}" if plot else "for a plot, install this package's `real` extra")
    return report | {"units": log.units, "episodes": len(episodes), "seconds": seconds}


def _cells(joint: dict[str, Any] | None) -> str:
    if joint is None:
        return "    no command, so it follows its reading and is not scored"
    real, simulated = (
        "-" if joint[key] is None else f"{joint[key]} ms"
        for key in ("real_lag_ms", "simulated_lag_ms")
    )
    return f"{joint['rms_deg']:>8.2f}{joint['worst_deg']:>8.2f}{real:>11}{simulated:>15}"
