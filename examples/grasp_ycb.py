"""How often the expert lifts each of YCB's lighter objects, or puts it in a container.

python examples/grasp_ycb.py
python examples/grasp_ycb.py --into bowl --names banana dice
"""

import argparse
import warnings

import gymnasium as gym
import numpy as np

import so101_envs
from so101_envs import objects

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--names", nargs="+", default=objects.ycb_names(most_kg=0.15))
parser.add_argument("--into", help="a YCB container's name, or an STL file in millimetres")
parser.add_argument("--layouts", type=int, default=256)
arguments = parser.parse_args()

task, given = "so101_envs/Lift-v1", {}
if into := arguments.into:
    container = objects.Mesh(into, 0.001) if into.endswith(".stl") else objects.ycb(into)
    task, given = "so101_envs/PickAndPlace-v1", {"container": container}
warnings.filterwarnings("error", ".*only on end")

rates = []
for name in arguments.names:
    given["item"] = objects.ycb(name)
    try:
        envs = gym.make_vec(task, arguments.layouts, objects=given, autoreset_mode="Disabled")
        envs.reset(seed=0)
    except (so101_envs.TaskError, UserWarning) as refusal:
        print(f"{name}: {refusal}")
        continue
    expert = so101_envs.Expert(envs)
    won, over = np.zeros((2, arguments.layouts), bool)
    while not over.all():
        _, _, success, timeout, _ = envs.step(expert.act())
        won |= success & ~over
        over |= success | timeout
    envs.close()
    rates.append(won.mean())
    print(f"{name}: {won.sum()} of {arguments.layouts}", flush=True)
print(f"{len(rates)} objects: {np.mean(rates):.1%} on average")
print(f"{np.sum(np.array(rates) >= 0.75)} of them at 75% or more")
