"""`collect --like`, for a dataset as an older LeRobot recorded it."""

import json
import shutil

import numpy as np
import pytest

import so101_envs
from so101_envs.cli import main
from so101_envs.real.logs import read_log

pytest.importorskip("lerobot")

NAMES = list(so101_envs.Follower.names)
START = np.array([5.0, -90.0, 92.0, 60.0, -50.0, 4.0])  # folded, in normalised units
SPEED_RAD_S = 0.8


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    """Its pan swings at a steady speed, and its camera has a name of its own."""
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets import LeRobotDataset

    root = tmp_path_factory.mktemp("older") / "data"
    joints = {"dtype": "float32", "shape": (6,), "names": NAMES}
    video = {"dtype": "video", "shape": (48, 64, 3), "names": ["height", "width", "channels"]}
    features = {"action": joints, "observation.state": joints, "observation.images.top": video}
    options = {"robot_type": "so101_follower", "rgb_encoder": RGBEncoderConfig(vcodec="h264")}
    dataset = LeRobotDataset.create("local/older", 20, features, root, **options)
    for _ in range(2):
        for step in range(30):
            pose = START + np.eye(6)[0] * step * np.degrees(SPEED_RAD_S / 20) / 1.11
            frame = {"action": pose.astype("f") + 1, "observation.state": pose.astype("f")}
            picture = np.full((48, 64, 3), 8 * step, np.uint8)
            dataset.add_frame(frame | {"observation.images.top": picture, "task": "Swing"})
        dataset.save_episode()
    dataset.finalize()
    info = json.loads((root / "meta/info.json").read_text())
    seen = info["features"]["observation.images.top"]["info"]
    kept = ("height", "width", "codec", "pix_fmt", "fps", "channels")
    old = {f"video.{name}": seen[f"video.{name}"] for name in kept}
    old |= {"video.is_depth_map": False, "has_audio": False}
    info["features"]["observation.images.top"]["info"] = old
    (root / "meta/info.json").write_text(json.dumps(info))
    so101_envs.Camera("top", (0.2, 0, 0.6), look_at=(0.2, 0, 0)).save(root.parent / "top.toml")
    (root.parent / "setup.toml").write_text(
        'version = 1\ncameras = ["top.toml"]\nresolution = 16\n'
    )
    return root


def collect(out, like, *flags):
    usual = ["--task=PickAndPlace-v1", "--episodes=4", "--units=normalised", f"--like={like}"]
    return main(["collect", str(out), *usual, *flags])


def test_it_has_the_form_the_start_and_the_pace(older, tmp_path):
    from lerobot.datasets import LeRobotDataset
    from lerobot.datasets.dataset_tools import merge_datasets

    out = tmp_path / "more"
    assert collect(out, older, f"--setup={older.parent / 'setup.toml'}") == 0
    mine, more = (LeRobotDataset("local/x", root=root) for root in (older, out))
    merged = merge_datasets([mine, more], "local/both", tmp_path / "both")
    assert merged.meta.robot_type == "so101_follower" and merged.fps == 20
    assert merged[len(merged) - 1]["observation.images.top"].shape == (3, 48, 64)
    np.testing.assert_allclose(more[0]["observation.state"], START, atol=3)
    assert json.loads((out / "meta/so101_envs.json").read_text())["totals"]["successes"] == 4
    log = read_log(out)
    speeds = np.concatenate(
        [np.abs(np.diff(e.command[:, :5], axis=0)).max(1) for e in log.episodes]
    )
    assert log.units == "normalised" and 20 * speeds.max() == pytest.approx(SPEED_RAD_S, rel=0.05)
    assert 20 * np.median(speeds) > 0.6 * SPEED_RAD_S
    assert main(["collect", str(out), "--resume"]) == 0


def test_what_cannot_match_is_refused(older, tmp_path, capsys):
    assert collect(tmp_path / "a", older) == 2 and "so101-envs match" in capsys.readouterr().err
    assert collect(tmp_path / "a", older, "--control-hz=50") == 2
    assert "--like decides --control-hz" in capsys.readouterr().err
    other = shutil.copytree(older, tmp_path / "other")
    info = json.loads((other / "meta/info.json").read_text())
    info["features"]["observation.force"] = {"dtype": "float32", "shape": [1], "names": None}
    (other / "meta/info.json").write_text(json.dumps(info))
    assert collect(tmp_path / "a", other) == 2 and "observation.force" in capsys.readouterr().err
    assert not (tmp_path / "a").exists()
