"""Two scenes for `bench render` that are nothing like the task."""

from collections.abc import Callable

import numpy as np
import warp as wp

from so101_renderers import Material, Mesh, Primitive, Scene, fovy_lens
from so101_renderers.blink import Instances, add_instance

wp.set_module_options({"enable_backward": False})

_KINDS = 8
_FLOOR_TAG = -1
_LIFE_FRAMES = 20


def lumpy_ball(rings: int, seed: int) -> Mesh:
    """4 * rings**2 triangles, about a metre in radius."""
    down, around = np.meshgrid(
        np.linspace(0, np.pi, rings + 1), np.arange(2 * rings) * np.pi / rings, indexing="ij"
    )
    unit = np.stack(
        [np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)], -1
    )
    waves = np.random.default_rng(seed).normal(0, 5, (3, 6))
    vertices = unit * (1 + 0.05 * np.sin(unit @ waves).sum(-1, keepdims=True))
    index = np.arange(down.size).reshape(down.shape)
    right = np.roll(index, -1, axis=1)
    faces = np.stack([index[:-1], index[1:], right[1:], index[:-1], right[1:], right[:-1]], -1)
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def _stage(worlds: int, rings: int, most: int) -> Scene:
    colours = np.random.default_rng(0).uniform(0.2, 1.0, (_KINDS + 1, 3))
    scene = Scene(
        [*(lumpy_ball(rings, seed) for seed in range(_KINDS)), Primitive("plane")],
        [Material(color=tuple(colour)) for colour in colours],
        worlds=worlds,
        max_instances=worlds * (most + 1),
        max_views=worlds,
        max_per_world=most + 1,
        detail_m=0.0,
    )
    every = np.arange(worlds)
    scene.add_instances(every, _KINDS, scale=(4.0, 4.0, 1.0), material=_KINDS, tag=_FLOOR_TAG)
    scene.add_views(every, every, (0.0, -2.6, 1.9), (0.866, 0.5, 0.0, 0.0), lens=fovy_lens(50.0))
    return scene


def boulders(worlds: int, count: int = 300, rings: int = 70) -> tuple[Scene, Callable[[], None]]:
    """By default 5.9 million triangles in each world, in 300 instances. Nothing moves."""
    scene, random = _stage(worlds, rings, count), np.random.default_rng(1)
    kinds = random.integers(_KINDS, size=(worlds, count))
    scene.add_instances(
        np.arange(worlds)[:, None],
        kinds,
        random.uniform((-1.2, -1.2, 0.1), (1.2, 1.2, 0.9), (worlds, count, 3)),
        random.normal(size=(worlds, count, 4)),
        scale=random.uniform(0.05, 0.12, (worlds, count, 1)),
        material=kinds,
    )
    return scene, lambda: None


@wp.kernel
def _drift(table: Instances) -> None:
    """A row's tag is how many frames it has left."""
    row = wp.tid()
    if table.world[row] >= 0 and table.tag[row] != _FLOOR_TAG:
        spin = wp.quat_from_axis_angle(wp.vec3(0.0, 0.0, 1.0), 0.05)
        table.pose[row] = wp.transform(wp.vec3(0.0, 0.0, 0.01), spin) * table.pose[row]
        table.tag[row] = table.tag[row] - 1
        if table.tag[row] <= 0:
            table.world[row] = -1


@wp.kernel
def _spawn(frames: wp.array2d[int], table: Instances) -> None:
    world, birth = wp.tid()
    frame = frames[world, birth]
    frames[world, birth] = frame + 1
    draw = wp.rand_init(frame, world * frames.shape[1] + birth)
    place = wp.vec3(wp.randf(draw, -1.2, 1.2), wp.randf(draw, -1.2, 1.2), wp.randf(draw, 0.1, 0.7))
    kind, life = wp.randi(draw, 0, _KINDS), wp.randi(draw, _LIFE_FRAMES // 2, _LIFE_FRAMES)
    pose = wp.transform(place, wp.quat_identity())
    add_instance(table, world, life, pose, kind, wp.vec3(0.06), kind, kind)


def swarm(worlds: int, births: int = 14) -> tuple[Scene, Callable[[], None]]:
    """By default about 200 instances of 16 triangles in each world; a frame replaces 14."""
    scene = _stage(worlds, 2, births * (_LIFE_FRAMES + 1))
    frames = wp.zeros((worlds, births), dtype=int)

    def advance() -> None:
        wp.launch(_drift, len(scene.instances.world), [scene.instances])
        wp.launch(_spawn, frames.shape, [frames, scene.instances])

    for _ in range(_LIFE_FRAMES):
        advance()
        scene.sort()
    return scene, advance
