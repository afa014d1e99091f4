"""Both renderers against brute force in NumPy, and against each other."""

import numpy as np
import pytest
import warp as wp

from so101_envs._support import graphs
from so101_envs.bench.generated import boulders, lumpy_ball, swarm
from so101_renderers import BRast, BTrace, Images, Material, Mesh, Scene, TableError, fovy_lens
from so101_renderers.brast import rasteriser

RENDERERS = pytest.mark.parametrize("renderer", [BTrace, BRast])
GEOMETRY = ("depth", "segmentation")


def draw(renderer, scene, count, height, width, **options):
    images = Images(count, height, width, GEOMETRY)
    renderer(scene, [images], **options).render()
    return [images[modality].numpy()[..., 0] for modality in GEOMETRY]


def agreement(first, second):
    return np.mean(np.isclose(first[0], second[0], rtol=1e-4) & (first[1] == second[1]))


def brute_force(triangles, segments, eye, side):
    """From `eye`, looking down -z with a 90 degree lens."""
    x, y = np.meshgrid(*[(np.arange(side) + 0.5) / side * 2 - 1] * 2)
    rays = np.stack([x, -y, -np.ones_like(x)], -1).reshape(-1, 3)
    a, b, c = (triangles - eye).transpose(1, 0, 2)
    sides = np.array([rays @ np.cross(*edge).T for edge in ((c, b), (a, c), (b, a))])
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.einsum("ij,ij->i", a, np.cross(c, b)) / sides.sum(0)
    t = np.where((sides >= 0).all(0) & (t > 0.001), t, np.inf)
    hit = np.isfinite(t.min(1))
    found = np.where(hit, t.min(1), 0), np.where(hit, segments[t.argmin(1)], -1)
    return [values.reshape(side, side) for values in found]


