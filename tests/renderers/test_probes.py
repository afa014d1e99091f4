"""Large images, whose pixels share shadow rays, against the same with rays for every pixel."""

import numpy as np
import pytest

from so101_envs.bench.generated import lumpy_ball
from so101_renderers import BRast, Images, Light, Material, Primitive, Scene, fovy_lens
from so101_renderers.shading import probes


def picture(shadows):
    lamps = [Light(direction=(1, 0.3, -1)), Light(kind="point", position=(1, 1, 1.5))]
    shapes, grey = [Primitive("plane"), Primitive("box"), lumpy_ball(14, 0)], Material()
    scene = Scene(shapes, [grey], worlds=2, max_instances=8, max_views=2, lights=lamps)
    scene.add_instances([0, 1], 0, scale=(1.5, 1.5, 1))
    scene.add_instances([0, 1], [1, 2], [(0, 0, 0.3), (0.2, 0, 0.5)], scale=(0.3, 0.3, 0.3))
    scene.add_views([0, 1], [0, 1], (0, 0, 2), lens=fovy_lens(90))
    images = Images(2, 340, 350)
    BRast(scene, [images], shadows=shadows).render()
    return images["rgb"].numpy()[..., 0].astype(float)


@pytest.mark.parametrize("shadows", [True, "soft"])
def test_shared_rays_draw_the_same_shadows(device, monkeypatch, shadows):
    shared = picture(shadows)
    monkeypatch.setattr(probes, "_WIDEST_SPACING", 1)
    own = picture(shadows)
    assert np.mean(picture(False) - picture(True) > 20) > 0.01
    if shadows is True:
        assert np.mean(shared != own) < 3e-4
    else:
        assert np.abs(shared - own).mean() < 1.5 and np.mean(np.abs(shared - own) > 25) < 2e-3
        grain = [np.abs(np.diff(image, 2)).mean() for image in (shared, own)]
        assert grain[0] < 0.8 * grain[1]
