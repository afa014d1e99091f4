"""`replay` and `identify`, on real logs and on logs from an independent model of the servo."""

import json

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from helpers import make, posed
from so101_envs.cli import main
from so101_envs.real.logs import JOINTS, read_log
from so101_envs.real.replay import simulate
from so101_envs.robots.servos import ServoModel
from so101_envs.robots.sources import ASSETS

HEADER = ["time_s", *(f"{kind}.{joint}" for kind in ("action", "state") for joint in JOINTS)]
RADIANS = np.array([1, *[*[np.pi / 180] * 5, 1] * 2])
OLDER_ZEROS = np.array([0, *[0, 110, 110, 0, 0, 0] * 2])
TRAVEL_TICKS = np.array([2500, 2350, 2200, 2300, 4095, 1450])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        assert main([*map(str, words), "--json"]) == status
        said = capsys.readouterr()
        return json.loads(said.out) | {"said": said.err}

    return command


def bam_log(seconds=20.0, size=1.0, gain=16, delay_s=0.005, acceleration=45.0):
    """Rows of time, commands and readings in degrees, by BAM's published 7.4 V model.

    Unlike ours, it takes the load on each gearbox from the engine.
    """
    model = mujoco.MjModel.from_xml_path(str(ASSETS / "so101.xml"))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    model.dof_armature[:], model.dof_damping[:], model.dof_solimp[:, :2] = 0.0216, 0.0282, 0.995
    data, random, h = mujoco.MjData(model), np.random.default_rng(0), model.opt.timestep
    times = np.arange(0, seconds, 1 / 30)
    waves = np.sin(times[:, None, None] * random.uniform(0.5, 7, (6, 3))).sum(-1) * 0.2
    jumps = random.uniform(-0.3, 0.3, (99, 6))[(times / 1.3).astype(int)]
    commands = size * (waves + jumps - jumps[0]) * [1, 1, 1, 1, 1, 0.5] + [0, 0, 0, 0.3, 0, 0.7]
    data.qpos, smooth, speed, readings = commands[0], commands[0].copy(), np.zeros(6), []
    for time in times:
        while data.time < time - h / 2:
            gap = commands[max(int((data.time - delay_s) * 30), 0)] - smooth
            most = np.minimum(5.10, np.sqrt(2 * acceleration * np.abs(gap)))
            speed += np.clip(
                np.clip(gap / h, -most, most) - speed, -acceleration * h, acceleration * h
            )
            smooth += speed * h
            duty = np.clip(0.166 * 1.162 * gain * (smooth - data.qpos), -0.97, 0.97)
            motor = 1.275 / 2.753 * (7.4 * duty - 1.275 * data.qvel)
            at_rest = np.exp(-(np.abs(data.qvel / 0.371) ** 9.93))
            model.dof_frictionloss = 0.0533 + np.abs(-0.2436 * data.qfrc_bias - 0.0449 * motor)
            model.dof_frictionloss += at_rest * np.abs(0.1423 * data.qfrc_bias)
            data.qfrc_applied = motor
            mujoco.mj_step(model, data)
        readings.append(data.qpos.copy())
    degrees = np.degrees(np.hstack([commands, readings]))
    degrees[:, 6:11] = np.round(degrees[:, 6:11] * 4095 / 360) * 360 / 4095  # as encoders count
    degrees[:, [5, 11]] = (degrees[:, [5, 11]] + 10) / 1.28  # a typical gripper's 0 to 100
    return np.column_stack([times, degrees])


def write_csv(path, rows, header=HEADER):
    np.savetxt(path, rows, "%.4f", ",", header=",".join(header), comments="")
    return path


