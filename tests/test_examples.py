import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
RUNS = {
    "identify_masses.py": (
        ["urdf/xarm7.urdf"],
        r"mean error 0\.\d+% over 6 .*\n.*: link_base, link1",
    ),
    "identify_so101.py": (["--steps=400"], r"worst error [0-4]\.\d%; saved identified.toml"),
    "torque_reward.py": (
        ["--worlds=2", "--steps=5"],
        r"reward -0\.9(.|\n)*torque term: mean reward -1\.",
    ),
    "stack_with_expert.py": (["--worlds=2", "--steps=120"], "success rate 100%"),
    "replay_a_failure.py": ([], "stepped through it"),
    "render_shapes.py": (["picture.png"], "saved picture.png"),
    "render_mjcf.py": (
        [EXAMPLES.parent / "tests/data/gallery.xml", "picture.png"],
        "saved picture.png",
    ),
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path, upstream):
    arguments, expected = RUNS[name]
    arguments = [upstream(x) if str(x).endswith(".urdf") else x for x in arguments]
    command = [sys.executable, EXAMPLES / name, *arguments]
    assert re.search(expected, subprocess.check_output(command, cwd=tmp_path, text=True))
