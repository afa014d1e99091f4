"""Each back end against a plain loop over its engine."""

import gc
import itertools

import mujoco
import mujoco_warp as mjw
import numpy as np
import pytest
import warp as wp

import so101_envs
from helpers import DATA, assert_same, edited_arm, expert_states, make, posed, success_rate
from so101_envs.physics.kinematics import make_tree, update_poses
from so101_envs.physics.mjwarp import put_model


def test_mujoco_backend_is_a_plain_loop_to_the_last_bit():
    env = make(1, backend="mujoco", servo="ideal", terminate_on_success=False)
    states = expert_states(env, 70)
    data = mujoco.MjData(env.mj_model)
    data.qpos[:] = states[0].qpos[0]
    for state in states[1:]:
        data.ctrl[:] = state.ctrl[0]
        mujoco.mj_step(env.mj_model, data, 10)
        np.testing.assert_array_equal(state.qpos[0], data.qpos)


@pytest.mark.parametrize("robot", ["so101", "rebot"])
def test_warp_backend_is_a_plain_loop_of_mjw_step(device, robot):
    env = make(
        3, backend="warp", device=device, robot=robot, servo="ideal", terminate_on_success=False
    )
    states = expert_states(env, 64)
    model = put_model(env.mj_model)
    data = mjw.make_data(env.mj_model, 3, nconmax=128, njmax=env.diagnostics()["njmax"])
    for before, after in list(itertools.pairwise(states))[::7]:
        for name, values in (("qpos", before.qpos), ("qvel", before.qvel), ("ctrl", after.ctrl)):
            getattr(data, name).assign(values.astype("f"))
        data.qacc_warmstart.assign(before.warmstart.astype("f"))
        for _ in range(10):
            mjw.step(model, data)
        np.testing.assert_allclose(after.qpos, data.qpos.numpy(), atol=1e-4)


def test_warp_backend_has_tendons(tmp_path):
    spring = '<tendon><fixed stiffness="1"><joint joint="elbow_flex" coef="1"/></fixed></tendon>'
    path = edited_arm(tmp_path, "<actuator>", spring + "<actuator>")
    envs = [make(1, model=path, backend=name, device="cpu") for name in ("mujoco", "warp")]
    first, second = (expert_states(env, 15)[-1] for env in envs)
    np.testing.assert_allclose(first.qpos, second.qpos, atol=1e-4)


def test_kinematics_matches_mujoco_for_every_joint_type(device):
    model = mujoco.MjModel.from_xml_path(str(DATA / "gallery.xml"))
    qpos = np.random.default_rng(0).normal(size=(8, model.nq))
    poses = wp.zeros((8, model.nbody), dtype=wp.transform)
    wp.launch(update_poses, 8, [make_tree(model), wp.array(qpos, dtype=wp.float64), poses])
    for row, pose in zip(qpos, poses.numpy(), strict=True):
        data = posed(model, row)
        np.testing.assert_allclose(pose[:, :3], data.xpos, atol=1e-5)
        alike = np.abs((np.roll(pose[:, 3:], 1, axis=1) * data.xquat).sum(1))
        np.testing.assert_allclose(alike, 1, atol=1e-5)


def array_bytes():
    gc.collect()
    return sum(o.capacity for o in gc.get_objects() if type(o) is wp.array and o.deleter)


def test_memory_grows_no_faster_than_the_number_of_worlds():
    taken, envs = [array_bytes()], []
    for worlds in (8, 80):
        envs.append(make(worlds, backend="warp", device="cpu", cameras="front", resolution=16))
        taken.append(array_bytes())
    few, many = np.diff(taken)
    assert 2 * few < many <= 10 * few


@pytest.mark.gpu
def test_deterministic_repeats_a_rollout_bit_for_bit():
    finals = []
    for _ in range(2):
        env = make(
            512,
            backend="warp",
            device="cuda:0",
            deterministic=True,
            cameras=("wrist",),
            renderer="brast",
        )
        expert = so101_envs.Expert(env)
        env.reset(seed=0)
        for _ in range(100):
            result = env.step(expert.act())
        finals.append((result, env.get_state()))
    assert_same(*finals)


@pytest.mark.gpu
def test_the_back_ends_succeed_alike_over_2048_layouts():
    rates = []
    for backend, device in (("warp", "cuda:0"), ("mujoco", "cpu")):
        env = make(2048, backend=backend, device=device, autoreset_mode="Disabled")
        env.reset(seed=7)
        rates.append(success_rate(env))
    assert min(rates) >= 0.99
