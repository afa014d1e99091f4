"""What can harm a real arm: each first shown on the simulated one, and then under `deploy`."""

import builtins
import json

import numpy as np
import pytest
import torch

from helpers import posed
from policies import going_to, policy_of
from rigs import FOLDED, HOME, STRETCHED, TICK_RAD, WRIST, command, deployed, lay_down, put
from so101_envs import randomization as dr
from so101_envs.keywords import make_config
from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.deploy.webcams import check_rates
from so101_envs.real.virtual.arm import write_typical_calibration
from so101_envs.robots.profiles import SO101

pytest.importorskip("lerobot")

DUTY_PER_RAD = 3.09


@pytest.fixture(scope="module")
def swinging(tmp_path_factory):
    return policy_of(tmp_path_factory.mktemp("swinging"), going_to(STRETCHED))


def leads(bus):
    return (bus.get("goal_position") - bus.get("present_position")) * TICK_RAD


def block(rig, joint, at):
    """Stop a joint from turning up past an angle, as an obstacle would."""

    def push_back():
        motion = rig.env.simulation.worlds.motion
        if motion.qpos.numpy()[0, joint] > at:
            motion.qpos.numpy()[0, joint], motion.qvel.numpy()[0, joint] = at, 0

    rig.virtual.listeners.append(push_back)


def test_the_simulated_servos_obey_their_registers(swinging):
    with deployed(swinging) as (rig, _, path):
        bus, sags = rig.virtual.bus, {}
        for gain, limit in ((32, 1000), (8, 1000), (32, 50)):
            rig.virtual.reset(0)
            put(rig, STRETCHED)
            assert not bus.get("goal_position").any() and not bus.get("torque_enable").any()
            bus.set("p_coefficient", [gain] * 6)
            bus.set("torque_limit", [limit] * 6)
            rig.arm.send(np.array(STRETCHED))
            rig.virtual.sleep(1)
            sags[gain, limit] = path[-1][1] - STRETCHED[1]
        assert bus.get("torque_enable").all()
        assert 0 < 2 * sags[32, 1000] < sags[8, 1000] and sags[32, 50] > 0.2


def test_a_simulated_servo_protects_itself_unless_it_keeps_getting_targets(swinging):
    with deployed(swinging) as (rig, _, _):
        block(rig, 0, 0.0)
        for _ in range(30):
            rig.arm.send(HOME + np.eye(6)[0])
            rig.virtual.sleep(0.1)
        assert not rig.virtual.bus.get("status").any()
        rig.virtual.sleep(2.2)
        assert rig.arm.bus._bus.read_register_with_error(1, "present_position")[1] == 32


@pytest.mark.parametrize("pose", [HOME, FOLDED], ids=["up", "folded"])
def test_with_the_torque_on_and_no_goal_it_starts_from_where_it_is(swinging, pose):
    with deployed(swinging, speed=0.25) as (rig, deployment, path):
        put(rig, pose)
        bus, goals = rig.virtual.bus, []
        bus.set("torque_enable", [1] * 6)
        start = bus.get("present_position")
        rig.virtual.listeners.append(lambda: goals.append(bus.get("goal_position")))
        deployment.run(1)
        assert np.abs(goals[0] - start).max() * TICK_RAD < 0.1
        assert np.abs(np.diff(goals, axis=0)).max() * TICK_RAD < 0.6 / 50 + 2 * TICK_RAD
        assert np.abs(np.diff(path, axis=0)[:, :6]).max() * 50 < 1.0
        assert bus.get("torque_limit").tolist() == [1000] * 5 + [500] and bus.releases == 0


@pytest.mark.parametrize("speed", [0.25, 1.0])
@pytest.mark.parametrize("when", ["easing", "running"])
def test_a_blocked_joint_is_named_and_stops_pushing(swinging, when, speed):
    with deployed(swinging, speed=speed) as (rig, deployment, _):
        joint, at = (1, -1.5) if when == "easing" else (0, 0.3)
        if when == "easing":
            lay_down(rig)
        block(rig, joint, at)
        duties = []
        rig.virtual.listeners.append(lambda: duties.append(DUTY_PER_RAD * leads(rig.virtual.bus)))
        with pytest.raises(SafetyStop, match=f"^{SO101.servos[joint]} pushed for 1 s"):
            deployment.run(10)
        rig.virtual.sleep(1)
        duties = np.abs(duties)[:, joint]
        assert 0 < (duties > 0.8).sum() / 50 < 1.2 and duties[-1] < 0.2
        assert (deployment.report()["periods"] == 0) == (when == "easing")


