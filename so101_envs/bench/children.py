"""Running a script of this folder in another process, whose interpreter may lack this package."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

Job = dict[str, Any]


def find_interpreter(name: str) -> Path:
    """Give the absolute path of a program. Raises ValueError if it cannot be run."""
    if (path := shutil.which(name)) is None:
        raise ValueError(f"{name} is not a program that can be run")
    return Path(path).absolute()


def answers(python: Path, script: str, jobs: Sequence[Job], timeout_s: float) -> Iterator[Job]:
    """Yield what the script's `measure` returns for each job, or a "crashed" status.

    One process takes all the jobs. After a crash, another takes those that are left.
    """
    # run_path keeps this folder's modules from shadowing the peer's own. Each answer is written
    # at once, so that a crash loses no earlier one.
    code = (
        "import json, pathlib, runpy\n"
        f"measure = runpy.run_path({script!r})['measure']\n"
        "for i, job in enumerate(json.loads(pathlib.Path('jobs.json').read_text())):\n"
        "    pathlib.Path(f'{i}.json').write_text(json.dumps(measure(job)))\n"
    )
    left = list(jobs)
    while left:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "jobs.json").write_text(json.dumps(left))
            ending = _run([str(python), "-c", code], folder, timeout_s)
            for index in range(len(left)):
                del left[0]
                if not (answer := Path(folder, f"{index}.json")).exists():
                    yield {"status": "crashed", "detail": ending}
                    break
                yield json.loads(answer.read_text())


def _run(command: list[str], folder: str, timeout_s: float) -> str:
    """Run the command, and say how it ended."""
    try:
        child = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {timeout_s:g} s"
    last = (child.stderr.strip().splitlines() or ["no message"])[-1]
    return f"exit status {child.returncode}: {last}"
