"""Real cameras' lenses and crops against OpenCV, and the cameras of a user's MJCF."""

import dataclasses

import cv2
import mujoco
import numpy as np
import pytest

from helpers import DATA, edited_arm, make, posed
from mjcf_cases import model_of
from so101_envs import Camera, Intrinsics, ModelRenderer
from so101_envs.scene.cameras import add_camera

WEBCAM = Intrinsics(520, 515, 331.0, 228.5, 640, 480, (-0.31, 0.14, 0.004, -0.003, -0.03))
LENSES = {
    "plain": WEBCAM,
    "rational": Intrinsics(
        330, 330, 322, 236, 640, 480, (2.1, 0.6, 1e-3, 2e-3, 0.01, 2.4, 1.2, 0.1)
    ),
    "fisheye": Intrinsics(290, 288, 315, 243, 640, 480, (-0.04, 0.02, -0.01, 0.002), fisheye=True),
}
MODALITIES = ("rgb", "depth", "segmentation", "normals")
WALL_M = 0.5


def opencv_pixels(lens, points):
    """Project points in the frame of a camera that looks along -z."""
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]], float)
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    points = np.reshape(points, (1, -1, 3)) * (1.0, -1.0, -1.0)
    pixels, _ = project(points, np.zeros(3), np.zeros(3), matrix, np.array(lens.distortion))
    return pixels.reshape(-1, 2)


def seen_through(lens, crop=None, geoms=""):
    """Return a model with a camera at the origin, which looks along -z."""
    spec = mujoco.MjSpec.from_string(f"<mujoco><worldbody>{geoms}</worldbody></mujoco>")
    add_camera(spec, Camera("c", (0, 0, 0), quat=(1, 0, 0, 0), intrinsics=lens, crop=crop))
    return spec.compile()


@pytest.mark.parametrize("renderer", ["btrace", "brast"])
@pytest.mark.parametrize(
    ("name", "crop", "box", "size"),
    [
        ("plain", None, (0, 0, 640, 480), (60, 80)),
        ("plain", "center", (80, 0, 480, 480), (48, 48)),
        ("rational", (100, 40, 400, 300), (100, 40, 400, 300), (30, 40)),
        ("fisheye", None, (0, 0, 640, 480), (60, 80)),
    ],
)
def test_every_pixel_and_track_lies_where_opencv_puts_it(device, renderer, name, crop, box, size):
    # A pixel's depth on two walls that slope different ways gives its ray. Two boxes make a mesh.
    slope, lens, depths = 0.1, LENSES[name], []
    for turn in ((0, 0, 1), (slope, 0, 1), (0, slope, 1)):
        wall = '<geom type="box" size="20 20 .01" pos="0 0 -.01"/>'
        wall += '<geom type="box" size="1 1 1" pos="0 0 -2"/>'
        geoms = f'<body pos="0 0 {-WALL_M}" zaxis="{" ".join(map(str, turn))}">{wall}</body>'
        geoms += '<body name="mark" pos=".11 -.07 -.3"/>'
        model = seen_through(lens, crop, geoms)
        options = {"renderer": renderer, "track": ["mark"]}
        images = ModelRenderer(model, 1, {"c": size}, MODALITIES, **options).render(
            np.zeros((1, 0))
        )
        depths.append(images["c_depth"].numpy().ravel().astype(float))
    np.testing.assert_allclose(depths[0], WALL_M, atol=1e-4)
    x, y = ((1 - depths[0] / depth) / slope for depth in depths[1:])
    shrink = np.divide(size[::-1], box[2:])
    centres = np.stack(np.meshgrid(np.arange(size[1]), np.arange(size[0])), -1).reshape(-1, 2)
    in_frame = (centres + 0.5) / shrink - 0.5 + box[:2]
    assert np.abs(opencv_pixels(lens, np.c_[x, y, -np.ones_like(x)]) - in_frame).max() < 0.1
    tracked = (images["c_tracks"].numpy()[0, 0, :2] + 0.5) / shrink - 0.5 + box[:2]
    assert np.abs(opencv_pixels(lens, [0.11, -0.07, -0.3]) - tracked).max() < 0.01


def test_a_fisheye_sees_behind_its_plane_and_nothing_beyond_its_range():
    lens = Intrinsics(16, 16, 31.5, 31.5, 64, 64, (-0.03,), fisheye=True)
    behind = 1.9  # radians from the axis
    ball = f'<geom name="ball" size=".1" pos="{np.sin(behind)} 0 {-np.cos(behind)}"/>'
    floor = '<geom type="plane" size="0 0 1" pos="0 0 5" zaxis="0 0 -1"/>'
    renderer = ModelRenderer(
        seen_through(lens, None, ball + floor), 1, {"c": 64}, MODALITIES, track=["ball"]
    )
    images = renderer.render(np.zeros((1, 0)))
    x, _, _, left, _, right, _, _ = images["c_tracks"].numpy()[0, 0]
    assert x == pytest.approx(31.5 + 16 * behind * (1 - 0.03 * behind**2), abs=0.01)
    assert left <= x <= right
    geoms = images["c_segmentation"].numpy()[0, ..., 0]
    assert geoms[31, 0] == 1 and geoms[0, 0] == -1 and not images["c_rgb"].numpy()[0, 0, 0].any()


