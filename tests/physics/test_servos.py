"""The real servo inside the environment, and the keywords that go with it."""

import dataclasses

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import so101_envs
from helpers import DATA, ENV_ID, TASKS, assert_same, expert_states, idle, make, posed, success_rate
from so101_envs import randomization as dr
from so101_envs.robots.servos import PRESETS, ServoModel

ROLL, GRIPPER = 4, 5


def reach(worlds=1, **keywords):
    env = make(worlds, "Reach-v1", terminate_on_success=False, max_episode_steps=-1, **keywords)
    env.reset(seed=0)
    return env


def go_to(env, joint, radians, steps):
    """The joint's position after each step in which it is sent there."""
    low, high = env.mj_model.jnt_range[:6].T
    targets = env.get_state().ctrl
    targets[:, joint] = radians
    actions = 2 * (targets - low) / (high - low) - 1
    return np.array([env.step(actions)[0][0, joint] for _ in range(steps)])


def times_ms(servo, degrees, hz=100):
    """When a quarter turn of the roll, which carries next to no load, passes each angle."""
    env = reach(servo=servo, action_mode="joint_position", control_hz=hz)
    start = env.get_state().qpos[0, ROLL]
    turned = np.degrees(go_to(env, ROLL, start + np.pi / 2, round(0.45 * hz)) - start)
    return np.interp(degrees, turned, np.arange(1, len(turned) + 1) * 1000 / hz)


def test_a_step_takes_as_long_as_a_real_servos():
    # Measured on an unloaded STS3215 at twice LeRobot's gain.
    servo = PRESETS["sts3215_12v"]
    servo = dataclasses.replace(servo, duty_per_rad=2 * servo.duty_per_rad)
    np.testing.assert_allclose(times_ms(servo, [5, 45, 80]), [105, 263, 386], atol=25)


@pytest.mark.parametrize("hz", [100, 30])
def test_latency_is_finer_than_a_control_step(hz):
    at = [
        times_ms(dataclasses.replace(PRESETS["sts3215"], latency_s=latency), 45, hz)
        for latency in (0.0, 0.003, 0.047, 0.08)
    ]
    np.testing.assert_allclose(np.array(at[1:]) - at[0], [3, 47, 80], atol=0.6)


@pytest.mark.parametrize(("servo", "stall_nm"), [("sts3215", 3.43), ("sts3215_12v", 6.40)])
def test_the_gripper_squeezes_with_half_of_the_stall_torque(servo, stall_nm):
    env = make(1, "Lift-v1", servo=servo, terminate_on_success=False)
    state = expert_states(env, 130)[-1]
    data = posed(env.mj_model, state.qpos[0])
    data.ctrl = state.ctrl[0]
    mujoco.mj_forward(env.mj_model, data)
    assert data.qfrc_actuator[GRIPPER] == pytest.approx(-stall_nm / 2, rel=0.01)


def test_the_arm_starts_at_rest_and_sagging():
    env = reach()
    start = env.get_state()
    for _ in range(100):
        env.step(idle(env))
    assert 0.015 < np.abs(start.qpos[0, :6] - start.ctrl[0]).max() < 0.1
    np.testing.assert_allclose(env.get_state().qpos, start.qpos, atol=0.002)


@pytest.mark.parametrize("randomization", [None, "physics"])
def test_a_state_in_mid_motion_carries_on_exactly_on_every_back_end(
    backend, randomization, tmp_path
):
    servo = dataclasses.replace(PRESETS["sts3215"], latency_s=0.05)
    keywords = {"servo": servo, "randomization": randomization, "control_hz": 30}
    cpu, actions = reach(2, **keywords), np.random.default_rng(0).uniform(-1, 1, (12, 2, 6))
    for action in actions[:6]:
        cpu.step(action)
    cpu.get_state().save(tmp_path / "state.npz")
    other = reach(2, **keywords | backend)
    other.set_state(state := so101_envs.State.load(tmp_path / "state.npz"))
    assert np.abs(state.setpoint_vel).max() > 0.5
    for action in actions[6:]:
        expected, observation = cpu.step(action)[0], other.step(action)[0]
    exact = backend == {"backend": "fused", "device": "cpu"}
    np.testing.assert_allclose(observation[:, :12], expected[:, :12], atol=0 if exact else 2e-3)
    np.testing.assert_allclose(other.get_state().qpos, cpu.get_state().qpos, atol=2e-4)


