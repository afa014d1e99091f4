"""Draw four nearby states of any MJCF, through a camera added to look at the whole model.

python render_mjcf.py scene.xml picture.png
"""

import argparse

import mujoco
import numpy as np
from PIL import Image

import so101_envs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mjcf")
parser.add_argument("picture")
arguments = parser.parse_args()

spec = mujoco.MjSpec.from_file(arguments.mjcf)
extent = spec.compile().stat
position = extent.center + extent.extent * np.array([0.0, -1.0, 0.5])
spec.worldbody.add_camera(name="overview", pos=position, xyaxes=(1, 0, 0, 0, 0.5, 1))
model = spec.compile()

renderer = so101_envs.ModelRenderer(model, 4, {"overview": (180, 240)}, shadows=True)
qpos = model.qpos0 + np.random.default_rng(0).normal(0, 0.1, (4, model.nq))
images = renderer.render(qpos)["overview_rgb"].numpy()
Image.fromarray(np.hstack(images)).save(arguments.picture)
print(f"saved {arguments.picture}")
