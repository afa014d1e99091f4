"""`so101-envs deploy`."""

import sys
from pathlib import Path
from typing import Any

from so101_envs._support.files import write_atomically
from so101_envs._support.progress import waiting
from so101_envs.cli.arguments import DEPLOY_KEYWORDS, Deploy
from so101_envs.cli.checks import check_lerobot, output_file
from so101_envs.config import Config
from so101_envs.keywords import combine
from so101_envs.policy.file import Policy
from so101_envs.real.deploy import dry_run
from so101_envs.real.deploy.arm import Arm, SafetyStop, degrees_by_joint
from so101_envs.real.deploy.cameras import make_cameras
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.frames import views_of
from so101_envs.real.deploy.loop import Deployment, check_deployable
from so101_envs.robots.servos import IDEAL

_HOLDING = "the arm is holding its pose; support it before you cut its power"


def run(arguments: Deploy) -> dict[str, Any]:
    check_deployable(policy := Policy.load(arguments.policy))
    check_lerobot("deploy", "rustypot")
    if (arguments.id is None) == (arguments.calibration is None):
        raise ValueError("give either --id or --calibration, to say which arm it is")
    desk = {name: x for name, x in combine(arguments.keywords).items() if name in DEPLOY_KEYWORDS}
    config = policy.arm_config(**desk)
    if policy.keyword("servo") == IDEAL:
        print("warning: it was trained with an ideal servo, and a real one lags", file=sys.stderr)
    with waiting("loading LeRobot"):
        cameras = make_cameras(arguments.cameras, views_of(policy))
        arm = Arm(arguments.port, _calibration(arguments), cameras)
    try:
        return (_look if arguments.dry_run else _drive)(arguments, policy, config, arm)
    except SafetyStop as stop:
        print(f"stopped: {stop}")
        return {"passed": False, "stopped": str(stop)}


def _calibration(arguments: Deploy) -> Path:
    if arguments.calibration:
        return arguments.calibration.expanduser()
    from lerobot.robots.so_follower import SO101Follower
    from lerobot.utils.constants import HF_LEROBOT_CALIBRATION, ROBOTS

    return HF_LEROBOT_CALIBRATION / ROBOTS / SO101Follower.name / f"{arguments.id}.json"


def _look(arguments: Deploy, policy: Policy, config: Config, arm: Arm) -> dict[str, Any]:
    out = output_file("--out", arguments.out, Path("dry-run.png"), arguments.force)
    with arm:
        positions, frames = arm.positions(), {name: arm.frame(name) for name in policy.image_sizes}
    report = {"passed": True, "joints_deg": degrees_by_joint(positions), "picture": None}
    for name, degrees in degrees_by_joint(positions).items():
        print(f"{name:<15}{degrees:>7.1f} degrees")
    if frames:
        with waiting("rendering"), write_atomically(out) as file:
            dry_run.compare(policy, config, positions, frames).save(file, "png")
        report["picture"] = str(out)
        print(f"saved {out}")
    print("nothing was sent to the servos")
    return report


def _drive(arguments: Deploy, policy: Policy, config: Config, arm: Arm) -> dict[str, Any]:
    with waiting("compiling"):
        controller = Controller(config, arm.calibration, arguments.speed, arguments.clearance_m)
    stopped, rate = None, policy.keyword("control_hz")
    with arm:
        deployment = Deployment(policy, arm, controller)
        print(
            f"easing to the start, then {arguments.seconds:g} s at {rate} Hz; Ctrl-C stops",
            flush=True,
        )
        try:
            deployment.run(arguments.seconds)
        except SafetyStop as stop:
            print(f"stopped: {(stopped := str(stop))}")
        finally:
            _print(report := deployment.report())
            if deployment.has_engaged:
                print(_HOLDING)
    return {"passed": stopped is None, "stopped": stopped, **report}


def _print(report: dict[str, Any]) -> None:
    if report["periods"]:
        print(
            f"{report['periods']} periods, of which {report['missed_periods']} were missed; the "
            f"longest took {1000 * report['longest_period_s']:.0f} ms"
        )
    if report["periods_at_table"]:
        print(f"the table held the hand back in {report['periods_at_table']} of them")
