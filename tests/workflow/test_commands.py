"""`run`, `parity` and `capacity`, as a user calls them."""

import json
import re
import subprocess
import sys

import pytest
from PIL import Image

from helpers import EXAMPLES, TASKS, edited_arm
from so101_envs.cli import main
from so101_envs.physics import mjwarp

STACK_CHECK = r"success check: xy_err=0\.00\d+ dz=0\.04\d+"


def report(capsys, *arguments):
    status = main([*map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "scene",
    ["--model=builtin", pytest.param("--model=menagerie", marks=pytest.mark.slow), "--robot=rebot"],
)
def test_run_passes_all_three_stages(scene, tmp_path, capsys, monkeypatch, request):
    if "menagerie" in scene:
        request.getfixturevalue("menagerie")
    monkeypatch.chdir(tmp_path)
    assert main(["run", scene, "--device=cpu", "--worlds=2", "--out=pictures"]) == 0
    said = capsys.readouterr().out
    assert len(re.findall(STACK_CHECK, said)) == (2 if "menagerie" in scene else 3)
    assert "Warp's CPU device" in said and "all three stages passed" in said
    assert [path.name for path in tmp_path.iterdir()] == ["pictures"]
    assert Image.open(tmp_path / "pictures" / "episodes.gif").n_frames > 10
    assert Image.open(tmp_path / "pictures" / "contact_sheet.png").size == (1584, 264)


@pytest.mark.parametrize(
    "task",
    [*TASKS, *(f"{EXAMPLES}/custom_task{kind}.py:TASK" for kind in ("", "_torch"))],
    ids=lambda task: task.rpartition("/")[2],
)
@pytest.mark.slow
def test_run_passes_for_every_task(task, device, tmp_path, capsys):
    flags = ("--task", task, "--device", device, "--worlds=2", "--out", tmp_path)
    status, found = report(capsys, "run", *flags)
    assert (status, list(found["stages"])) == (0, ["reference", "parity", "batch"])
    assert "torch" in task or found["stages"]["batch"]["success_rate"] == 1


@pytest.mark.parametrize("task", ["Reach-v1", "PickAndPlace-v1", "StackThree-v1"])
def test_a_tasks_default_limits_have_room_for_a_crowd(task, capsys):
    flags = ("--task", task, "--backend=mujoco", "--worlds=16", "--steps=90")
    status, found = report(capsys, "capacity", *flags)
    assert status == 0 and len(found["rollouts"]) == 3


def test_run_stops_at_the_first_stage_that_fails(tmp_path, capsys):
    weak = edited_arm(tmp_path, 'forcerange="-2.94 2.94"', 'forcerange="-0.1 0.1"')
    status, found = report(capsys, "run", "--model", weak, "--servo", "ideal")
    assert (status, list(found["stages"]), found["passed"]) == (1, ["reference"], False)


def test_parity_holds_over_several_seeds(device, tmp_path, capsys):
    status, found = report(capsys, "parity", "--device", device, "--plot", tmp_path / "parity.png")
    assert status == 0 and [seed["seed"] for seed in found["seeds"]] == [0, 1, 2]
    assert all(0 < seed["worst_joint_rad"] < 0.005 for seed in found["seeds"])
    assert all(8 < seed["peak_contacts"] < seed["nconmax"] for seed in found["seeds"])
    assert Image.open(tmp_path / "parity.png").size == (800, 500)


@pytest.mark.parametrize(
    ("field", "factor", "failure"),
    [
        ("timestep", 1.25, "the joints differ"),
        ("geom_friction", 0.03, "the objects differ"),
        ("geom_friction", 0.9, "the models differ in geom_friction"),
    ],
)
def test_parity_fails_when_mjwarps_model_is_wrong(monkeypatch, capsys, field, factor, failure):
    put_model = mjwarp.put_model

    def tampered(*arguments):
        on_device = put_model(*arguments)
        array = getattr(on_device.opt if field == "timestep" else on_device, field)
        array.assign(array.numpy() * factor)
        return on_device

    monkeypatch.setattr(mjwarp, "put_model", tampered)
    status, found = report(capsys, "parity", "--seeds=1", "--device=cpu")
    assert status == 1 and failure in found["seeds"][0]["failures"]


def test_parity_fails_on_an_overflow(capsys):
    status, found = report(capsys, "parity", "--seeds=1", "--device=cpu", "--njmax=44")
    assert status == 1 and "CapacityError" in found["seeds"][0]["failures"][0]


def test_capacity_recommends_values_that_are_enough(capsys):
    common = ("capacity", "--backend=mujoco", "--worlds=24", "--steps=110")
    status, found = report(capsys, *common, "--njmax=40")
    peaks = {kind: usage["peak_rows"] for kind, usage in found["rollouts"].items()}
    assert status == 1 and peaks["crowded"] > peaks["expert"] > peaks["random"]
    assert report(capsys, *common, *(f"--{k}={v}" for k, v in found["recommended"].items()))[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --model nonesuch", "unknown model"),
        ("run --task Lyft-v1", "did you mean 'Lift-v1'"),
        ("parity --task mine.py", "as in mine.py:NAME"),
        ("capacity --task mine.py:TASK", "there is no file"),
        (f"view --task {EXAMPLES}/custom_task.py:TSAK", "did you mean 'TASK'"),
        (f"collect out --task {EXAMPLES}/custom_task_torch.py:TASK", "needs --policy"),
        ("run --device cuda:99", "is not there"),
        ("run --out file/below", "cannot write into"),
        ("parity --plot .", "is a folder"),
        ("parity --plot plot.xyz", "must end in"),
        ("capacity --rollouts busy", "unknown rollout"),
        ("bench physics --engines bullet", "unknown engine"),
        ("bench physics --mjcf file", "cannot read"),
        ("bench physics --python newton=nowhere", "not a program"),
        ("bench show file", "not JSON"),
    ],
)
def test_wrong_use_exits_with_2(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("text")
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_help_ends_quietly_when_its_reader_has_gone():
    command = [sys.executable, "-m", "so101_envs", "train", "--help"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
