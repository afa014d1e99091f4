"""`so101-envs collect`, judged by what LeRobot reads back."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import psutil
import pytest

import so101_envs
from helpers import DATA, RealArm, assert_same, make
from so101_envs._support.network import is_loopback
from so101_envs.cli import main

pytest.importorskip("lerobot")

KEYWORDS = {"resolution": 32, "action_repeat": 4, "randomization": "sim2real", "backend": "mujoco"}
FLAGS = ["--episodes=6", *(f"--{name.replace('_', '-')}={x}" for name, x in KEYWORDS.items())]
STATE_ONLY = ["--cameras", "--action-repeat=5", "--backend=mujoco"]
COMMAND = [sys.executable, "-m", "so101_envs", "collect"]


def collect(out, *flags):
    return main(["collect", str(out), *map(str, flags)])


def load(root, **options):
    from lerobot.datasets import LeRobotDataset

    return LeRobotDataset("local/test", root=root, **options)


def contents(root):
    """Every feature of every frame, decoded."""
    dataset = load(root, video_backend="pyav")
    frames = [dataset[i] for i in range(len(dataset))]
    return {name: np.stack([frame[name] for frame in frames]) for name in frames[0]}


def record_of(root):
    return json.loads((root / "meta/so101_envs.json").read_text())


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    return found


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A dataset from one undisturbed process, in shards of 4 and 2, and its contents."""
    root = tmp_path_factory.mktemp("whole")
    assert collect(root, *FLAGS, "--worlds=4") == 0
    return root, contents(root)


def test_replaying_the_actions_gives_the_frames(whole):
    from so101_envs.integrations.lerobot import LeRobotEnv

    root, frames = whole
    assert sorted(path.name for path in root.iterdir()) == ["data", "meta", "videos"]
    keywords = KEYWORDS | {"action_mode": "joint_position", "autoreset_mode": "Disabled"}
    env, seeds = (
        LeRobotEnv(make(1, cameras=("front", "wrist"), **keywords)),
        record_of(root)["seeds"],
    )
    assert len(set(seeds)) == 6
    assert_same(frames["index"], np.arange(len(frames["index"])))
    for episode in (0, 3, 5):
        observation, _ = env.reset(seed=seeds[episode])
        for row in np.flatnonzero(frames["episode_index"] == episode):
            recorded = {name: values[row] for name, values in frames.items()}
            np.testing.assert_allclose(
                recorded["observation.state"], observation["agent_pos"][0], atol=0.2
            )
            for camera, image in observation["pixels"].items():
                decoded = recorded[f"observation.images.{camera}"].transpose(1, 2, 0) * 255
                # Video keeps brightness well, and colour at half the resolution.
                assert np.abs((decoded - image[0]) @ [0.3, 0.59, 0.11]).mean() < 4
                assert np.abs(decoded - image[0]).mean() < 8
            observation, reward, terminated, _, _ = env.step(recorded["action"][None])
            assert recorded["next.done"] == recorded["next.success"] == terminated[0]
            assert recorded["next.reward"] == pytest.approx(reward[0], abs=0.02)
        assert terminated[0]


def test_the_statistics_and_both_decoders(whole):
    root, frames = whole
    dataset = load(root)
    assert dataset.fps == 12.5 and dataset.meta.total_episodes == 6
    assert dataset.meta.features["action"]["names"] == list(so101_envs.Follower.names)
    for name, axes, within in (("action", 0, 1e-3), ("observation.images.wrist", (0, 2, 3), 0.02)):
        for statistic in ("mean", "std"):
            expected = getattr(frames[name].astype(float), statistic)(axis=axes)
            np.testing.assert_allclose(
                dataset.meta.stats[name][statistic].ravel(), expected, atol=within
            )
    image = dataset[len(dataset) - 1]["observation.images.front"].numpy()
    assert np.abs(image - frames["observation.images.front"][-1]).mean() < 0.01


