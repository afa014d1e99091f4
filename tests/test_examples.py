import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
RUNS = {
    "custom_task.py": ([], "16 of 16 blocks"),
    "custom_task_torch.py": ([], r"16 arms touched [3-9]\d buttons"),
    "identify_masses.py": (
        ["urdf/xarm7.urdf"],
        r"mean error 0\.\d+% over 6 .*\n.*: link_base, link1",
    ),
    "identify_so101.py": (["--steps=400"], r"worst error [0-4]\.\d%; saved identified.toml"),
    "torque_reward.py": (
        ["--worlds=2", "--steps=5"],
        r"reward -0\.9[0-5](.|\n)*torque term: mean reward -0\.9[6-9]",
    ),
    "stack_with_expert.py": (["--worlds=2", "--steps=120"], "success rate 100%"),
    "grasp_ycb.py": (
        ["--names", "dice", "banana", "--into", "bowl", "--layouts=4"],
        r"dice: 4 of 4\nbanana: .*only on end.*\n1 objects: 100.0%",
    ),
    "replay_a_failure.py": ([], "stepped through it"),
    "render_shapes.py": (["picture.png"], "saved picture.png"),
    "render_mjcf.py": (
        [EXAMPLES.parent / "tests/data/gallery.xml", "picture.png"],
        "saved picture.png",
    ),
}
# Each library's module, and what it prints once it has updated the policy.
LIBRARIES = {
    "train_sb3.py": ("stable_baselines3", r"value_loss +\| \d"),
    "train_rsl_rl.py": ("rsl_rl", r"Mean value loss: \d"),
    "train_skrl.py": ("skrl", r"32/32"),
    "train_torchrl.py": ("torchrl", r"mean reward -3\.\d+, loss \d"),
}
TRAINERS = {"train_ppo.py"}  # in learning/


def output_of(name, arguments, folder):
    return subprocess.check_output(
        [sys.executable, EXAMPLES / name, *arguments], cwd=folder, text=True
    )


def test_every_example_is_run():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*RUNS, *LIBRARIES, *TRAINERS}


@pytest.mark.parametrize("name", RUNS)
def test_example(name, tmp_path, upstream, real_objects):
    arguments, expected = RUNS[name]
    arguments = [upstream(x) if str(x).endswith(".urdf") else x for x in arguments]
    assert re.search(expected, output_of(name, arguments, tmp_path))


@pytest.mark.parametrize("flags", [[], ["--pixels"]], ids=["state", "pixels"])
@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.slow
def test_a_library_trains(name, flags, tmp_path):
    module, expected = LIBRARIES[name]
    pytest.importorskip(module)
    assert re.search(expected, output_of(name, ["--worlds=2", "--iterations=2", *flags], tmp_path))