def write_dataset(root, rows, normalised):
    """Two episodes in LeRobot's layout, as an arm with TRAVEL_TICKS would report them."""
    ticks = np.round(rows[:, 1:].reshape(-1, 2, 6) * [*[4095 / 360] * 5, 1.28 * 4095 / 360])
    unit = np.where(normalised, 200 / TRAVEL_TICKS, 360 / 4095)
    values = (ticks * [*unit[:5], 100 / TRAVEL_TICKS[5]]).astype(np.float32)
    episode = (np.arange(len(rows)) >= len(rows) // 2).astype(int)
    table = {"episode_index": episode, "timestamp": rows[:, 0] - episode * rows[len(rows) // 2, 0]}
    table |= {"action": values[:, 0].tolist(), "observation.state": values[:, 1].tolist()}
    for folder in ("meta", "data/chunk-000"):
        (root / folder).mkdir(parents=True)
    pq.write_table(pa.table(table), root / "data/chunk-000/file-000.parquet")
    names = {"names": [f"{joint}.pos" for joint in JOINTS]}
    info = {"features": {"action": names, "observation.state": names}}
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.fixture(scope="module")
def rows():
    return bam_log(10.0)


def test_the_preset_follows_the_published_model(run, rows, tmp_path):
    log = write_csv(tmp_path / "log.csv", rows)
    ours, other = (run("replay", log, "--servo", name) for name in ("sts3215", "sts3215_12v"))
    assert ours["rms_deg"] < 0.6 < other["rms_deg"] and list(ours["joints"]) == list(JOINTS)
    for joint in ours["joints"].values():
        assert joint["simulated_lag_ms"] == pytest.approx(joint["real_lag_ms"], abs=8)
    assert Image.open(tmp_path / "log-replay.png").width > 500


def test_replay_is_what_the_environment_does(tmp_path):
    env = make(1, "Reach-v1", control_hz=25, terminate_on_success=False)
    env.reset(seed=0)
    state, table = env.get_state(), []
    state.ctrl[:] = state.qpos[:, :6]
    state.earlier_ctrl[:] = state.ctrl
    env.set_state(state)
    for step in range(40):
        env.step(np.sin(step / 3 + np.arange(6))[None] * 0.5 - [0, 0.1, 0.1, 0.1, 0, 0])
        before, state = state, env.get_state()
        table.append([step / 25, *np.degrees([*state.ctrl[0], *before.qpos[0, :6]])])
    table = np.array(table)
    table[:, [6, 12]] = (table[:, [6, 12]] + 10) / 1.28
    (episode,) = read_log(write_csv(tmp_path / "log.csv", table), "degrees").episodes
    played = simulate([episode], [env.simulation.scene.servo])[0]
    np.testing.assert_allclose(played, episode.reading, atol=3e-4)


@pytest.mark.parametrize("units", ["degrees", "normalised"])
def test_a_dataset_shows_its_units_and_its_arms_travel(run, rows, tmp_path, units):
    root = write_dataset(tmp_path / "data", rows, units == "normalised")
    log, (clean,) = read_log(root), read_log(write_csv(tmp_path / "log.csv", rows)).episodes
    assert log.units == units and len(log.episodes) == 2
    for part in ("reading", "command"):
        whole = np.vstack([getattr(episode, part) for episode in log.episodes])
        np.testing.assert_allclose(whole, getattr(clean, part), atol=1e-3)
    assert (
        run("replay", root)["rms_deg"] < 0.6
        and run("replay", root, "--episodes=1")["episodes"] == 1
    )


def test_a_spreadsheets_file_reads_as_the_clean_one_does(rows, tmp_path):
    clean = write_csv(tmp_path / "clean.csv", rows[:40])
    text = clean.read_text().replace(",", ";").upper().replace("\n", "\r\n")
    header, _, body = text.partition("\n")
    saved = tmp_path / "saved.csv"
    saved.write_bytes(f"\ufeffMy arm\r\n{header}\n{body.replace('.', ',') * 2};;;\r\n".encode())
    (expected,), episodes = read_log(clean, "degrees").episodes, read_log(saved, "degrees").episodes
    assert len(episodes) == 2
    for episode in episodes:
        np.testing.assert_array_equal(episode.reading, expected.reading)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows, names: (rows * ([1000] + [1] * 12), names), "must be in seconds"),
        (lambda rows, names: (rows[[*range(50), 40, 60]], names), "line 52: time_s goes backwards"),
        (lambda rows, names: (rows * ([1] * 8 + [9] * 5), names), "beyond its stop"),
        (lambda rows, names: (rows[:, [0, *range(7, 13)]], names[:1] + names[7:]), "a command"),
        (lambda rows, names: (rows, [n.replace("n.elbow", "n.elbw") for n in names]), "did you"),
        (lambda rows, names: (rows[:, :-1], names[:-1]), "'state.gripper' and has 0"),
        (lambda rows, names: (rows[:58], names), "--skip 2 leaves nothing"),
        (lambda rows, names: (rows[:0], names), "two rows or more"),
        (lambda rows, names: (rows * RADIANS, names), "look like radians"),
        (lambda rows, names: (rows * (1 + 1e-3 * np.sin(rows)), names), "do not show their units"),
        (lambda rows, names: (rows + OLDER_ZEROS, names), "other zeros"),
        (
            lambda rows, names: (np.hstack([rows[:-1, :1], rows[1:, 7:], rows[:-1, 7:]]), names),
            "only copies of the readings 1 row",
        ),
    ],
)
def test_a_log_that_cannot_be_used_says_why(run, rows, tmp_path, change, message):
    log = write_csv(tmp_path / "log.csv", *change(rows, HEADER))
    assert message in run("replay", log, status=2)["error"]


