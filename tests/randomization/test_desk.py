"""Making the picture match a real desk: a green screen, a texture laid once, and soft light."""

import mujoco
import numpy as np
import pytest
from PIL import Image

from helpers import scene_of
from so101_envs import Camera, Intrinsics, ModelRenderer
from so101_envs import randomization as dr
from so101_envs.randomization.visual.selection import geom_groups
from so101_envs.rendering.geoms import visible_geoms
from so101_envs.scene.cameras import add_camera
from so101_envs.scene.colors import geom_rgba

DESK = """<mujoco>
<visual><headlight ambient=".3 .3 .3" diffuse=".3 .3 .3" specular="0 0 0"/></visual>
<worldbody><light type="directional" dir="1 0 -1" diffuse=".5 .5 .5" specular="0 0 0"/>
<geom name="table" type="box" size=".4 .3 .01" pos="0 0 -.01" rgba="1 1 1 1"/>
<geom name="block" type="box" size=".05 .1 .05" pos="0 0 .05" rgba="1 1 1 1"/>
<camera name="side" pos=".5 -.5 .2" xyaxes="1 1 0 -.2 .2 1"/></worldbody></mujoco>"""
TABLE, BLOCK = 0, 1
# From 1 m above the table, a pixel is 1 cm of it, and the crop shows x from -0.3 to 0.5.
TOP = Camera(
    "top",
    (0, 0, 1),
    quat=(1, 0, 0, 0),
    intrinsics=Intrinsics(100, 100, 49.5, 39.5, 100, 80),
    crop=(20, 0, 80, 80),
)
UNSHADED, SHADED = 0.6 + 0.5 * np.sqrt(0.5), 0.6


def desk(*components, worlds=1, **options):
    spec = mujoco.MjSpec.from_string(DESK)
    add_camera(spec, TOP)
    cameras, modalities = {"top": 80, "side": (30, 40)}, ("rgb", "segmentation")
    options |= {"randomization": list(components)}
    renderer = ModelRenderer(spec.compile(), worlds, cameras, modalities, **options)
    images = renderer.render(np.zeros((worlds, 0)))
    return {name: image.numpy().astype(int).squeeze() for name, image in images.items()}


@pytest.fixture
def photo(tmp_path):
    """Return a whole frame of the top camera, and save it at twice its size."""
    pixels = np.random.default_rng(0).integers(60, 256, (20, 25, 3), dtype=np.uint8)
    image = Image.fromarray(pixels).resize((200, 160), Image.Resampling.BICUBIC)
    image.save(tmp_path / "desk.png")
    return np.asarray(image.reduce(2)).astype(int)


def test_a_green_screen_shows_one_camera_its_photograph_with_the_shadows(tmp_path, photo, device):
    screen = dr.GreenScreen(cameras="top", folder=tmp_path / "desk.png")
    seen = desk(screen, shadows=True)
    unused = desk(dr.GreenScreen(folder=tmp_path, probability=0), shadows=True)
    expected = photo[:, 20:].astype(float)
    expected[30:50, 35:45] *= SHADED / UNSHADED  # the block's shadow is as long as it is high
    is_block = seen["top_segmentation"] == BLOCK
    assert np.abs(seen["top_rgb"] - expected)[~is_block].max() <= 4
    assert (seen["top_rgb"] == unused["top_rgb"])[is_block].all()
    for name in ("side_rgb", "top_segmentation"):
        np.testing.assert_array_equal(seen[name], unused[name])


def test_each_camera_and_world_draws_its_own_photograph(tmp_path, device):
    for shade in (100, 200):
        Image.new("RGB", (64, 48), (shade, 0, 0)).save(tmp_path / f"{shade}.png")
    seen = desk(dr.GreenScreen(folder=tmp_path, names=()), worlds=16, shadows=True)
    pairs = zip(seen["top_rgb"][:, 0, 0, 0], seen["side_rgb"][:, 0, 0, 0], strict=True)
    assert set(pairs) == {(100, 100), (100, 200), (200, 100), (200, 200)}
    assert seen["top_rgb"][seen["top_segmentation"] == TABLE].min() > 100
    with pytest.raises(ValueError, match="needs folder"):
        dr.GreenScreen()


def test_a_texture_is_laid_once_with_no_seam(tmp_path, device):
    x, y = np.meshgrid(np.linspace(0, 255, 8), np.linspace(0, 255, 6))
    Image.fromarray(np.uint8(np.stack([x, y, 0 * x], -1))).save(tmp_path / "top.png")
    once = dr.Texture(names="table", folder=tmp_path / "top.png", probability=1, repeat=1, offset=0)
    table = desk(once)["top_rgb"][10:70, :70] / UNSHADED
    expected = Image.open(tmp_path / "top.png").resize((80, 60), Image.Resampling.BILINEAR)
    errors = np.abs(table - np.asarray(expected)[:, 10:])
    errors[18:42, 23:37] = 0  # the block
    assert errors.max() < 4


def test_soft_light_blurs_shadows_and_lifts_what_faces_away(device):
    hard, soft = (desk(shadows=shadows) for shadows in (True, "soft"))
    # Far from the block, the table gets all of the light, under a camera's gamma.
    assert soft["top_rgb"][12:18, 2:8].mean() == pytest.approx(255 * UNSHADED ** (1 / 2.2), abs=2)
    # A lamp 20 degrees wide spreads the shadow's end from 7 to 14 cm behind the block.
    hard_row, soft_row = (seen["top_rgb"][37:43, 37:52, 0].mean(axis=0) for seen in (hard, soft))
    assert np.diff(hard_row).max() > 80 and np.diff(soft_row).max() < 15
    assert soft_row[-1] - soft_row[0] > 35
    is_block = hard["side_segmentation"] == BLOCK
    assert np.median(hard["side_rgb"][is_block]) < 140 < 190 < np.median(soft["side_rgb"][is_block])
    with pytest.raises(ValueError, match="'soft'"):
        desk(shadows="blurred")


@pytest.mark.parametrize("source", ["builtin", "cad", "menagerie"])
def test_printed_and_servo_name_the_same_parts_of_every_model(menagerie, source):
    model = scene_of(model=source).model
    visible = visible_geoms(model, (0, 1, 2))
    for name, colour in (("printed", (1, 0.82, 0.12)), ("servo", (0.1, 0.1, 0.1))):
        wearing = [geom for geom in visible if np.allclose(geom_rgba(model, geom)[:3], colour)]
        assert len(wearing) >= 6
        assert geom_groups(model, visible, "color", dr.Color(names=name)) == {name: wearing}
