"""A policy file is data, does what was trained, and is never replaced unasked."""

import json
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
import trimesh

from helpers import DATA, EXAMPLES, make
from policies import Function
from so101_envs import Policy, State, objects
from so101_envs.cli import main

FIRST_SIX = Function(lambda state: state[:, :6])


def with_metadata(source, path, edit):
    model = onnx.load(source)
    metadata = json.loads(model.metadata_props.pop().value)
    edit(metadata)
    onnx.helper.set_model_props(model, {"so101_envs": json.dumps(metadata)})
    onnx.save(model, path)
    return path


def test_no_command_runs_a_file_until_the_user_names_it(tmp_path):
    source = (EXAMPLES / "custom_task_torch.py").read_text()
    (task := tmp_path / "task.py").write_text(f"{source}\nopen(__file__ + '.ran', 'w').close()\n")
    ran, env = tmp_path / "task.py.ran", make(1, f"{task}:TASK")
    Policy.export(FIRST_SIX, env, tmp_path / "policy.onnx")
    with_metadata(
        tmp_path / "policy.onnx",
        tmp_path / "id.onnx",
        lambda m: m["task"].update(id=f"{task}:TASK"),
    )
    state = env.get_state()
    state.task = np.array([f"{task}:TASK"])
    state.save(tmp_path / "state.npz")
    ran.unlink()

    def command(line):
        program = [sys.executable, "-m", "so101_envs", *line.split()]
        return subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    for line in (
        "evaluate policy.onnx",
        "evaluate id.onnx",
        "view --policy policy.onnx",
        "collect data --policy policy.onnx",
        "view --state state.npz",
    ):
        done = command(line)
        assert done.returncode == 2 and f"--task {task}:TASK" in done.stderr and not ran.exists()
    named = "evaluate policy.onnx --task task.py:TASK --episodes 1 --no-video --max-episode-steps 2"
    assert command(named).returncode == 0 and ran.exists()
    with pytest.raises(ValueError, match="runs only if you name it"):
        State.load(tmp_path / "state.npz")


def test_a_moved_policy_takes_its_own_mesh_or_none(tmp_path):
    def mesh_of(path):
        return Policy.load(path).keywords()["objects"]["item"].path

    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder, side in ((ours, 0.03), (theirs, 0.04)):
        folder.mkdir()
        trimesh.creation.box([side] * 3).export(folder / "item.stl")
    env = make(1, "Lift-v1", objects={"item": objects.Mesh(ours / "item.stl")})
    Policy.export(FIRST_SIX, env, ours / "policy.onnx")
    assert mesh_of(shutil.copy(ours / "policy.onnx", theirs)) == ours / "item.stl"

    def as_version_1(metadata):
        del metadata["keywords"]["objects"]["item"]["path"]["sha256"]

    old = with_metadata(ours / "policy.onnx", theirs / "old.onnx", as_version_1)
    with pytest.raises(ValueError, match="has changed, or is another"):
        mesh_of(old)
    moved = ours.rename(tmp_path / "moved")
    assert mesh_of(moved / "policy.onnx") == moved / "item.stl"
    with pytest.raises(
        ValueError, match=r"has changed, or is another.*name it again with --objects"
    ):
        mesh_of(theirs / "policy.onnx")
    assert Policy.load(theirs / "policy.onnx").make_envs(objects={"item": objects.Box(0.03)})


@pytest.mark.parametrize("single", [False, True])
def test_the_file_takes_in_normalize_observation(single, tmp_path):
    if single:
        env = gym.wrappers.NormalizeObservation(gym.make("so101_envs/Reach-v1", device="cpu"))
    else:
        env = gym.wrappers.vector.NormalizeObservation(make(4, "Reach-v1"))
    env.reset(seed=0)
    for _ in range(30):
        seen = env.step(env.action_space.sample())[0]
    policy = Policy.export(FIRST_SIX, env, tmp_path / "policy.onnx")
    raw = env.unwrapped.set_state(env.unwrapped.get_state())[0]
    assert np.abs(raw[..., :6] - seen[..., :6]).max() > 0.5
    np.testing.assert_allclose(policy(raw), seen[..., :6], atol=1e-3)


