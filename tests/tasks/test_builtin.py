"""Every built-in task: its expert, its success rule and its reward."""

import colorsys

import numpy as np
import pytest

import so101_envs
from helpers import TASKS, assert_same, at, idle, make, success_rate, write_bowl
from so101_envs import objects

ITEMS = {
    "cube": objects.Box(0.025),
    "tiny": objects.Box(0.01),
    "brick": objects.Box((0.032, 0.016, 0.01)),
    "can": objects.Cylinder(0.033, 0.06),
    "ball": objects.Sphere(0.03),
    "capsule": objects.Capsule(0.02, 0.06),
}


def expert_rate(task, worlds=32, **keywords):
    env = make(worlds, task, autoreset_mode="Disabled", **keywords)
    env.reset(seed=3)
    return success_rate(env, env.max_episode_steps // env.config.action_repeat)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"randomization": "physics", "action_mode": "joint_position"},
        {"robot": "rebot", "action_mode": "ee_delta", "action_repeat": 3},
    ],
    ids=("plain", "physics", "rebot"),
)
def test_the_expert_completes_it(task, keywords):
    is_cramped = task == "Tidy-v1" and "robot" in keywords  # the reBot's fingers catch the box
    assert expert_rate(task, **keywords) >= (0.85 if is_cramped else 0.95)


@pytest.mark.parametrize("task", ["Lift-v1", "PickAndPlace-v1"])
@pytest.mark.parametrize("item", ITEMS)
def test_the_expert_follows_a_replaced_item(task, item):
    assert expert_rate(task, objects={"item": ITEMS[item]}) >= 0.95


@pytest.mark.slow
def test_a_brick_goes_into_a_bowl_from_a_mesh(backend, tmp_path):
    bowl = objects.Mesh(write_bowl(tmp_path / "bowl.stl"))
    worlds = 2 if backend.get("device") == "cpu" else 32
    given = {"item": ITEMS["brick"], "container": bowl}
    assert expert_rate("PickAndPlace-v1", worlds, objects=given, **backend) >= 0.95


def test_smaller_things_stack_too():
    given = {"red_cube": ITEMS["brick"], "blue_cube": objects.Cylinder(0.04, 0.02)}
    assert expert_rate("PickAndStack-v1", objects=given) >= 0.95


@pytest.mark.parametrize("task", TASKS)
def test_cameras_see_every_object_in_its_own_colour_under_sim2real(task):
    names = tuple(so101_envs.tasks.get(task).objects)
    view = {"cameras": "front", "modalities": ("rgb", "segmentation"), "resolution": 96}
    env = make(6, task, randomization="sim2real", track=names, **view)
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    for row, (name, item) in enumerate(env.task.objects.items()):
        own = [i for i, geom in enumerate(env.segment_names) if geom.partition("/")[0] == name]
        seen = np.isin(observation["front_segmentation"][..., 0], own)
        assert_same(observation["front_tracks"][:, row, -1], seen.sum((1, 2)))
        mean = observation["front_rgb"][seen].mean(0)
        (hue, saturation, _), own = colorsys.rgb_to_hsv(*mean), colorsys.rgb_to_hsv(*item.color)[0]
        assert abs((hue - own + 0.5) % 1 - 0.5) < 0.05 and saturation > 0.5


def test_no_distractor_is_as_green_as_the_green_cube():
    env = make(64, "StackThree-v1", cameras="front", resolution=4, randomization="visual")
    env.reset(seed=0)
    assert 0.15 < env.drawn()["distractors/0/hue"].max() < 0.2


