import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
RUNS = {
    "stack_with_expert.py": (["--worlds=2", "--steps=120"], "success rate 100%"),
    "replay_a_failure.py": ([], "stepped through it"),
    "render_shapes.py": (["picture.png"], "saved picture.png"),
    "render_mjcf.py": (
        [EXAMPLES.parent / "tests/data/gallery.xml", "picture.png"],
        "saved picture.png",
    ),
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path):
    arguments, expected = RUNS[name]
    command = [sys.executable, EXAMPLES / name, *arguments]
    assert expected in subprocess.check_output(command, cwd=tmp_path, text=True)
