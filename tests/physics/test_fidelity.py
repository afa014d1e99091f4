"""What speed may not cost."""

import mujoco
import numpy as np
import pytest

import so101_envs
from helpers import RED, expert_states, idle, make, stacked


def test_a_held_cube_does_not_slip(backend):
    env = make(4, autoreset_mode="Disabled", **backend)
    expert, layout = so101_envs.Expert(env), env.observation_layout
    observation, _ = env.reset(seed=0)
    squeeze, lifted = idle(env), np.zeros(4, bool)
    squeeze[:, -1] = -1
    while not lifted.all():
        observation, _, _, truncated, _ = env.step(np.where(lifted[:, None], squeeze, expert.act()))
        lifted |= observation[:, layout["red_pos"]][:, 2] > 0.06
        assert not truncated.any()
    for _ in range(10):
        before = env.step(squeeze)[0][:, layout["grasp_to_red"]]
    for _ in range(250):
        after = env.step(squeeze)[0][:, layout["grasp_to_red"]]
    assert np.linalg.norm(after - before, axis=1).max() < 1.5e-3


def test_a_stack_neither_drifts_nor_sinks(backend):
    env = make(2, autoreset_mode="Disabled", **backend)
    env.reset(seed=0)
    start = stacked(env, offset=(0.008, 0.005, 0.044))
    env.set_state(start)
    for _ in range(500):
        env.step(idle(env))
    end = env.get_state()
    assert np.linalg.norm((end.qpos - start.qpos)[:, RED][:, :3], axis=1).max() < 0.5e-3
    assert np.all(end.qpos[:, 15] > 0.022 - 1e-3)


@pytest.mark.parametrize(("robot", "deepest_m"), [("so101", 0.003), ("rebot", 0.006)])
def test_a_flailing_arm_passes_through_nothing(robot, deepest_m):
    env, random = make(48, robot=robot, autoreset_mode="Disabled"), np.random.default_rng(0)
    model, met, deepest = env.mj_model, set(), 0.0
    data = mujoco.MjData(model)
    env.reset(seed=1)
    for step in range(300):
        if step % 30 == 0:
            actions = random.uniform(-1, 1, env.action_space.shape)
        env.step(actions)
        for qpos in env.get_state().qpos:
            data.qpos[:] = qpos
            mujoco.mj_fwdPosition(model, data)
            contacts = data.contact
            deepest = max(deepest, -contacts.dist.min(initial=0))
            bodies = model.geom_bodyid[contacts.geom]
            by_the_arm = (model.body_rootid[bodies] == 1).any(axis=1)
            met |= {model.body(body).name for body in bodies[by_the_arm].ravel()}
    assert {"world", "red_cube", "blue_cube", model.body(1).name} <= met
    assert deepest < deepest_m


def test_controls_from_builtin_stack_on_menagerie(menagerie):
    states = expert_states(make(48, autoreset_mode="Disabled"), 180)
    env = make(48, model="menagerie", action_mode="joint_position", autoreset_mode="Disabled")
    low, high = env.simulation.scene.servo_limits.T
    env.set_state(states[0])
    for state in states[1:]:
        info = env.step(2 * (state.ctrl - low) / (high - low) - 1)[4]
    assert info["is_success"].mean() >= 0.9
