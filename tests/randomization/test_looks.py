import colorsys

import mujoco
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from helpers import DATA, assert_same, idle, make, posed, scene_of
from so101_envs import ModelRenderer
from so101_envs import randomization as dr
from so101_envs.randomization import Randomization

MODEL = scene_of().model
HOME = MODEL.key_qpos[0]
TABLE, RED, BLUE = (MODEL.geom(name).id for name in ("table", "red_cube", "blue_cube"))
ALL = ("rgb", "depth", "segmentation")


class Shot:
    """The home pose through one camera, in some worlds."""

    def __init__(self, components=(), worlds=1, camera="front", side=64, **options):
        self.renderer = ModelRenderer(
            MODEL, worlds, {camera: side}, ALL, randomization=components, **options
        )
        images = self.renderer.render(np.tile(HOME, (worlds, 1)))
        arrays = {name.partition("_")[2]: image.numpy() for name, image in images.items()}
        self.rgb, self.depth = arrays["rgb"].astype(float), arrays["depth"][..., 0]
        self.ids, self.tracks = arrays["segmentation"][..., 0], arrays.get("tracks")
        self.drawn = self.renderer.drawn()
        self.scene = self.renderer.qpos_renderer.scene_renderer.scene

    def colour(self, geom, world=0):
        return self.rgb[world][self.ids[world] == geom].mean(0)

    def camera(self, world=0):
        pose = self.scene.views.pose.numpy()[world]
        return pose[:3], Rotation.from_quat(pose[3:])


@pytest.fixture
def plain(device):
    return Shot()


def hue_gap(first, second):
    return abs((first - second + 0.5) % 1 - 0.5)


def test_a_free_colour_is_the_one_drawn_and_only_where_named(plain):
    shot = Shot([dr.Color(names="table", saturation=(0.6, 1), value=(0.5, 1))], 8)
    for world, hue in enumerate(shot.drawn["color/table/hue"]):
        assert hue_gap(colorsys.rgb_to_hsv(*shot.colour(TABLE, world))[0], hue) < 0.01
    assert np.ptp(shot.drawn["color/table/hue"]) > 0.4
    assert (shot.rgb == plain.rgb)[shot.ids != TABLE].all()


def test_a_fixed_hue_shifts_the_surfaces_own(device):
    shot = Shot([dr.FixedHue(hue_shift=0.02, saturation_shift=-0.1, value_shift=0.05)])
    for geom in (RED, BLUE):
        own = np.add(colorsys.rgb_to_hsv(*MODEL.geom_rgba[geom, :3]), (0.02, -0.1, 0.05))
        found = shot.scene.materials.numpy()["color"][0, geom]
        np.testing.assert_allclose(found, colorsys.hsv_to_rgb(*own), atol=1e-5)


def test_geoms_share_a_draw_as_asked():
    counts = [len(Shot([dr.Gloss(per=per)]).drawn) for per in ("material", "body", "geom")]
    assert counts == [6, MODEL.nbody, (MODEL.geom_group < 3).sum()]


@pytest.mark.parametrize(
    "component",
    [
        dr.Gloss(names="printed", amount=0.3),
        dr.Metallic(names="printed", amount=1),
        dr.Emission(names="printed", probability=1, strength=0.5),
        dr.Texture(names="printed", probability=1),
    ],
    ids=lambda component: type(component).__name__,
)
def test_a_finish_changes_its_surfaces_alone(plain, component):
    changed = (Shot([component]).rgb != plain.rgb).any(-1)
    assert changed.sum() > 10
    assert set(MODEL.geom_matid[plain.ids[changed]]) == {MODEL.mat("printed").id}


def test_a_probability_is_kept():
    drawn = Shot([dr.Emission(probability=0.2)], 200, side=1).drawn
    flips = np.array([values for name, values in drawn.items() if name.endswith("/on")])
    assert set(flips.ravel()) == {0, 1} and flips.mean() == pytest.approx(0.2, abs=0.04)


@pytest.mark.filterwarnings("ignore:skipped 1 of the files")
def test_a_folder_gives_textures_and_backgrounds(tmp_path, device):
    Image.new("RGB", (900, 700), (0, 255, 0)).save(tmp_path / "a.PNG")
    Image.new("P", (5, 3), (255, 0, 255)).save(tmp_path / "b.bmp")
    for junk in ("notes.txt", "._a.png"):
        (tmp_path / junk).write_text("no picture")
    options = {"folder": tmp_path, "probability": 1}
    shot = Shot([dr.Texture(names="table", **options), dr.Background(**options)], 12)
    colours = np.array([(0, 255, 0), (255, 0, 255)])
    for geom, name in ((-1, "background/picture"), (TABLE, "texture/table/picture")):
        assert set(shot.drawn[name]) == {0, 1}
        for world, picture in enumerate(shot.drawn[name].astype(int)):
            assert_same(shot.colour(geom, world) > 1, colours[picture] > 1)
    (tmp_path / "c.jpg").write_text("no picture")
    with pytest.raises(ValueError, match=r"c\.jpg"):
        Shot([dr.Background(**options)])


