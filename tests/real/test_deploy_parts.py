"""The parts of `deploy` that need no LeRobot: targets, frames, the rate, and what is refused."""

import contextlib
import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import DATA, expert_states, idle, make, posed
from policies import going_to, policy_of
from so101_envs import Camera, Expert, Intrinsics, objects
from so101_envs.cli import main
from so101_envs.real.deploy.controller import Controller
from so101_envs.real.deploy.frames import View
from so101_envs.real.deploy.timing import Pacer
from so101_envs.real.units import Calibration, calibration_named
from so101_envs.real.virtual.bus import ServoBus
from so101_envs.robots.servos import PRESETS

TYPICAL = calibration_named("typical")
LENS = Intrinsics(300, 290, 170, 110, 320, 240)
SIDE = Camera("side", (0.3, 0.4, 0.3), look_at=(0.15, 0, 0.1), intrinsics=LENS, crop="center")


@pytest.mark.parametrize("mode", ["joint_delta", "ee_delta"])
def test_its_targets_are_the_simulators(tmp_path, mode):
    keywords = {"action_mode": mode, "control_hz": 30, "joint_step_rad": 0.05}
    width = 6 + (mode == "ee_delta")
    policy = policy_of(tmp_path, lambda x: x[:, :width], joint_lead_rad=0.1, **keywords)
    env = make(1, "Lift-v1", joint_lead_rad=0.1, **keywords)
    wide = Calibration.of_travel("wide", [360] * 6)
    controller = Controller(policy.arm_config(table_height_m=-1), wide)
    state, _ = env.reset(seed=0)
    np.testing.assert_allclose(controller.home, state[0, 6:12], atol=1e-6)
    for action in np.random.default_rng(0).uniform(-1.5, 1.5, (12, width)).repeat(2, axis=0):
        ours = controller.act(action, state[0, :6].astype(float), state[0, 6:12].astype(float))
        state = env.step(action[None])[0]
        np.testing.assert_allclose(ours, state[0, 6:12], atol=1e-4)


def test_an_absolute_target_is_bounded_by_the_step_the_lead_and_the_arms_travel(real):
    config = make(1, "Lift-v1", action_mode="joint_position").config
    narrow = calibration_named(real / "calibration/follower_2.json")
    controller, action = Controller(config, narrow, speed=0.5), np.array([1.0, 0, 0, 0, 0, 0])
    moving = stuck = home = controller.home
    for _ in range(100):
        moving, before = controller.act(action, moving, moving), moving
        assert np.abs(moving - before).max() <= 0.02 + 1e-9
        stuck = controller.act(action, home, stuck)
    assert np.degrees(moving[0]) == pytest.approx(198 / 2, abs=0.5)
    assert stuck[0] == pytest.approx(0.3)


def lowest_corner(env):
    """Of the boxes of the hand's colliders."""
    data, model = posed(env.mj_model, env.get_state().qpos[0]), env.mj_model
    names = ("fixed_pad", "moving_pad", "fixed_finger", "moving_finger", "palm", "camera_plate")
    return min(
        data.geom(n).xpos[2] - np.abs(data.geom(n).xmat[6:]) @ model.geom(n).size for n in names
    )


def step_through(controller, env, state, action):
    """Step a `joint_position` world with the targets that the controller makes of that action."""
    low, high = env.mj_model.jnt_range[:6].T
    targets = controller.act(action, *state[0, :12].astype(float).reshape(2, 6))
    return env.step(2 * (targets[None] - low) / (high - low) - 1)


