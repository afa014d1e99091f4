"""A user's MJCF that can be run, and is not what the profile and the tasks assume."""

import warnings

import numpy as np
import pytest

from helpers import assert_same, edited_arm, expert_states, make, scene_of
from so101_envs.robots.sources import ASSETS

WORLD = "<worldbody>"
MUG = '<body name="mug" pos="{} 0 .04">{}<geom name="mug" size=".03"/></body>'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('impratio="10"', "", "impratio is 1, so a held object can slip"),
        ('impratio="10"', 'impratio="10" gravity="0 -9.81 0"', "gravity is"),
        ("<flag ", '<flag contact="disable" ', 'contact="disable"'),
        ('<joint name="elbow_flex"', '<joint ref="1.57" name="elbow_flex"', "its hand is .* mm"),
        ('"base" pos="0 0 0"', '"base" pos="0 0 0.02"', "its hand is 20 mm"),
        (
            '<joint name="shoulder_pan"',
            '<joint axis="0 0 -1" name="shoulder_pan"',
            "'shoulder_pan'",
        ),
        ('angle="radian"', 'angle="degree"', "'wrist_flex' goes from -0.0289 to 0.0289"),
        ('kp="998.22"', 'kp="0.5"', "'elbow_flex' cannot hold the arm up"),
        ('forcerange="-2.94 2.94"', 'forcerange="-0.1 0.1"', "'elbow_flex' cannot hold"),
        ('contype="1" conaffinity="1"', 'contype="2" conaffinity="2"', "no geom at its fingertip"),
        ('priority="-1"', 'priority="1"', "friction= does not reach the grasp"),
        (WORLD, WORLD + '<geom name="lamp" pos=".1 0 .22" size=".03"/>', "'lamp' is inside"),
        (WORLD, WORLD + MUG.format(0.3, ""), "'mug' is in the spawn area"),
        (WORLD, WORLD + MUG.format(0.5, "<freejoint/>"), "No observation has .* body 'mug'"),
        (WORLD, WORLD + '<geom name="up" type="plane" pos="0 0 .01" size="1 1 1"/>', "'up' is in"),
        ("<actuator>", '<actuator><motor name="m" joint="gripper"/>', "drives actuator 'm'"),
    ],
)
def test_a_difference_is_named(tmp_path, old, new, words):
    with pytest.warns(UserWarning, match=words):
        scene_of(model=edited_arm(tmp_path, old, new), servo="ideal")  # the file's own


def test_a_model_that_is_as_assumed_gets_no_warning(tmp_path):
    room = '<geom type="plane" pos="0 0 -.7" size="2 2 1"/>' + MUG.format(0.4, "")
    with warnings.catch_warnings(action="error"):
        for task in ("PickAndStack-v1", "PickAndPlace-v1"):
            scene_of(task, model=edited_arm(tmp_path, WORLD, WORLD + room))
            scene_of(task, robot="rebot", model=ASSETS / "rebot.xml")


@pytest.mark.parametrize(
    "floor", ['type="plane" size="0 0 .1"', 'type="box" size="1 1 .1" pos="0 0 -.1"']
)
def test_a_floor_gives_way_to_the_table(tmp_path, floor):
    path = edited_arm(tmp_path, WORLD, f'{WORLD}<geom name="ground" {floor}/>')
    with pytest.warns(UserWarning, match=r"'ground' is level with our table, so it is left out.$"):
        theirs = make(model=path, cameras="wrist", resolution=16)
    ours = make(cameras="wrist", resolution=16)
    assert_same(theirs.reset(seed=0)[0], ours.reset(seed=0)[0])
    np.testing.assert_allclose(*(expert_states(env, 5)[-1].qpos for env in (theirs, ours)))


@pytest.mark.parametrize("name", ["arm.urdf", "arm.xml"])
def test_a_urdf_is_told_what_it_lacks(tmp_path, name):
    (tmp_path / name).write_text('<robot name="r"><link name="base"/></robot>')
    with pytest.raises(
        ValueError, match=r"not an MJCF.*position actuator for each of shoulder_pan"
    ):
        scene_of(model=tmp_path / name)