def test_a_folder_that_cannot_be_used_says_why(run, rows, tmp_path):
    assert "not a LeRobot dataset" in run("replay", tmp_path, status=2)["error"]
    root = write_dataset(tmp_path / "data", rows, False)
    info = root / "meta/info.json"
    info.write_text(info.read_text().replace("shoulder_pan.pos", "main_shoulder_pan"))
    assert "other zeros and directions" in run("replay", root, status=2)["error"]
    (root / "data/chunk-000/file-000.parquet").write_text("version https://git-lfs")
    assert "file-000.parquet is only a Git LFS pointer" in run("replay", root, status=2)["error"]


def test_a_datasets_names_may_be_a_dict(rows, tmp_path):
    root, names = write_dataset(tmp_path, rows, False), [f"{joint}.pos" for joint in JOINTS]
    expected = read_log(root).episodes[0].reading
    for form in ({"motors": names}, {name: names.index(name) for name in sorted(names)}):
        features = {"action": {"names": form}, "observation.state": {"names": form}}
        (root / "meta/info.json").write_text(json.dumps({"features": features}))
        np.testing.assert_array_equal(read_log(root).episodes[0].reading, expected)


def test_identify_recovers_known_figures(run, tmp_path):
    log = write_csv(tmp_path / "log.csv", bam_log(gain=24, delay_s=0.03, acceleration=25.0))
    report = run("identify", log, "--out", "arm.toml")
    servo = ServoModel.load(tmp_path / "arm.toml")
    assert report["rms_deg"] < 0.2 * min(report["unfitted_rms_deg"].values())
    assert servo.stiffness_nm_rad == pytest.approx(
        1.275 / 2.753 * 7.4 * 0.166 * 1.162 * 24, rel=0.15
    )
    assert servo.damping_nm_s == pytest.approx(1.275**2 / 2.753 + 0.0282, rel=0.25)
    assert servo.max_acceleration_rad_s2 == pytest.approx(25, rel=0.1)
    assert servo.latency_s == pytest.approx(0.03, abs=0.005)
    assert "--force" in run("identify", log, "--out", "arm.toml", status=2)["error"]


def test_identify_says_when_the_motion_is_too_small(run, rows, tmp_path):
    log = write_csv(tmp_path / "log.csv", bam_log(8.0, size=0.01))
    assert "too small to tell" in run("identify", log, "--units=degrees", status=1)["said"]
    assert not list(tmp_path.glob("*.toml"))
    short = write_csv(tmp_path / "short.csv", rows[:90])
    assert "too little to fit" in run("identify", short, status=2)["error"]


@pytest.mark.parametrize("name", ["circle", "spiral"])
def test_a_preset_has_under_a_third_of_the_ideal_servos_error(run, real, name):
    ideal, ours = (
        run("replay", real / f"logs/{name}.csv", "--servo", servo)
        for servo in ("ideal", "sts3215_12v")
    )
    assert ours["rms_deg"] < ideal["rms_deg"] / 3 and list(ours["joints"]) == list(JOINTS[:4])


def test_a_fit_to_one_real_log_predicts_the_other(run, real):
    run("identify", real / "logs/circle.csv")
    assert run("replay", real / "logs/spiral.csv", "--servo", "my_arm.toml")["rms_deg"] < 0.75


def test_no_real_pose_collides_with_itself_or_is_out_of_range(real):
    model = make(1).mj_model
    poses = np.vstack([read_log(path).episodes[0].reading for path in real.glob("logs/*.csv")])
    arm = model.body_rootid[model.geom_bodyid] == model.body("base").id
    for pose in poses:
        data = posed(model, [*pose, *model.key_qpos[0, 6:]])
        assert not arm[data.contact.geom].all(axis=1).any()
    low, high = model.jnt_range[:6].T
    assert (low <= poses).all() and (poses <= high).all()