@pytest.mark.parametrize(
    "pose",
    [
        (1.2, 1.0, 0.3, 0.9, -1.5, 0.6),
        (-1.2, 1.6, -1.2, 0.3, 0, 1.5),
        (-0.7, 1.18, 0.38, -0.47, 2.36, 1.01),
    ],
    ids=["near", "stretched", "rolling"],
)
def test_a_dive_stays_above_the_table_and_ends_near_it(pose):
    env = make(1, "Reach-v1", action_mode="joint_position", terminate_on_success=False)
    low, high = env.mj_model.jnt_range[:6].T
    heights = {}
    for table_m in (-1, 0.04):
        controller = Controller(env.config, TYPICAL, clearance_m=table_m)
        state, heights[table_m] = env.reset(seed=0)[0], []
        for _ in range(150):
            state = step_through(controller, env, state, 2 * (pose - low) / (high - low) - 1)[0]
            heights[table_m].append(lowest_corner(env))
    assert abs(state[0, 0] - pose[0]) < 0.1  # it has slid sideways, and not just stopped
    assert min(heights[-1]) < 0.001
    assert min(heights[0.04]) > 0.04 and heights[0.04][-1] < 0.05


def touches_itself(env):
    model = env.mj_model
    pairs = model.geom_bodyid[posed(model, env.get_state().qpos[0]).contact.geom]
    return (model.body_rootid[pairs] == model.body("base").id).all(axis=1).any()


@pytest.mark.parametrize(
    "pose",
    [(0, -1.2, 1.7, 1.7, -1.5, 0.6), (0, -0.2, 1.7, 1.7, 1.5, 1.5), (0.3, -1.8, 1.7, -1.7, 0, 0)],
)
def test_the_arm_is_kept_from_hitting_itself(pose):
    keywords = {"action_mode": "joint_position", "table_height_m": -0.2, "max_episode_steps": -1}
    env = make(1, "Reach-v1", terminate_on_success=False, **keywords)
    low, high = env.mj_model.jnt_range[:6].T
    action, controller = 2 * (pose - low) / (high - low) - 1, Controller(env.config, TYPICAL)
    env.reset(seed=0)
    assert any(env.step(action[None]) and touches_itself(env) for _ in range(150))
    state = env.reset(seed=0)[0]
    for _ in range(150):
        state = step_through(controller, env, state, action)[0]
        assert not touches_itself(env)
    assert controller.held_back["self"] and np.abs(state[0, :6] - controller.home).max() > 0.5


def test_a_grasp_needs_no_more_than_the_force_that_the_real_gripper_keeps_up():
    held = max(expert_states(make(1), 90), key=lambda state: state.qpos[0, 8])
    weak = dataclasses.replace(PRESETS["sts3215"], gripper_duty=0.18)
    env = make(1, servo=weak, max_episode_steps=-1)
    offsets = [env.set_state(held)[0], *(env.step(idle(env))[0] for _ in range(500))]
    slip = (offsets[-1] - offsets[25])[0, env.observation_layout["grasp_to_red"]]
    assert env.get_state().qpos[0, 8] > 0.05 and np.linalg.norm(slip) < 0.002


def test_a_hand_that_begins_too_low_is_lifted_even_at_a_low_speed():
    env = make(1, "Reach-v1", action_mode="joint_delta")
    env.reset(seed=0)
    controller = Controller(env.config, TYPICAL, 0.02, clearance_m=lowest_corner(env) + 0.02)
    home = controller.home
    assert controller.act(np.zeros(6), home, home)[1] < home[1]  # the shoulder leans back


def test_the_table_leaves_room_to_pick_up_an_object_10_mm_high():
    flat = {"item": objects.Box(size_m=(0.032, 0.016, 0.01))}
    env = make(1, "Lift-v1", action_mode="joint_position", objects=flat, autoreset_mode="Disabled")
    controller, expert = Controller(env.config, TYPICAL), Expert(env)
    successes = 0
    for seed in range(6):
        state, ended = env.reset(seed=seed)[0], False
        while not ended:
            state, _, success, timeout, _ = step_through(controller, env, state, expert.act()[0])
            ended = success[0] or timeout[0]
        successes += success[0]
    assert successes >= 5 and controller.held_back["table"] > 0