def test_the_rig_aims_at_its_target_and_shares_the_total(device):
    parts = [dr.LightIntensity(), dr.LightRig(count=4, target=(0.2, 0, 0)), dr.LightCone()]
    shot = Shot(parts, 3)
    lights = shot.scene.lights.numpy()
    offset = lights["position"][:, :4] - (0.2, 0, 0)
    distance = np.linalg.norm(offset, axis=-1, keepdims=True)
    np.testing.assert_allclose(lights["direction"][:, :4], -offset / distance, atol=1e-5)
    np.testing.assert_allclose(offset[:, 2, 2], shot.drawn["light_rig/2/height_m"], atol=1e-5)
    total, cone = shot.drawn["light_intensity/total"], shot.drawn["light_cone/1/cutoff_deg"]
    np.testing.assert_allclose(lights["diffuse"][..., 0].sum(1), total, rtol=1e-5)
    np.testing.assert_allclose(lights["cos_cutoff"][:, 1], np.cos(np.radians(cone)), rtol=1e-5)
    green = Shot([*parts, dr.LightHue(hue=1 / 3, saturation=1)]).colour(TABLE) / shot.colour(TABLE)
    assert green[1] == pytest.approx(1) and green[0] < 0.8


def test_cameras_move_by_what_was_drawn(plain):
    pos, turn = plain.camera()
    shot = Shot([dr.CameraJitter(turn_deg=(-5, 5))])
    shift, angles = (shot.drawn[f"camera_jitter/front/{n}"][0] for n in ("shift_m", "turn_deg"))
    np.testing.assert_allclose(shot.camera()[0], pos + turn.apply(shift), atol=1e-6)
    moved = (turn.inv() * shot.camera()[1]).as_euler("xyz", degrees=True)
    np.testing.assert_allclose(moved, angles, atol=1e-3)

    centre = tuple(HOME[6:9])
    orbit = dr.CameraOrbit(centre=centre, azimuth_deg=30, elevation_deg=10, distance_scale=1.5)
    before, after = Shot(track="red_cube"), Shot([orbit], track="red_cube")
    np.testing.assert_allclose(after.tracks[0, 0, :3], before.tracks[0, 0, :3] * (1, 1, 1.5), 1e-4)
    arms = np.array([each.camera()[0] - centre for each in (before, after)])
    angles = np.arctan2(arms[:, 1], arms[:, 0]), np.arctan2(arms[:, 2], np.hypot(*arms.T[:2]))
    np.testing.assert_allclose(np.degrees(np.diff(angles)).ravel(), (30, 10), atol=1e-3)
    assert not Shot([orbit], camera="wrist").drawn

    aimed = Shot([dr.LookAt(body="blue_cube", miss_m=0)], track="blue_cube")
    np.testing.assert_allclose(aimed.tracks[0, 0, :2], 31.5, atol=1e-3)
    wider = Shot([dr.FieldOfView(change_deg=20)], track="red_cube")
    ratio = (wider.tracks[0, 0, :2] - 31.5) / (before.tracks[0, 0, :2] - 31.5)
    np.testing.assert_allclose(ratio, np.tan(np.radians(26)) / np.tan(np.radians(36)), 1e-4)


@pytest.mark.parametrize("renderer", ["btrace", "brast"])
def test_hidden_geoms_and_distractors_come_and_go(device, renderer):
    parts = [dr.Hide(names="servo", per="material"), dr.Hide(names=["red_cube", "table"])]
    parts.append(dr.Distractors(count=(0, 5), x_m=(0.3, 0.36), y_m=(-0.12, 0.12)))
    shot = Shot(parts, 12, renderer=renderer)
    names, counts = np.array([*shot.renderer.segment_names, "nothing"]), set()
    for seeds in (range(12), range(12, 24), range(12)):
        images = shot.renderer.render(np.tile(HOME, (12, 1)), seeds)
        drawn, ids = shot.renderer.drawn(), images["front_segmentation"].numpy()
        table = shot.scene.instances
        rows = table.world.numpy()[table.segment.numpy() >= MODEL.ngeom]
        assert_same(np.bincount(rows[rows >= 0], minlength=12), drawn["distractors/count"])
        for world, seen in enumerate(map(np.unique, ids)):
            materials = set(MODEL.geom_matid[seen[(seen >= 0) & (seen < MODEL.ngeom)]])
            assert (MODEL.mat("servo").id not in materials) == drawn["hide/servo/on"][world]
            assert MODEL.mat("printed").id in materials
            assert (TABLE not in seen) == drawn["hide_2/world/on"][world]
            count = int(drawn["distractors/count"][world])
            clutter = {name for name in names[seen] if name.startswith("distractor")}
            assert clutter <= {f"distractor/{slot}" for slot in range(count)}
            assert bool(clutter) == bool(count)
            counts.add(count)
    assert len(counts) > 3
    assert_same(images["front_rgb"].numpy(), shot.rgb)


