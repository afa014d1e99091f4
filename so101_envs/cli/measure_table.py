"""`so101-envs measure-table`."""

from typing import Any

import numpy as np
import tomlkit

from so101_envs._support.documents import read_text
from so101_envs._support.files import write_atomically
from so101_envs.cli.arguments import MeasureTable
from so101_envs.cli.checks import check_file, check_lerobot
from so101_envs.cli.deploy import calibration_file
from so101_envs.keywords import SETUP_VERSION, read_setup
from so101_envs.real.deploy.arm import Arm
from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.deploy.table_guard import TableGuard
from so101_envs.real.deploy.timing import RealClock
from so101_envs.scene.build import build_scene
from so101_envs.scene.config import SceneConfig

_PLACES = ("near the base", "far from the base", "to the left", "to the right")
_MOST_SPREAD_M, _LEAST_MOVE_RAD = 0.015, 0.1


def run(arguments: MeasureTable) -> dict[str, Any]:
    check_lerobot("measure-table", "rustypot")
    out = check_file("--out", arguments.out, ".toml", force=True)
    known = read_setup(out) if out.exists() else {}
    if "table_height_m" in known and not arguments.force:
        raise ValueError(f"{out} has a table_height_m already; pass --force to replace it")
    guard = TableGuard(
        build_scene(SceneConfig(zero_offsets_rad=known.get("zero_offsets_rad"))), clearance_m=0.0
    )
    try:
        with Arm(arguments.port, calibration_file(arguments), RealClock()) as arm:
            heights = [guard.gap_m(positions) for positions in _touches(arm)]
    except SafetyStop as stop:
        raise ValueError(str(stop)) from stop
    found = ", ".join(f"{1000 * height:.0f}" for height in heights)
    if np.ptp(heights) > _MOST_SPREAD_M:
        raise ValueError(
            f"the touches were at {found} mm, which is no flat table. Either a fingertip was off "
            "the table, or a joint's zero is wrong; if this repeats, run lerobot-calibrate again"
        )
    height_m = round(max(heights), 4)  # so that the hand is safe wherever the table seems highest
    SceneConfig(table_height_m=height_m)
    setup = tomlkit.parse(read_text(out) if out.exists() else f"version = {SETUP_VERSION}\n")
    setup["table_height_m"] = height_m
    with write_atomically(out) as file:
        file.write(tomlkit.dumps(setup).encode())
    print(f"the touches were at {found} mm from the underside of the base")
    print(f"saved table_height_m = {height_m} in {out}; pass --setup {out} to train and to deploy")
    return {"passed": True, "table_height_m": height_m, "touches_m": heights}


def _touches(arm: Arm) -> list[np.ndarray]:
    if arm.is_holding().any():
        raise ValueError(
            "the arm is holding a pose, so it cannot be moved by hand; support it, switch its "
            "power off and on, and try again"
        )
    print("Close the gripper by hand, and point it down. The motors stay off.")
    touches = [arm.first_positions()]
    for place in _PLACES:
        print(f"Rest its fingertips on the table {place}, and press Enter.", flush=True)
        try:
            input()
        except EOFError as error:
            raise ValueError("measure-table needs a terminal, to wait for Enter") from error
        touches.append(arm.first_positions())
        if len(touches) > 2 and np.abs(touches[-1] - touches[-2]).max() < _LEAST_MOVE_RAD:
            raise ValueError("the arm has not moved since the last touch")
    return touches[1:]
