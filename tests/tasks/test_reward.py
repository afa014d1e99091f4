"""Under the dense reward, no way of not finishing is worth more than finishing."""

import numpy as np
import pytest

import so101_envs
from helpers import expert_states, idle, make

BOTH_PADS = 0b1100  # in the order in which the task lists its contacts
DISCOUNTS = np.array([0.95, 0.99, 0.999])


def hover(env, expert, observation):
    """Go to red and stay there with the jaws open."""
    actions = expert.act()
    actions[:, -1] = observation[:, env.observation_layout["joint_target"]][:, -1] < 0.72
    return actions


def hold(env, expert, observation):
    """Do all that the expert does, but never let go."""
    actions, layout = expert.act(), env.observation_layout
    lifted = observation[:, layout["red_pos"]][:, 2] > 0.04
    actions[lifted, -1] = -1
    actions[np.linalg.norm(observation[:, layout["red_to_blue"]], axis=1) < 0.047, :-1] = 0
    return actions


def stall(env, expert, observation):
    return idle(env)


def knock(env, expert, observation):
    """Carry on, but sweep through blue once red is near it."""
    actions = expert.act()
    near = np.linalg.norm(observation[:, env.observation_layout["red_to_blue"]], axis=1) < 0.075
    actions[near] = [0.6, 1, 0, 0, 0, -1]
    return actions


def finish(env, expert, observation):
    return expert.act()


def returns(env, policy, start, steps):
    """(discounts, worlds), and which worlds succeeded."""
    expert, (observation, _) = so101_envs.Expert(env), env.set_state(start)
    total, alive = np.zeros((len(DISCOUNTS), env.num_envs)), np.ones(env.num_envs, bool)
    succeeded = ~alive
    for step in range(steps):
        observation, reward, terminated, _, info = env.step(policy(env, expert, observation))
        total += DISCOUNTS[:, None] ** step * reward * alive
        alive &= ~terminated
        succeeded |= info["is_success"]
    return total, succeeded


@pytest.fixture(scope="module")
def starts():
    """Every stage of three episodes, up to the moment at which red is put down."""
    states = expert_states(make(3, autoreset_mode="Disabled"), 100)
    rows = []
    for world in range(3):
        apart = [np.linalg.norm(s.qpos[world, 6:9] - s.qpos[world, 13:16]) for s in states]
        last = next(step for step, distance in enumerate(apart) if distance < 0.048)
        rows += [states[step][world] for step in np.linspace(0, last, 7).astype(int)]
    fields = {k: np.concatenate([vars(r)[k] for r in rows]) for k in vars(rows[0]) if k != "robot"}
    return so101_envs.State(robot="so101", **fields)


@pytest.mark.parametrize("terminate", [True, False])
@pytest.mark.parametrize("repeat", [1, 5])
def test_finishing_beats_every_alternative(starts, repeat, terminate):
    options = {"action_repeat": repeat, "terminate_on_success": terminate}
    env = make(len(starts), autoreset_mode="Disabled", **options)
    best, succeeded = returns(env, finish, starts, 300 // repeat)
    assert succeeded.all()
    for policy in (hover, hold, stall, knock):
        other, succeeded = returns(env, policy, starts, 300 // repeat)
        # Opening the jaws just above blue is also a way of finishing.
        assert succeeded.mean() < 0.35, policy.__name__
        assert np.all(best[:, ~succeeded] > other[:, ~succeeded]), policy.__name__


def test_the_dense_reward_climbs_through_its_stages(backend):
    env = make(1, **backend)
    expert, rewards, terminated = so101_envs.Expert(env), [], [False]
    env.reset(seed=0)
    while not terminated[0]:
        _, reward, terminated, truncated, _ = env.step(expert.act())
        rewards.append(reward[0])
        assert not truncated[0]
    stage = np.digitize(rewards, [-0.74, -0.29, -0.11, -0.01])
    assert np.all(np.diff(stage) >= 0) and set(stage) == {0, 1, 2, 3, 4}
    assert min(rewards) > -1 and rewards[-1] == 0


def test_on_the_stack_letting_go_pays_at_once_and_a_deeper_grip_does_not():
    """Red deep in closed jaws holds them wider open. PPO settles for that, if it pays."""
    env = make(
        2,
        autoreset_mode="Disabled",
        action_mode="ee_delta",
        terminate_on_success=False,
    )
    expert, reward = so101_envs.Expert(env), [-1]
    env.reset(seed=[0, 0])
    while reward[0] < -0.245:
        reward = env.step(expert.act())[1]
    hold, slacken, down = np.eye(7)[[6, 6, 2]] * [[-1], [0.5], [-0.1]]
    rewards = env.step([hold, slacken])[1]
    assert rewards[1] > rewards[0] + 0.005
    for action in [slacken] * 22 + [down] * 14 + [hold] * 40:
        observation, rewards, *_ = env.step([hold, action])
    jaws = observation[:, 5]
    assert jaws[1] > jaws[0] + 0.02
    np.testing.assert_allclose(rewards, -0.25, atol=0.005)


@pytest.mark.parametrize("jaw_rad", [-0.1, 0.15])
def test_two_fingertips_on_top_of_red_are_not_paid_as_a_grasp(jaw_rad):
    env = make(4, autoreset_mode="Disabled", action_mode="ee_delta")
    (observation, _), layout, both = env.reset(seed=0), env.observation_layout, 0
    for step in range(90):
        actions = np.zeros((4, 7))
        actions[:, :3] = 20 * (observation[:, layout["grasp_to_red"]] + [0, 0, 0.05 * (step < 50)])
        actions[:, 3:6] = 3 * np.cross(observation[:, layout["grasp_approach"]], [0, 0, -1])
        actions[:, 6] = 10 * (jaw_rad - observation[:, layout["joint_target"]][:, -1])
        observation, reward, *_ = env.step(actions)
        touches = env.get_state().touches
        both += np.sum((touches & BOTH_PADS) == BOTH_PADS)
        assert reward.max() < -0.74
    assert both > 0
