"""One description of an environment: keywords, setup files and flags all give the same."""

import copy
import dataclasses
import os
import shutil
import warnings

import gymnasium as gym
import pytest

import so101_envs
from helpers import DATA, ENV_ID, assert_same, idle, make, write_bowl
from so101_envs import Camera, objects
from so101_envs import randomization as dr
from so101_envs.cli.arguments import parse
from so101_envs.config import Config, Description
from so101_envs.keywords import make_config, to_entries

SETUP = DATA / "setup-v1.toml"
TOP = Camera("top", (0.2, 0, 0.6), look_at=(0.2, 0, 0))
KEYWORDS = {
    "control_hz": 30,
    "servo": DATA / "servo-v1.toml",
    "home_rad": (0, -1.7, 1.6, 1, -1.5, 0),
    "table_height_m": -0.02,
    "table_x_m": (-0.1, 0.4),
    "spawn_bearing_rad": (-0.9, 0.5),
    "resolution": {"top": (24, 32), "wrist": 16},
    "shadows": True,
    "cameras": ["wrist", TOP],
    "objects": {"item": objects.Box((0.04, 0.02, 0.02), color="teal")},
    "randomization": [dr.ObjectMass(mass_kg=(0.01, 0.02))],
}


def test_a_setup_file_gives_what_its_keywords_do():
    ours, theirs = make(2, "Lift-v1", setup=SETUP), make(2, "Lift-v1", **KEYWORDS)
    assert ours.config == theirs.config and ours.max_episode_steps == 180
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    assert_same(ours.step(idle(ours)), theirs.step(idle(ours)))


def test_keywords_win_over_it_and_names_pick_among_its_cameras():
    config = make_config({"setup": SETUP, "cameras": ["top", "front"], "control_hz": 20})
    assert config.cameras == (TOP, "front") and config.control_hz == 20
    assert config.image_sizes == {"top": (24, 32), "front": (64, 64)}
    assert make_config({"setup": SETUP, "cameras": []}).image_sizes == {}


def test_a_camera_that_is_left_out_takes_its_randomization_with_it():
    varied = [dr.CameraJitter(cameras="top"), dr.FieldOfView(cameras=("top", "wrist"))]
    below = {"cameras": ["wrist", TOP], "randomization": [*varied, dr.Payload()]}
    config = make_config(below, {"cameras": ["wrist"]})
    assert config.randomization.components == (dr.FieldOfView(cameras="wrist"), dr.Payload())


def test_its_paths_are_relative_to_itself(tmp_path, monkeypatch):
    (desk := tmp_path / "desk").mkdir()
    write_bowl(desk / "bowl.stl")
    TOP.save(desk / "top.toml")
    dr.Randomization([dr.Payload()]).save(desk / "vary.toml")
    lines = ["version = 1", 'cameras = "top.toml"', 'randomization = "vary.toml"']
    lines += ['model = "arm.xml"', 'objects.container = { type = "mesh", path = "bowl.stl" }']
    (desk / "setup.toml").write_text("\r\n".join(lines), "utf-8-sig")
    monkeypatch.chdir(tmp_path)
    config = make_config({"setup": "desk/setup.toml"})
    assert config.cameras == (TOP,) and config.randomization.components == (dr.Payload(),)
    assert (config.model, config.objects["container"].path) == (
        str(desk / "arm.xml"),
        desk / "bowl.stl",
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("table_heigth_m = 0", "did you mean 'table_height_m'"),
        ("table_height_m = -30", "from -1 to 0.1, not -30; it is in metres"),
        ("home_rad = [0, -97, 92, 57, -86, 0]", "it is in radians, not degrees"),
        ("home_rad = [0, 0]", "one for each of shoulder_pan"),
        ('control_hz = "30"', "control_hz must be a number, not '30'"),
        ("table_x_m = [0.6, -0.3]", "the lower first"),
        ("table_x_m = [0.5, 0.9]", "no part of the spawn area is on the table"),
        ('objects.item = { type = "bx" }', "did you mean 'box'"),
        ('objects.item = { type = "box" }', "Box.size_m is missing"),
        ('task = "mine.py:TASK"', "runs only if you name it yourself"),
        ('setup = "other.toml"', "unknown keyword 'setup'"),
    ],
)
def test_a_wrong_line_is_named_with_its_file(line, message, tmp_path):
    (path := tmp_path / "mine.toml").write_text(f"version = 1\n{line}\n")
    with pytest.raises(ValueError, match=f"cannot load a setup from .*mine.toml: .*{message}"):
        make(setup=path)


