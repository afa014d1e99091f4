"""`lerobot-teleoperate`, `lerobot-record` and `lerobot-replay`, on the simulator as a robot."""

import importlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import so101_envs
from helpers import EXAMPLES, make
from so101_envs.config import Config
from so101_envs.demos.study import study
from so101_envs.real.dataset import Dataset
from so101_envs.real.virtual.bus import ServoBus

pytest.importorskip("lerobot")

ROBOT = [
    "--robot.discover_packages_path=so101_envs.integrations.lerobot_robot",
    "--robot.type=so101_sim",
    "--robot.width=48",
    "--robot.height=32",
    "--robot.keywords={backend: mujoco}",
]
LIFT = [*ROBOT, "--robot.task=Lift-v1"]


def run(monkeypatch, command, *flags):
    monkeypatch.setattr(sys, "argv", [f"lerobot-{command}", *map(str, flags)])
    importlib.import_module(f"lerobot.scripts.lerobot_{command}").main()


def record(monkeypatch, root, episodes, *flags):
    from lerobot.datasets import LeRobotDataset

    settings = {
        "root": root,
        "repo_id": "local/test",
        "single_task": "Lift",
        "push_to_hub": "false",
    }
    settings |= {"num_episodes": episodes, "episode_time_s": 120, "reset_time_s": 0}
    dataset = [f"--dataset.{name}={value}" for name, value in settings.items()]
    run(monkeypatch, "record", *flags, *dataset, "--play_sounds=false")
    return LeRobotDataset("local/test", root=root, video_backend="pyav")


@pytest.fixture
def episodes(monkeypatch):
    """Gets, for each episode in which the robot moves, the result of each of its steps."""
    from so101_envs.integrations.lerobot_robot import SO101Sim

    class Episodes(list):
        step = 0

    def start_episode(self, seed=None):
        start(self, seed)
        found.step = 0

    def send_action(self, action):
        sent = send(self, action)
        found.extend([[]] * (found.step == 0))
        found[-1].append(self.get_observation() | {"success": self.latest.is_success[0]})
        found.step += 1
        return sent

    found, start, send = Episodes(), SO101Sim.start_episode, SO101Sim.send_action
    monkeypatch.setattr(SO101Sim, "start_episode", start_episode)
    monkeypatch.setattr(SO101Sim, "send_action", send_action)
    return found


@pytest.fixture
def leader(real, monkeypatch, episodes):
    """Gives the flags for LeRobot's own leader, on a bus whose joints move as the expert would."""
    from lerobot.motors import SerialMotorsBus
    from lerobot.teleoperators.so_leader import SO101Leader

    path = real / "calibration/follower_1.json"
    bus = ServoBus(list(json.loads(path.read_text()).values()))
    low, high = bus.get("range_min"), bus.get("range_max")
    env = make(2, "Lift-v1", control_hz=30, terminate_on_success=False)
    expert, follower, _ = so101_envs.Expert(env), so101_envs.Follower(env), env.reset(seed=[3, 4])
    script = follower.from_radians([env.step(expert.act())[0][:, 6:12] for _ in range(120)])
    ticks = (low + high) / 2 + script * 4095 / 360
    ticks[..., 5] = low[5] + script[..., 5] / 100 * (high - low)[5]

    def get_action(self):
        if (episode := len(episodes) - (episodes.step > 0)) == 2:
            raise KeyboardInterrupt
        bus.set("present_position", ticks[episodes.step, episode].round())
        return read(self)

    read = SO101Leader.get_action
    monkeypatch.setattr(SO101Leader, "get_action", get_action)
    monkeypatch.setattr(SerialMotorsBus, "default_timeout", 5000)  # for a busy computer
    where = [f"--teleop.calibration_dir={path.parent}", f"--teleop.id={path.stem}"]
    yield ["--teleop.type=so101_leader", f"--teleop.port={bus.port}", *where, "--robot.seed=3"]
    bus.close()


def test_a_leader_teleoperates_one_layout_after_another(monkeypatch, leader, episodes):
    with pytest.raises(ValueError, match="pass --fps=30"):
        run(monkeypatch, "teleoperate", *LIFT, *leader)
    run(monkeypatch, "teleoperate", *LIFT, *leader, "--fps=30")
    assert [steps[-1]["success"] for steps in episodes] == [True, True]
    assert episodes[0][0]["front"].shape == episodes[0][0]["wrist"].shape == (32, 48, 3)


def test_a_recording_replays_to_the_same_success(monkeypatch, tmp_path, leader, episodes):
    dataset = record(monkeypatch, tmp_path / "data", 2, *LIFT, *leader)
    assert dataset.meta.robot_type == "so_follower" and dataset.fps == 30
    assert dataset.meta.features["action"]["names"] == list(so101_envs.Follower.names)
    assert len(dataset) == sum(map(len, episodes)) and episodes[1][-1]["success"]
    last = dataset[len(dataset) - 1]
    image = last["observation.images.front"].numpy().transpose(1, 2, 0) * 255
    assert np.abs(image - episodes[1][-2]["front"]).mean() < 10

    where = [
        "--dataset.repo_id=local/test",
        f"--dataset.root={tmp_path}/data",
        "--dataset.episode=1",
    ]
    for seed in (4, 3):
        run(monkeypatch, "replay", *LIFT, *where, f"--robot.seed={seed}", "--play_sounds=false")
    _, recorded, same_seed, other_seed = episodes
    np.testing.assert_equal(same_seed, recorded)
    assert not other_seed[-1]["success"]


