"""`so101-envs match`. Its accuracy is judged on a stand-in, in a process that has OpenGL."""

import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import viser
from PIL import Image

import so101_envs
from helpers import make, success_rate
from recordings import write_dataset
from so101_envs.cli import main
from so101_envs.keywords import make_config
from so101_envs.real.dataset import Dataset
from so101_envs.real.grasps import HandPath, holds_in
from so101_envs.real.matching import frames

PHOTOGRAPHS = Path(viser.__file__).parent / "_assets" / "hdri"
ROWS = 60


def photograph(index=0):
    path = sorted(PHOTOGRAPHS.glob("*.jpg"))[index]
    return np.asarray(Image.open(path).convert("RGB").resize((320, 240)))


def swings(episodes=2):
    """Give readings that step as an encoder's do, and targets that lead them."""
    time = np.arange(episodes * ROWS).reshape(episodes, ROWS, 1)
    readings = np.round(200 * np.sin(time / 25 + np.arange(6))) * 360 / 4095 + (0, 0, 0, 0, 0, 30)
    return readings, readings + 1


@pytest.mark.slow
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs OSMesa")
def test_it_finds_a_desk_that_can_be_used(menagerie, tmp_path):
    here = Path(__file__).parent
    paths = os.pathsep.join(map(str, (here.parent, *sys.path)))
    command = [sys.executable, here / "match_desks.py", PHOTOGRAPHS, "1", "--out", tmp_path]
    environment = os.environ | {"MUJOCO_GL": "osmesa", "PYTHONPATH": paths}
    scores = json.loads(subprocess.check_output([*command, "--episodes=6"], env=environment))
    assert scores["verdicts"]["camera top"] == scores["verdicts"]["servo"] == "sure"
    assert scores["top"]["rms_px"] < 2 and scores["wrist"]["rms_px"] < 4
    assert max(abs(scores[name]["delay_ms"]) for name in ("top", "wrist")) < 17
    assert scores["zeros_deg"] < 0.7 and max(abs(scores["table_mm"]), abs(scores["width_mm"])) < 3

    desk = (tmp_path / "1/desk").rename(tmp_path / "moved")
    env = make(8, "PickAndPlace-v1", setup=desk / "setup.toml", autoreset_mode="Disabled")
    observation, _ = env.reset(seed=0)
    assert observation["top_rgb"].shape == (8, 60, 80, 3) and env.config.control_hz == 30
    background = np.asarray(Image.open(desk / "camera-top-background.png").resize((80, 60)), float)
    errors = np.median(np.abs(observation["top_rgb"] - background), axis=(1, 2, 3))
    assert np.median(errors) < 25
    blind = make(
        16, "PickAndPlace-v1", setup=desk / "setup.toml", cameras=(), autoreset_mode="Disabled"
    )
    blind.reset(seed=0)
    assert success_rate(blind, 300) > 0.9


@pytest.mark.slow
def test_a_video_with_no_arm_in_it_is_not_taken_for_a_fit(menagerie, tmp_path, capsys):
    """Something else moves in it. The camera's name could not be a file's."""
    video = np.repeat(photograph()[None], 2 * ROWS, axis=0)
    for index, frame in enumerate(video):
        cv2.circle(
            frame, (40 + 2 * index, 120 + round(50 * np.sin(index / 9))), 25, (250, 200, 0), -1
        )
    data, out = write_dataset(tmp_path / "data", *swings(), {"my cam*": video}), tmp_path / "desk"
    assert main(["match", str(data), f"--out={out}", "--json"]) == 1
    verdicts = {x["what"]: x["verdict"] for x in json.loads(capsys.readouterr().out)["findings"]}
    for what in (
        "camera my cam*",
        "servo",
        "joint zeros",
        "spawn area",
        "arm colour",
        "table look",
    ):
        assert verdicts[what] == "default"
    config = make_config({"setup": out / "setup.toml"})
    assert config.cameras[0].intrinsics is config.zero_offsets_rad is config.servo is None
    assert "my cam*_rgb" in make(1, setup=out / "setup.toml").reset(seed=0)[0]
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert main(["match", str(data), f"--out={out}"]) == 2 and "--force" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in out.iterdir()}


