"""`so101-envs deploy`."""

import contextlib
import signal
import sys
from pathlib import Path
from typing import Any

from so101_envs._support.files import write_atomically
from so101_envs._support.progress import waiting
from so101_envs.cli.arguments import DEPLOY_KEYWORDS, Deploy, OnArm
from so101_envs.cli.checks import check_lerobot, output_file
from so101_envs.config import Config
from so101_envs.keywords import combine
from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import GOAL
from so101_envs.real.deploy import dry_run
from so101_envs.real.deploy.arm import Arm, degrees_by_joint
from so101_envs.real.deploy.cameras import make_cameras
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.frames import views_of
from so101_envs.real.deploy.loop import Deployment, check_deployable
from so101_envs.real.deploy.stops import SafetyStop, handling_signals
from so101_envs.real.deploy.timing import RealClock
from so101_envs.real.deploy.webcams import Webcams, check_rates

_HOLDING = "the arm is holding its pose; support it before you cut its power"
_UNMEASURED_CLEARANCE_M = 0.01
_ANOTHER_TABLE_M = 0.01


def run(arguments: Deploy) -> dict[str, Any]:
    check_deployable(policy := Policy.load(arguments.policy))
    if arguments.instruction is not None or (GOAL in policy.inputs and not arguments.dry_run):
        try:
            policy.goal_for(arguments.instruction or "")
        except ValueError as error:
            raise ValueError(f"--instruction: {error}") from None
    check_lerobot("deploy", "rustypot")
    desk = {name: x for name, x in combine(arguments.keywords).items() if name in DEPLOY_KEYWORDS}
    if "table_height_m" in desk:  # a height holds only with the zeros that it was measured by
        desk.setdefault("zero_offsets_rad", None)
    config = policy.arm_config(**desk)
    with waiting("loading LeRobot"):
        arm = Arm(arguments.port, calibration_file(arguments), RealClock())
        webcams = Webcams(make_cameras(arguments.cameras, views_of(policy)), RealClock())
    try:
        if arguments.dry_run:
            return _look(arguments, policy, config, arm, webcams)
        clearance_m = _clearance_m(arguments, policy, desk.get("table_height_m"))
        with waiting("compiling"):
            controller = Controller(config, arm.calibration, arguments.speed, clearance_m)
        return _drive(arguments, policy, controller, arm, webcams)
    except SafetyStop as stop:
        print(f"stopped: {stop}")
        return {"passed": False, "stopped": str(stop)}


def calibration_file(arguments: OnArm) -> Path:
    if (arguments.id is None) == (arguments.calibration is None):
        raise ValueError("give either --id or --calibration, to say which arm it is")
    if arguments.calibration:
        return arguments.calibration.expanduser()
    from lerobot.robots.so_follower import SO101Follower
    from lerobot.utils.constants import HF_LEROBOT_CALIBRATION, ROBOTS

    return HF_LEROBOT_CALIBRATION / ROBOTS / SO101Follower.name / f"{arguments.id}.json"


def _clearance_m(arguments: Deploy, policy: Policy, height_m: float | None) -> float:
    trained_m = policy.keyword("table_height_m")
    if height_m is not None and abs(height_m - trained_m) > _ANOTHER_TABLE_M:
        print(
            f"the policy was trained with table_height_m={trained_m:g} and yours is {height_m:g}, "
            "so it may miss; train it with your --setup"
        )
    if arguments.clearance_m is not None or height_m is not None:
        return arguments.clearance_m or 0.0
    print(
        f"the table's height is not known, so the hand stays {1000 * _UNMEASURED_CLEARANCE_M:g} mm "
        "higher and may miss its grasp; run so101-envs measure-table once, and pass --setup"
    )
    return _UNMEASURED_CLEARANCE_M


def _rates(webcams: Webcams) -> dict[str, int]:
    for name, count in (rates := webcams.rates()).items():
        print(f"camera {name!r} gives {count} distinct frames a second")
    return rates


def _look(
    arguments: Deploy, policy: Policy, config: Config, arm: Arm, webcams: Webcams
) -> dict[str, Any]:
    out = output_file("--out", arguments.out, Path("dry-run.png"), arguments.force)
    with arm, webcams:
        rates, positions, frames = _rates(webcams), arm.first_positions(), webcams.frames()
    report = {"passed": True, "joints_deg": degrees_by_joint(positions), "picture": None}
    report["camera_fps"] = rates
    for name, degrees in degrees_by_joint(positions).items():
        print(f"{name:<15}{degrees:>7.1f} degrees")
    if frames:
        with waiting("rendering"), write_atomically(out) as file:
            dry_run.compare(policy, config, positions, frames).save(file, "png")
        report["picture"] = str(out)
        print(f"saved {out}")
    print("nothing was sent to the servos")
    check_rates(rates)
    return report


def _drive(
    arguments: Deploy, policy: Policy, controller: Controller, arm: Arm, webcams: Webcams
) -> dict[str, Any]:
    stopped, rate = None, policy.keyword("control_hz")
    with arm, webcams, handling_signals(_interrupt):
        check_rates(rates := _rates(webcams))
        deployment = Deployment(
            policy, arm, webcams, controller, RealClock(), arguments.instruction
        )
        print(
            f"easing to the start, then {arguments.seconds:g} s at {rate} Hz and "
            f"{arguments.speed:.0%} of full speed; Ctrl-C stops",
            flush=True,
        )
        try:
            deployment.run(arguments.seconds)
        except SafetyStop as stop:
            print(f"stopped: {(stopped := str(stop))}")
        finally:
            report = deployment.report()
            with contextlib.suppress(OSError):  # the terminal may have closed
                _print(report)
                if deployment.has_engaged:
                    print(_HOLDING)
    return {"passed": stopped is None, "stopped": stopped, "camera_fps": rates, **report}


def _interrupt(number: int, frame: object) -> None:
    """Stop the arm by an exception. A closing terminal sends several signals, so take only one."""
    signal.signal(number, signal.SIG_IGN)
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + number)


def _print(report: dict[str, Any]) -> None:
    if report["periods"]:
        print(
            f"{report['periods']} periods, of which {report['missed_periods']} were missed; the "
            f"longest took {1000 * report['longest_period_s']:.0f} ms"
        )
    if report["periods_at_table"]:
        print(f"the table held the hand back in {report['periods_at_table']} of them")
    if report["periods_at_self"]:
        print(f"the arm was kept from hitting itself in {report['periods_at_self']} of them")
