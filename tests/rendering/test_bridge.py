"""The images against `mj_ray`, stored references and MuJoCo's own OpenGL."""

import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from PIL import Image

from helpers import DATA, assert_same, expert_states, idle, make, posed, scene_of
from so101_envs import Camera, Intrinsics
from so101_envs.rendering.model_renderer import ModelRenderer

GEOMETRY = ("depth", "segmentation", "normals")
RENDERERS = pytest.mark.parametrize("renderer", ["btrace", "brast"])


def cast_rays(model, qpos, name, height, width):
    data, camera = posed(model, qpos), model.camera(name).id
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    if model.cam_sensorsize[camera].all():
        (fx, fy), (px, py) = (
            model.cam_intrinsic[camera].reshape(2, 2) / model.cam_sensorsize[camera]
        )
    else:
        fy, px, py = 0.5 / np.tan(np.radians(model.cam_fovy[camera]) / 2), 0, 0
        fx = fy * height / width
    turn = data.cam_xmat[camera].reshape(3, 3)
    rays = np.stack([(x - 0.5 + px) / fx, (0.5 - py - y) / fy, -np.ones_like(x)], -1) @ turn.T
    groups, geom, normal = np.uint8([1, 1, 1, 0, 0, 0]), np.zeros(1, np.int32), np.zeros(3)
    rows = []
    for ray in rays.reshape(-1, 3):
        t = mujoco.mj_ray(model, data, data.cam_xpos[camera], ray, groups, 1, -1, geom, normal)
        rows.append((max(t, 0), geom[0], *normal @ turn))
    return np.reshape(rows, (height, width, 5))


def assert_agrees_with_mj_ray(model, qpos, cameras, **options):
    images = ModelRenderer(model, len(qpos), cameras, GEOMETRY, **options).render(qpos)
    for name, size in cameras.items():
        expected = np.array([cast_rays(model, row, name, *size) for row in qpos])
        depth, geom, normals = (images[f"{name}_{modality}"].numpy() for modality in GEOMETRY)
        right = (np.abs(depth[..., 0] - expected[..., 0]) < 2e-4) & (
            geom[..., 0] == expected[..., 1]
        )
        assert right.mean() >= 0.995, name
        hit = right & (geom[..., 0] >= 0)
        assert np.mean((normals * expected[..., 2:]).sum(-1)[hit] > 0.9) > 0.99, name
        assert not normals[geom[..., 0] < 0].any()
    return images


@pytest.fixture(scope="module")
def gallery():
    return mujoco.MjModel.from_xml_path(str(DATA / "gallery.xml"))


@pytest.fixture(scope="module")
def task_poses():
    return np.concatenate([state.qpos for state in expert_states(make(1), 56)[::18]])


@RENDERERS
def test_every_shape_and_camera_agrees_with_mj_ray(gallery, device, renderer):
    qpos = gallery.qpos0 + np.random.default_rng(0).normal(0, 0.08, (2, gallery.nq))
    cameras = {"wide": (45, 70), "pinhole": (48, 64), "watcher": (50, 33), "follower": (40, 40)}
    images = assert_agrees_with_mj_ray(gallery, qpos, cameras, renderer=renderer)
    seen = {gallery.geom(g).name for g in np.unique(images["wide_segmentation"].numpy()) if g >= 0}
    assert seen == {gallery.geom(g).name for g in range(gallery.ngeom)} - {"hidden"}


@RENDERERS
@pytest.mark.parametrize("model", ["builtin", "cad"])
def test_the_task_agrees_with_mj_ray(task_poses, device, renderer, model, request):
    if model == "cad":
        request.getfixturevalue("menagerie")
    cameras = {"front": (48, 48), "wrist": (48, 48)}
    scene = scene_of(model=model).model
    assert_agrees_with_mj_ray(scene, task_poses, cameras, renderer=renderer, detail_m=0.0)


def test_the_default_detail_moves_few_pixels(menagerie, task_poses):
    model, cameras = scene_of(model="cad").model, {"front": (200, 200), "wrist": (200, 200)}
    exact, simple = (
        ModelRenderer(model, len(task_poses), cameras, ["depth"], device="cpu", **options).render(
            task_poses
        )
        for options in ({"detail_m": 0.0}, {})
    )
    for key in exact:
        assert 0 < np.mean(np.abs(exact[key].numpy() - simple[key].numpy()) > 0.002) < 0.001


def test_a_humanoid_scene_is_drawn_too(g1_scene):
    spec = mujoco.MjSpec.from_file(str(g1_scene))
    for geom in spec.geoms:
        geom.group = 0
    spec.worldbody.add_camera(name="side", pos=(0, -2, 1.5), xyaxes=(1, 0, 0, 0, 0.5, 1))
    model = spec.compile()
    assert_agrees_with_mj_ray(
        model, model.key_qpos[:1], {"side": (64, 64)}, opaque=True, device="cpu"
    )


@RENDERERS
def test_the_reference_image_has_not_changed(gallery, device, renderer):
    options = {"renderer": renderer, "shadows": True, "antialias": 2}
    images = ModelRenderer(gallery, 1, {"wide": (120, 160)}, **options).render(gallery.qpos0[None])
    reference = np.array(Image.open(DATA / "gallery.png"), dtype=int)
    assert np.mean(np.abs(images["wide_rgb"].numpy()[0] - reference) > 3) < 0.003