@pytest.mark.parametrize(
    ("register", "value", "words"),
    [
        ("status", 1, "voltage"),
        ("status", 2, "sensor"),
        ("status", 4, "overheating"),
        ("status", 8, "current"),
        ("status", 32, "overload"),
        ("temperature", 66, "66 °C"),
    ],
)
def test_an_alarm_stops_the_run_and_names_its_joint(swinging, register, value, words):
    with deployed(swinging) as (rig, deployment, path):
        bus, raised = rig.virtual.bus, []

        def alarm():
            if raised or path[-1][0] > 0.3:
                raised.append(True)
                bus.set(register, [0, 0, value, 0, 0, 0])

        rig.virtual.listeners.append(alarm)
        with pytest.raises(SafetyStop, match=f"elbow_flex .*{words}"):
            deployment.run(5)
        assert len(raised) < 20 and bus.get("torque_enable").all()
        if words != "overload":  # and the next run does not begin
            writes = bus.writes
            with pytest.raises(SafetyStop, match=words):
                deployment.run(5)
            assert bus.writes == writes


@pytest.mark.parametrize("seconds", [0.7, 4.0])
def test_a_grasp_is_held_below_the_overload_threshold(tmp_path, seconds):
    policy = policy_of(tmp_path, going_to([*HOME[:5].tolist(), -0.17]))
    with deployed(policy) as (rig, deployment, _):
        bus, duties = rig.virtual.bus, []

        def hold_a_cube():
            motion = rig.env.simulation.worlds.motion
            if motion.qpos.numpy()[0, 5] < 0.4:
                motion.qpos.numpy()[0, 5], motion.qvel.numpy()[0, 5] = 0.4, 0
            duties.append(-DUTY_PER_RAD * leads(bus)[5])

        rig.virtual.listeners.append(hold_a_cube)
        deployment.run(seconds)
        rig.virtual.sleep(3)
        assert max(duties) > 0.45 and np.greater(duties, 0.25).sum() / 50 < 1.2
        assert 0.12 < duties[-1] < 0.25 and not bus.get("status").any()
        assert deployment._targets[5] < 0.25  # the policy still sees the target that it set


def test_one_corrupt_reply_anywhere_in_the_start_does_no_harm(swinging):
    with deployed(swinging) as (rig, deployment, _):
        bus, failures = rig.virtual.bus, []
        rig.arm.bus.default_timeout = 100

        def start(corrupt):
            rig.arm.__exit__()
            put(rig, HOME)
            bus.set("p_coefficient", [32] * 6)
            first = bus.replies
            bus.corrupts = lambda reply: reply - first == corrupt
            rig.arm.__enter__()
            positions = rig.arm.first_positions()
            rig.arm.configure()
            rig.arm.engage(positions)
            assert bus.get("torque_enable").all() and (bus.get("p_coefficient") == 16).all()
            return bus.replies - first

        start(-1)
        for corrupt in range(start(-1)):
            try:
                start(corrupt)
            except (SafetyStop, OSError) as error:
                failures.append((corrupt, error))
        assert corrupt > 100 and not failures
        bus.corrupts = lambda reply: reply % 101 == 0
        deployment.run(1)


def test_a_setting_that_does_not_take_stops_it_with_the_torque_off(swinging, monkeypatch):
    with deployed(swinging) as (rig, deployment, _):
        put(rig, FOLDED)
        monkeypatch.setattr(rig.arm.bus, "write", lambda *_, **__: None)
        with pytest.raises(SafetyStop, match="shoulder_pan keeps Maximum_Acceleration"):
            deployment.run(1)
        assert not rig.virtual.bus.get("torque_enable").any() and not deployment.has_engaged


def test_a_reading_that_jumps_once_is_passed_over(swinging, monkeypatch):
    with deployed(swinging) as (rig, deployment, path):
        deployment.run(0.6)
        expected, read, calls = path[-1], rig.arm.bus.sync_read, []

        def glitching(register, **options):
            values = read(register, **options)
            if register == "Present_Position":
                calls.append(register)
                values["elbow_flex"] -= 150 * (len(calls) % 9 == 1)
            return values

        rig.virtual.reset(0)
        monkeypatch.setattr(rig.arm.bus, "sync_read", glitching)
        deployment.run(0.6)
        np.testing.assert_allclose(path[-1][:6], expected[:6], atol=0.01)