def test_a_step_that_is_undone_leaves_the_firmware_as_it_was():
    env = reach(2)
    env.step(idle(env) + 1)
    before, actions = env.get_state(), idle(env) + 1
    actions[1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        env.step(actions)
    assert_same(env.get_state(), before)


def test_a_state_goes_on_with_another_servo_unless_it_has_drawn_its_own():
    state = reach().get_state()
    for keywords in ({"servo": "ideal"}, {"servo": "sts3215_12v", "control_hz": 100}):
        env = reach(**keywords)
        env.set_state(state)
        assert_same(env.get_state().qpos, state.qpos)
    drawn = reach(randomization=dr.ServoParameters()).get_state()
    with pytest.raises(ValueError, match="has its own servo_stall_torque_nm"):
        reach().set_state(drawn)
    with pytest.raises(ValueError, match="servo is 'ideal'"):
        reach(servo="ideal", randomization="physics").set_state(drawn)


def test_a_drawn_servo_moves_as_that_servo_does():
    drawing = reach(randomization=dr.ServoParameters(), action_mode="joint_position")
    figures = {n[6:]: x[0] for n, x in drawing.drawn().items() if n.startswith("servo_")}
    fixed = reach(servo=ServoModel(**figures), action_mode="joint_position")
    usual = reach(action_mode="joint_position")
    paths = [go_to(env, 1, -1.2, 30) for env in (drawing, fixed, usual)]
    assert np.abs(paths[0] - paths[1]).max() < 1e-3 < 0.01 < np.abs(paths[0] - paths[2]).max()


def test_sim2real_takes_in_both_presets_and_own_stays_near_one():
    drawn = reach(512, randomization="sim2real").drawn()
    for preset in PRESETS.values():
        for name, value in dataclasses.asdict(preset).items():
            values = drawn[f"servo_{name}"]
            assert values.min() - 0.02 * np.ptp(values) <= value <= values.max(), name
    near = reach(64, servo="sts3215_12v", randomization=dr.ServoParameters(cover="own")).drawn()
    assert 5.7 < near["servo_stall_torque_nm"].min() < near["servo_stall_torque_nm"].max() < 7.1
    ideal = make(1, servo="ideal", randomization="physics")
    assert not [name for name in ideal.drawn() if "servo_" in name]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("servo", "hz"), [("sts3215_12v", 30), ("ideal", 100), ("sts3215", 10)])
def test_the_experts_suit_each_servo_and_rate(task, servo, hz):
    env = make(12, task, servo=servo, control_hz=hz, autoreset_mode="Disabled")
    env.reset(seed=1)
    assert success_rate(env, env.max_episode_steps) > 0.9


@pytest.mark.parametrize(("hz", "substeps"), [(10, 50), (29.97, 17), (30, 17), (50, 10), (100, 5)])
def test_times_stay_in_seconds(hz, substeps):
    env = make(1, "Reach-v1", control_hz=hz, terminate_on_success=False, randomization="physics")
    assert env.mj_model.opt.timestep == pytest.approx(1 / hz / substeps)
    assert env.metadata["render_fps"] == hz and env.max_episode_steps == np.ceil(4 * hz)
    assert make(1, "Reach-v1", control_hz=hz, max_episode_steps=200).max_episode_steps == 200
    states = expert_states(env, round(3 * hz))
    assert max(state.settled[0] for state in states) / hz == pytest.approx(0.2, abs=0.01)
    assert reach(64, control_hz=hz, randomization="physics").drawn()["delay_steps"].max() <= hz / 25