def test_exposure_and_grading_follow_their_formulas(plain):
    darker = Shot([dr.Exposure(stops=-1)]).rgb
    np.testing.assert_allclose(darker, plain.rgb * 0.5 ** (1 / 2.2), atol=0.51)
    neutral = {"hue_shift": 0, "saturation": 1, "contrast": 1, "brightness": 0, "temperature": 0}
    grey = plain.rgb @ (0.2126, 0.7152, 0.0722)
    for change, expected in (
        ({"hue_shift": 1 / 3}, np.roll(plain.rgb, 1, -1)),
        ({"saturation": 0}, np.stack([grey] * 3, -1)),
        ({"contrast": 0.5, "brightness": 0.1}, 0.5 * plain.rgb + 0.35 * 255),
        ({"temperature": 0.2}, (plain.rgb * (1.2, 1, 0.8)).clip(0, 255)),
    ):
        np.testing.assert_allclose(
            Shot([dr.ColorGrading(**neutral | change)]).rgb, expected, atol=0.6
        )


def test_blur_is_gaussian_and_grain_has_its_deviation(plain):
    expected = ndimage.gaussian_filter(plain.rgb, 1.2, radius=3, axes=(1, 2))
    assert np.abs(Shot([dr.Blur(sigma_px=1.2)]).rgb - expected)[:, 3:-3, 3:-3].max() < 0.6
    noise = (Shot([dr.Grain(strength=0.04)], 2).rgb - plain.rgb)[:, plain.ids[0] == TABLE] / 255
    assert noise.std() == pytest.approx(0.04, rel=0.05) and abs(noise.mean()) < 2e-3
    channels = np.corrcoef([*noise[0].T, noise[1, :, 0], np.roll(noise[0, :, 0], 1)])
    assert np.abs(channels - np.eye(5)).max() < 0.08


def test_bloom_and_occlusion_act_near_their_causes(plain):
    lamp = dr.Emission(names="red_cube", probability=1, strength=1)
    dim = dr.Color(exclude="red_cube", value=0.3)
    glow = (Shot([lamp, dim, dr.Bloom(strength=3, threshold=0.7)]).rgb - Shot([lamp, dim]).rgb)[0]
    from_red = ndimage.distance_transform_edt(plain.ids[0] != RED)
    assert glow[(from_red > 0) & (from_red < 3), 0].min() > 5
    assert not glow[(from_red > 22) & (np.arange(64)[:, None] > 40)].any()

    shade = (plain.rgb - Shot([dr.AmbientOcclusion(strength=1, radius_m=0.03)]).rgb)[0].sum(-1)
    from_things = ndimage.distance_transform_edt(plain.ids[0] == TABLE)
    assert shade.min() >= 0 and shade[(from_red > 0) & (from_red < 2)].mean() > 15
    assert not shade[from_things > 6].any()


def test_depth_noise_and_dropout(plain):
    hit = plain.depth[0] > 0
    noisy = Shot([dr.DepthNoise(sigma_m=0.01)]).depth[0]
    scaled = (noisy - plain.depth[0])[hit] / plain.depth[0][hit] ** 2
    assert scaled.std() == pytest.approx(0.01, rel=0.06) and not noisy[~hit].any()
    holed = Shot([dr.DepthDropout(share=0.3, grazing_deg=0)])
    assert (holed.depth[0][hit] == 0).mean() == pytest.approx(0.3, abs=0.03)
    assert_same(holed.rgb, plain.rgb)
    # The camera looks down at 39 degrees, so the table's far half is seen at less.
    grazed = Shot([dr.DepthDropout(share=0, grazing_deg=39)]).depth[0]
    assert not grazed[:30][plain.ids[0, :30] == TABLE].any() and grazed[56:, 32].all()


def test_the_tracker_agrees_with_mujoco_and_the_segmentation(device):
    names = ["red_cube", "gripper", "table", "fixed_pad"]
    shot, data = Shot(side=(60, 90), track=names), posed(MODEL, HOME)
    camera, focal = data.camera("front"), 30 / np.tan(np.radians(26))
    for name, track in zip(names, shot.tracks[0], strict=True):
        is_body = name in ("red_cube", "gripper")
        place = (data.body if is_body else data.geom)(name).xpos
        x, y, z = (place - camera.xpos) @ camera.xmat.reshape(3, 3)
        np.testing.assert_allclose(
            track[:3], (44.5 - focal * x / z, 29.5 + focal * y / z, -z), 1e-4
        )
        own = MODEL.geom_bodyid == MODEL.body(name).id if is_body else None
        geoms = np.flatnonzero(own) if is_body else [MODEL.geom(name).id]
        down, across = np.nonzero(np.isin(shot.ids[0], geoms))
        if name == "fixed_pad":  # a collider, which is never drawn
            assert_same(track[3:], [-1, -1, -1, -1, 0])
        else:
            assert_same(track[3:], [across.min(), down.min(), across.max(), down.max(), len(down)])


