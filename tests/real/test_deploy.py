"""`deploy` under LeRobot's own driver, with the simulator behind a pseudo-terminal."""

import json
import signal
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image

import so101_envs
from helpers import make, posed
from policies import going_to, policy_of
from rigs import HOME, STRETCHED, WRIST, command, deployed, lay_down
from so101_envs.real.deploy import webcams
from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.virtual.arm import write_typical_calibration
from so101_envs.real.virtual.bus import ServoBus

pytest.importorskip("lerobot")

ASIDE = HOME + np.array([-0.3, 0.2, 0, -0.3, 0.3, 0.3])


def directly(policy, steps, seed=0):
    env = policy.make_envs(device="cpu")
    observation, _ = env.reset(seed=[seed])
    for _ in range(steps):
        observation = env.step(policy(observation))[0]
    return env.get_state().qpos[0, :6]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_limp_arm_eases_up_and_then_moves_as_in_the_simulator(real, tmp_path, number):
    policy = policy_of(tmp_path, going_to(STRETCHED), task="Reach-v1", action_repeat=5)
    with deployed(policy, real / f"calibration/follower_{number}.json") as (rig, deployment, path):
        lay_down(rig)
        assert np.abs(path[-1][:6] - HOME)[1:3].min() > 0.8
        path.clear()
        ends = []
        deployment.run(0.6, lambda: ends.append(len(path)))
        easing, path = np.array(path)[: ends[0], :6], path[: ends[-1]]
        assert np.abs(np.diff(easing, axis=0)).max() * 50 < 0.9
        np.testing.assert_allclose(easing[-1], HOME, atol=0.06)
        np.testing.assert_allclose(path[-1][:6], directly(policy, 6), atol=0.02)
        assert path[-1][0] > 0.8 and rig.virtual.bus.get("p_coefficient").tolist() == [16] * 6
        assert deployment.report()["periods"] == 30 and deployment.report()["missed_periods"] == 0

        deployment.run(0.1)  # from where the first run left it, in the air
        assert rig.virtual.bus.releases == 0


def test_a_policy_sees_through_the_webcam_what_it_sees_in_the_simulator(tmp_path):
    def towards_the_red(proprio, image):
        red = (image[..., 0].float() - 2 * image[..., 1].float()).clamp(min=0).sum(1)
        side = (red * torch.linspace(-1, 1, 48)).sum(1, True) / (red.sum(1, True) + 1)
        return torch.cat([4 * (2 * side - proprio[:, 6:7]), 0 * proprio[:, :5]], 1)

    keywords = {"cameras": "front", "resolution": 48, "action_repeat": 10}
    policy = policy_of(
        tmp_path, towards_the_red, ("proprio", "front_rgb"), "PickAndStack-v1", **keywords
    )
    expected = [directly(policy, 4, seed)[0] for seed in (0, 1)]
    assert abs(expected[0] - expected[1]) > 0.15
    for seed, pan in enumerate(expected):
        with deployed(policy, seed=seed) as (rig, deployment, path):
            assert rig.cameras["front"].read_latest().shape == (480, 640, 3)
            deployment.run(0.8)
            assert path[-1][0] == pytest.approx(pan, abs=0.05)


def hand_height(rig, qpos):
    return posed(rig.env.mj_model, qpos).geom("fixed_pad").xpos[2]


@pytest.mark.parametrize(
    ("fault", "error", "reason"),
    [
        ("ctrl-c", KeyboardInterrupt, None),
        ("stale frame", SafetyStop, "camera 'wrist' has no fresh frame"),
        ("unplugged", SafetyStop, "lost the servo bus"),
        ("silent", SafetyStop, "lost the servo bus"),
        ("nan", SafetyStop, "NaN"),
    ],
)
def test_a_fault_in_mid_swing_leaves_the_arm_holding(tmp_path, fault, error, reason):
    def swing(proprio, image):
        poison = 0 * torch.sqrt(0.6 - proprio[:, :1]) if fault == "nan" else 0
        return going_to(STRETCHED)(proprio) + poison

    def strike():
        if struck or path[-1][0] < 0.4:
            return
        struck.append(len(path))
        rig.cameras["wrist"].frozen, bus.silent = fault == "stale frame", fault == "silent"
        if fault == "silent":
            rig.arm.bus._bus.set_timeout(0.05)
        elif fault == "unplugged":
            bus.close()
        elif fault == "ctrl-c":
            signal.default_int_handler(signal.SIGINT, None)

    policy, struck = policy_of(tmp_path, swing, action_repeat=5, **WRIST), []
    with deployed(policy) as (rig, deployment, path):
        bus = rig.virtual.bus
        rig.virtual.listeners.append(strike)
        with pytest.raises(error, match=reason):
            deployment.run(5)
        stopped = path[-1]
        assert len(path) - struck[0] <= 22  # with easing off
        rig.arm.__exit__()
        rig.virtual.sleep(2)
        assert bus.releases == 0 and bus.get("torque_enable").all()
        # With no bus, it goes on to its last targets.
        assert np.abs(path[-1] - stopped)[:5].max() < (0.3 if "bus" in str(reason) else 0.08)
        assert hand_height(rig, path[-1]) > hand_height(rig, stopped) - 0.01 > 0.1
        bus.set("torque_enable", [0] * 6)
        rig.virtual.sleep(2)
        assert hand_height(rig, path[-1]) < 0.05


