"""Train with Stable-Baselines3's PPO, on state or on pixels."""

import argparse

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor

from so101_envs.integrations.sb3 import Sb3Env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pixels", action="store_true")
parser.add_argument("--worlds", type=int, default=64)
parser.add_argument("--iterations", type=int, default=100)
args = parser.parse_args()

envs = gym.make_vec(
    "so101_envs/PickAndStack-v1",
    num_envs=args.worlds,
    cameras=("front", "wrist") if args.pixels else (),
    action_repeat=4,
    max_episode_steps=48,
    autoreset_mode="SameStep",
)
model = PPO(
    "MultiInputPolicy" if args.pixels else "MlpPolicy",
    VecMonitor(Sb3Env(envs)),
    n_steps=16,
    batch_size=4 * args.worlds,
    n_epochs=4,
    gamma=0.9,
    policy_kwargs={"log_std_init": -0.7},
    seed=0,
    verbose=1,
)
model.learn(args.iterations * 16 * args.worlds)
model.save("sb3_model")
