"""The real follower's units. test_lerobot.py compares them with LeRobot's own arithmetic."""

import numpy as np
import pytest
import torch

import so101_envs
from helpers import assert_same, make


@pytest.fixture(scope="module")
def follower():
    return so101_envs.Follower()


def test_limits_go_exactly_to_limits(follower):
    model = make(1).mj_model
    ranges = np.array([model.joint(name.removesuffix(".pos")).range for name in follower.names])
    np.testing.assert_allclose(follower.to_radians(follower.limits.T), ranges.T, atol=1e-4)
    assert_same(follower.limits[-1], [0, 100])
    assert_same(follower.limits[:-1, 0], -follower.limits[:-1, 1])
    ends = np.array([[-1.0] * 6, [1.0] * 6])
    assert_same(follower.from_radians(follower.to_radians(follower.limits.T)), follower.limits.T)
    assert_same(follower.to_actions(follower.limits.T), ends)
    assert_same(follower.from_actions(3 * ends), follower.limits.T)


def test_a_degree_is_a_degree_and_every_form_is_taken(follower):
    middle = follower.to_radians(np.zeros(6))
    values = follower.from_radians(torch.tensor(middle + np.radians(10)))
    np.testing.assert_allclose(values[:5], 10)
    reading = follower.named(values) | {"front": "an image"}
    assert isinstance(reading["gripper.pos"], float)
    np.testing.assert_allclose(follower.to_radians(reading), middle + np.radians(10))
    batch = np.random.default_rng(0).uniform(0, 50, (3, 6))
    assert_same(follower.to_radians(follower.named(batch)), follower.to_radians(batch))


@pytest.mark.parametrize("mode", ["joint_position", "joint_delta"])
def test_actions_give_the_targets_that_they_do_in_the_simulator(mode):
    env, random = make(8, action_mode=mode), np.random.default_rng(0)
    follower, (observation, _) = so101_envs.Follower(env), env.reset(seed=0)
    for step in range(120):  # long enough to reach limits, and to be stopped by the table
        if step % 60 == 0:
            actions = random.uniform(-1.5, 1.5, (8, 6))
        now = follower.from_radians(observation[:, :12].reshape(8, 2, 6).swapaxes(0, 1))
        observation = env.step(actions)[0]
        absolute = mode == "joint_position"
        expected = (
            follower.from_actions(actions) if absolute else follower.from_deltas(actions, *now)
        )
        np.testing.assert_allclose(follower.from_radians(observation[:, 6:12]), expected, atol=1e-3)


def test_bad_input(follower):
    for given, message in [
        (np.zeros(5), "6 values"),
        ({"gripper.pos": 0}, "no shoulder_pan.pos"),
        ([np.nan] * 6, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            follower.to_radians(given)
    with pytest.raises(ValueError, match="robot='rebot'"):
        so101_envs.Follower(make(1, robot="rebot"))
