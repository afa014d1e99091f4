"""so101_renderers by itself: four worlds, filled by a kernel, each with its own number of things.

python render_shapes.py picture.png
"""

import sys

import numpy as np
import warp as wp
from PIL import Image

from so101_renderers import BTrace, Images, Material, Mesh, Primitive, Scene, fovy_lens
from so101_renderers.blink import Instances, add_instance

WORLDS = 4

pyramid = Mesh(
    [[-1, -1, -1], [1, -1, -1], [1, 1, -1], [-1, 1, -1], [0, 0, 1]],
    [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4], [0, 2, 1], [0, 3, 2]],
)
scene = Scene(
    shapes=[Primitive("sphere"), Primitive("cylinder"), pyramid, Primitive("plane")],
    materials=[Material(color=c) for c in ((1, 0.3, 0.2), (0.2, 0.5, 1), (1, 0.8, 0.2), (1, 1, 1))],
    worlds=WORLDS,
    max_instances=100,
    max_views=WORLDS,
)
worlds = np.arange(WORLDS)
scene.add_instances(worlds, shape=3, scale=(9, 9, 1), material=3)
scene.add_views(worlds, slot=worlds, pos=(0, -2.6, 2), quat=(0.9, 0.436, 0, 0), lens=fovy_lens(50))


@wp.kernel
def scatter(table: Instances):
    world, i = wp.tid()
    if i < 4 * (world + 1):
        angle, kind = 2.4 * float(i), i % 3
        place = 0.3 * wp.sqrt(float(i) + 0.5) * wp.vec3(wp.cos(angle), wp.sin(angle), 0.0)
        pose = wp.transform(place + wp.vec3(0.0, 0.0, 0.15), wp.quat_identity())
        add_instance(table, world, i, pose, kind, wp.vec3(0.15), kind, i + 1)


wp.launch(scatter, (WORLDS, 16), [scene.instances])

images = Images(WORLDS, height=180, width=240, modalities=("rgb", "depth"))
BTrace(scene, [images], shadows=True, antialias=2).render()
path = sys.argv[1] if len(sys.argv) > 1 else "shapes.png"
Image.fromarray(np.hstack(images["rgb"].numpy())).save(path)
print(f"saved {path}")
