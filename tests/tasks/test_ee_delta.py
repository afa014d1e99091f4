import itertools

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from helpers import assert_same, make, posed, success_rate
from so101_envs.randomization import ActionDelay

ROBOTS = ["so101", "rebot"]
SIGNS = (1, 1, -1, -1, -1, -1, 1)  # away from the limit that the SO-101's wrist starts near


def hand(env):
    """Its position and orientation, by MuJoCo."""
    gripper = env.simulation.scene.robot.gripper
    frames = [posed(env.mj_model, qpos).body(gripper.body) for qpos in env.get_state().qpos]
    turns = Rotation.from_quat([frame.xquat for frame in frames], scalar_first=True)
    return np.array([frame.xpos for frame in frames]) + turns.apply(gripper.grasp_point), turns


def hold(env, actions, steps):
    return np.array([env.step(actions)[0] for _ in range(steps)])


@pytest.mark.parametrize("robot", ROBOTS)
def test_each_action_does_what_it_says(backend, robot):
    env = make(8, robot=robot, action_mode="ee_delta", **backend)
    env.reset(seed=0)
    actions, layout = 0.2 * np.eye(8, 7) * SIGNS, env.observation_layout
    start = hold(env, 0 * actions, 30)[-1]
    place, turn = hand(env)
    hold(env, actions, 10)
    end = hold(env, 0 * actions, 15)[-1]
    shifts = end[:, layout["grasp_pos"]] - start[:, layout["grasp_pos"]]
    turns = (hand(env)[1] * turn.inv()).as_rotvec()
    np.testing.assert_allclose(shifts[:6], 0.03 * np.eye(6, 3) * SIGNS[:3], atol=0.004)
    axes = [1, 2] if robot == "so101" else [0, 1, 2]  # five joints cannot also lean sideways
    np.testing.assert_allclose(turns[3:6].diagonal()[axes], -0.16, atol=0.025)
    assert np.linalg.norm(turns[[0, 2]], axis=1).max() < 0.03
    opened = (end - start)[:, layout["joint_pos"]][:, -1]
    assert opened[6] > 0.003 and np.abs(opened[:6]).max() < 1e-3
    np.testing.assert_allclose(hand(env)[0][6:], place[6:], atol=1e-4)


@pytest.mark.parametrize("robot", ROBOTS)
def test_out_of_reach_it_stays_calm_and_within_its_limits(robot):
    directions = np.array([(1, 0, 0.5), (0, 0, 1), (1, 1, 1), (0.3, -1, 0.6), (1, 0, 1)])
    env = make(len(directions), robot=robot, action_mode="ee_delta")
    env.reset(seed=0)
    observations = hold(env, np.pad(directions, ((0, 0), (0, 4))), 300)
    targets, limits = (
        observations[..., env.observation_layout["joint_target"]],
        env.simulation.scene.servo_limits,
    )
    assert (targets >= limits[:, 0] - 1e-6).all() and (targets <= limits[:, 1] + 1e-6).all()
    assert np.linalg.norm(hand(env)[0], axis=1).min() > 0.35
    assert np.abs(np.diff(targets[-30:], 2, axis=0)).max() < 0.002  # no shaking


@pytest.mark.parametrize("robot", ROBOTS)
def test_singular_poses_and_the_joints_limits_stay_finite(backend, robot):
    env = make(8, robot=robot, action_mode="ee_delta", on_failure="truncate", **backend)
    env.reset(seed=0)
    limits, random = env.simulation.scene.servo_limits, np.random.default_rng(0)
    upright = {"so101": (0, -0.1, -1.33, 0, 0), "rebot": (0, -1.57, -2.9, 0, 1.57, 0)}[robot]
    state = env.get_state()
    for world, (first, last) in enumerate(itertools.product(limits[0], limits[-2])):
        state.qpos[[world, world + 4], : len(upright)] = upright
        state.qpos[world, [0, len(upright) - 1]] = first, last
    state.ctrl[:] = state.qpos[:, : len(limits)]
    before = env.set_state(state)[0][:, env.observation_layout["joint_target"]]
    for _ in range(30):
        observation = env.step(random.choice([-1.0, 0.0, 1.0], (8, 7)))[0]
        targets = observation[:, env.observation_layout["joint_target"]]
        assert np.isfinite(observation).all() and np.abs(targets - before).max() < 0.0401
        assert (targets >= limits[:, 0] - 1e-6).all() and (targets <= limits[:, 1] + 1e-6).all()
        before = targets
    assert env.diagnostics()["failures"] == 0


@pytest.mark.parametrize("delay", [0, 2])
def test_a_shift_keeps_its_direction_and_comes_before_a_turn(delay):
    env = make(5, action_mode="ee_delta", randomization=ActionDelay(steps=delay))
    env.reset(seed=0)
    actions = np.zeros((5, 7))
    actions[:3, :3], actions[3:, 3:5] = [(1, 0, 0.3), (0, 0, -0.5), (0.3, 0.6, 0)], np.eye(2)
    start = hand(env)[0]
    hold(env, actions, 10)
    hold(env, 0 * actions, 10)
    moved = hand(env)[0] - start
    cosines = np.vecdot(moved, actions[:, :3])[:3] / np.prod(
        [np.linalg.norm(v[:3, :3], axis=1) for v in (moved, actions)], axis=0
    )
    assert cosines.min() > 0.99 and np.linalg.norm(moved[3:], axis=1).max() < 0.004


def test_a_nan_in_any_part_is_refused_on_the_device(backend):
    env = make(action_mode="ee_delta", output="torch", **backend)
    env.reset(seed=0)
    before = env.get_state()
    for part, value in ((1, torch.nan), (5, torch.inf), (6, torch.nan)):
        actions = torch.zeros(2, 7)
        actions[1, part] = value
        with pytest.raises(ValueError, match="world 1"):
            env.step(actions)
        assert_same(env.get_state(), before)


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize(
    "keywords", [{}, {"action_repeat": 3}, {"randomization": "physics"}], ids=str
)
def test_the_expert_keeps_its_success(robot, keywords):
    env = make(32, robot=robot, action_mode="ee_delta", autoreset_mode="Disabled", **keywords)
    env.reset(seed=0)
    assert success_rate(env) == 1
