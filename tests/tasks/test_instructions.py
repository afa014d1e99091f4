"""Each world's sentence, checked against what the world holds and what its camera shows."""

import colorsys
import re

import numpy as np
import pytest
import trimesh

import so101_envs
from helpers import TASKS, assert_same, idle, make
from so101_envs import TaskError, objects, randomization
from so101_envs.integrations.lerobot import benchmark
from so101_envs.tasks.wording import Wording, goal_said

HUES = {"red": 0, "yellow": 1 / 6, "green": 1 / 3, "blue": 2 / 3, "purple": 0.78}
THREE = ("first", "second", "third")


def said(task, worlds=48, **keywords):
    env = make(worlds, task, **keywords)
    env.reset(seed=0)
    return env.instructions()


def test_the_named_colour_is_the_one_that_the_camera_sees_under_sim2real():
    shapes = [objects.Box(0.03, color=name) for name in HUES]
    shapes += [objects.Cylinder(0.03, 0.03, color=name) for name in HUES]
    view = {"cameras": "front", "modalities": ("rgb", "segmentation"), "resolution": 128}
    given = dict.fromkeys(THREE, objects.OneOf(shapes))
    env = make(24, "PickNamed-v1", objects=given, randomization="sim2real", **view)
    observation, _ = env.reset(seed=0)
    state, names, checked = env.get_state(), env.goal_names["item"], 0
    for world, sentence in enumerate(env.instructions()):
        options, named = state.physics["object_choice"][world].astype(int), state.goal[world, 0]
        colour, noun = re.search(r"the (\w+) (cube|cylinder)", sentence).groups()
        assert len(set(options)) == 3 and (noun == "cube") == (options[named] < len(HUES))
        assert names[observation["goal"][world].argmax()] == f"{colour} {noun}"
        own = [i for i, geom in enumerate(env.segment_names) if geom.startswith(THREE[named])]
        if (seen := np.isin(observation["front_segmentation"][world, ..., 0], own)).sum() > 8:
            hue = colorsys.rgb_to_hsv(*observation["front_rgb"][world][seen].mean(0))[0]
            assert colour == min(HUES, key=lambda name: abs((HUES[name] - hue + 0.5) % 1 - 0.5))
            checked += 1
    assert checked > 15 and (observation["goal"].sum(1) == 1).all()


def test_the_sentence_follows_the_seed_and_the_state_and_changes_with_the_episode(tmp_path):
    env = make(32, "PlaceNamed-v1", max_episode_steps=2)
    observation, _ = env.reset(seed=list(range(32)))
    first, alone = env.instructions(), make(1, "PlaceNamed-v1")
    alone.reset(seed=7)
    assert alone.instructions() == first[7:8] and {each.split()[0] for each in first} == {
        "Put",
        "Place",
        "Pick",
    }
    env.get_state().save(tmp_path / "state.npz")
    env.step(idle(env)), env.step(idle(env))
    assert env.instructions() == first
    env.step(idle(env))
    assert np.mean(np.array(env.instructions()) == first) < 0.2
    state = so101_envs.State.load(tmp_path / "state.npz")
    np.testing.assert_allclose(env.set_state(state)[0], observation, atol=1e-6)
    assert env.instructions() == first
    state.goal[3, 1] = 5
    with pytest.raises(ValueError, match="from 0 to 4 for 'relation'"):
        env.set_state(state)


def test_a_replacement_is_called_what_it_is(tmp_path):
    def scan(*folders):
        (folder := tmp_path.joinpath(*folders)).mkdir(parents=True)
        trimesh.creation.box([0.03] * 3).export(folder / "textured.obj")
        return objects.Mesh(folder / "textured.obj")

    green = {"red_cube": objects.Cylinder(0.03, 0.03, color="green")}
    assert "Put the green cylinder on the blue cube." in said("PickAndStack-v1", objects=green)
    scans = {"red_cube": scan("061_foam_brick", "google_16k"), "blue_cube": scan("Downloads")}
    assert "Put the foam brick on the object." in said("PickAndStack-v1", objects=scans)
    bricks = dict.fromkeys(("red_cube", "blue_cube"), objects.Box(0.03, label="brick"))
    assert "Put the red brick on the blue brick." in said("PickAndStack-v1", objects=bricks)
    between = {"item": objects.Box(0.03, color=(0.9, 0.3, 0.1))}
    assert "Pick up the cube." in said("Lift-v1", objects=between)
    assert "Put all the cubes in the green box." in said("Tidy-v1", 12)
    listed = (
        "Put the red cube, the blue ball, the yellow cube and the purple cube in the green box."
    )
    assert listed in said("Tidy-v1", 12, objects={"second": objects.Sphere(0.03)})


