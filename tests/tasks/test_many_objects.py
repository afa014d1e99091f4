"""`OneOf`, clutter, and objects that are added to a task."""

import dataclasses

import numpy as np
import pytest
import trimesh

import so101_envs
from helpers import TASKS, assert_same, at, idle, make, success_rate
from so101_envs import objects, tasks
from so101_envs import randomization as dr
from so101_envs.config import Config
from so101_envs.keywords import map_files, to_entries

FREE = {"terminate_on_success": False, "autoreset_mode": "Disabled", "max_episode_steps": -1}
BOXES = [objects.Box(0.02, mass_kg=0.02), objects.Box((0.05, 0.03, 0.04), mass_kg=0.02)]


@pytest.fixture
def wedge(tmp_path):
    """Its centre of mass is off its middle, and its principal axes are askew."""
    base = [(x, y, 0) for x in (0, 50) for y in (0, 30)]
    trimesh.convex.convex_hull([*base, (0, 0, 35), (0, 20, 35), (20, 0, 30)]).export(
        tmp_path / "w.stl"
    )
    return objects.Mesh(tmp_path / "w.stl", 0.001, mass_kg=0.03, friction=0.6)


def showing_each(options, **keywords):
    """An environment whose world i has option i, and the same layout as every other."""
    env = make(32, "Lift-v1", objects={"item": objects.OneOf(options)}, **FREE, **keywords)
    env.reset(seed=0)
    state = env.get_state()
    state = state[np.resize(np.unique(env.drawn()["object_choice"], return_index=True)[1], 32)]
    state.qpos[:, 6:8], state.qpos[:, 9:13] = (0.22, 0.12), (0.8, 0, 0, 0.6)
    return env, state


def alone(item, state, **keywords):
    env = make(1, "Lift-v1", objects={"item": item}, **FREE, **keywords)
    env.reset(seed=0)
    physics = env.get_state().physics
    return env, env.set_state(dataclasses.replace(state, physics=physics))[0]


@pytest.mark.slow
@pytest.mark.parametrize("kinds", ["boxes", "mixed"])
def test_each_option_moves_as_it_would_alone(backend, kinds, wedge, tmp_path):
    options, twins = BOXES, BOXES
    if kinds == "mixed":  # the bin's five boxes leave four geoms of the others spare
        trimesh.creation.box(BOXES[1].size_m).export(tmp_path / "box.stl")
        options = [objects.Bin(0.04), wedge, BOXES[1]]
        twins = [None, wedge, objects.Mesh(tmp_path / "box.stl", mass_kg=0.02)]
    env, state = showing_each(options, **backend)
    state.qpos[:, 8] += 0.005
    state.qvel[:, 6:] = (0.3, 0, 0.8, 5, 8, 3)
    env.set_state(state)
    ends = []
    for each in (env, *(alone(t, state[i], **backend)[0] for i, t in enumerate(twins) if t)):
        for _ in range(11):
            each.step(idle(each))
        ends.append(each.get_state().qpos[:, 6:])
    ours = [ends[0][index] for index, twin in enumerate(twins) if twin]
    np.testing.assert_allclose(ours, np.concatenate(ends[1:]), atol=2e-3)
    assert np.abs(ours[0] - ours[1]).max() > 0.05


@pytest.mark.parametrize("renderer", ["brast", "btrace"])
def test_each_option_looks_as_it_would_alone(renderer, real_objects, device):
    options = [objects.Sphere(0.05), objects.ycb("strawberry"), objects.Bin(0.05, color="teal")]
    keywords = {"cameras": "front", "resolution": 128, "renderer": renderer, "backend": "mujoco"}
    keywords |= {} if device == "cpu" else {"backend": "fused", "device": device}
    env, state = showing_each(options, **keywords)
    pictures = env.set_state(state)[0]["front_rgb"].astype(int)
    for index, option in enumerate(options):
        expected = alone(option, state[index], **keywords)[1]["front_rgb"]
        differing = (np.abs(pictures[:3] - expected).max(-1) > 8).sum((1, 2))
        assert differing[index] <= 2 and np.delete(differing, index).min() > 30


def test_the_choice_is_drawn_for_each_episode_and_randomization_follows_it():
    options = [objects.Box(0.02, mass_kg=0.01), objects.Box((0.05, 0.03, 0.04), mass_kg=0.1)]
    varied = [dr.ObjectMass(scale=(0.9, 1.1)), dr.ObjectSize(kinds="cube", scale=1.5)]
    env = make(400, "Lift-v1", objects={"item": objects.OneOf(options)}, randomization=varied)
    obs, drawn = env.reset(seed=0)[0], env.drawn()
    chosen = drawn["object_choice"][:, 0].astype(int)
    assert 160 < chosen.sum() < 240
    np.testing.assert_allclose(drawn["object_mass_kg"][:, 0], np.take([0.01, 0.1], chosen), 0.101)
    np.testing.assert_allclose(drawn["object_size_m"][:, 0], np.take([0.03, 0.05], chosen))
    heights = obs[:, env.observation_layout["item_pos"]][:, 2]
    np.testing.assert_allclose(heights, np.take([0.015, 0.02], chosen), atol=1e-6)
    env.reset()
    assert 160 < (env.drawn()["object_choice"][:, 0] != chosen).sum() < 240


