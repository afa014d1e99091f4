"""`so101-envs match`."""

import dataclasses
import importlib.util
from typing import Any

from so101_envs.cli.arguments import Match
from so101_envs.cli.checks import check_writable
from so101_envs.real.dataset import Dataset


def run(arguments: Match) -> dict[str, Any]:
    if not all(map(importlib.util.find_spec, ("av", "cv2", "pyarrow"))):
        raise ValueError("match needs this package's `real` extra")
    out = arguments.out.expanduser()
    if out.is_dir() and any(out.iterdir()) and not arguments.force:
        raise ValueError(
            f"{out} is not empty; choose another --out, or pass --force to write in it"
        )
    dataset = Dataset(arguments.dataset, arguments.units, arguments.calibration)
    check_writable(out)
    from so101_envs.real.matching.run import SETUP, SHEET, lines_of, match

    cameras = ", ".join(dataset.cameras) or "none"
    print(f"{len(dataset.log.episodes)} episode(s), {dataset.log.note}; videos: {cameras}")
    findings = match(dataset, out)
    print(*lines_of(findings), sep="\n")
    print(f"saved {out / SETUP}" + f"; now look at {out / SHEET}" * bool(dataset.cameras))
    report = {each.what: dataclasses.asdict(each) for each in findings}
    is_lost = any(report[f"camera {name}"]["verdict"] == "default" for name in dataset.cameras)
    return {"passed": not is_lost, "setup": str(out / SETUP), "findings": list(report.values())}