@pytest.mark.parametrize(
    "component",
    [
        randomization.Color(),
        randomization.Texture(names="item"),
        randomization.FixedHue(hue_shift=(-0.1, 0.1)),
    ],
)
def test_a_colour_that_is_randomized_is_not_named(component):
    varied = randomization.Randomization([component])
    sentences = said("Push-v1", 12, randomization=varied, cameras="front", resolution=2)
    assert all("the box" in each for each in sentences)
    assert all(("blue spot" in each) == (component.names == ("item",)) for each in sentences)


def test_no_two_objects_answer_to_the_same_words():
    twin = {"second": objects.Box(0.025, color="red")}
    for keywords in (
        {"objects": twin},
        {"clutter": [objects.Box(0.02, label="cube", color=(0.9, 0.3, 0.1))]},
        {"randomization": randomization.Randomization([randomization.Color()]), "cameras": "front"},
    ):
        with pytest.raises(TaskError, match="both answer to"):
            make(1, "PickNamed-v1", **keywords)
    two = objects.OneOf([objects.Box(0.03, color="red"), objects.Box(0.03, color="blue")])
    with pytest.raises(TaskError, match="names of their own"):
        make(1, "PickNamed-v1", objects=dict.fromkeys(THREE, two))
    blue = {"red_cube": objects.Box(0.03, color="blue")}
    with pytest.raises(TaskError, match="'red_cube' and 'blue_cube' both answer to 'blue cube'"):
        said("PickAndStack-v1", objects=blue)
    assert said("PickAndStack-v1", 1, objects=blue, instruction="Stack them.") == ["Stack them."]
    env = make(64, "Lift-v1", objects={"item": two}, clutter=[two])
    env.reset(seed=0)
    assert sorted({*map(tuple, env.drawn()["object_choice"])}) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("task", ["PickNamed-v1", "PlaceNamed-v1"])
def test_no_distractor_has_an_objects_colour(task):
    env = make(64, task, cameras="front", resolution=4, randomization="visual")
    env.reset(seed=0)
    drawn = {name: x for name, x in env.drawn().items() if name.startswith("distractors/")}
    hues, saturations = (
        np.ravel([x for name, x in drawn.items() if name.endswith(part)])
        for part in ("/hue", "/saturation")
    )
    for item in env.task.objects.values():
        apart = np.abs((hues - colorsys.rgb_to_hsv(*item.color)[0] + 0.5) % 1 - 0.5)
        assert len(hues) and ((apart > 0.09) | (saturations < 0.15)).all()


def test_a_sentence_gives_back_the_goal_that_the_world_observes():
    env = make(32, "PlaceNamed-v1", cameras="front", resolution=2)
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    for sentence, goal in zip(env.instructions(), observation["goal"], strict=True):
        typed = f"  {sentence.upper().rstrip('.').replace(' ', '  ')}"
        assert_same(goal_said(typed, env.task.wordings, env.goal_names), goal)
    with pytest.raises(ValueError, match=r"\{item\} is red cube or green cube or blue cube"):
        goal_said("Put the pink cube in the turquoise bin.", env.task.wordings, env.goal_names)


@pytest.mark.parametrize("task", TASKS)
def test_the_benchmarks_unseen_objects_and_wordings_are_unseen(task):
    def words(split):
        given = benchmark.suite(task, split)
        own = so101_envs.tasks.get(task).replace(objects=given["objects"])
        names = Wording(own.wordings, own.goal, own.objects).names
        wordings = own.replace(instruction=given["instruction"] or own.instruction).wordings
        return {name for slot in given["objects"] for name in names[slot]}, set(wordings)

    (objects_seen, wordings_seen), other, reworded = map(words, ("seen", "objects", "wordings"))
    assert not objects_seen & other[0] and wordings_seen == other[1]
    assert not wordings_seen & reworded[1] and objects_seen == reworded[0]