def test_an_orthographic_camera_measures_a_height_field_as_mj_ray_does(device):
    model = model_of("height field")
    model.cam_projection[0], model.cam_fovy[0] = mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC, 1.15
    renderer = ModelRenderer(model, 1, {"c": 30}, MODALITIES, track=["world/0"])
    images, data = renderer.render(np.zeros((1, 0))), posed(model, [])
    right, up, back = data.cam_xmat[0].reshape(3, 3).T
    steps = (np.arange(30) - 14.5) * 1.15 / 30
    origins = [data.cam_xpos[0] + x * right - y * up for y in steps for x in steps]
    depths = np.array([mujoco.mj_ray(model, data, o, -back, None, 1, -1, None) for o in origins])
    assert 0.3 < np.mean(depths > 0) < 0.7
    np.testing.assert_allclose(images["c_depth"].numpy().ravel(), depths.clip(0), atol=1e-5)
    np.testing.assert_allclose(images["c_tracks"].numpy()[0, 0, :2], 14.5, atol=1e-3)


def test_a_crop_is_that_part_of_the_whole_picture_and_squashing_is_told():
    lens = Intrinsics(61, 61, 30.0, 25.0, 64, 48)
    whole = Camera("whole", (0.5, 0, 0.4), look_at=(0.15, 0, 0.05), intrinsics=lens)
    middle = dataclasses.replace(whole, name="middle", crop="center")
    corner = dataclasses.replace(whole, name="corner", crop=(20, 4, 40, 30))
    sizes = {"whole": (48, 64), "middle": 48, "corner": (30, 40)}
    seen = make(1, cameras=(whole, middle, corner), resolution=sizes).reset(seed=0)[0]
    frame = seen["whole_rgb"][0].astype(int)
    assert np.mean(np.abs(seen["middle_rgb"][0] - frame[:, 8:56]) > 1) < 0.002
    assert np.mean(np.abs(seen["corner_rgb"][0] - frame[4:34, 20:60]) > 1) < 0.002
    with pytest.warns(UserWarning, match='64x48 .* 32x32 images are squashed.* crop="center"'):
        make(1, cameras=[whole], resolution=32)


def test_a_lens_and_a_crop_are_saved(tmp_path):
    lens = dataclasses.replace(WEBCAM, distortion=np.array([WEBCAM.distortion]))
    camera = Camera(
        "top", (0.2, 0, 0.8), quat=(1, 0, 0, 0), intrinsics=lens, crop=(80, 0, 480, 480)
    )
    camera.save(tmp_path / "top.toml")
    assert Camera.load(tmp_path / "top.toml") == camera == Camera.load(DATA / "camera-v1-crop.toml")


@pytest.mark.parametrize(
    ("lens", "keywords", "words"),
    [
        ({"distortion": [0.1] * 12}, {}, "thin prisms"),
        ({"distortion": [0.1] * 5, "fisheye": True}, {}, "k1 to k4"),
        ({"distortion": "strong"}, {}, "distortion must be"),
        ({}, {"crop": (200, 0, 480, 480)}, "within the frame of 640x480"),
        ({}, {"crop": (0.1, 0.1, 0.8, 0.8)}, "whole pixels"),
        ({}, {"crop": "centre"}, "did you mean 'center'"),
        ({}, {"crop": "center", "intrinsics": None}, "needs intrinsics"),
    ],
)
def test_an_impossible_lens_or_crop_is_refused(lens, keywords, words):
    with pytest.raises(ValueError, match=words):
        keywords = {"intrinsics": dataclasses.replace(WEBCAM, **lens)} | keywords
        Camera("top", (0, 0, 1), quat=(1, 0, 0, 0), **keywords)


def test_an_mjcfs_own_cameras_are_chosen_by_name(tmp_path):
    own = '<camera name="top" pos=".2 .3 .7"/><camera name="front" pos=".2 .3 .9"/>'
    model = edited_arm(tmp_path, "<worldbody>", f"<worldbody>{own}")
    keywords = {"model": model, "modalities": ("depth",), "resolution": 9}
    seen = make(1, cameras=("top", "front"), **keywords).reset(seed=0)[0]
    assert seen["top_depth"][0, 4, 4, 0] == pytest.approx(0.7, abs=1e-3)
    assert seen["front_depth"][0, 4, 4, 0] == pytest.approx(0.9, abs=1e-3)
    with pytest.raises(ValueError, match="did you mean 'top'"):
        make(1, cameras=("tpo",), **keywords)
