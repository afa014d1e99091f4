"""Which renderer each task takes, and what `renderer="auto"` picks."""

import numpy as np
import pytest

from helpers import make, scene_of
from so101_envs import Camera, Intrinsics, ModelRenderer
from so101_renderers import BRast, BTrace

BENT = Camera(
    "bent",
    (0.6, 0, 0.4),
    look_at=(0.2, 0, 0),
    intrinsics=Intrinsics(60, 60, 31.5, 31.5, 64, 64, (-0.2, 0.1, 0, 0)),
)


@pytest.mark.parametrize(
    ("given", "name", "kind"), [({}, "brast", BRast), ({"renderer": "btrace"}, "btrace", BTrace)]
)
def test_the_renderer_is_brast_unless_another_is_named(given, name, kind):
    env = make(1, cameras="wrist", **given)
    assert env.renderer == name and type(env.simulation.cameras.renderer.renderer) is kind


@pytest.mark.parametrize(
    ("cameras", "kind"),
    [({"front": 64}, BRast), ({"front": 4}, BTrace), ({"bent": 64, "front": 4}, BTrace)],
)
def test_auto_traces_rays_where_triangles_far_outnumber_pixels(cameras, kind):
    renderer = ModelRenderer(scene_of(cameras=[BENT]).model, 1, cameras, renderer="auto")
    assert type(renderer.qpos_renderer.scene_renderer.renderer) is kind


def test_auto_gives_the_image_of_the_reference():
    auto, reference = (
        make(2, "PickAndStack-v1", cameras="wrist", **given).reset(seed=0)[0]["wrist_rgb"]
        for given in ({}, {"renderer": "btrace"})
    )
    assert reference.std() > 10 and np.mean(np.abs(auto.astype(int) - reference) > 2) < 0.002


def test_an_unknown_renderer_is_named():
    with pytest.raises(ValueError, match=r"renderer 'autp'.*auto"):
        make(1, renderer="autp")