@RENDERERS
@pytest.mark.parametrize("counts", [(0, 1, 2, 9), (0, 1, 150, 40)], ids=["list", "tree"])
def test_ragged_worlds_with_ragged_views(device, renderer, counts):
    mesh, random = lumpy_ball(3, 0), np.random.default_rng(0)
    options = {"max_instances": sum(counts), "max_per_world": max(counts), "max_views": 8}
    scene, held = Scene([mesh], [Material()], worlds=4, **options), []
    for world, count in enumerate(counts):
        pos, scale = random.uniform(-1, 1, (count, 3)), random.uniform(0.1, 0.4, (count, 3))
        pos[count // 2 :] = pos[count // 2 :].round()  # some share a Morton code
        scene.add_instances(world, 0, pos, scale=scale, segment=np.arange(count))
        corners = mesh.vertices[mesh.faces] * scale[:, None, None] + pos[:, None, None]
        held.append((corners.reshape(-1, 3, 3), np.arange(count).repeat(len(mesh.faces))))
    worlds, eyes = [2, 0, 2, 1, 3, 2], random.uniform((-0.3, -0.3, 0.5), (0.3, 0.3, 2), (6, 3))
    scene.add_views(worlds, np.arange(6), eyes, lens=fovy_lens(90))
    depth, segments = draw(renderer, scene, 7, 32, 32)
    for slot in (1, 6):  # an empty world, and an image that no view names
        assert not depth[slot].any() and np.all(segments[slot] == -1)
    for slot in (0, 2, 3, 4, 5):
        expected = brute_force(*held[worlds[slot]], eyes[slot], 32)
        assert agreement((depth[slot], segments[slot]), expected) > 0.997
    assert (segments[0] >= 0).mean() > 0.02


@RENDERERS
def test_a_triangle_through_the_near_plane_fills_the_frame(device, renderer):
    corners = np.array([[-9.0, -1, 3], [9, -1, 3], [0, 9, -40]])
    scene = alone(Mesh(corners, [[0, 1, 2]]))
    found, expected = (
        draw(renderer, scene, 1, 100, 100),
        brute_force(corners[None], np.zeros(1), 0, 100),
    )
    assert (expected[1] == 0).mean() > 0.5
    assert agreement([values[0] for values in found], expected) > 0.999


def alone(mesh):
    """Return a scene of one exact mesh, seen from the origin as `brute_force` sees it."""
    materials = [Material()] * (mesh.parts.max() + 1)
    scene = Scene([mesh], materials, worlds=1, max_instances=1, max_views=1, detail_m=0.0)
    scene.add_instances(0, 0)
    scene.add_views(0, 0, (0, 0, 0), lens=fovy_lens(90))
    return scene


@pytest.mark.parametrize("size_m", [0.03, 0.3, 3.0])
def test_the_rasteriser_rules_out_no_triangle_that_shows(device, size_m):
    # They lie all round the camera: between samples, over the image's edges, and behind it.
    random, count = np.random.default_rng(0), int(90 / size_m)
    corners = random.normal(0, 1, (count, 1, 3)) + random.normal(0, size_m, (count, 3, 3))
    corners = corners.astype(np.float32)
    faces, parts = np.arange(3 * count).reshape(-1, 3), np.arange(count)
    found = draw(BRast, alone(Mesh(corners.reshape(-1, 3), faces, parts=parts)), 1, 21, 21)
    expected = brute_force(corners.astype(float), parts, 0, 21)
    assert (expected[1] >= 0).sum() > 20
    np.testing.assert_array_equal(found[1][0], expected[1])


@RENDERERS
def test_tiny_triangles_whose_corners_lie_on_samples_leave_no_holes(device, renderer):
    x, y = np.meshgrid(*[np.arange(-20, 21) / 15] * 2)  # two steps to a pixel's width
    index = np.arange(x.size).reshape(x.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    wall = Mesh(np.stack([x, y, -np.ones_like(x)], -1).reshape(-1, 3), faces)
    np.testing.assert_allclose(draw(renderer, alone(wall), 1, 15, 15)[0], 1.0, rtol=1e-5)


def test_the_tree_and_the_list_give_the_same_image(device):
    scene, _ = boulders(3, count=25, rings=5)
    assert (
        agreement(draw(BTrace, scene, 3, 40, 56), draw(BTrace, scene, 3, 40, 56, top_level=True))
        > 0.999
    )


@pytest.mark.parametrize("size", [(16, 16), (480, 640)])
def test_the_two_agree_on_thousands_of_instances(device, size):
    scene, _ = boulders(1, count=3000, rings=6)
    assert agreement(draw(BTrace, scene, 1, *size), draw(BRast, scene, 1, *size)) >= 0.995


def test_a_full_queue_costs_the_rasteriser_no_pixels(device, monkeypatch):
    scene, _ = boulders(2, count=20, rings=2)
    roomy = draw(BRast, scene, 2, 300, 300)
    monkeypatch.setattr(rasteriser, "_MOST_QUEUED", 3)
    assert agreement(roomy, draw(BRast, scene, 2, 300, 300)) > 0.9995


def test_more_visible_meshes_than_the_rasteriser_can_list_is_an_error(device, monkeypatch):
    scene = Scene([lumpy_ball(2, 0)], [Material()], worlds=8, max_instances=4, max_views=8)
    scene.add_instances([0, 0, 0, 0], 0)
    scene.add_views(0, np.arange(8), (0, 0, 5))
    monkeypatch.setattr(rasteriser, "_ROOMY_VISIBLE", 1)
    with pytest.raises(TableError, match="rasteriser has room"):
        draw(BRast, scene, 8, 8, 8)


@RENDERERS
def test_a_graph_follows_instances_that_come_and_go(device, renderer):
    scene, advance = swarm(3, births=4)
    images = Images(3, 48, 48, GEOMETRY)
    render = renderer(scene, [images]).render
    render()
    frame, last = graphs.capture(lambda: (advance(), render()), wp.get_device()), None
    for _ in range(3):
        for _ in range(9):
            frame()
        found = [images[modality].numpy()[..., 0].copy() for modality in GEOMETRY]
        assert agreement(found, draw(BTrace, scene, 3, 48, 48)) > 0.998
        assert last is None or agreement(found, last) < 0.99
        last = found
