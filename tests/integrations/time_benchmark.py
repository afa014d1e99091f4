"""Time the simulator's share of the language benchmark, with images on the host as LeRobot wants.

The arm holds still, so every episode lasts to its time limit. Run it twice: the first compiles.

python tests/integrations/time_benchmark.py --episodes 28
"""

import argparse
import time

import numpy as np

from so101_envs.integrations.lerobot.benchmark import TASKS
from so101_envs.integrations.lerobot.env import make_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--episodes", type=int, default=28, help="of each of the 36 suites")
parser.add_argument("--tasks", nargs="+", default=TASKS)
parser.add_argument("--steps", type=int, help="in place of the time limits")
arguments = parser.parse_args()

limit = {"max_episode_steps": arguments.steps} if arguments.steps else {}
began = time.perf_counter()
suites = make_env(arguments.episodes, benchmark=True, task=arguments.tasks, **limit)
for name, suite in suites.items():
    envs, start = suite[0], time.perf_counter()
    observation, _ = envs.reset(seed=list(range(1000, 1000 + arguments.episodes)))
    still, over, made = observation["agent_pos"], np.zeros(envs.num_envs, bool), time.perf_counter()
    while not over.all():
        envs.call("task_description")
        observation, _, success, timeout, _ = envs.step(still)
        over |= success | timeout
    envs.close()
    print(f"{name}: {made - start:.2f} s to make, {time.perf_counter() - made:.2f} s to play")
print(f"{len(suites) * arguments.episodes} episodes in {time.perf_counter() - began:.1f} s")