@pytest.mark.parametrize("task", TASKS)
def test_finishing_beats_stopping_or_holding_on_at_any_point(task):
    """World 0 finishes. Each other world follows it for a while, then stands, open or squeezing."""
    stops = np.array([10**6, *np.arange(0, 160, 8).repeat(2)])
    env = make(len(stops), task, autoreset_mode="Disabled", terminate_on_success=False)
    expert, stalling, rewards = so101_envs.Expert(env), idle(env), []
    stalling[::2, -1] = -1
    env.reset(seed=[0] * len(stops))
    for step in range(steps := max(3 * env.max_episode_steps // 4, 300)):
        _, reward, _, _, info = env.step(np.where(step < stops[:, None], expert.act(), stalling))
        assert np.all(reward >= -1) and np.all((reward == 0) == info["is_success"])
        rewards.append(reward)
    unfinished = ~info["is_success"]
    assert not unfinished[0] and unfinished.sum() >= 4
    for discount in (0.95, 0.99, 1.0):
        returns = discount ** np.arange(steps) @ rewards
        assert np.all(returns[0] > returns[unfinished])


def succeeds(env, state, steps=40, gripper=0.0):
    env.set_state(state)
    actions = idle(env)
    actions[:, -1] = gripper
    return np.any([env.step(actions)[4]["is_success"] for _ in range(steps)], axis=0).tolist()


def fresh(task, worlds, **keywords):
    env = make(worlds, task, autoreset_mode="Disabled", terminate_on_success=False, **keywords)
    env.reset(seed=[1] * worlds)
    return env, env.get_state()


def test_passing_through_the_goal_is_not_reaching_it():
    env, state = fresh("Reach-v1", 2)
    hand = env.set_state(state)[0][:, env.observation_layout["grasp_pos"]]
    state.qpos[:, at(env, "goal")[0]] = hand
    env.set_state(state)
    shaking = np.outer([0, 1], np.eye(6)[4])
    steps = [env.step(shaking * (-1) ** (step // 4))[4] for step in range(30)]
    assert max(info["distance_m"].max() for info in steps) < 0.015
    assert np.any([info["is_success"] for info in steps], axis=0).tolist() == [True, False]


def test_an_item_in_the_air_is_not_lifted_unless_it_is_grasped():
    env, state = fresh("Lift-v1", 1)
    state.qvel[0, 8] = 2.0
    env.set_state(state)
    infos = [env.step(idle(env))[4] for _ in range(30)]
    assert sum(info["height_m"][0] > 0.05 for info in infos) > 12
    assert not any(info["is_success"][0] for info in infos)


def test_an_item_that_was_carried_or_is_still_sliding_is_not_pushed():
    env, state = fresh("Push-v1", 3)
    item, goal = at(env, "item")[0], at(env, "goal")[0]
    state.qpos[:, item][:, :2] = state.qpos[:, goal][:, :2]
    state.qpos[1, item][2] += 0.02
    state.qvel[2, 7] = 0.7
    assert succeeds(env, state) == [True, False, False]


def test_only_an_item_that_lies_in_an_upright_container_is_placed():
    env, state = fresh("PickAndPlace-v1", 5)
    (item, item_quat), (bin_, bin_quat) = at(env, "item"), at(env, "container")
    state.qpos[:, item_quat] = state.qpos[:, bin_quat] = (1, 0, 0, 0)
    state.qpos[:, bin_] = (0.25, 0.15, 0.015)
    inside, on_rim, beside = (0.25, 0.15, 0.019), (0.303, 0.15, 0.045), (0.321, 0.15, 0.015)
    state.qpos[:, item] = [inside, on_rim, beside, (0.25, 0.15, 0.015), (0.25, 0.15, 0.045)]
    state.qpos[3:, bin_quat] = (0, 1, 0, 0)  # upside down: over the item, and under it
    state.qpos[3, bin_][2] = 0.0195
    assert succeeds(env, state) == [True, False, False, False, False]


@pytest.mark.parametrize("task", ["PickAndPlace-v1", "PickAndStack-v1", "StackThree-v1"])
def test_it_is_no_success_while_the_arm_holds_on(task):
    env, _ = fresh(task, 1)
    expert, state, almost = so101_envs.Expert(env), None, -0.13 if "Three" in task else -0.26
    while state is None:
        state = env.get_state() if env.step(expert.act())[1][0] > almost else None
    assert succeeds(env, state, gripper=-1) == [False]
    assert success_rate(env) == 1


def test_three_cubes_must_stand_in_their_order():
    env, state = fresh("StackThree-v1", 3)
    for world, order in enumerate(["blue red green", "red blue green", "blue green red"]):
        for level, colour in enumerate(order.split()):
            state.qpos[world, at(env, f"{colour}_cube")[0]] = (0.2, 0.15, 0.015 + 0.03 * level)
    assert succeeds(env, state) == [True, False, False]