def test_evaluate_through_the_driver_agrees_with_evaluate(real, tmp_path, capsys):
    env = make(1, "Reach-v1", terminate_on_success=False)
    expert, _ = so101_envs.Expert(env), env.reset(seed=[5])
    reached = [env.step(expert.act())[0] for _ in range(100)][-1][0, 6:12]
    policy = policy_of(tmp_path, going_to(reached.tolist()), task="Reach-v1", action_repeat=5)
    flags = ["evaluate", policy.path, "--seed=4", "--episodes=2", "--max-episode-steps=20"]
    _, plain, _ = command(capsys, *flags, "--backend=mujoco", "--no-video")
    flags += ["--backend=mujoco", "--calibration", real / "calibration/follower_3.json"]
    assert "--calibration needs --through-driver" in command(capsys, *flags)[2]
    status, driven, _ = command(capsys, *flags, "--through-driver")
    assert status == 0 and driven["unsuccessful_seeds"] == plain["unsuccessful_seeds"] == [4]
    assert driven["seconds_to_succeed"] == pytest.approx(plain["seconds_to_succeed"], abs=0.11)
    assert Image.open(driven["video"]).n_frames > 5


class Capture:
    """In place of OpenCV's VideoCapture: a webcam that shows `picture`, until that is None."""

    picture = None

    def __init__(self, *_):
        self.settings = Capture.settings = {}

    def isOpened(self):
        return True

    def set(self, name, value):
        self.settings[name] = value
        return True

    def get(self, name):
        return self.settings.get(name, 0)

    def read(self):
        time.sleep(1 / 30)
        if (picture := Capture.picture) is None:
            return False, None
        noisy = picture.copy()
        noisy[0, 0] = np.random.default_rng().integers(0, 256, 3)
        return True, noisy

    def release(self):
        pass


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """An arm that follows at once, and a webcam, in real time. Gives it and the command."""
    import cv2
    from lerobot.motors import SerialMotorsBus

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(SerialMotorsBus, "default_timeout", 5000)  # for a busy computer
    monkeypatch.setattr(webcams, "MAX_FRAME_AGE_S", 2)
    env = make(1, "Reach-v1", cameras="front", resolution=(480, 640))
    env.reset(seed=0)
    (state := env.get_state()).qpos[0, :6] = ASIDE
    frame = env.set_state(state)[0]["front_rgb"]
    monkeypatch.setattr(Capture, "picture", frame[0, :, :, ::-1].copy())
    write_typical_calibration(calibration := tmp_path / "mine.json")
    bus = ServoBus(list(json.loads(calibration.read_text()).values()))
    zeros = [2047] * 5 + [bus.get("range_min")[5] + 4096 / 36]
    bus.set("present_position", np.round(zeros + ASIDE * 4096 / 2 / np.pi))

    def follow():
        while not done.wait(0.01):
            if bus.get("torque_enable").all():
                bus.set("present_position", bus.get("goal_position"))

    thread, done = threading.Thread(target=follow), threading.Event()
    thread.start()
    keywords = WRIST | {"inputs": ("proprio", "front_rgb"), "cameras": "front", "resolution": 32}
    policy = policy_of(tmp_path, going_to(STRETCHED), **keywords)
    camera = "--cameras={front: {index_or_path: 0, warmup_s: 1}}"
    yield bus, ["deploy", policy.path, "--port", bus.port, "--calibration", calibration, camera]
    done.set()
    thread.join()
    bus.close()


def test_a_dry_run_writes_nothing_and_shows_both_pictures(desk, tmp_path, capsys, monkeypatch):
    bus, flags = desk
    (folder := tmp_path / "robots/so_follower").mkdir(parents=True)
    (folder / "left.json").write_text(flags[5].read_text(), "utf-8-sig", newline="\r\n")
    monkeypatch.setattr("lerobot.utils.constants.HF_LEROBOT_CALIBRATION", tmp_path)
    flags[4:6] = ["--id", "left"]
    status, report, _ = command(capsys, *flags, "--dry-run", "--out", tmp_path / "look.png")
    assert status == 0 and bus.writes == 0
    assert list(report["joints_deg"].values()) == pytest.approx(np.degrees(ASIDE), abs=0.15)
    sheet = np.array(Image.open(tmp_path / "look.png"), int)
    real, simulated, _, real_input, simulated_input = (
        sheet[22:, left : left + 256] for left in range(0, 1300, 260)
    )
    assert np.abs(real - simulated).mean() < 1 and np.abs(real_input - simulated_input).mean() < 1
    assert np.abs(real - simulated[..., ::-1]).mean() > 10


