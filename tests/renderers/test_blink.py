"""blink's tables, against a list kept in Python."""

import numpy as np
import pytest
import warp as wp

from so101_renderers import BTrace, Images, Material, Primitive, Scene, TableError
from so101_renderers.blink import Instances, add_instance


@wp.kernel
def append(table: Instances, worlds: wp.array[int], first_tag: int, shape: int):
    tag = first_tag + wp.tid()
    pose = wp.transform(wp.vec3(float(tag % 7), float(tag % 5), 0.0), wp.quat_identity())
    add_instance(table, worlds[wp.tid()], tag, pose, shape, wp.vec3(1.0), 0, 2 * tag)


@wp.kernel
def delete_multiples(table: Instances, divisor: int):
    if table.tag[wp.tid()] % divisor == 0:
        table.world[wp.tid()] = -1


def empty_scene(worlds=5, rows=64, **options):
    return Scene(
        [Primitive("box")], [Material()], worlds=worlds, max_instances=rows, max_views=4, **options
    )


def test_rows_come_and_go_and_stay_grouped_by_world(device):
    scene, random, expected = empty_scene(), np.random.default_rng(0), {}
    table = scene.instances
    for turn in range(30):  # 300 rows pass through 64
        worlds = random.choice([0, 1, 3, 4], 10)
        wp.launch(append, 10, [table, wp.array(worlds, dtype=int), 10 * turn, 0])
        expected |= dict(enumerate(worlds, 10 * turn))
        divisor = (2, 3, 5, 1)[turn % 4]
        wp.launch(delete_multiples, 64, [table, divisor])
        expected = {tag: world for tag, world in expected.items() if tag % divisor}
        scene.sort()
        scene.check()
        offsets, tags = table.rows.offsets.numpy(), table.tag.numpy()[: len(expected)]
        assert offsets[-1] == table.rows.count.numpy()[0] == len(expected)
        for world in range(5):
            held = tags[offsets[world] : offsets[world + 1]]
            assert sorted(held) == [tag for tag, owner in expected.items() if owner == world]
        assert np.all(table.world.numpy()[len(expected) :] == -1)
        assert np.all(table.segment.numpy()[: len(tags)] == 2 * tags)
        assert np.all(table.pose.numpy()[: len(tags), 0] == tags % 7)


def test_a_worlds_rows_follow_a_morton_curve(device):
    cells = np.random.default_rng(0).permutation(np.argwhere(np.ones((4, 4, 4))))
    scene = empty_scene(worlds=2, rows=128)
    scene.add_instances([[0], [1]], 0, np.array([cells - 9.0, cells * 100.0]))
    scene.sort()
    codes = sum(((cells >> bit) & 1) @ [1, 2, 4] << 3 * bit for bit in range(2))
    sorted_cells = cells[np.argsort(codes)]
    expected = np.concatenate([sorted_cells - 9, sorted_cells * 100])
    np.testing.assert_array_equal(scene.instances.pose.numpy()[:, :3], expected)


def test_a_full_table_is_an_error(device):
    scene = empty_scene(rows=8)
    with pytest.raises(TableError, match=r"full at 8 rows.*max_instances"):
        scene.add_instances(np.zeros(9, int), 0)
    assert scene.instances.rows.count.numpy()[0] == 0
    wp.launch(append, 9, [scene.instances, wp.zeros(9, dtype=int), 0, 0])
    renderer = BTrace(scene, [Images(1, 8, 8)])
    with pytest.raises(TableError, match="full at 8 rows"):
        renderer.render()
    renderer.render()


@pytest.mark.parametrize(("world", "shape"), [(5, 0), (0, 1), (0, -1)])
def test_an_impossible_row_is_an_error_not_a_crash(device, world, shape):
    scene = empty_scene()
    scene.add_views(0, 0, (0, 0, 5))
    wp.launch(append, 1, [scene.instances, wp.full(1, world, dtype=int), 0, shape])
    with pytest.raises(TableError, match="does not exist"):
        BTrace(scene, [Images(1, 8, 8)]).render()


def test_a_view_with_no_image_or_a_crowded_world_is_an_error(device):
    scene = empty_scene(max_per_world=2)
    scene.add_views(0, 1, (0, 0, 5))
    with pytest.raises(TableError, match="views was dropped"):
        BTrace(scene, [Images(1, 8, 8)]).render()
    scene.add_instances([1, 1, 1], 0)
    with pytest.raises(TableError, match="more than 2 instances"):
        BTrace(scene, [Images(2, 8, 8)]).render()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"world": 5}, "world must be"),
        ({"shape": 1}, "shape must be"),
        ({"pos": (0, np.nan, 0)}, "must be finite"),
        ({"quat": (0, 0, 0, 0)}, "not zero"),
        ({"scale": (1, 0, 1)}, "scale must be positive"),
        ({"world": [0, 1], "segment": [1, 2, 3]}, "do not fit together"),
    ],
)
def test_a_bad_row_from_the_host_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        empty_scene(device="cpu").add_instances(**{"world": 0, "shape": 0} | arguments)
