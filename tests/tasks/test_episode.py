"""Layouts, actions, observations and success, against plain MuJoCo and NumPy."""

import mujoco
import numpy as np
import pytest

from helpers import BLUE, RED, assert_same, expert_states, idle, make, posed, stacked


def layouts(env, **keywords):
    env.reset(**keywords)
    return env.get_state().qpos[:, 6:]


def test_layouts_fill_the_stated_region():
    qpos = layouts(make(2000), seed=0)
    cubes = np.stack([qpos[:, :7], qpos[:, 7:]])
    radius = np.hypot(cubes[..., 0], cubes[..., 1])
    bearing = np.degrees(np.arctan2(cubes[..., 1], cubes[..., 0]))
    yaw = np.degrees(2 * np.arctan2(cubes[..., 6], cubes[..., 3]))
    for values, low, high in ((radius, 0.16, 0.28), (bearing, -55, 55), (yaw, 0, 360)):
        assert low <= values.min() and values.max() <= high
        assert np.histogram(values, 8, (low, high))[0].min() > 300
    assert 0.097 <= np.linalg.norm(cubes[0, :, :2] - cubes[1, :, :2], axis=1).min() < 0.098
    assert np.all(cubes[..., 2] == 0.022)


def test_a_layout_depends_on_seed_index_and_episode_alone(backend):
    small, large = make(3, **backend), make(64)
    np.testing.assert_allclose(layouts(small, seed=5), layouts(large, seed=5)[:3], atol=1e-12)
    np.testing.assert_allclose(layouts(small), layouts(large)[:3], atol=1e-12)


def test_seeds_and_episodes_share_no_layout():
    env = make(256)
    drawn = [layouts(env, seed=0), layouts(env), layouts(env, seed=1), layouts(env, seed=2**100)]
    assert len(np.unique(np.concatenate(drawn)[:, 0])) == 4 * 256
    assert np.all(layouts(make())[:, 0] != layouts(make())[:, 0])


def test_joint_delta_moves_the_target_and_clips(backend):
    env = make(2, **backend)
    env.reset(seed=0)
    before = env.get_state().ctrl
    env.step(np.array([[0.5, -0.25, 0, -1, 1, 0.1], [9, -1e300, 0, 0, 0, 0]]))
    moved = env.get_state().ctrl - before
    np.testing.assert_allclose(
        moved / 0.04, [[0.5, -0.25, 0, -1, 1, 0.1], [1, -1, 0, 0, 0, 0]], atol=1e-5
    )


def test_a_target_does_not_wind_up_against_the_table():
    env = make(1)
    env.reset(seed=0)
    for _ in range(80):
        env.step([[0, 1, 0, 0, 0, 0]])
    state = env.get_state()
    assert state.qpos[0, 1] < 1.2
    assert state.ctrl[0, 1] - state.qpos[0, 1] == pytest.approx(0.3, abs=0.01)


def test_joint_position_spans_the_range():
    env = make(3, action_mode="joint_position")
    env.reset(seed=0)
    env.step(np.array([[-1.0], [0.0], [1.0]]).repeat(6, 1))
    low, high = env.mj_model.jnt_range[:6].T
    np.testing.assert_allclose(env.get_state().ctrl, [low, (low + high) / 2, high], atol=1e-5)


def test_the_observation_describes_the_present_state(backend):
    env = make(2, **backend)
    expert_states(env, 42)
    observations, _, _, _, info = env.step(idle(env) + 0.5)
    state, model = env.get_state(), env.mj_model
    for world, observation in enumerate(observations):
        part = {name: observation[where] for name, where in env.observation_layout.items()}
        data = posed(model, state.qpos[world])
        data.qvel[:] = state.qvel[world]
        mujoco.mj_forward(model, data)
        hand, red, blue = (data.body(name) for name in ("gripper", "red_cube", "blue_cube"))
        expected = {
            "joint_pos": data.qpos[:6],
            "joint_vel": data.qvel[:6],
            "joint_target": state.ctrl[world],
            "grasp_approach": -hand.xmat[2::3],
            "grasp_opening": hand.xmat[0::3],
            "grasp_to_red": red.xpos - part["grasp_pos"],
            "red_to_blue": blue.xpos - red.xpos,
            "settled": 0,
        }
        for name, cube in (("red", red), ("blue", blue)):
            velocity = np.zeros(6)
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, cube.id, velocity, 0)
            expected |= {
                f"{name}_pos": cube.xpos,
                f"{name}_quat": cube.xquat * np.sign(cube.xquat[0]),
            }
            expected |= {f"{name}_angvel": velocity[:3], f"{name}_linvel": velocity[3:]}
        assert part.keys() - expected.keys() == {"grasp_pos"}
        for name, value in expected.items():
            np.testing.assert_allclose(part[name], value, atol=2e-5, err_msg=name)
        offset = red.xpos - blue.xpos
        assert info["xy_err"][world] == pytest.approx(np.hypot(*offset[:2]), abs=1e-6)
        assert info["dz"][world] == pytest.approx(offset[2], abs=1e-6)
    assert np.linalg.norm(observations[0, env.observation_layout["grasp_to_red"]]) < 0.005


def test_success_takes_ten_settled_steps_and_does_not_latch(backend):
    env = make(3, terminate_on_success=False, reward="sparse", **backend)
    env.reset(seed=0)
    env.set_state(stacked(env, offset=[(0.014, 0, 0.044), (0.0165, 0, 0.044), (0, 0, 0.044)]))
    steps = [env.step(idle(env)) for _ in range(11)]
    success = np.array([step[4]["is_success"] for step in steps])
    assert_same(success[:, 0], np.arange(1, 12) >= 10)
    assert not success[:, 1].any()
    assert_same(np.array([step[1] for step in steps]), success)
    assert not any(step[2].any() for step in steps)
    shoved = env.get_state()
    shoved.qvel[2, 8] = 0.3  # red hops, and is still stacked
    env.set_state(shoved)
    info = env.step(idle(env))[4]
    assert 0.035 < info["dz"][2] < 0.055
    assert info["is_success"].tolist() == [True, False, False]


def test_a_stack_off_the_table_is_no_success():
    env = make(1)
    env.reset(seed=0)
    state = stacked(env)
    state.qpos[0, [RED.start + 2, BLUE.start + 2]] += 0.05
    state.qvel[0, [8, 14]] = 9.81 * 0.02  # so that both are at rest after one step
    state.settled[0] = 9
    env.set_state(state)
    assert not env.step(idle(env))[4]["is_success"][0]
    assert np.abs(env.get_state().qvel[0, 6:]).max() < 0.01


def test_a_stack_that_the_arm_still_holds_is_no_success(backend):
    states = expert_states(make(1, autoreset_mode="Disabled"), 150)
    held = next(s for s in states if np.linalg.norm(s.qpos[0, 6:9] - s.qpos[0, 13:16]) < 0.047)
    env = make(1, **backend)
    env.set_state(held)
    for _ in range(30):
        info = env.step([[0, 0, 0, 0, 0, -1]])[4]
        assert not info["is_success"][0]
    assert info["xy_err"][0] < 0.015 and 0.035 < info["dz"][0] < 0.055
    assert np.abs(env.get_state().qvel[0, 6:9]).max() < 0.01
