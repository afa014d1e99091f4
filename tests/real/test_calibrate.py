import json

import mujoco
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from helpers import DATA, make, scene_of
from so101_envs import Camera, Intrinsics, ModelRenderer
from so101_envs.cli import main
from so101_envs.real.calibration import overlay
from so101_envs.real.calibration.fit import fit_camera

SIZE = (720, 1280)
TRUE = Camera("front", (0.6, -0.25, 0.4), look_at=(0.15, 0.0, 0.15), fovy_deg=48.0)


def correspondences(camera=TRUE, count=60, noise=0.5, seed=0, robot="so101", points=None):
    """Rows of joints, a point's name and its pixel, projected by MuJoCo's own camera."""
    scene, random, rows = scene_of(robot=robot, cameras=[camera]), np.random.default_rng(seed), []
    data, focal = mujoco.MjData(scene.model), SIZE[0] / 2 / np.tan(np.radians(camera.fovy_deg / 2))
    points = points or scene.robot.landmarks
    while len(rows) < count:
        joints = random.uniform(*scene.servo_limits.T)
        data.qpos[: len(joints)] = joints
        if robot == "rebot":
            data.joint("joint_right").qpos = joints[-1]
        mujoco.mj_forward(scene.model, data)
        name = str(random.choice(list(points)))
        body, eye = data.body(points[name][0]), data.camera(camera.name)
        place = body.xpos + body.xmat.reshape(3, 3) @ points[name][1]
        x, y, z = (place - eye.xpos) @ eye.xmat.reshape(3, 3)
        pixel = np.array([639.5 - focal * x / z, 359.5 + focal * y / z]) + random.normal(
            0, noise, 2
        )
        if z < -0.1 and place[2] >= 0 and (pixel > 0).all() and (pixel < (1279, 719)).all():
            rows.append([*joints.round(6), name, *pixel.round(2)])
    return [[*scene.robot.servos, "point", "x", "y"], *rows]