def test_a_one_of_is_hidden_whole_or_not_at_all():
    keywords = {"objects": {"item": objects.OneOf(BOXES)}, "cameras": "front", "track": "item"}
    env = make(16, "Lift-v1", randomization=dr.Hide(names="item", probability=0.5), **keywords)
    is_hidden = env.reset(seed=0)[0]["front_tracks"][:, 0, -1] == 0
    assert 2 < is_hidden.sum() < 14 and (is_hidden == env.drawn()["hide/item/on"]).all()
    with pytest.raises(ValueError, match="all of 'item' or none"):
        make(1, "Lift-v1", randomization=dr.Hide(names="item/option_1*"), **keywords)


def test_a_state_keeps_the_choice(tmp_path):
    first, second = (make(8, "Lift-v1", objects={"item": objects.OneOf(BOXES)}) for _ in range(2))
    first.reset(seed=0), second.reset(seed=1)
    first.get_state().save(tmp_path / "state.npz")
    second.set_state(state := so101_envs.State.load(tmp_path / "state.npz"))
    assert_same(first.step(idle(first)), second.step(idle(second)))
    state.physics["object_choice"][0] = 2
    with pytest.raises(ValueError, match=r"object_choice.* whole, from 0 to 1, not 2"):
        second.set_state(state)
    state.physics["object_choice"] = 1 - first.drawn()["object_choice"]
    with pytest.raises(ValueError, match="has its own object_size_m"):
        second.set_state(state)


def test_the_expert_does_any_mix_and_a_longer_list_compiles_nothing(real_objects):
    options = [objects.ycb("banana"), objects.Sphere(0.04), objects.Bin(0.05), *BOXES]
    few, many = (
        make(24, "Lift-v1", objects={"item": objects.OneOf(each)}, randomization="physics", **FREE)
        for each in (options[1:3], options)
    )
    assert few.simulation.backend.source == many.simulation.backend.source
    many.reset(seed=0)
    assert len(np.unique(many.drawn()["object_choice"])) == 5 and success_rate(many, 300) > 0.9


def test_stored_keywords_give_the_same_objects_back(real_objects, wedge):
    item = objects.OneOf([objects.ycb("dice", friction=2), wedge, BOXES[0]], label="thing")
    pieced = dataclasses.replace(wedge, pieces=wedge.path)
    config = Config(task="Lift-v1", objects={"item": item}, clutter=[pieced, objects.OneOf(BOXES)])
    stored = to_entries(config, lambda path: {"file": path})
    assert str(real_objects) not in str(stored) and str(stored).count("'file'") == 3
    again = Config(**map_files(stored, lambda found: found["file"]))
    assert (again.objects, again.clutter) == (config.objects, config.clutter)


@pytest.mark.parametrize(
    "task", [task for task in TASKS if task not in ("StackThree-v1", "Tidy-v1")]
)
def test_the_experts_work_round_clutter(task):
    clutter = [objects.Box(0.03), objects.Box((0.04, 0.04, 0.07))]
    env, bare = make(16, task, clutter=clutter, **FREE), make(16, task)
    np.testing.assert_array_equal(env.reset(seed=0)[0], bare.reset(seed=0)[0])
    columns = env.simulation.scene.position_columns(["clutter_0", "clutter_1"])
    before = env.get_state().qpos[:, columns]
    assert np.ptp(before[:, 0, 1]) > 0.2 and success_rate(env, 600) >= 15 / 16
    moved = np.linalg.norm(env.get_state().qpos[:, columns] - before, axis=-1) > 0.003
    assert moved.sum() <= 1


def test_clutter_collides():
    with pytest.raises(ValueError, match="cannot be a marker"):
        Config(clutter=objects.Box(0.04, marker=True))
    env = make(1, "Lift-v1", clutter=objects.Box(0.04))
    env.reset(seed=0)
    state, item, other = env.get_state(), at(env, "item")[0], at(env, "clutter_0")[0]
    state.qpos[:, item] = state.qpos[:, other] + (0, 0, 0.04)
    env.set_state(state)
    for _ in range(20):
        env.step(idle(env))
    assert env.get_state().qpos[0, item][2] == pytest.approx(0.055, abs=0.001)


def test_replace_adds_an_object_and_the_keyword_takes_a_new_name_for_a_slip():
    task = tasks.get("Lift-v1").replace(name="me/Two-v0", objects={"other": objects.Box(0.02)})
    env = make(8, tasks.register(task).name)
    env.reset(seed=0)
    assert list(task.objects) == ["item", "other"]
    assert np.ptp(env.get_state().qpos[:, at(env, "other")[0]][:, 1]) > 0.05
    with pytest.raises(so101_envs.TaskError, match="did you mean 'item'"):
        make(1, "Lift-v1", objects={"itme": objects.Box(0.02)})