def test_the_cameras_show_each_cubes_size(backend):
    size = dr.ObjectSize(objects="red_cube", size_m=(0.02, 0.06))
    keywords = {"cameras": "front", "resolution": 128, "track": ["red_cube"], **backend}
    env, nominal = make(6, randomization=size, **keywords), make(6, **keywords)
    observation = env.reset(seed=0)[0]
    assert observation in env.observation_space
    ratio = observation["front_tracks"][:, 0, 7] / nominal.reset(seed=0)[0]["front_tracks"][:, 0, 7]
    np.testing.assert_allclose(ratio, (env.drawn()["object_size_m"][:, 0] / 0.044) ** 2, rtol=0.2)


def test_draws_last_for_an_episode_or_a_frame_and_a_final_frame_keeps_its_own(backend):
    parts = [dr.Color(names="table"), dr.Color(names="printed", every="frame")]
    keywords = {"cameras": "front", "resolution": 16, "autoreset_mode": "SameStep", **backend}
    env = make(1, randomization=parts, max_episode_steps=2, **keywords)
    first, drawn = env.reset(seed=0)[0], [env.drawn()]
    for _ in range(2):
        observation, *_, info = env.step(idle(env))
        drawn.append(env.drawn())
    table, printed = (
        [each[n][0] for each in drawn] for n in ("color/table/hue", "color_2/printed/hue")
    )
    assert table[0] == table[1] != table[2] and len(set(printed)) == 3
    corner = first["front_rgb"][0, -1, 0]
    assert_same(info["final_obs"][0]["front_rgb"][-1, 0], corner)
    assert (observation["front_rgb"][0, -1, 0] != corner).any()


def test_the_renderer_shows_what_an_environment_does_after_that_seed(backend):
    env = make(randomization="visual", cameras=("front", "wrist"), **backend)
    observation = env.reset(seed=[7, 2**40])[0]
    renderer = ModelRenderer(MODEL, 2, {"wrist": 64}, randomization="visual", device=env.device)
    images = renderer.render(env.get_state().qpos[::-1], [2**40, 7])
    assert_same(images["wrist_rgb"].numpy()[::-1], observation["wrist_rgb"])


def test_red_stays_tellable_from_blue(device):
    shot = Shot("sim2real", 300)
    for world in range(300):
        red, blue = shot.colour(RED, world), shot.colour(BLUE, world)
        assert red[0] > max(red[1:]) + 25 and blue[2] > max(blue[:2]) + 15


def test_corners_of_the_preset_stay_finite_and_red(device):
    shot = Shot("visual", side=48, track="red_cube")
    scene_renderer, random = shot.renderer.qpos_renderer.scene_renderer, np.random.default_rng(0)
    draws = scene_renderer.randomizer._draws
    ranges = draws.numpy().copy()
    for ends in (0, 1, *random.integers(2, size=(150, len(ranges)))):
        corner = ranges.copy()
        corner["low"] = corner["high"] = np.where(ends, ranges["high"], ranges["low"])
        draws.assign(corner)
        images = {name: a.numpy() for name, a in shot.renderer.render(HOME[None]).items()}
        tables = [
            a.numpy()
            for a in (shot.scene.materials, shot.scene.lights, scene_renderer.renderer.effects)
        ]
        fields = [table[name] for table in tables for name in table.dtype.names]
        assert all(np.isfinite(array).all() for array in (*images.values(), *fields))
        rgb, ids = images["front_rgb"][0].astype(float), images["front_segmentation"][0, ..., 0]
        red, blue = rgb[ids == RED].mean(0), rgb[ids == BLUE].mean(0)
        assert red[0] - red[2] > 10 and blue[2] - blue[0] > 10


@pytest.mark.parametrize("options", [{}, {"shadows": True, "antialias": 2, "renderer": "brast"}])
def test_the_preset_serves_any_scene(device, options):
    model = mujoco.MjModel.from_xml_path(str(DATA / "gallery.xml"))
    name, randomization = model.camera(0).name, Randomization.preset("sim2real")
    renderer = ModelRenderer(model, 2, {name: 32}, randomization=randomization, **options)
    first, second = renderer.render(np.tile(model.qpos0, (2, 1)))[f"{name}_rgb"].numpy().astype(int)
    assert np.abs(first - second).mean() > 10 and min(first.std(), second.std()) > 10
