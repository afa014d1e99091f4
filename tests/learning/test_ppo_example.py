"""The one-file PPO trainer in examples/."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch

from helpers import DATA, EXAMPLES, make
from so101_envs import Expert, Policy

SCRIPT = str(EXAMPLES / "train_ppo.py")
SMALL = ["--worlds=2", "--steps=4", "--minibatches=2", "--width=4", "--clone=1", "--layouts=1"]


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", [SCRIPT, f"--out={tmp_path}", *flags])
        runpy.run_path(SCRIPT, run_name="__main__")
        return capsys.readouterr().out

    yield run
    torch.set_float32_matmul_precision("highest")


@pytest.mark.slow
def test_it_learns_from_the_reward_alone(run, tmp_path):
    flags = ["--task=Reach-v1", "--openings=0", "--worlds=128", "--width=64", "--layouts=32"]
    said = run(*flags, "--iterations=40", "--every=40")
    assert float(said.split("success ")[1].split(",")[0]) > 0.5


def test_it_resumes_its_own_run_and_no_other(run, tmp_path):
    run(*SMALL, "--iterations=2")
    first = torch.load(tmp_path / "checkpoint.pt")
    assert "after 2 of 3 iterations" in run(*SMALL, "--iterations=3")
    for flag in ("--task=Reach-v1", "--seed=1", "--servo=sts3215_12v"):
        with pytest.raises(SystemExit, match=f"has {flag.partition('=')[0]}"):
            run(*SMALL, flag)
    second = torch.load(tmp_path / "checkpoint.pt")
    assert second["done"] == 3 and second["seconds"] > first["seconds"]
    assert not all(map(torch.equal, first["network"].values(), second["network"].values()))
    trained = runpy.run_path(SCRIPT)["load_policy"](tmp_path / "checkpoint.pt")
    seen = make(3).reset(seed=0)[0]
    np.testing.assert_allclose(
        Policy.load(tmp_path / "policy.onnx")(seen), trained(seen), atol=1e-4
    )
    (tmp_path / "checkpoint.pt").unlink()
    with pytest.raises(SystemExit, match="holds another run's policy"):
        run(*SMALL)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_checkpoint_acts_as_it_did_and_resumes(version, run, tmp_path, monkeypatch):
    monkeypatch.setattr(Policy, "export", lambda *_: None)
    sample = DATA / f"ppo-v{version}.pt"
    policy = runpy.run_path(SCRIPT)["load_policy"](sample)
    actions = policy(np.load(DATA / "checkpoints-observations.npz")["state"])
    np.testing.assert_allclose(actions, np.loadtxt(sample.with_suffix(".txt")), atol=1e-4)
    whole = sample.read_bytes()
    (tmp_path / "checkpoint.pt").write_bytes(whole[:9000] + bytes(64) + whole[9064:])
    with pytest.raises(SystemExit, match="cannot read the checkpoint"):
        run(*SMALL)
    (tmp_path / "checkpoint.pt").write_bytes(whole)
    assert "resuming" in run(*SMALL, "--iterations=4", "--servo=ideal")
    assert torch.load(tmp_path / "checkpoint.pt")["done"] == 4


@pytest.mark.slow
def test_it_runs_as_two_ranks(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--standalone", "--local-addr=127.0.0.1", SCRIPT, *SMALL, "--backend=mujoco"]
    said = subprocess.check_output(
        [*torchrun, "--layouts=3", "--iterations=1"], cwd=tmp_path, text=True
    )
    assert said.count("1: seconds") == 1 and (tmp_path / "runs/ppo/policy.onnx").exists()


def test_evaluation_counts_each_layouts_first_episode():
    envs = make(4, action_repeat=4, autoreset_mode="Disabled", output="torch")
    expert, frozen = Expert(envs), torch.tensor([[1], [1], [0], [1]])
    success, seconds = runpy.run_path(SCRIPT)["evaluate"](lambda _: expert.act() * frozen, envs, 4)
    assert success == 0.75 and 1.5 < seconds < 3.5
