"""Colours against the formulas, on a floor seen from straight above."""

import numpy as np
import pytest

from so101_envs.bench.generated import lumpy_ball
from so101_renderers import (
    BRast,
    BTrace,
    Images,
    Light,
    Material,
    Mesh,
    Primitive,
    Scene,
    fovy_lens,
)

SIDE, EYE = 32, np.array([0.0, 0.0, 2.0])
FLAT = [Light(ambient=(1, 1, 1), diffuse=(0, 0, 0), specular=(0, 0, 0))]
WHITE = Material(color=(1, 1, 1), specular=0)


def floor(materials, shapes=(), worlds=1, half=2.0, **options):
    shapes = [Primitive("plane"), *shapes]
    scene = Scene(shapes, materials, worlds=worlds, max_instances=8, max_views=worlds, **options)
    scene.add_instances(np.arange(worlds), 0, scale=(half, half, 1))
    scene.add_views(np.arange(worlds), np.arange(worlds), EYE, lens=fovy_lens(90))
    return scene


def rgb(scene, renderer=BTrace, **options):
    images = Images(scene.worlds, SIDE, SIDE)
    renderer(scene, [images], **options).render()
    return images["rgb"].numpy() / 255


def floor_points():
    x, y = np.meshgrid(*[(np.arange(SIDE) + 0.5) / SIDE * 4 - 2] * 2)
    return np.stack([x, -y, 0 * x], -1)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize("kind", ["directional", "point", "spot", "headlight"])
def test_blinn_phong(device, kind):
    material = Material(color=(0.8, 0.5, 0.2), specular=0.6, shininess=20, emission=0.1)
    light = Light(
        kind=kind,
        position=(0.5, -0.3, 1.5),
        direction=(0.2, 0.4, -1),
        ambient=(0.1, 0.1, 0.2),
        attenuation=(0.8, 0.1, 0.05),
        cutoff_deg=40,
        exponent=3,
    )
    points, axis = floor_points(), unit(np.array(light.direction))
    offset = light.position - points
    distance = np.linalg.norm(offset, axis=-1, keepdims=True)
    towards = {"directional": -axis, "headlight": np.array([0, 0, 1.0])}.get(kind, unit(offset))
    strength = 1 / (0.8 + 0.1 * distance + 0.05 * distance**2) if kind in ("point", "spot") else 1
    if kind == "spot":
        cosine = (-towards @ axis)[..., None]
        strength = strength * (cosine > np.cos(np.radians(40))) * cosine**3
    glint = unit(towards + unit(EYE - points))[..., 2:] ** 20
    diffuse = 0.1 + strength * (light.ambient + 0.7 * towards[..., 2:])
    expected = material.color * diffuse + strength * 0.6 * 0.3 * glint
    np.testing.assert_allclose(rgb(floor([material], lights=[light]))[0], expected, atol=0.004)


@pytest.mark.parametrize("renderer", [BTrace, BRast])
def test_a_shadow_falls_where_the_light_is_blocked(device, renderer):
    sun = Light(direction=(1, 0, -1), ambient=(0.2, 0.2, 0.2), specular=(0, 0, 0))
    roof = Mesh([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    scene = floor([WHITE], [roof], lights=[sun])
    scene.add_instances(0, [1, 0], [(-3, 1, 3), (-3, -1, 3)], scale=(0.5, 0.25, 1))  # out of view
    x, y, _ = floor_points().transpose(2, 0, 1)
    shaded = (np.abs(x) < 0.5) & (np.abs(np.abs(y) - 1) < 0.25)
    lit = 0.2 + 0.7 * np.sqrt(0.5)
    np.testing.assert_allclose(
        rgb(scene, renderer, shadows=True)[0, ..., 0], np.where(shaded, 0.2, lit), atol=0.004
    )
    np.testing.assert_allclose(rgb(scene, renderer), lit, atol=0.004)


def test_each_world_has_its_own_texture_light_and_background(device):
    red, green = (np.full((2, 2, 3), colour, np.uint8) for colour in ((255, 0, 0), (0, 255, 0)))
    material = Material(color=(1, 1, 1), texture=0)
    options = {"textures": [red, green], "backgrounds": [green, red], "per_world_looks": True}
    scene = floor([material], worlds=3, half=1.0, lights=FLAT, **options)
    materials, lights = scene.materials.numpy(), scene.lights.numpy()
    materials["texture"][1], lights["ambient"][2] = 1, 0.4
    scene.materials.assign(materials)
    scene.lights.assign(lights)
    scene.background.assign(np.int32([0, 1, -1]))
    images = rgb(scene)
    np.testing.assert_allclose(images[:, 16, 16], [[1, 0, 0], [0, 1, 0], [0.4, 0, 0]], atol=0.004)
    np.testing.assert_allclose(images[:, 0, 0], [[0, 1, 0], [1, 0, 0], [0, 0, 0]], atol=0.004)


def test_a_texture_is_upright_and_a_distant_one_does_not_shimmer(device):
    noise = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), dtype=np.uint8)
    for repeat in (1, 17):
        material = Material(color=(1, 1, 1), texture=0, repeat=(repeat, repeat))
        image = rgb(floor([material], lights=FLAT, textures=[noise]))[0]
        if repeat == 1:
            np.testing.assert_allclose(image[12:20, 12:20], noise[12:20, 12:20] / 255, atol=0.03)
        else:
            assert image.std() < 0.03


def test_a_flat_background_fills_the_frame(device):
    picture = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), dtype=np.uint8)
    image = rgb(floor([WHITE], half=1e-3, backgrounds=[picture]))[0]
    np.testing.assert_allclose(image, picture / 255, atol=0.004)


@pytest.mark.parametrize("renderer", [BTrace, BRast])
def test_antialiasing_averages_colour_and_leaves_depth_alone(device, renderer):
    scene = floor([WHITE], [lumpy_ball(4, 0)], half=1 + 4 / SIDE / 4, lights=FLAT)
    scene.add_instances(0, 1, scale=(0.4, 0.4, 0.4))
    plain, smooth = (Images(1, SIDE, SIDE, ("rgb", "depth")) for _ in range(2))
    renderer(scene, [plain]).render()
    renderer(scene, [smooth], antialias=4).render()
    assert smooth["rgb"].numpy()[0, 16, 23:26, 0].tolist() == [255, 64, 0]
    np.testing.assert_array_equal(plain["depth"].numpy(), smooth["depth"].numpy())


def test_a_meshs_normals_are_smooth_unless_it_brings_its_own(device):
    ball, errors = lumpy_ball(12, 0), []
    a, b, c = unit(ball.vertices)[ball.faces].transpose(1, 0, 2)
    for normals in (None, np.cross(b - a, c - a)[:, None].repeat(3, axis=1)):
        scene = floor([WHITE], [Mesh(unit(ball.vertices), ball.faces, normals)], half=1e-3)
        scene.add_instances(0, 1)
        images = Images(1, SIDE, SIDE, ("depth", "normals"))
        BTrace(scene, [images]).render()
        depth, found = images["depth"].numpy()[0], images["normals"].numpy()[0]
        outwards = unit(EYE + depth * (floor_points() - EYE) / 2)
        errors.append(np.arccos((found * outwards).sum(-1).clip(-1, 1))[depth[..., 0] > 0].mean())
    assert errors[0] < 0.5 * errors[1]
