"""Run the expert in a batch of worlds with both cameras, and count its successes."""

import argparse

import gymnasium as gym

import so101_envs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--worlds", type=int, default=16, help="2048 suits a GPU")
parser.add_argument("--steps", type=int, default=200)
arguments = parser.parse_args()

envs = gym.make_vec(
    "so101_envs/PickAndStack-v1",
    num_envs=arguments.worlds,
    cameras=("front", "wrist"),
    output="torch",
)
expert = so101_envs.Expert(envs)
obs, info = envs.reset(seed=0)
print({name: tuple(tensor.shape) for name, tensor in obs.items()})

episodes = successes = 0
for _ in range(arguments.steps):
    obs, reward, terminated, truncated, info = envs.step(expert.act())
    episodes += (terminated | truncated).sum()  # these sums stay on the device
    successes += terminated.sum()
print(f"{episodes} episodes, success rate {successes / max(episodes, 1):.0%}")