def test_an_unswept_roll_keeps_away_from_its_stops_and_its_wrap(tmp_path):
    write_typical_calibration(file := tmp_path / "arm.json")
    motors = json.loads(file.read_text())
    motors["wrist_roll"] |= {"range_min": 0, "range_max": 4095}
    file.write_text(json.dumps(motors))
    policy = policy_of(tmp_path, going_to([*HOME[:4].tolist(), -3.2, 0.6]))
    off = dr.CalibrationOffset(joints="wrist_roll", offset_rad=0.15)
    with deployed(policy, file, randomization=off) as (rig, deployment, path):
        deployment.run(2.5)
        assert -np.radians(169) < min(q[4] for q in path) < -np.radians(160)

    off = dr.CalibrationOffset(joints="wrist_roll", offset_rad=0.25)
    with deployed(policy, file, randomization=off) as (rig, deployment, _):
        put(rig, [*HOME[:4], 2.92, 0.6])
        assert rig.virtual.bus.get("present_position")[4] < 100  # it has wrapped
        with pytest.raises(SafetyStop, match=r"wrist_roll reads .* beyond its stop"):
            deployment.run(1)
        assert rig.virtual.bus.writes == 0


def test_a_camera_that_repeats_its_frames_is_counted_and_stops_the_run(tmp_path):
    policy = policy_of(tmp_path, going_to(STRETCHED), action_repeat=5, **WRIST)
    with deployed(policy) as (rig, deployment, _):
        assert rig.webcams.rates()["wrist"] == pytest.approx(30, abs=1)
        rig.cameras["wrist"].distinct_fps = 3
        with pytest.raises(SafetyStop, match=r"'wrist' gave only [34] distinct frames"):
            check_rates(rig.webcams.rates())
        with pytest.raises(SafetyStop, match="distinct frames"):
            deployment.run(5)
        assert deployment.report()["periods"] <= 55


def test_the_policy_gets_the_history_that_the_simulator_gives(tmp_path):
    def swing_until_it_moves(proprio, history):
        return torch.eye(6)[:1] * (1 - 8 * (proprio[:, :1] - history[:, 6:7]))

    keywords = {"cameras": "wrist", "resolution": 2, "history_s": (0.06, 0.2), "action_repeat": 5}
    policy = policy_of(tmp_path, swing_until_it_moves, ("proprio", "history"), **keywords)
    env = policy.make_envs()
    observation = env.reset(seed=[0])[0]
    for _ in range(15):
        observation = env.step(policy(observation))[0]
    with deployed(policy) as (_, deployment, path):
        ends = []
        deployment.run(1.5, lambda: ends.append(path[-1][0]))
    assert 0.3 < observation["proprio"][0, 0] == pytest.approx(ends[-1], abs=0.03)


def test_touching_the_table_measures_it_for_this_arms_zeros(
    swinging, tmp_path, capsys, monkeypatch
):
    write_typical_calibration(file := tmp_path / "arm.json")
    (out := tmp_path / "desk.toml").write_text("version = 1\n# mine\ncontrol_hz = 30\n")
    with deployed(swinging, file, table_height_m=-0.02) as (rig, _, _):
        rig.arm.__exit__()
        flags = [
            "measure-table",
            "--port",
            rig.virtual.bus.port,
            "--calibration",
            file,
            "--out",
            out,
        ]
        assert "is holding a pose" in command(capsys, *flags)[1]["error"]

        def touch(pans, lift_errors):
            places = iter(zip(pans, (-0.1, 0.5, 0.1, 0.1), lift_errors, strict=True))

            def press_enter():
                pan, lift, error = next(places)
                objects = [0.5, 0.5, 0.1, 1, 0, 0, 0]  # out of the way
                for elbow in np.arange(-0.8, 1.5, 0.001):
                    pose = [pan, lift, elbow, 1.57 - lift - elbow, -1.5, -0.17]
                    data = posed(rig.env.mj_model, [*pose, *objects])
                    if (data.contact.geom == rig.env.mj_model.geom("fixed_pad").id).any():
                        break
                put(rig, np.add(pose, [0, error, 0, 0, 0, 0]))

            monkeypatch.setattr(builtins, "input", press_enter)
            rig.virtual.bus.power_on()
            return command(capsys, *flags)

        assert "no flat table" in touch((0, 0, 1, -1), (0, -0.15, 0, 0))[1]["error"]
        status, report, _ = touch((0, 0, 1, -1), (0,) * 4)
        assert status == 0 and report["table_height_m"] == pytest.approx(-0.02, abs=0.002)
        assert rig.virtual.bus.writes == 0 and "# mine" in out.read_text()
        assert "--force" in command(capsys, *flags)[1]["error"]
        rig.arm.__enter__()
    config = make_config({"setup": out})
    assert (config.control_hz, config.table_height_m) == (30, report["table_height_m"])