def test_lerobot_trains_on_it_and_evaluates_the_result(whole, tmp_path):
    def run(script, *flags):
        command = [sys.executable, "-m", script, *flags]
        offline = os.environ | {"HF_HUB_OFFLINE": "1"}
        return subprocess.check_output(command, cwd=tmp_path, env=offline, text=True)

    short = KEYWORDS | {"resolution": 64, "action_repeat": 5, "max_episode_steps": 4}
    small = {"dim_model": 32, "dim_feedforward": 32, "chunk_size": 5, "n_action_steps": 5}
    small |= {"type": "act", "pretrained_backbone_weights": "null", "push_to_hub": "false"}
    run(
        "lerobot.scripts.lerobot_train",
        *(f"--policy.{name}={value}" for name, value in small.items()),
        *("--dataset.repo_id=local/test", f"--dataset.root={whole[0]}", "--output_dir=trained"),
        *("--steps=3", "--batch_size=4", "--num_workers=0"),
    )
    run(
        "lerobot.scripts.lerobot_eval",
        *("--policy.path=trained/checkpoints/last/pretrained_model", "--output_dir=judged"),
        *("--env.type=envhub", "--env.trust_remote_code=true", "--env.task=PickAndStack-v1"),
        f"--env.hub_path={run('so101_envs.integrations.lerobot').splitlines()[-1]}",
        f"--env.make_env_kwargs={json.dumps(short)}",
        *("--eval.batch_size=2", "--eval.n_episodes=2"),
    )
    overall = json.loads((tmp_path / "judged/eval_info.json").read_text())["overall"]
    assert overall["n_episodes"] == 2 and -20 < overall["avg_sum_reward"] < -15
    assert len(list(tmp_path.glob("judged/videos/*/*.mp4"))) == 2


def test_killed_while_recording_it_resumes_in_other_shards(whole, tmp_path, capsys):
    with subprocess.Popen([*COMMAND, tmp_path, *FLAGS, "--worlds=1"]) as process:
        wait_for(lambda: len(list(tmp_path.glob("unfinished/shard-*"))) >= 2, process)
        process.send_signal(signal.SIGSTOP)
        assert collect(tmp_path, *FLAGS) == 2 and "another process" in capsys.readouterr().err
        process.kill()
    before = files(tmp_path)
    assert collect(tmp_path, *FLAGS, "--seed=1") == 2 and files(tmp_path) == before
    assert "unfinished dataset with seed 0" in capsys.readouterr().err
    shard = tmp_path / "unfinished/shard-0-1.npz"
    shard.write_bytes(shard.read_bytes()[:100])
    assert collect(tmp_path, *FLAGS) == 2 and "shard-0-1.npz is damaged" in capsys.readouterr().err
    shard.unlink()
    assert collect(tmp_path, *FLAGS, "--worlds=3") == 0 and "resuming" in capsys.readouterr().out
    assert_same(contents(tmp_path), whole[1])


def test_it_resumes_from_the_moment_before_any_change_to_the_folder(tmp_path, monkeypatch):
    """A kill leaves the disk as it is. So copy the folder at each change, and resume each."""
    flags = ["--episodes=2", "--worlds=1", "--max-episode-steps=3", "--resolution=16"]
    flags += ["--keep-failures"]
    out, moments = tmp_path / "out", []

    def copying(change):
        def copy_and_change(*args, **keywords):
            moments.append(shutil.copytree(out, tmp_path / str(len(moments))))
            return change(*args, **keywords)

        return copy_and_change

    with monkeypatch.context() as patched:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patched.setattr(os, name, copying(getattr(os, name)))
        assert collect(out, *flags) == 0
    expected = contents(out)
    assert any((m / "data").exists() and not (m / "meta").exists() for m in moments)
    assert any((m / "meta").exists() and list(m.glob("unfinished/shard*")) for m in moments)
    for moment in moments:
        assert collect(moment, *flags) == 0 and not (moment / "unfinished").exists()
        assert_same(contents(moment), expected)


def test_it_never_overwrites(whole, tmp_path, capsys):
    before = files(whole[0])
    assert collect(whole[0], *FLAGS) == 0
    assert collect(whole[0], *FLAGS, "--episodes=7", "--randomization=visual") == 2
    assert "with episodes 6, another randomization" in capsys.readouterr().err
    assert files(whole[0]) == before
    for name in ("meta/info.json", "data/mine.txt", "unfinished/mine.txt"):
        path = tmp_path / name.replace("/", "-") / name
        path.parent.mkdir(parents=True)
        path.write_text("{}")
        assert collect(path.parents[1], *FLAGS) == 2 and "not empty" in capsys.readouterr().err
        assert files(path.parents[1]) == {path: b"{}"}
    assert collect(path, *FLAGS) == 2 and "is a file" in capsys.readouterr().err


