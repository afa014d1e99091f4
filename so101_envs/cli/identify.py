"""`so101-envs identify`."""

import dataclasses
from typing import Any

from so101_envs._support.progress import bar
from so101_envs.cli.arguments import Identify
from so101_envs.cli.checks import check_file
from so101_envs.real.identify import identify
from so101_envs.real.logs import read_log
from so101_envs.robots.servos import PRESETS, servo_named


def run(arguments: Identify) -> dict[str, Any]:
    out, starts, episodes = arguments.out, PRESETS, []
    check_file("--out", out, ".toml", arguments.force)
    if not arguments.logs:
        raise ValueError("name one or more logs")
    if arguments.servo is not None:
        if (start := servo_named(arguments.servo)) is None:
            raise ValueError("--servo is where the fit starts, and 'ideal' has no figures to fit")
        starts = {arguments.servo: start}
    for path in arguments.logs:
        log = read_log(path, arguments.units, arguments.calibration)
        print(f"{path}: {len(log.episodes)} episode(s), {log.note}")
        episodes += log.episodes
    with bar("batches of candidates") as progress:
        fit = identify(episodes, starts, arguments.skip, progress.update)

    report = {"passed": not fit.too_small, "servo": dataclasses.asdict(fit.servo)}
    report |= {"rms_deg": fit.rms_deg["held_out"], "fitted_rms_deg": fit.rms_deg["fitted"]}
    report |= {"unfitted_rms_deg": {name: fit.rms_deg[name] for name in starts}}
    report |= {name: getattr(fit, name) for name in ("unsure", "fitted_s", "held_out_s")}
    if fit.too_small:
        print(
            f"the motion is too small to tell what the servo is like, so {out} was not written. "
            "Record half a minute in which the joints swing by 30 degrees or more, slowly and fast"
        )
        return report
    print(f"{'figure':<26}{fit.start:>13}{'fitted':>10}")
    for name, value in dataclasses.asdict(fit.servo).items():
        if value != (before := getattr(starts[fit.start], name)):
            doubt = "  the motion was too small to tell" * (name in fit.unsure)
            print(f"{name:<26}{before:>13.4g}{value:>10.4g}{doubt}")
    unfitted = ", ".join(f"{name} {fit.rms_deg[name]:.2f}" for name in starts)
    print(
        f"stiffness {fit.servo.stiffness_nm_rad:.1f} N m/rad, damping "
        f"{fit.servo.damping_nm_s:.2f} N m s/rad\n"
        f"error on the {fit.fitted_s:.0f} s that were fitted: {fit.rms_deg['fitted']:.2f} "
        "degrees rms\n"
        f"error on {fit.held_out_s:.0f} s that were held out: {fit.rms_deg['held_out']:.2f} "
        f"degrees rms ({unfitted})"
    )
    fit.servo.save(out)
    print(f"saved {out}; pass servo={str(out)!r}")
    return report
