"""Each thing in an MJCF that changes MuJoCo's image, against its OpenGL renderer."""

import ctypes.util
import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from scipy.ndimage import minimum_filter

import mjcf_cases
from mjcf_cases import FLUSH, LEFT_OUT, MATCHED, SIZE, model_of
from so101_envs import ModelRenderer

# The two renderers share a shader, so brast draws only the cases about what is in front.
FOR_BOTH = [name for name in MATCHED if name.startswith(("coincident", "transl", "height", "orth"))]


@pytest.fixture(scope="module")
def opengl(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("opengl"), os.environ | {"MUJOCO_GL": "osmesa"}
    command = [sys.executable, mjcf_cases.__file__, "images.npz"]
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if ran.returncode and not ctypes.util.find_library("OSMesa"):
        pytest.skip("needs OSMesa, for OpenGL with no display")
    assert not ran.returncode, ran.stderr
    return dict(np.load(folder / "images.npz"))


def drawn(model, renderer="btrace", **options):
    options |= {"renderer": renderer, "shadows": True}
    images = ModelRenderer(model, 1, {"c": SIZE}, **options).render(model.qpos0[None])
    return images["c_rgb"].numpy()[0].astype(int)


def share_unlike(first, second):
    """Count only patches of 3 by 3 pixels, since edges and seams are filtered differently."""
    return np.mean(minimum_filter(np.abs(first - second).max(axis=-1), 3) > 10)


def test_what_is_matched_looks_as_in_opengl(opengl, device):
    cases = [(name, "btrace") for name in MATCHED] + [(name, "brast") for name in FOR_BOTH]
    unlike = []
    for name, renderer in cases:
        ours = drawn(model_of(name), renderer)
        assert opengl[name].max() > 30, name
        if share_unlike(ours, opengl[name]) > 0.004 or np.abs(ours - opengl[name]).mean() > 2.5:
            unlike.append((name, renderer))
    assert not unlike


def test_what_the_manual_lists_as_different_is_different(opengl):
    alike = [n for n in LEFT_OUT if share_unlike(drawn(model_of(n)), opengl[n]) <= 0.004]
    assert not alike


@pytest.mark.parametrize("renderer", ["btrace", "brast"])
def test_of_two_flush_faces_the_later_shows(device, renderer):
    for name in FLUSH:
        model = model_of(name)
        both = drawn(model, renderer)
        # The same picture, with the first geom shrunk and sunk well out of the way.
        model.geom_pos[0, 2] -= 2e-4
        model.geom_size[0, 1] -= 2e-4
        model.geom_sameframe[0] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE
        assert np.sum(np.abs(both - drawn(model, renderer)).max(axis=-1) > 10) <= 3, name
        assert (both[..., 2] > both[..., 0] + 50).sum() > 100, name


def test_opaque_draws_a_translucent_geom_solid():
    model = model_of("translucent")
    solid = drawn(model, opaque=True)
    assert share_unlike(solid, drawn(model)) > 0.05
    model.geom_rgba[:, 3] = 1
    np.testing.assert_array_equal(solid, drawn(model))
