"""Train with RSL-RL's PPO, on state or on pixels. On a GPU no tensor leaves it."""

import argparse

import gymnasium as gym
from rsl_rl.runners import OnPolicyRunner

from so101_envs.integrations.rsl_rl import RslRlEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pixels", action="store_true")
parser.add_argument("--worlds", type=int, default=64, help="2048 suits a GPU")
parser.add_argument("--iterations", type=int, default=100)
args = parser.parse_args()

envs = gym.make_vec(
    "so101_envs/PickAndStack-v1",
    num_envs=args.worlds,
    cameras=("front", "wrist") if args.pixels else (),
    action_repeat=4,
    max_episode_steps=48,
    autoreset_mode="SameStep",
    output="torch",
)
env = RslRlEnv(envs, seed=0)
groups = list(env.get_observations().keys())
model = {"class_name": "MLPModel", "obs_normalization": True}
if args.pixels:
    layers = {"output_channels": [16, 32], "kernel_size": [8, 4], "stride": [4, 2]}
    model |= {"class_name": "CNNModel", "cnn_cfg": layers}
config = {
    "num_steps_per_env": 16,
    "save_interval": 50,
    "obs_groups": {"actor": groups, "critic": groups},
    "algorithm": {"class_name": "PPO", "gamma": 0.9},
    "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.5}},
    "critic": model,
}
runner = OnPolicyRunner(env, config, log_dir="runs/rsl_rl", device=env.device)
runner.learn(args.iterations, init_at_random_ep_len=True)
