"""`calibrate` with a lens that distorts: fitted, or read from OpenCV's and ROS's files."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from so101_envs import Camera, Intrinsics
from so101_envs.cli import main
from so101_envs.real.calibration.lens_files import read_intrinsics
from so101_envs.robots.profiles import SO101

PLAIN = Intrinsics(520.0, 520.0, 331.0, 228.5, 640, 480, (-0.28, 0.09, 0.0, 0.0, 0.0))
FISHEYE = Intrinsics(290.0, 290.0, 315.0, 243.0, 640, 480, (-0.04, 0.01, 0.0, 0.0), fisheye=True)
POS, TURN = np.array([0.5, -0.2, 0.4]), Rotation.from_euler("xz", [55, 60], degrees=True)
ROS = """image_width: {0.width}
image_height: {0.height}
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [{0.fx},   0.     , {0.cx},
           0.     , {0.fy}, {0.cy},
           0.     ,   0.     ,   1.     ]
distortion_model: {2}
distortion_coefficients:
  rows: 1
  cols: 5
  data: {1}
"""
ECHOED = """header:
  frame_id: camera
height: {0.height}
width: {0.width}
distortion_model: "{2}"
D: {1}
K: [{0.fx}, 0.0, {0.cx}, 0.0, {0.fy}, {0.cy}, 0.0, 0.0, 1.0]
roi:
  height: 0
  width: 0
---
"""


def matrix(lens):
    return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])


def save_as_opencv(path, lens, says_model=True):
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    file.write("calibration_time", "Mon 1 Jan: noon")
    file.write("image_width", lens.width)
    file.write("image_height", lens.height)
    file.writeComment("flags: +fix_k4")
    if says_model:
        file.write("fisheye_model", int(lens.fisheye))
    file.write("camera_matrix", matrix(lens))
    file.write("distortion_coefficients", np.array(lens.distortion)[:, None])
    file.release()


def as_ros(lens, template=ROS):
    model = "equidistant" if lens.fisheye else "plumb_bob"
    return template.format(lens, list(lens.distortion), model)


def sightings(lens, count, seed=0):
    """Return a CSV of marks all over the image, as OpenCV projects them, with noise."""
    random, rows = np.random.default_rng(seed), []
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    reach = 3.0 if lens.fisheye else 0.85
    while len(rows) < count:
        point = np.r_[random.uniform(-reach, reach, 2), 1] * random.uniform(0.2, 0.7)
        point /= np.linalg.norm(point / point[2])
        zero, coefficients = np.zeros(3), np.array(lens.distortion)
        pixel = project(point[None, None], zero, zero, matrix(lens), coefficients)[0].ravel()
        if (pixel > 2).all() and (pixel < (lens.width - 3, lens.height - 3)).all():
            place = POS + TURN.apply(point * (1, -1, -1))
            rows.append([*[0] * 6, "world", *(pixel + random.normal(0, 0.5, 2)), *place])
    header = [*SO101.servos, "point", "x", "y", "offset_x", "offset_y", "offset_z"]
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


@pytest.fixture
def calibrate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *flags):
        (tmp_path / "seen.csv").write_text(text)
        status = main(["calibrate", "seen.csv", "--json", "--force", "--size=640x480", *flags])
        return status, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(("kind", "lens"), [("plain", PLAIN), ("fisheye", FISHEYE)])
def test_a_lens_is_fitted(calibrate, kind, lens):
    status, report = calibrate(sightings(lens, 60), f"--lens={kind}")
    found = Camera.load("front.toml")
    assert status == 0 and report["rms_px"] < 0.8 and found.intrinsics.fisheye == lens.fisheye
    assert np.linalg.norm(found.pos - POS) < min(0.002, 4 * report["position_std_m"])
    np.testing.assert_allclose(matrix(found.intrinsics), matrix(lens), atol=3)
    np.testing.assert_allclose(found.intrinsics.distortion, lens.distortion[:2], atol=0.015)
    assert "at least 15" in calibrate(sightings(lens, 14), f"--lens={kind}")[1]["error"]


def test_a_known_lens_is_scaled_to_the_images(calibrate, tmp_path):
    double = Intrinsics(1040.0, 1040.0, 662.5, 457.5, 1280, 960, PLAIN.distortion)
    (tmp_path / "ost.yaml").write_text(as_ros(double))
    seen = sightings(PLAIN, 8)
    assert calibrate(seen, "--intrinsics=ost.yaml")[0] == 0
    found = Camera.load("front.toml")
    assert found.intrinsics == PLAIN and np.linalg.norm(found.pos - POS) < 0.002
    assert (
        "another shape" in calibrate(seen, "--intrinsics=ost.yaml", "--size=1280x720")[1]["error"]
    )
    assert "--fovy is for" in calibrate(seen, "--intrinsics=ost.yaml", "--fovy=50")[1]["error"]


def test_any_lens_comes_back_from_any_of_the_formats(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(20):
        count = random.choice([4, 5, 8])
        values, distortion = random.uniform(400, 700, 4).tolist(), random.normal(0, 0.1, count) ** 3
        lens = Intrinsics(
            *values, 1280, 720, distortion, bool(count == 4 and random.random() < 0.5)
        )
        for suffix in ("yml", "xml", "json"):
            save_as_opencv(tmp_path / f"lens.{suffix}", lens)
            assert read_intrinsics(tmp_path / f"lens.{suffix}") == lens
        for template in (ROS, ECHOED):
            (tmp_path / "a").write_text(as_ros(lens, template), "utf-8-sig", newline="\r\n")
            assert read_intrinsics(tmp_path / "a") == lens


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_a_file_that_is_cut_short_is_refused_or_read_whole(tmp_path, suffix):
    save_as_opencv(path := tmp_path / f"lens.{suffix}", FISHEYE)
    text = path.read_text()
    for end in range(0, len(text), 3):
        path.write_text(text[:end])
        try:
            assert read_intrinsics(path) == FISHEYE, end
        except ValueError as error:
            assert path.name in str(error)


def test_an_ambiguous_or_undrawable_file_is_refused(tmp_path):
    save_as_opencv(path := tmp_path / "lens.yml", FISHEYE, says_model=False)
    with pytest.raises(ValueError, match="--lens plain or --lens fisheye"):
        read_intrinsics(path)
    assert read_intrinsics(path, fisheye=True) == FISHEYE
    for old, new, words in (
        ("plumb_bob", "double_sphere", "its model 'double_sphere'"),
        ("520.0,   0. ", "520.0, 9 ", "skew of 9"),
        ("331.0", "331,0", "camera_matrix must be"),
        ("[-0.28, 0.09, 0.0, 0.0, 0.0]", "[-0,28, 0,09, 0,002, 0, 0]", "decimal commas"),
        ("331.0", "661.0", "centre.*outside its image"),
        ("[520.0", "[3.6", "focal lengths"),
        ("image_width", "wide", "no image_width"),
        ("-0.28", "k1", "distortion_coefficients: .*'k1'"),
    ):
        path.write_text(as_ros(PLAIN).replace(old, new))
        with pytest.raises(ValueError, match=words):
            read_intrinsics(path)


def test_ros_may_give_no_distortion(tmp_path):
    (tmp_path / "info.yaml").write_text(ECHOED.format(PLAIN, [], "").replace("D:", "d:"))
    assert read_intrinsics(tmp_path / "info.yaml") == Intrinsics(520, 520, 331, 228.5, 640, 480)