def test_it_reads_the_very_frames_that_it_asks_for(tmp_path):
    video = np.arange(2 * ROWS, dtype=np.uint8)[:, None, None, None] * np.full((64, 96, 3), 20, "B")
    dataset = Dataset(write_dataset(tmp_path, *swings(), {"top": video}))
    first, second = dataset.log.episodes
    moments = [(second, 59), (first, 0), (second, 0), (first, 33), (second.between(1, 2), 1)]
    levels = dataset.frames("top", moments, (32, 48)).mean(axis=(1, 2, 3))
    assert dataset.cameras == {"top": (64, 96)}
    np.testing.assert_allclose(levels, 20 * np.array([119, 0, 60, 33, 91]) % 256, atol=5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "is missing"),
        (
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"),
            "git lfs pull",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "is damaged"),
    ],
)
def test_a_video_that_cannot_be_read_is_named(menagerie, tmp_path, capsys, damage, message):
    data = write_dataset(
        tmp_path / "data", *swings(), {"top": np.zeros((2 * ROWS, 64, 64, 3), "B")}
    )
    damage(next(data.rglob("*.mp4")))
    assert main(["match", str(data), f"--out={tmp_path / 'desk'}"]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.glob("desk/*"))


def test_a_camera_that_was_moved_is_noticed_and_other_objects_are_not():
    shifts, images = [0, 0, 0, 3, 3, 40], []
    for index, shift in enumerate(shifts):
        image = (np.roll(photograph(), shift, axis=1) * (1 - 0.04 * index)).astype(np.uint8)
        images.append(
            cv2.rectangle(image, (40 * index, 90), (40 * index + 70, 170), (0, 0, 255), -1)
        )
    assert frames.steady_runs(np.array(images)) == [range(3), range(3, 5), range(5, 6)]


def test_a_wrist_camera_is_told_from_a_fixed_one():
    moments = [(None, row) for row in range(6)]
    fixed, moving = (
        np.array([np.roll(photograph(), step * i, 0) for i in range(6)]) for step in (0, 30)
    )
    for index in range(6):
        fixed[index, 60:180, 40 * index :][:, :60] = 255
    moving[:, 170:, 100:220] = photograph(1)[170:, 100:220]
    assert frames.is_fixed(fixed, moments) and not frames.is_fixed(moving, moments)


def test_a_grasp_shows_in_the_readings_and_closing_on_nothing_does_not(tmp_path):
    keywords = {"held_width_m": 0.024, "control_hz": 30, "action_mode": "joint_position"}
    env = make(2, "Lift-v1", terminate_on_success=False, **keywords)
    expert, follower, rows = so101_envs.Expert(env), so101_envs.Follower(env), []
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        actions, before = expert.act(), observation[:, :6]
        actions[1] = (0, 0, 0, 0, 0, -1)
        observation = env.step(actions)[0]
        rows.append(follower.from_radians([before, observation[:, 6:12]]))
    dataset = Dataset(write_dataset(tmp_path, *np.transpose(rows, (1, 2, 0, 3))), "degrees")
    scene = env.simulation.scene
    held, empty = (holds_in(e, HandPath.of(scene, e.reading)) for e in dataset.log.episodes)
    assert not empty and len(held) == 1 and held[0].width_m == pytest.approx(0.024, abs=0.002)


def test_the_held_width_spares_what_is_not_held_and_what_is_named():
    def sides(task, **keywords):
        return make(1, task, held_width_m=0.022, **keywords).drawn()["object_size_m"][0]

    np.testing.assert_allclose(sides("PickAndStack-v1"), [0.022, 0.044])
    assert sides("Lift-v1", objects={"item": so101_envs.objects.Box(0.04)}) == pytest.approx([0.04])


def test_zeros_that_are_off_move_the_readings_and_the_table_guard():
    from so101_envs.config import Config
    from so101_envs.real.deploy.controller import Controller
    from so101_envs.real.units import calibration_named

    offsets = (0.0, 0.05, -0.03, 0.0, 0.1, 0.0)
    for added, varied in (
        (0, None),
        (0.01, so101_envs.randomization.CalibrationOffset(offset_rad=0.01)),
    ):
        env = make(1, zero_offsets_rad=offsets, randomization=varied)
        readings = env.reset(seed=0)[0][0, :6]
        np.testing.assert_allclose(
            readings - env.get_state().qpos[0, :6], np.add(offsets, added), atol=1e-5
        )
    true, off = (
        Controller(Config(zero_offsets_rad=x), calibration_named(None)) for x in (None, offsets)
    )
    np.testing.assert_allclose(off.home - true.home, offsets, atol=1e-6)
    assert off._guard.gap_m(off.home) == pytest.approx(true._guard.gap_m(true.home))