@RENDERERS
def test_the_tasks_reference_image_has_not_changed(device, renderer):
    env = make(
        1,
        cameras=("front", "wrist"),
        resolution=96,
        renderer=renderer,
        backend="warp",
        device=device,
    )
    observation, _ = env.reset(seed=0)
    image = np.hstack([observation["front_rgb"][0], observation["wrist_rgb"][0]])
    assert np.mean(np.abs(image - np.array(Image.open(DATA / "task.png"), dtype=int)) > 3) < 0.003


def test_it_looks_like_mujocos_opengl(tmp_path):
    code = f"""
import mujoco, numpy
model = mujoco.MjModel.from_xml_path({str(DATA / "gallery.xml")!r})
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, 150, 200) as renderer:
    renderer.update_scene(data, "pinhole")
    numpy.save("opengl.npy", renderer.render())
"""
    environment = os.environ | {"MUJOCO_GL": "osmesa"}
    if subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment).returncode:
        pytest.skip("needs OSMesa, for OpenGL with no display")
    model = mujoco.MjModel.from_xml_path(str(DATA / "gallery.xml"))
    model.light_active[1] = False  # OpenGL leaves point lights out
    renderer = ModelRenderer(
        model, 1, {"pinhole": (150, 200)}, shadows=True, antialias=2, device="cpu"
    )
    ours = renderer.render(model.qpos0[None])["pinhole_rgb"].numpy()[0]
    assert np.abs(ours.astype(int) - np.load(tmp_path / "opengl.npy")).mean() < 5


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ('<geom size="1" material="linked"/>', "texture 'linked', which is by reference"),
        ('<geom size="1" material="packed"/>', "KTX texture 'packed'"),
        ('<light name="room" type="image"/>', "image light 'room'"),
        (
            '<flexcomp name="f" count="2 2 1" dim="2"><edge equality="true"/></flexcomp>',
            "flex",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(tmp_path, part, name):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    (tmp_path / "a.ktx").write_bytes(b"\xabKTX 11\xbb\r\n\x1a\n" + bytes(64))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><compiler texturedir="{tmp_path}"/><asset>
        <texture name="linked" type="2d" file="a.png" embed="false"/>
        <texture name="packed" type="2d" file="a.ktx"/>
        <material name="linked" texture="linked"/>
        <material name="packed" texture="packed"/></asset>"""
        f'<worldbody><camera name="c"/><geom size="1"/>{part}</worldbody></mujoco>'
    )
    with pytest.raises(ValueError, match=f"cannot render .*{name}"):
        ModelRenderer(model, 1, {model.camera(i).name: (8, 8) for i in range(model.ncam)})


def test_a_users_intrinsics_put_a_point_where_opencv_would():
    lens = Intrinsics(fx=210, fy=190, cx=70.0, cy=65.0, width=160, height=120)
    overhead = Camera("top", (0.2, 0.0, 0.9), quat=(1, 0, 0, 0), intrinsics=lens)
    env = make(1, cameras=[overhead], resolution=(120, 160), modalities=("segmentation",))
    geoms = env.reset(seed=0)[0]["top_segmentation"][0, ..., 0]
    x, y, z = env.get_state().qpos[0, 13:16] - overhead.pos
    rows, columns = np.nonzero(geoms == env.segment_names.index("blue_cube"))
    assert columns.mean() == pytest.approx(70 + 210 * x / -z, abs=0.5)
    assert rows.mean() == pytest.approx(65 - 190 * y / -z, abs=0.5)


@pytest.mark.parametrize("robot", ["so101", "rebot"])
def test_both_cameras_show_the_task(robot):
    env = make(64, robot=robot, cameras=("front", "wrist"), modalities=("segmentation",))
    observation, model = env.reset(seed=0)[0], env.mj_model

    def pixels(camera, body):
        geoms = observation[f"{camera}_segmentation"]
        return ((geoms >= 0) & (model.geom_bodyid[geoms] == model.body(body).id)).sum((1, 2, 3))

    assert min(pixels("front", cube).min() for cube in ("red_cube", "blue_cube")) >= 12
    for finger, _ in env.simulation.scene.robot.gripper.pads:
        assert pixels("wrist", finger).min() >= 40


def test_slow_cameras_repeat_a_frame_but_never_across_a_reset(backend):
    keywords = {"cameras": ("wrist",), "resolution": 24, "max_episode_steps": 7, **backend}
    frames = []
    for env in (make(1, **keywords), make(1, camera_period=3, **keywords)):
        first = env.reset(seed=0)[0]
        later = [env.step(idle(env) + np.array([1, 0, 0, 0, 1, 0]))[0] for _ in range(9)]
        frames.append(np.array([observation["wrist_rgb"] for observation in (first, *later)]))
    assert_same(frames[1], frames[0][[0, 0, 0, 3, 3, 3, 6, 7, 8, 8]])
    assert np.any(frames[0][4] != frames[0][3])
