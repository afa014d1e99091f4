"""The trainers in examples/, at a toy's size. docs/learning.md has what they reach on a GPU."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import so101_envs
from helpers import DATA, make

pytest.importorskip("tensorboard")

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {
    "dagger": ["--worlds=2", "--batch=4", "--memory=3", "--updates=1", "--width=1"],
    "ppo": ["--worlds=2", "--steps=4", "--minibatches=2", "--width=4", "--clone=1"],
}
SAC = ["--worlds=2", "--batch=8", "--updates=1", "--width=8", "--layouts=1", "--episode=5"]
PIXELS = ["--cameras", "wrist", "--resolution=8"]
KEYWORDS = {"dagger": {"cameras": ("front", "wrist")}, "ppo": {}}
trainers = pytest.mark.parametrize("name", SMALL)

# Runs a trainer, and saves this rank's layouts and final weights.
WATCHED = """
import os, runpy, sys, torch
from so101_envs.env.vector import TaskVectorEnv as Env
layouts, networks = [], []
reset, wrap = Env.reset, torch.nn.parallel.DistributedDataParallel
def noting(self, **keywords):
    result = reset(self, **keywords)
    layouts.extend(self.get_state().qpos[:, 6:8].tolist())
    return result
Env.reset = noting
torch.nn.parallel.DistributedDataParallel = lambda net: networks.append(net) or wrap(net)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
weights = [p.detach() for p in networks[0].parameters()]
torch.save((layouts, weights), f"rank{os.environ['RANK']}.pt")
"""


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(name, *flags):
        script = str(EXAMPLES / f"train_{name}.py")
        monkeypatch.setattr(sys, "argv", [script, f"--out={tmp_path}", "--backend=mujoco", *flags])
        runpy.run_path(script, run_name="__main__")
        return capsys.readouterr().out

    yield run
    torch.set_float32_matmul_precision("highest")
    torch.set_flush_denormal(False)


def logged(folder, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return {
        event.step: event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)
    }


@trainers
def test_it_logs_resumes_and_evaluates(name, run, tmp_path):
    with pytest.raises(SystemExit, match="to evaluate"):
        run(name, "--evaluate")
    flags = [*SMALL[name], "--layouts=1", "--every=2"]
    run(name, *flags, "--iterations=2")
    first = torch.load(tmp_path / "checkpoint.pt")
    said = run(name, *flags, "--iterations=3")
    assert "after 2 of 3 iterations" in said and "had --iterations 2, not 3" in said
    with pytest.raises(SystemExit, match="had --task PickAndStack-v0, not Reach-v1"):
        run(name, *flags, "--task=Reach-v1")
    trained = runpy.run_path(str(EXAMPLES / f"train_{name}.py"))["load_policy"]
    exported = so101_envs.Policy.load(tmp_path / "policy.onnx")
    seen = make(3, **KEYWORDS[name]).reset(seed=0)[0]
    np.testing.assert_allclose(exported(seen), trained(tmp_path / "checkpoint.pt")(seen), atol=1e-4)
    second = torch.load(tmp_path / "checkpoint.pt")
    assert second["done"] == 3 and second["seconds"] > first["seconds"]
    steps = [int(saved["optimizer"]["state"][0]["step"]) for saved in (first, second)]
    assert steps[1] > steps[0] > 0
    moved = [(second["network"][key] - x).abs().max() for key, x in first["network"].items()]
    assert max(moved) > 0
    assert {2, 3} <= logged(tmp_path, "success").keys()
    assert "success 0.0% of 1 layouts" in run(name, "--evaluate", "--layouts=1")
    torch.save({"format": "another"}, tmp_path / "checkpoint.pt")
    with pytest.raises(SystemExit, match="is not a so101_envs"):
        run(name, *flags)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("dagger", [*SMALL["dagger"], *PIXELS, "--randomization=none"]), ("ppo", SMALL["ppo"])],
)
def test_it_takes_another_task(name, flags, run, tmp_path):
    run(name, *flags, "--task=Reach-v1", "--layouts=1", "--iterations=1")
    policy = so101_envs.Policy.load(tmp_path / "policy.onnx")
    assert policy(policy.make_envs(2, backend="mujoco").reset(seed=0)[0]).shape == (2, 6)
    assert policy.keyword("task").endswith("Reach-v1")


@pytest.mark.parametrize("name", [*SMALL, "sac"])
@pytest.mark.parametrize("damage", ["zeroed", "truncated"])
def test_a_damaged_checkpoint_is_refused(name, damage, tmp_path):
    whole = (DATA / f"{name}-v1.pt").read_bytes()
    half = len(whole) // 2
    rest = bytes(64) + whole[half + 64 :] if damage == "zeroed" else b""
    (tmp_path / "checkpoint.pt").write_bytes(whole[:half] + rest)
    read = runpy.run_path(str(EXAMPLES / f"train_{name}.py"))["read_checkpoint"]
    assert read(DATA / f"{name}-v1.pt")["done"] > 0
    with pytest.raises(SystemExit, match=r"cannot read the checkpoint .*checkpoint.pt"):
        read(tmp_path / "checkpoint.pt")


@pytest.mark.parametrize("cameras", [[], PIXELS], ids=("state", "pixels"))
def test_sac_logs_resumes_and_exports_with_no_expert(cameras, run, tmp_path, monkeypatch):
    monkeypatch.setattr(so101_envs, "Expert", None)
    flags = [*SAC, *cameras, f"--task={EXAMPLES}/custom_task_torch.py:TASK", "--every=12"]
    run("sac", *flags, "--iterations=12")
    first = so101_envs.Policy.load(tmp_path / "policy.onnx")
    assert "after 12 of 24 iterations" in run("sac", *flags, "--iterations=24")
    second = so101_envs.Policy.load(tmp_path / "policy.onnx")
    assert second.inputs == (("proprio", "wrist_rgb") if cameras else ("state",))
    seen = second.make_envs(2, backend="mujoco").reset(seed=0)[0]
    assert np.abs(first(seen) - second(seen)).max() > 1e-4
    assert logged(tmp_path, "success").keys() == {12, 24}
    adams = torch.load(tmp_path / "checkpoint.pt")["optimizers"].values()
    assert len(adams) == 2 + bool(cameras)
    assert {int(adam["state"][0]["step"]) for adam in adams} == {2 + 2}  # after each warm-up
    with pytest.raises(SystemExit, match="had --width 8, not 9"):
        run("sac", *flags, "--width=9")


def test_sac_resumes_from_a_checkpoint_of_version_1(run, tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes((DATA / "sac-v1.pt").read_bytes())
    flags = [*SAC, "--task=Reach-v1", "--width=4", "--iterations=13"]
    assert "after 12 of 13 iterations" in run("sac", *flags)
    old = torch.load(DATA / "sac-v1.pt")["network"]
    new = torch.load(tmp_path / "checkpoint.pt")["network"]
    critic = [key for key in old if key.startswith("critic.")]
    assert critic and all(torch.equal(old[key], new[key]) for key in critic)


def test_sac_stops_at_its_goal(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    trainer, successes = importlib.import_module("train_sac"), iter([0.5, 0.8, 1.0])
    monkeypatch.setattr(trainer, "evaluate", lambda *_: next(successes))
    flags = [*SAC, "--task=Reach-v1", "--backend=mujoco", "--every=1", "--goal=0.8"]
    monkeypatch.setattr(sys, "argv", ["train_sac.py", f"--out={tmp_path}", *flags])
    trainer.train(trainer.parse())
    assert torch.load(tmp_path / "checkpoint.pt")["done"] == 2


@pytest.mark.slow
def test_two_ranks_of_sac_keep_the_same_networks(tmp_path):
    watched = f"""
