"""The real follower's units. test_lerobot.py compares them with LeRobot's own arithmetic."""

import json

import numpy as np
import pytest
import torch

import so101_envs
from helpers import assert_same, edited_arm, idle, make
from so101_envs.real.virtual.arm import write_typical_calibration


@pytest.fixture(scope="module")
def follower():
    return so101_envs.Follower()


def test_limits_go_exactly_to_limits_within_the_models(follower):
    model = make(1).mj_model
    ranges = np.array([model.joint(name.removesuffix(".pos")).range for name in follower.names])
    low, high = follower.to_radians(follower.limits.T)
    assert (ranges[:, 0] - 1e-6 <= low).all() and (high <= ranges[:, 1]).all()
    assert_same(follower.limits[-1], [0, 100])
    assert_same(follower.limits[:-1, 0], -follower.limits[:-1, 1])
    ends = np.array([[-1.0] * 6, [1.0] * 6])
    assert_same(follower.from_radians(follower.to_radians(follower.limits.T)), follower.limits.T)
    np.testing.assert_allclose(follower.to_actions(follower.limits.T), ends, atol=0.07)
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
@pytest.mark.parametrize(
    "keywords", [{}, {"task": "Lift-v1", "control_hz": 30}], ids=["default", "slow"]
)
def test_actions_give_the_targets_that_they_do_in_the_simulator(mode, keywords):
    env, random = make(8, action_mode=mode, **keywords), np.random.default_rng(0)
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
        targets = follower.from_radians(observation[:, 6:12]).clip(*follower.limits.T)
        np.testing.assert_allclose(targets, expected, atol=1e-3)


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


def travel_rad(path):
    motors = json.loads(path.read_text()).values()
    return np.array([motor["range_max"] - motor["range_min"] for motor in motors]) * np.pi / 2048


def test_a_calibration_sets_the_grippers_span_and_the_model_reaches_as_far_as_each_arm(
    real, follower
):
    env, paths = make(1, "Reach-v1"), list(real.glob("calibration/*.json"))
    assert len(paths) == 3
    for path in paths:
        for arm in (so101_envs.Follower(env, path), so101_envs.Follower(calibration=path)):
            low, high = arm.to_radians(arm.limits.T)
            np.testing.assert_allclose(high - low, travel_rad(path), atol=0.002)
            np.testing.assert_allclose(low[-1], follower.to_radians(np.zeros(6))[-1])
            assert np.abs(arm.to_actions(arm.limits.T)).max() <= 1
            np.testing.assert_allclose(arm.from_actions(np.ones(6)), arm.limits[:, 1])
    span = follower.to_radians(np.full(6, 100.0)) - follower.to_radians(np.zeros(6))
    np.testing.assert_allclose(np.degrees(span), [100] * 5 + [128], atol=1e-3)


def test_narrower_limits_do_not_move_a_zero(tmp_path, follower):
    model = edited_arm(tmp_path, 'range="-1.69 1.69"/>', 'range="-1.69 1.45"/>')
    narrow = so101_envs.Follower(make(1, model=model))
    assert_same(narrow.to_radians(np.full(6, 20.0)), follower.to_radians(np.full(6, 20.0)))
    np.testing.assert_allclose(narrow.from_actions(np.ones(6))[2], np.degrees(1.45))


def test_the_folded_rest_pose_holds():
    env = make(1)
    env.reset(seed=0)
    state = env.get_state()
    pose = so101_envs.Follower(env).to_radians([0.3, -99.7, 94.9, 59.8, 0, 0.6])
    state.qpos[:, :6] = state.ctrl[:] = state.earlier_ctrl[:] = pose
    state.qpos[:, 6], state.qpos[:, 13] = 0.4, 0.5
    env.set_state(state)
    for _ in range(50):
        assert np.degrees(np.abs(env.step(idle(env))[0][0, :6] - pose)).max() < 1.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"gripper"', '"claw"', "no entry 'gripper'"),
        ("3225", "2900", "shoulder_lift travels 179 degrees.*not swept"),
        ('869, "range_max": 3225', '0, "range_max": 4095', "shoulder_lift travels 360 .*wrapped"),
        ("2775", "2550", "gripper travels 108 degrees.*a leader's file"),
        ("3310", '"3310"', "shoulder_pan.range_max must be a whole number"),
        ('"drive_mode": 0', '"drive_mode": 1', "turns the other way"),
        ('"wrist_roll"', '"gripper"', "same key twice"),
        ("}}", "}", "cannot load a calibration"),
    ],
)
def test_a_bad_calibration_says_why(tmp_path, old, new, message):
    write_typical_calibration(tmp_path / "arm.json")
    text = json.dumps(json.loads((tmp_path / "arm.json").read_text()))
    assert old in text
    (tmp_path / "arm.json").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        so101_envs.Follower(calibration=tmp_path / "arm.json")