def test_what_is_written_comes_back_whole():
    config = Config(**KEYWORDS)
    assert Config(**to_entries(config, os.fspath)) == config
    assert to_entries(config, str).keys() == {f.name for f in dataclasses.fields(Description)} - {
        "task"
    }


@pytest.mark.parametrize("command", ["run", "view", "train", "collect out", "evaluate p.onnx"])
def test_flags_give_what_keywords_do(command, tmp_path):
    TOP.save(tmp_path / "top.toml")
    dr.Randomization(KEYWORDS["randomization"]).save(tmp_path / "vary.toml")
    flags = f"""{command} --control-hz 30 --servo {KEYWORDS["servo"]} --shadows --resolution 32x24
        --home-rad 0 -1.7 1.6 1 -1.5 0 --table-height-m -0.02 --table-x-m -0.1 0.4
        --spawn-bearing-rad -0.9 0.5 --cameras wrist {tmp_path}/top.toml
        --randomization {tmp_path}/vary.toml --objects""".split()
    given = parse([*flags, "{item: {type: box, size_m: [0.04, 0.02, 0.02], color: teal}}"]).keywords
    assert make_config(given) == Config(**KEYWORDS | {"resolution": (24, 32)})
    assert parse([*command.split(), "--setup", str(SETUP)]).keywords == {"setup": SETUP}


def test_help_explains_each_keyword_without_loading_the_simulator(capsys):
    with pytest.raises(SystemExit) as stopped:
        parse(["view", "--help"])
    said = capsys.readouterr().out
    assert stopped.value.code == 0 and "Control steps in a second" in said
    assert all(f"--{f.name.replace('_', '-')}" in said for f in dataclasses.fields(Description))


@pytest.mark.parametrize(
    ("keywords", "limit"),
    [
        ({}, 200),
        ({"control_hz": 10}, 40),
        ({"control_hz": 100}, 400),
        ({"control_hz": 10, "max_episode_steps": 200}, 200),
        ({"control_hz": 10, "max_episode_steps": -1}, None),
        ({"setup": "limit.toml"}, 7),
    ],
)
def test_the_time_limit_is_the_same_under_make_and_make_vec(keywords, limit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "limit.toml").write_text("version = 1\nmax_episode_steps = 7")
    single = gym.make("so101_envs/Reach-v1", device="cpu", **keywords)
    assert single.spec.max_episode_steps == limit
    for env in (single, make(1, "Reach-v1", **keywords)):
        env.reset(seed=0)
        assert next((step for step in range(1, 420) if env.step(idle(env))[3]), None) == limit


def test_gymnasium_says_what_to_use_in_place_of_the_first_task():
    with pytest.raises(gym.error.DeprecatedEnv, match=ENV_ID):
        gym.make_vec("so101_envs/PickAndStack-v0")


def test_a_copied_folder_still_works(tmp_path):
    for name in ("setup-v1.toml", "servo-v1.toml"):
        shutil.copy(DATA / name, tmp_path)
    assert make_config({"setup": tmp_path / "setup-v1.toml"}) == Config(**KEYWORDS)


def test_a_copy_keeps_its_own_task():
    task = so101_envs.tasks.get("Lift-v1").replace(name="tests/Copied-v0", instruction="First.")
    env = make(1, so101_envs.tasks.register(task).name)
    with warnings.catch_warnings(action="ignore"):  # of the ID that is registered again
        so101_envs.tasks.register(task.replace(instruction="Second."))
    assert copy.deepcopy(env).task.sentence == "First."