@pytest.mark.parametrize("hz", [10, 50, 100])
@pytest.mark.parametrize("servo", ["sts3215", "ideal"])
def test_the_top_speed_is_the_same_at_every_rate(servo, hz):
    env, action = reach(servo=servo, control_hz=hz), np.eye(6)[:1]
    pan = [env.step(action)[0][0, 0] for _ in range(round(0.8 * hz))]
    assert (pan[-1] - pan[len(pan) // 2 - 1]) / 0.4 == pytest.approx(2.0, rel=0.03)


def test_a_user_sets_the_step_and_the_lead():
    env = reach(joint_step_rad=0.01, joint_lead_rad=[0.3, 0.3, 0.3, 0.3, 0.025, 0.2])
    start, leads = env.get_state(), []
    for _ in range(10):
        before = env.get_state().qpos[0, ROLL]
        env.step(np.array([[1.0, 0, 0, 0, 1, 0]]))
        leads.append(env.get_state().ctrl[0, ROLL] - before)
    assert env.get_state().ctrl[0, 0] - start.ctrl[0, 0] == pytest.approx(0.1, abs=1e-6)
    assert max(leads) == pytest.approx(0.025, abs=1e-6)


def test_the_defaults_by_robot():
    def stiffness(task, **keywords):
        return gym.make(task, backend="mujoco", **keywords).unwrapped.mj_model.actuator_gainprm[
            0, 0
        ]

    assert stiffness(ENV_ID, servo="ideal") == 998.22
    assert stiffness(ENV_ID) == pytest.approx(10.6, abs=0.1)
    assert stiffness(ENV_ID, servo="sts3215_12v") == pytest.approx(17.8, abs=0.1)
    assert stiffness("so101_envs/Lift-v1", robot="rebot") == stiffness(ENV_ID, robot="rebot")


def test_the_sample_of_a_servo_file_opens_whole_and_a_preset_fills_in_the_rest(tmp_path):
    servo = ServoModel.load(DATA / "servo-v1.toml")
    servo.save(path := tmp_path / "again.toml")
    assert path.read_text() == (DATA / "servo-v1.toml").read_text()
    assert reach(servo=path).drawn()["servo_latency_s"] == 0.012
    path.write_text('\ufeffversion = 1\r\npreset = "sts3215_12v"\r\nlatency_s = 0\r\n')
    assert ServoModel.load(path) == dataclasses.replace(PRESETS["sts3215_12v"], latency_s=0.0)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"servo": "sts3215_12V"}, "did you mean 'sts3215_12v'"),
        ({"servo": "missing.toml"}, "missing.toml: No such file"),
        ({"servo": "sts3215", "robot": "rebot"}, "no model of its servos"),
        ({"file": "version = 1\nlatency_s = 0.01"}, "lacks stall_torque_nm"),
        ({"file": 'version = 1\npreset = "sts3215"\nlatency_s = 20'}, "from 0 to 0.08, not 20"),
        ({"file": 'version = 1\npreset = "sts3215"\nlatency = 0'}, "did you mean 'latency_s'"),
        ({"file": "version = 2"}, "upgrade"),
        ({"control_hz": 9}, "from 10 to 100"),
        ({"control_hz": "30"}, "must be a number"),
        ({"joint_step_rad": 3}, "radians"),
        ({"joint_lead_rad": [0.1, 0.1]}, "each of the 6 servos"),
    ],
)
def test_bad_input(keywords, message, tmp_path):
    if "file" in keywords:
        (tmp_path / "servo.toml").write_text(keywords["file"])
        keywords = {"servo": tmp_path / "servo.toml"}
    with pytest.raises(ValueError, match=message):
        reach(**keywords)
