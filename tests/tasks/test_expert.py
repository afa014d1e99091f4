import gymnasium as gym
import numpy as np
import pytest

import so101_envs
from helpers import ENV_ID, assert_same, expert_states, idle, make, success_rate


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"action_repeat": 5},
        {"action_mode": "joint_position"},
        {"robot": "rebot"},
        {"robot": "rebot", "action_repeat": 5},
        {"model": "menagerie"},
    ],
    ids=str,
)
def test_it_stacks(keywords, request):
    if "model" in keywords:
        request.getfixturevalue("menagerie")
    env = make(128, autoreset_mode="Disabled", **keywords)
    env.reset(seed=3)
    assert success_rate(env, 400 // keywords.get("action_repeat", 1)) >= 0.99


def test_it_picks_a_dropped_cube_up_again():
    env = make(32, autoreset_mode="Disabled")
    expert, dropped, opening = so101_envs.Expert(env), np.zeros(32, bool), idle(env)
    opening[:, -1] = 1
    env.reset(seed=0)
    for _ in range(110):
        observation = env.step(np.where(dropped[:, None], opening, expert.act()))[0]
        height = observation[:, env.observation_layout["red_pos"]][:, 2]
        dropped |= height > 0.05
    assert dropped.all() and np.mean(height < 0.03) > 0.9
    assert success_rate(env) >= 0.9


def test_it_finishes_from_states_that_it_did_not_reach():
    env, random = make(48, autoreset_mode="Disabled"), np.random.default_rng(0)
    env.reset(seed=1)
    for actions in random.uniform(-1, 1, (8, 48, 6)).repeat(25, axis=0):
        env.step(actions)
    assert success_rate(env) >= 0.9


def test_it_has_no_memory(backend):
    env = make(2, **backend)
    states, expert = expert_states(env, 50), so101_envs.Expert(env)
    labels = {}
    for step in (45, 5, 30, 5, 45, 30):
        env.set_state(states[step])
        assert_same(labels.setdefault(step, expert.act()), expert.act())
    assert not np.allclose(labels[5], labels[45])


def test_it_drives_a_single_environment():
    env = gym.make(ENV_ID, backend="mujoco")
    expert, terminated, truncated = so101_envs.Expert(env), False, False
    env.reset(seed=0)
    while not (terminated or truncated):
        *_, terminated, truncated, info = env.step(expert.act())
    assert terminated and info["is_success"] is True


def test_it_refuses_another_environment():
    with pytest.raises(ValueError, match="Expert needs a so101_envs environment"):
        so101_envs.Expert(gym.make("CartPole-v1"))