def test_an_overflowed_episode_is_never_recorded(tmp_path, capsys):
    flags, seeds = [*STATE_ONLY, "--episodes=6"], [2**32 + attempt for attempt in range(24)]
    peaks = []
    for seed in seeds:
        env = make(1, backend="mujoco", action_repeat=5, action_mode="joint_position")
        expert, _ = so101_envs.Expert(env), env.reset(seed=seed)
        while not env.step(expert.act())[2][0]:
            pass
        peaks.append(env.diagnostics()["peak_rows"])
    njmax = max(peaks[:6]) - 1
    sound = [seed for seed, peak in zip(seeds, peaks, strict=True) if peak <= njmax]

    assert collect(tmp_path / "a", *flags, f"--njmax={njmax}", "--worlds=1") == 1
    assert "pass njmax=" in capsys.readouterr().err and not (tmp_path / "a/meta").exists()
    assert collect(tmp_path / "a", *flags) == 0 and record_of(tmp_path / "a")["seeds"] == seeds[:6]

    assert collect(tmp_path / "b", *flags, f"--njmax={njmax}", "--on-failure=skip") == 0
    assert record_of(tmp_path / "b")["seeds"] == sound[:6] != seeds[:6]
    assert "whose physics failed" in capsys.readouterr().out
    assert contents(tmp_path / "b")["next.success"].sum() == 6


def test_a_policy_and_successes_only(tmp_path, capsys):
    policy = tmp_path / "mine.py"
    policy.write_text("def act(obs):\n    return 0 * obs[:, :6] + [1, 0, 0, 0, 0, 0]\n")
    flags = [*STATE_ONLY, f"--policy={policy}:act", "--action-mode=joint_delta"]
    flags += ["--episodes=2", "--max-episode-steps=3"]
    assert collect(tmp_path / "a", *flags) == 0
    frames = contents(tmp_path / "a")
    assert frames["next.done"].tolist() == [0, 0, 1] * 2 and not frames["next.success"].any()
    assert np.all(np.diff(frames["action"][:3, 0]) > 5)
    assert frames["observation.environment_state"].shape == (6, 60)
    assert collect(tmp_path / "b", *flags, "--successes-only") == 1
    assert "left out 64 that did not succeed" in capsys.readouterr().out
    policy.write_text(policy.read_text().replace("[1,", "[-1,"))
    assert collect(tmp_path / "a", *flags) == 2 and "policy 'mine.py@" in capsys.readouterr().err

    hurried = [*STATE_ONLY, "--episodes=6", "--max-episode-steps=30"]
    assert collect(tmp_path / "c", *hurried) == 0
    assert record_of(tmp_path / "c")["totals"]["attempts"] > 6
    assert contents(tmp_path / "c")["next.success"].sum() == 6
    assert collect(tmp_path / "d", *hurried, "--keep-failures") == 0
    assert contents(tmp_path / "d")["next.success"].sum() < 6


def test_memory_does_not_hold_the_frames():
    from so101_envs.collect.job import Job
    from so101_envs.collect.recorder import Recorder

    keywords = {"cameras": ("front",), "resolution": 256, "backend": "mujoco"}
    keywords |= {"max_episode_steps": 60}
    recorder = Recorder(Job.checked(keywords, None, episodes=2, successes_only=False), 2)
    recorder.record(range(2))
    tracemalloc.start()
    recorder.record(range(2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * 2 * 60 * 256 * 256 * 3


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--resolution=33x32", "even width and height, not 33x32"),
        ("--randomization=visul", "did you mean 'visual'"),
        ("--policy=missing.py:act", "missing.py"),
        ("--model=missing.xml", "missing.xml"),
    ],
)
def test_wrong_use_leaves_a_folder_that_can_be_used(tmp_path, capsys, flag, message):
    assert collect(tmp_path, flag) == 2 and message in capsys.readouterr().err
    assert collect(tmp_path, *STATE_ONLY, "--episodes=1") == 0


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_unfinished_dataset_is_finished(version, tmp_path):
    out = shutil.copytree(DATA / f"collect-v{version}", tmp_path / "out")
    with np.load(out / "unfinished/shard-0-1.npz") as shard:
        actions = shard["frames/action"]
    assert collect(out, "--resume") == 0
    assert record_of(out)["version"] == 3
    frames = contents(out)
    assert_same(frames["action"][:3], actions)
    assert frames["observation.images.wrist"].shape == (6, 3, 16, 16)