@pytest.mark.parametrize(
    ("camera", "size", "antialias"),
    [
        ("front", (32, 32), 1),
        ("wrist", (24, 32), 2),
        (SIDE, (32, 24), 1),
        (dataclasses.replace(SIDE, crop=(20, 40, 200, 150)), (32, 32), 1),
    ],
)
def test_a_whole_frame_becomes_the_image_that_the_simulator_draws(camera, size, antialias):
    def drawn(camera, **keywords):
        env = make(1, "Lift-v1", cameras=[camera], **keywords)
        return env.reset(seed=1)[0][f"{env.config.camera_names[0]}_rgb"][0]

    own = None if isinstance(camera, str) else camera
    whole = dataclasses.replace(own, crop=None) if own else camera
    frame = drawn(whole, resolution=(480, 640))  # twice the size of the calibration
    image = View("any", own, size, antialias).image(frame)
    expected = drawn(camera, resolution=size, antialias=antialias).astype(int)
    assert np.abs(image - expected).mean() < 0.2 * np.abs(np.roll(image, 1, 1) - expected).mean()


def test_a_frame_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="calibrated at 320x240, and its frames of 1280x720"):
        View("side", SIDE, (32, 32), 1).box((720, 1280))
    with pytest.raises(ValueError, match="wider in shape"):
        View("front", None, (36, 64), 1).box((480, 640))


def test_a_late_period_is_counted_and_not_made_up_for():
    class Clock:
        now = 5.0

        def perf_counter(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds + 0.001  # as a real sleep overshoots

    pacer, ends = Pacer(50, clock := Clock()), []
    for work_s in (0.005, 0.005, 0.07, 0.005, 0.005):
        clock.now += work_s
        pacer.wait()
        ends.append(clock.now - 5)
    assert ends == pytest.approx([0.021, 0.041, 0.111, 0.132, 0.152])
    assert (pacer.periods, pacer.missed) == (5, 1) and pacer.longest_s == pytest.approx(0.07)


def test_a_policy_that_needs_the_simulator_is_refused_with_the_reason(tmp_path, capsys):
    keywords = {"cameras": "wrist", "resolution": 8, "modalities": ("rgb", "depth")}
    depth = policy_of(tmp_path, going_to([0.0] * 6), ("proprio", "wrist_depth"), **keywords)
    ideal = policy_of(tmp_path / "ideal", going_to([0.0] * 6), servo="ideal")
    for path, reason in [
        (DATA / "policy-v1.onnx", "true poses"),
        (depth.path, "only rgb"),
        (ideal.path, "trained on the ideal servo"),
    ]:
        assert main(["deploy", str(path), "--port", str(tmp_path / "none"), "--id=mine"]) == 2
        assert reason in capsys.readouterr().err


def test_a_packet_still_on_its_way_does_not_undo_the_next_episodes_reset():
    bus = ServoBus([{"id": 1, "range_min": 0, "range_max": 4095, "homing_offset": 0}])
    goal_100 = bytes.fromhex("ffff 01 05 03 2a 6400 68")
    # Holding the lock keeps the bus's thread waiting, as a busy computer does.
    with contextlib.closing(bus), open(bus.port, "wb", buffering=0) as port, bus._lock:
        port.write(goal_100)
        assert bus.get("goal_position").tolist() == [100]
        port.write(goal_100)
        bus.set("goal_position", [2047])
        assert bus.get("goal_position").tolist() == [2047]


def test_on_windows_the_rehearsal_says_what_to_do(tmp_path, capsys, monkeypatch):
    policy = policy_of(tmp_path, going_to([0.0] * 6))
    monkeypatch.setattr("so101_envs.cli.evaluate.sys", SimpleNamespace(platform="win32"))
    assert main(["evaluate", str(policy.path), "--through-driver"]) == 2
    assert "run it in WSL" in capsys.readouterr().err
