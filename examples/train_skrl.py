"""Train with skrl's PPO, on state or on pixels."""

import argparse

import gymnasium as gym
from skrl.agents.torch.ppo import PPO
from skrl.memories.torch import RandomMemory
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from skrl.utils.model_instantiators.torch import deterministic_model, gaussian_model

from so101_envs.integrations.skrl import SkrlEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pixels", action="store_true")
parser.add_argument("--worlds", type=int, default=64, help="2048 suits a GPU")
parser.add_argument("--iterations", type=int, default=100)
args = parser.parse_args()

set_seed(0)
envs = gym.make_vec(
    "so101_envs/PickAndStack-v1",
    num_envs=args.worlds,
    cameras=("wrist",) if args.pixels else (),
    action_repeat=4,
    max_episode_steps=48,
    autoreset_mode="SameStep",
    output="torch",
)
env = SkrlEnv(envs)
network = [{"name": "net", "input": "OBSERVATIONS", "layers": [256, 256], "activations": "elu"}]
if args.pixels:
    image = 'permute(OBSERVATIONS["wrist_rgb"], (0, 3, 1, 2)) / 255'
    layers = [{"conv2d": [16, 8, 4]}, {"conv2d": [32, 4, 2]}, "flatten"]
    network[0]["input"] = 'concatenate([eye, OBSERVATIONS["proprio"]])'
    network.insert(0, {"name": "eye", "input": image, "layers": layers, "activations": "elu"})
common = {
    "observation_space": env.observation_space,
    "action_space": env.action_space,
    "device": env.device,
}
agent = PPO(
    models={
        "policy": gaussian_model(network=network, output="ACTIONS", initial_log_std=-0.7, **common),
        "value": deterministic_model(network=network, output="ONE", **common),
    },
    memory=RandomMemory(memory_size=16, num_envs=env.num_envs, device=env.device),
    cfg={"discount_factor": 0.9, "learning_rate": 3e-4},
    **common,
)
env.connect(agent)
SequentialTrainer(
    env=env, agents=agent, cfg={"timesteps": 16 * args.iterations, "headless": True}
).train()