def test_a_dataset_works_on_each_real_arm(real, tmp_path, capsys):
    flags = ["--task=PickAndStack-v1", "--cameras", "--backend=mujoco", "--control-hz=30"]
    flags += ["--episodes=32", "--worlds=32"]
    out = tmp_path / "data"
    assert collect(out, *flags) == 0
    frames, record = contents(out), record_of(out)
    assert load(out).fps == 30 and record["version"] == 3
    assert record["settings"]["calibration"]["travel_deg"][-1] == 128
    episodes = [frames["action"][frames["episode_index"] == i] for i in range(32)]
    keywords = {"action_mode": "joint_position", "autoreset_mode": "Disabled", "control_hz": 30}
    env = make(32, "PickAndStack-v1", **keywords)
    low, high = env.mj_model.jnt_range[:6].T
    for path in sorted(real.glob("calibration/*.json")):
        arm, stacked = RealArm(path), np.zeros(32, bool)
        env.reset(seed=record["seeds"])
        for step in range(max(map(len, episodes)) + 15):
            targets = np.array([arm.goes_to(rows[min(step, len(rows) - 1)]) for rows in episodes])
            stacked |= env.step(2 * (targets - low) / (high - low) - 1)[4]["is_success"]
        assert stacked.mean() >= 0.9, path.name
    for flag in (f"--calibration={path}", "--servo=sts3215_12v", "--control-hz=50"):
        assert collect(out, *flags, flag) == 2 and "never overwritten" in capsys.readouterr().err


def test_a_dataset_says_what_its_numbers_mean(whole, real, tmp_path):
    from so101_envs.real.logs import read_log

    path = real / "calibration/follower_3.json"
    flags = [*STATE_ONLY, "--task=Lift-v1", "--episodes=1", f"--calibration={path}"]
    assert collect(tmp_path, *flags) == 0
    assert load(tmp_path)[0]["task"] == "Take the red cube off the table."
    assert load(tmp_path)[0]["observation.state"][-1] == pytest.approx(44.38 / 1.2475, abs=0.1)
    for root in (whole[0], tmp_path):
        assert read_log(root).episodes[0].reading[0, -1] == pytest.approx(0.6, abs=0.02)


def test_ray_gives_the_same_episodes_although_a_worker_is_killed(whole, tmp_path):
    pytest.importorskip("ray")

    def busy_workers():
        family = psutil.Process(process.pid).children(recursive=True)
        return [p for p in family if "ray::record_shard" in " ".join(command_line(p))]

    command = [*COMMAND, tmp_path, *FLAGS, "--worlds=1", "--ray"]
    with subprocess.Popen(command) as process:
        wait_for(lambda: list(tmp_path.glob("unfinished/shard-*")), process)
        family = {p.pid for p in psutil.Process(process.pid).children(recursive=True)}
        wait_for(busy_workers, process)[0].kill()
        listening = [
            c for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in family
        ]
    assert process.returncode == 0
    assert listening and all(is_loopback(c.laddr.ip.removeprefix("::ffff:")) for c in listening)
    assert_same(contents(tmp_path), whole[1])
    assert record_of(tmp_path) == record_of(whole[0])


def command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_a_policy_file_brings_its_keywords(tmp_path, capsys):
    policy = shutil.copy(DATA / "policy-v1.onnx", tmp_path)
    flags = ["--policy", policy, "--episodes=2", "--resolution=16", "--backend=mujoco"]
    assert collect(tmp_path / "wrong", *flags, "--action-mode=joint_position") == 2
    assert "actions are joint_delta" in capsys.readouterr().err
    assert collect(tmp_path / "data", *flags) == 0
    record, dataset = record_of(tmp_path / "data"), load(tmp_path / "data")
    assert record["totals"]["successes"] == 2 and dataset.fps == 10
    assert record["settings"]["task"] == "so101_envs/Reach-v1"
    assert record["settings"]["policy"].startswith("policy-v1.onnx@")
    assert dataset[0]["observation.images.wrist"].shape == (3, 16, 16)


def test_the_benchmarks_training_set_has_each_episodes_own_sentence(tmp_path, monkeypatch):
    from so101_envs.integrations.lerobot import benchmark

    monkeypatch.setattr(benchmark, "TASKS", tasks := ("Reach-v1", "PickNamed-v1"))
    flags = ["--benchmark", "--episodes=5", "--worlds=3", "--resolution=16", "--action-repeat=3"]
    assert collect(tmp_path, *flags) == 0
    wanted = []
    for task in tasks:
        env = make(5, **benchmark.suite(task) | {"resolution": 1})
        env.reset(seed=record_of(tmp_path / task)["seeds"])
        wanted += env.instructions()
    frames = contents(tmp_path / "all")
    assert frames["task"][frames["frame_index"] == 0].tolist() == wanted and len(set(wanted)) > 6
    before = files(tmp_path)
    assert collect(tmp_path, *flags) == 0 and files(tmp_path) == before
    assert collect(tmp_path / "other", *flags, "--task=Lift-v1") == 2