def test_the_keyboard_lifts_the_item_and_is_recorded_as_joints(monkeypatch, tmp_path, episodes):
    from lerobot.teleoperators.keyboard import teleop_keyboard

    env = make(1, "Lift-v1")
    state, _ = env.reset(seed=[0])
    x, y, z = np.round(state[0, env.observation_layout["grasp_to_item"]] * 300).astype(int)
    # Each key moves the hand by 1/300 m in a step.
    script = [*"ws"[int(x > 0)] * abs(x), *"ad"[int(y > 0)] * abs(y), *"o" * 6, *"k" * (3 - z)]
    script += [""] * 10 + [*"c" * 25, *"I" * 35] + [""] * 30

    # pynput needs a display, so the keys go straight to where its listener would put them.
    def get_action(self):
        self.current_pressed = {key: True for key in script[episodes.step]}
        return read(self)

    keyboard, read = teleop_keyboard.KeyboardTeleop, teleop_keyboard.KeyboardTeleop.get_action
    monkeypatch.setattr(teleop_keyboard, "require_package", lambda *_, **__: None)
    monkeypatch.setattr(keyboard, "connect", lambda _: None)
    monkeypatch.setattr(keyboard, "is_connected", True)
    monkeypatch.setattr(keyboard, "get_action", get_action)
    dataset = record(monkeypatch, tmp_path / "data", 1, *LIFT, "--teleop.type=keyboard")
    assert episodes[0][-1]["success"]
    last = dataset[len(dataset) - 1]
    np.testing.assert_allclose(last["action"][:5], last["observation.state"][:5], atol=12)
    lesson = study(Dataset(dataset.root, "degrees"), Config(task="Lift-v1", control_hz=30))
    assert lesson.said == ["1 demonstration(s) take item"]


def test_a_task_in_a_file_with_no_cameras_and_a_misspelt_one():
    from so101_envs.integrations.lerobot_robot import SO101Sim, SO101SimConfig

    task, keywords = f"{EXAMPLES}/custom_task_torch.py:TASK", {"backend": "mujoco"}
    with SO101Sim(SO101SimConfig(task=task, cameras=[], keywords=keywords)) as robot:
        assert tuple(robot.get_observation()) == so101_envs.Follower.names
        assert "button" in robot.latest.task[0]
    with pytest.raises(ValueError, match="did you mean 'Lift-v1'"):
        SO101Sim(SO101SimConfig(task="Lift"))


def test_collect_like_a_recording_merges_with_it_and_trains(monkeypatch, tmp_path, leader, capsys):
    from lerobot.datasets import LeRobotDataset
    from lerobot.datasets.dataset_tools import merge_datasets

    from so101_envs.cli import main

    large = ["--robot.width=96", "--robot.height=64"]
    mine = record(monkeypatch, tmp_path / "mine", 2, *LIFT, *large, *leader)
    flags = ["--task=Lift-v1", "--episodes=3", "--worlds=2", f"--like={tmp_path / 'mine'}"]
    capsys.readouterr()
    assert main(["collect", str(tmp_path / "more"), *flags, f"--demos={mine.root}", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["attempts"] >= report["episodes"] == report["successes"] == 3
    assert main(["collect", str(tmp_path / "more"), "--resume", f"--demos={mine.root}"]) == 0
    more = LeRobotDataset("local/more", root=tmp_path / "more", video_backend="pyav")
    merged = merge_datasets([mine, more], "local/both", tmp_path / "both")
    assert len(merged) == len(mine) + len(more) and merged.meta.total_episodes == 5
    for key in more.meta.video_keys:
        assert merged.meta.features[key]["info"]["video.codec"] == "av1"
        for row in (0, len(more) // 2, len(more) - 1):
            assert (merged[len(mine) + row][key] - more[row][key]).abs().mean() < 0.01
    small = {"dim_model": 32, "dim_feedforward": 32, "chunk_size": 5, "n_action_steps": 5}
    small |= {"type": "act", "pretrained_backbone_weights": "null", "push_to_hub": "false"}
    command = [
        sys.executable,
        "-m",
        "lerobot.scripts.lerobot_train",
        "--steps=3",
        "--num_workers=0",
    ]
    command += [f"--policy.{name}={value}" for name, value in small.items()]
    command += ["--dataset.repo_id=local/both", "--dataset.root=both", "--output_dir=trained"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}, check=True)
    assert (tmp_path / "trained/checkpoints/last").exists()


def test_a_recordings_one_sentence_is_true_of_each_of_its_episodes(monkeypatch):
    from so101_envs.integrations.lerobot_robot import SO101Sim, SO101SimConfig

    def sentences(count):
        with SO101Sim(SO101SimConfig(task="PickNamed-v1", cameras=[])) as robot:
            for _ in range(count):
                yield robot.instruction
                robot.send_action(robot.get_observation())
                robot.start_episode()

    assert {"green cube" in each for each in sentences(8)} == {True, False}
    monkeypatch.setattr("sys.argv", ["record", "--dataset.single_task=lift the green cube"])
    assert all("green cube" in each for each in sentences(8))
    monkeypatch.setattr("sys.argv", ["record", "--dataset.single_task=Grab it"])
    with pytest.raises(ValueError, match="is never 'Grab it'; give one of its own"):
        next(sentences(1))