def when(condition, then):
    def watch():
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)
        then()

    threading.Thread(target=watch, daemon=True).start()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    ("ending", "status"), [("time", 0), ("camera", 1), ("SIGINT", 130), ("SIGHUP", 129)]
)
def test_the_command_in_real_time(desk, capsys, ending, status):
    bus, flags = desk

    def has_swung():  # the position, since a stop pulls the goal back to it
        return bus.get("present_position")[0] > 2047 + 400

    if ending == "camera":
        when(has_swung, lambda: setattr(Capture, "picture", None))
    elif ending != "time":
        when(has_swung, lambda: signal.raise_signal(getattr(signal, ending)))
    flags += ["--seconds", 2 if ending == "time" else 60]
    if ending == "SIGHUP":
        with pytest.raises(SystemExit) as raised:
            command(capsys, *flags)
        found, report, said = raised.value.code, {}, capsys.readouterr().err
    else:
        found, report, said = command(capsys, *flags)
    assert "25% of full speed" in said and "stays 10 mm higher" in said
    assert "distinct frames a second" in said
    assert found == status and "the arm is holding its pose" in said and "were missed" in said
    assert bus.get("goal_position")[0] > 2047 + 300
    assert bus.get("torque_enable").all() and bus.releases == 0
    assert report.get("periods") == 100 or ending != "time"
    assert "no fresh frame" in said or ending != "camera"


def test_mistakes_are_refused_before_anything_is_written(desk, real, tmp_path, capsys):
    bus, flags = desk
    (tmp_path / "cut.json").write_text(flags[5].read_text().replace('"homing_offset": 0,', ""))
    for wrong, message in [
        (["--calibration", real / "calibration/follower_1.json"], "do not hold the calibration"),
        (["--calibration", tmp_path / "none.json"], "No such file"),
        (["--calibration", tmp_path / "cut.json"], "homing_offset"),
        (["--port", tmp_path / "none"], "Could not connect on port"),
        (["--cameras={wrist: 0}"], "needs the camera front"),
        (["--cameras={front: "], "not valid YAML"),
        (["--cameras={front: {index: 0}}"], "camera 'front'"),
        (["--cameras={front: {index_or_path: 0, color_mode: bgr}}"], "takes rgb"),
    ]:
        status, report, _ = command(capsys, *flags, *wrong)
        assert status == 2 and message in report["error"] and bus.writes == 0


def test_a_webcam_is_opened_as_mjpg_and_may_be_on_its_side(desk, tmp_path, capsys, monkeypatch):
    import cv2

    _, flags = desk
    upright = Capture.picture
    on_its_side = np.zeros_like(upright)
    on_its_side[:, 80:560] = np.rot90(upright[:, 80:560])
    monkeypatch.setattr(Capture, "picture", on_its_side)
    flags[-1] = "--cameras={front: {index_or_path: 0, warmup_s: 1, rotation: 90}}"
    status, report, _ = command(capsys, *flags, "--dry-run", "--out", tmp_path / "look.png")
    assert status == 0 and 10 <= report["camera_fps"]["front"] <= 31
    assert Capture.settings[cv2.CAP_PROP_FOURCC] == cv2.VideoWriter.fourcc(*"MJPG")
    sheet = np.array(Image.open(tmp_path / "look.png"), int)
    assert np.abs(sheet[22:, :256] - sheet[22:, 260:516]).mean() < 1


def test_the_instruction_chooses_what_a_policy_does(tmp_path, capsys):
    def pans_for_its_goal(proprio, goal):
        pan = (goal * torch.tensor([-0.3, 0.0, 0.3])).sum(1, True)
        return torch.cat([5 * (pan - proprio[:, 6:7]), 0 * proprio[:, :5]], 1)

    keywords = {"cameras": "front", "resolution": 8}
    policy = policy_of(tmp_path, pans_for_its_goal, ("proprio", "goal"), "PickNamed-v1", **keywords)
    seen = set()
    for seed in (0, 1, 2):
        with deployed(policy, seed=seed) as (rig, deployment, path):
            deployment.run(0.6)
            colour = rig.env.instructions()[0].partition("the ")[2].split()[0]
            assert path[-1][0] == pytest.approx(
                {"red": -0.3, "green": 0, "blue": 0.3}[colour], abs=0.03
            )
            seen.add(colour)
    assert len(seen) > 1
    flags = ["deploy", policy.path, "--port=nowhere", "--id=nobody"]
    for told in ([], ["--instruction", "Pick up the pink cube."]):
        status, _, said = command(capsys, *flags, *told)
        assert status == 2 and "--instruction" in said and "red cube or green cube" in said
    with pytest.raises(ValueError, match="knows the goals"):
        policy.make_envs(objects={"first": so101_envs.objects.Sphere(0.03)})