import os, runpy, torch
made, adam = [], torch.optim.Adam
torch.optim.Adam = lambda group, *rest, **named: made.extend(group) or adam(group, *rest, **named)
runpy.run_path({str(EXAMPLES / "train_sac.py")!r}, run_name="__main__")
torch.save([(p.detach(), p.grad) for p in made], f"rank{{os.environ['RANK']}}.pt")
"""
    (tmp_path / "watched.py").write_text(watched)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--standalone", "--local-addr=127.0.0.1", "watched.py", *SAC]
    flags = ["--task=Reach-v1", "--layouts=2", "--iterations=12", "--backend=mujoco"]
    subprocess.run([*torchrun, *flags], cwd=tmp_path, check=True)
    ours, theirs = (torch.load(tmp_path / f"rank{rank}.pt") for rank in "01")
    assert not torch.equal(ours[0][1], theirs[0][1])  # each learned from its own samples
    assert all(torch.equal(mine[0], other[0]) for mine, other in zip(ours, theirs, strict=True))


@trainers
@pytest.mark.slow
def test_two_ranks_share_their_weights_and_no_layout(name, tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--standalone", "--local-addr=127.0.0.1", "watched.py"]
    flags = [*SMALL[name], "--layouts=3", "--iterations=1", "--backend=mujoco"]
    output = subprocess.check_output(
        [*torchrun, EXAMPLES / f"train_{name}.py", *flags], cwd=tmp_path, text=True
    )
    assert len(re.findall(r"1: seconds", output)) == 1
    (ours, weights), (theirs, their_weights) = (torch.load(tmp_path / f"rank{r}.pt") for r in "01")
    assert len(ours + theirs) == len(np.unique(ours + theirs, axis=0)) == 2 * 2 + 3
    assert all(map(torch.equal, weights, their_weights))


@trainers
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_acts_as_it_did_and_resumes(name, version, run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    sample = DATA / f"{name}-v{version}.pt"
    policy = importlib.import_module(f"train_{name}").load_policy(sample)
    actions = policy(make(2, **KEYWORDS[name]).reset(seed=0)[0])
    expected = np.loadtxt(sample.with_suffix(".txt"))
    np.testing.assert_allclose(actions, expected, atol=0.02 * np.abs(expected).max())
    (tmp_path / "checkpoint.pt").write_bytes(sample.read_bytes())
    assert "resuming" in run(name, *SMALL[name], "--layouts=1", "--iterations=4")
    assert torch.load(tmp_path / "checkpoint.pt")["done"] == 4


def test_evaluation_counts_each_layouts_first_episode(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    envs = make(4, action_repeat=4, autoreset_mode="Disabled", output="torch")
    expert, frozen = so101_envs.Expert(envs), torch.tensor([[1], [1], [0], [1]])
    for name in SMALL:
        evaluate = importlib.import_module(f"train_{name}").evaluate
        success, seconds = evaluate(lambda _: expert.act() * frozen, envs, 4)
        assert success == 0.75 and 1 < seconds < 2.5
