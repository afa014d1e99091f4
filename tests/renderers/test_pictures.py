"""Pictures as users save them."""

import io

import numpy as np
import pytest
from PIL import Image

from so101_renderers.randomize.pictures import load_folder, read_picture

RAMP = np.tile(np.linspace(0, 255, 16).astype(np.uint8), (12, 1))


def test_what_is_clear_is_white(tmp_path):
    ink = np.zeros((*RAMP.shape, 4), np.uint8)
    ink[..., 3] = RAMP
    for mode in ("RGBA", "LA"):
        Image.fromarray(ink).convert(mode).save(tmp_path / "ink.png")
        np.testing.assert_array_equal(read_picture(tmp_path / "ink.png")[..., 1], 255 - RAMP)
    Image.new("P", (2, 2)).save(tmp_path / "clear.gif", transparency=0)
    assert (read_picture(tmp_path / "clear.gif") == 255).all()


@pytest.mark.parametrize(
    ("name", "white", "dtype"),
    [
        ("a.tif", 1, np.float32),
        ("a.tif", 255, np.float32),
        ("a.tif", 65535, np.int32),
        ("a.png", 65535, np.uint16),
        ("a.pgm", 65535, np.uint16),
    ],
)
def test_deep_greys_keep_their_shades(tmp_path, name, white, dtype):
    Image.fromarray((RAMP / 255 * white).astype(dtype)).save(tmp_path / name)
    np.testing.assert_allclose(read_picture(tmp_path / name)[..., 0], RAMP, atol=1)


@pytest.mark.parametrize("brightest", [3.5, -1, np.nan, 1e6])
def test_floats_on_no_usual_scale_are_refused(tmp_path, brightest):
    Image.fromarray((RAMP / 255 * brightest).astype(np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match=r"a\.tif: its values run from"):
        read_picture(tmp_path / "a.tif")


def test_a_folder_gives_all_that_pillow_opens_and_names_the_rest(tmp_path):
    kinds = {"a.JPG": "jpeg", "b.jfif": "jpeg", "c.avif": "avif", "no suffix": "png"}
    for index, (name, kind) in enumerate(kinds.items()):
        Image.new("RGB", (16, 16), (60 * index,) * 3).save(tmp_path / name, kind)
    (tmp_path / "d.HEIC").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64))
    with pytest.warns(UserWarning, match=r"skipped 1 .* d\.HEIC"):
        shades = [picture.mean() for picture in load_folder(tmp_path)]
    assert shades == pytest.approx([0, 60, 120, 180], abs=3)
    for name in kinds:
        (tmp_path / name).unlink()
    with pytest.raises(ValueError, match=r"0 pictures.* d\.HEIC"):
        load_folder(tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "webp", "gif", "bmp"])
def test_a_damaged_picture_is_read_or_refused_by_name(tmp_path, kind):
    random, saved, refused = np.random.default_rng(0), io.BytesIO(), 0
    Image.fromarray(random.integers(256, size=(160, 160, 3), dtype=np.uint8)).save(saved, kind)
    for trial in range(30):
        data = bytearray(saved.getvalue())
        at = len(data) // 2 if trial < 2 else random.integers(len(data) if trial % 3 else 200)
        data[at:] = bytes(len(data) - at) if trial % 2 else b""
        (tmp_path / "damaged").write_bytes(data)
        try:
            picture = read_picture(tmp_path / "damaged")
            assert picture.dtype == np.uint8 and picture.shape[2] == 3
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused >= 10