def test_another_wrapper_that_changes_what_is_seen_or_done_is_refused(tmp_path):
    vector = gym.wrappers.vector
    for wrapped in (
        vector.TransformObservation(make(1), lambda x: 2 * x),
        vector.RecordEpisodeStatistics(vector.RescaleAction(make(1), 0.0, 1.0)),
        gym.wrappers.FrameStackObservation(gym.make("so101_envs/Reach-v1", device="cpu"), 2),
    ):
        with pytest.raises(ValueError, match=r"the wrapper (Tran|Resc|Frame)\w+ changes"):
            Policy.export(FIRST_SIX, wrapped, tmp_path / "policy.onnx")


@pytest.mark.parametrize("hz", [10, 30, 100])
def test_the_top_speed_is_the_same_at_another_rate(hz):
    envs = Policy.load(DATA / "policy-v1.onnx").make_envs(control_hz=hz, action_repeat=1)
    plain = make(1, "Reach-v1", control_hz=hz)
    for env in (envs, plain):
        env.reset(seed=0)
    for step in range(1, 6):
        targets = [env.step(np.eye(6)[:1])[0][0, 6] for env in (envs, plain)]
        assert targets[0] == pytest.approx(targets[1]) and targets[0] <= step * 2.0001 / hz
    assert targets[0] > 0.09


def test_a_policy_of_the_first_task_sends_the_targets_that_it_did():
    policy = Policy.load(DATA / "policy-v1-of-v0.onnx")
    env = policy.make_envs(device="cpu")
    assert (env.task.name, env.config.servo) == ("so101_envs/PickAndStack-v1", "ideal")
    state, _ = env.reset(seed=0)
    for expected in np.loadtxt(DATA / "policy-v1-of-v0.txt"):
        state = env.step(policy(state))[0]
        np.testing.assert_allclose(state[0, 6:12], expected, atol=1e-5)


def test_the_sample_of_version_2_opens_whole():
    policy = Policy.load(DATA / "policy-v2.onnx")
    env = policy.make_envs(2, device="cpu")
    expected = make(2, "Lift-v1", setup=DATA / "setup-v1.toml")
    seen = env.reset(seed=0)[0]
    np.testing.assert_array_equal(seen["top_rgb"], expected.reset(seed=0)[0]["top_rgb"])
    np.testing.assert_allclose(policy(seen), seen["proprio"][:, :6])


def test_a_file_holds_no_path_of_the_code_that_made_it(tmp_path):
    Policy.export(torch.nn.Linear(34, 6), make(1, "Reach-v1"), tmp_path / "policy.onnx")
    assert b".py" not in (tmp_path / "policy.onnx").read_bytes()


def test_no_command_replaces_a_file_unasked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "policy-v1.onnx", "p.onnx")
    evaluate = "evaluate p.onnx --episodes 1 --max-episode-steps 2"
    for name, line in {
        "notes.json": f"bench show {DATA / 'bench-v1.json'} --out notes.json",
        "photo.png": f"bench show {DATA / 'bench-v1.json'} --plot photo.png",
        "film.webp": f"{evaluate} --video film.webp",
    }.items():
        (tmp_path / name).write_text("mine")
        assert main(line.split()) == 2 and "pass --force" in capsys.readouterr().err
        assert (tmp_path / name).read_bytes() == b"mine"
        assert main([*line.split(), "--force"]) == 0 and (tmp_path / name).read_bytes() != b"mine"
    (tmp_path / "p.webp").write_text("mine")
    assert main(evaluate.split()) == 0 and "saved p-2.webp" in capsys.readouterr().out
    assert (tmp_path / "p.webp").read_text() == "mine"