def as_csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def calibrate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(content, *flags):
        (tmp_path / "seen.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        size = [] if "--photo" in flags else ["--size=1280x720"]
        status = main(["calibrate", "seen.csv", "--json", *size, *flags])
        return status, json.loads(capsys.readouterr().out)

    return run


def errors(truth, found, robot="so101"):
    """In metres and degrees."""
    first, second = (
        scene_of(robot=robot, cameras=[c]).model.camera(c.name) for c in (truth, found)
    )
    turns = Rotation.from_quat([first.quat, second.quat], scalar_first=True)
    return np.linalg.norm(first.pos - second.pos), np.degrees(
        (turns[0].inv() * turns[1]).magnitude()
    )


@pytest.mark.parametrize("seed", range(6))
def test_it_recovers_a_camera_from_noisy_pixels(calibrate, seed):
    random = np.random.default_rng(seed)
    bearing, roll = random.uniform(-2, 2), Rotation.from_euler("z", random.uniform(-3, 3))
    upright = Camera(
        "c", (0.15 + 0.5 * np.cos(bearing), 0.5 * np.sin(bearing), 0.45), look_at=(0.15, 0, 0.15)
    )
    aim = Rotation.from_quat(scene_of(cameras=[upright]).model.camera("c").quat, scalar_first=True)
    quat, fovy = (aim * roll).as_quat(scalar_first=True), random.uniform(35, 75)
    truth = Camera("front", upright.pos, quat=quat, fovy_deg=fovy)
    status, report = calibrate(as_csv(correspondences(truth, seed=seed)))
    found = Camera.load("front.toml")
    metres, degrees = errors(truth, found)
    assert status == 0 and metres < 0.003 and degrees < 0.5 and abs(found.fovy_deg - fovy) < 0.3
    assert report["rms_px"] == pytest.approx(0.5 * np.sqrt(2), rel=0.25)
    assert metres < 4 * report["position_std_m"] < 0.008


def test_the_rebot_and_a_known_field_of_view(calibrate):
    truth = Camera("front", (0.9, 0.3, 0.6), look_at=(0.2, 0.0, 0.2), fovy_deg=55.0)
    rows = correspondences(truth, 20, robot="rebot")
    assert calibrate(as_csv(rows), "--robot=rebot", "--fovy=55")[0] == 0
    found = Camera.load("front.toml")
    assert errors(truth, found, "rebot")[0] < 0.003 and found.fovy_deg == pytest.approx(55)


def test_a_wrist_camera_from_a_mark_on_the_table(calibrate):
    truth = Camera(
        "wrist", (0.004, 0.05, -0.04), quat=(0.96, -0.27, 0.03, 0), body="gripper", fovy_deg=80
    )
    header, *rows = correspondences(truth, 40, points={"world": ("world", (0.25, 0.05, 0.0))})
    rows = [[*header, "offset_x", "offset_y"], *([*row, 0.25, 0.05] for row in rows)]
    assert calibrate(as_csv(rows), "--name=wrist")[0] == 0
    found = Camera.load("wrist.toml")
    assert found.body == "gripper" and errors(truth, found)[0] < 0.003


def test_the_overlay_and_the_saved_camera_match_the_photograph(calibrate):
    rows, model = correspondences(count=30), scene_of(cameras=[TRUE]).model
    qpos = np.r_[rows[3][:6], model.key_qpos[0, 6:]]
    photo = ModelRenderer(model, 1, {"front": SIZE}).render(qpos[None])["front_rgb"].numpy()[0]
    Image.fromarray(photo).save("photo.png")
    assert calibrate(as_csv(rows), "--photo", "photo.png", "--photo-line=4")[0] == 0
    drawn = np.asarray(Image.open("front-overlay.png")).astype(int)[40:]
    for *_, x, y in (row for row in rows[1:] if row[-1] > 60):
        near = drawn[round(y) - 43 : round(y) - 36, max(round(x) - 3, 0) : round(x) + 4]
        assert (near == overlay.FITTED).all(-1).any()
    down, across = np.nonzero(np.abs(drawn - overlay.OUTLINE).sum(-1) < 90)
    arm = np.nonzero((photo[40:, :, 0] > 100) & (photo[40:, :, 2] < 45) & (photo[40:, :, 1] > 80))
    assert abs(across.min() - arm[1].min()) < 8 and abs(down.max() - arm[0].max()) < 8

    images = [
        make(1, cameras=[camera], resolution=(90, 160)).reset(seed=0)[0]
        for camera in ("front.toml", TRUE)
    ]
    assert np.abs(images[0]["front_rgb"].astype(int) - images[1]["front_rgb"]).mean() < 1


def test_csv_as_spreadsheets_save_it(calibrate):
    header, *rows = correspondences(count=12)
    expected = calibrate(as_csv([header, *rows]))[1]["camera"]
    loud = [name.upper().replace("_", " ") for name in header[:-2]] + [" U ", "V"]
    german = as_csv([["Kamera 1", "gripper"], [], loud, *rows[:5], [""] * 9, *rows[5:], []], ";")
    german = german.replace(".", ",").replace("fixed_tip", "Fixed Tip").replace("\n", "\r\n")
    quoted = [[f'"{str(cell).replace(".", ",")}"' for cell in row] for row in rows]
    noted = [["Notiz", *header[::-1]], *(["5° höher", *row[::-1]] for row in rows)]
    for content in (
        german.encode("utf-8-sig"),
        as_csv([header, *quoted]),
        as_csv(noted, "\t").encode("cp1252"),
        as_csv([header, *rows[:6], header, *rows[6:]]).replace("\n", "\r"),
    ):
        assert calibrate(content, "--force")[1]["camera"] == expected

    degrees = [[*np.degrees(row[:6]), *row[6:]] for row in rows]
    follower = [[*row[:5], (row[5] + 10) / 1.28, *row[6:]] for row in degrees]
    keys = [f"{name}.pos" for name in header[:6]] + header[6:]
    for units, table in (("degrees", [header, *degrees]), ("lerobot", [keys, *follower])):
        found = calibrate(as_csv(table), "--force", f"--units={units}")[1]["camera"]
        np.testing.assert_allclose(found["pos"], expected["pos"], atol=1e-4)
    assert "--units radians" in calibrate(as_csv([header, *degrees]), "--force")[1]["error"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda rows: rows[:1], "too few points: 0 rows"),
        (lambda rows: rows[:6], "too few points: 5 rows"),
        (lambda rows: rows[:1] + rows[1:4] * 5, "15 rows give 3 different places"),
        (lambda rows: rows[1:], "no header row"),
        (lambda rows: [row[1:] for row in rows], "one column named 'shoulder_pan'"),
        (lambda rows: [*rows, [*rows[1][:6], "fixed_top", 1, 1]], "line 14: 'fixed_top' (did you"),
        (lambda rows: [*rows, [*rows[1][:7], "n/a", 1]], "line 14: x is 'n/a'"),
        (lambda rows: [*rows, [*rows[1][:7], '"1,200"', 1]], "no thousands separator"),
        (lambda rows: [*rows, ["#REF!", *rows[1][1:]]], "line 14: shoulder_pan is '#REF!'"),
        (lambda rows: [*rows, [*rows[1], 5]], "line 14 has 10 cells"),
        (lambda rows: [*rows, [*rows[1][:7], 100, 900]], "outside an image 1280 wide and 720 high"),
    ],
)
def test_a_wrong_file_is_refused_with_the_reason(calibrate, tmp_path, spoil, words):
    status, report = calibrate(as_csv(spoil(correspondences(count=12))))
    assert status == 2 and words in report["error"]
    assert not (tmp_path / "front.toml").exists()


def test_degenerate_points_are_refused_with_the_reason():
    random = np.random.default_rng(0)
    line = np.outer(np.linspace(-0.2, 0.2, 20), (1, 0.5, 0.2))
    facing = random.uniform(-0.2, 0.2, (20, 3)) * (1, 1, 0)
    for points, words in (
        (line, "one line"),
        (facing, "one plane"),
        (facing / 10, "close together"),
    ):
        pixels = (639.5, 359.5) + 800 * points[:, :2] * (1, -1) / (1 - points[:, 2:])
        with pytest.raises(ValueError, match=words):
            fit_camera(points, pixels + random.normal(0, 0.5, pixels.shape), SIZE)


def test_a_wrong_row_is_named_and_nothing_is_overwritten(calibrate, tmp_path):
    rows = correspondences(count=20)
    assert calibrate(as_csv(rows))[0] == 0
    saved = (tmp_path / "front.toml").read_bytes()
    assert "--force" in calibrate(as_csv(rows))[1]["error"]
    rows[7][-2:] = (640, 10)
    status, report = calibrate(as_csv(rows), "--force")
    assert status == 1 and max(report["errors_px"], key=report["errors_px"].get) == "8"
    assert (tmp_path / "front.toml").read_bytes() == saved


def test_a_mirrored_image_is_suspected(calibrate):
    header, *rows = correspondences(count=30)
    status, report = calibrate(
        as_csv([header, *([*row[:7], 1279 - row[7], row[8]] for row in rows)])
    )
    assert status == 1 and report["rms_px"] > 20


@pytest.mark.filterwarnings("ignore:.*squashed")
def test_camera_files(tmp_path):
    lens = Intrinsics(fx=610, fy=612.5, cx=319.5, cy=239.5, width=640, height=480)
    camera = Camera("top", (0.2, 0, 0.8), quat=(1, 0, 0, 0), body="base", intrinsics=lens)
    camera.save(tmp_path / "top.toml")
    assert Camera.load(tmp_path / "top.toml") == camera == Camera.load(DATA / "camera-v1.toml")
    text = (tmp_path / "top.toml").read_text()
    for old, new, words in (
        ("fovy_deg", "fovy", "did you mean 'fovy_deg'"),
        ("version = 1", "version = 2", "upgrade"),
        ('name = "top"', "", "name is missing"),
        ('"base"', "3", "body"),
    ):
        (tmp_path / "bad.toml").write_text(text.replace(old, new))
        with pytest.raises(ValueError, match=words):
            make(cameras=[tmp_path / "bad.toml"])
