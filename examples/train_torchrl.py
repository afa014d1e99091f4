"""Train with TorchRL's PPO, on state or on pixels. Its own GymWrapper is all that it needs."""

import argparse

import gymnasium as gym
import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper, ToTensorImage, TransformedEnv
from torchrl.modules import MLP, ConvNet, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import so101_envs  # noqa: F401 (it registers the environment)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pixels", action="store_true")
parser.add_argument("--worlds", type=int, default=64)
parser.add_argument("--iterations", type=int, default=100)
args = parser.parse_args()

envs = gym.make_vec(
    "so101_envs/PickAndStack-v1",
    num_envs=args.worlds,
    cameras=("wrist",) if args.pixels else (),
    action_repeat=4,
    max_episode_steps=48,
    autoreset_mode="Disabled",  # TorchRL resets the finished worlds itself
)
env, keys = GymWrapper(envs), ["observation"]
if args.pixels:
    env, keys = TransformedEnv(env, ToTensorImage(in_keys="wrist_rgb")), ["proprio", "wrist_rgb"]


class Network(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        if args.pixels:
            self.eye = ConvNet(3, num_cells=[16, 32], kernel_sizes=[8, 4], strides=[4, 2])
        self.head = MLP(out_features=outputs, num_cells=[256, 256])

    def forward(self, vector, *images):
        return self.head(vector, *(self.eye(image) for image in images))


actor = ProbabilisticActor(
    TensorDictSequential(
        TensorDictModule(Network(12), keys, ["out"]),
        TensorDictModule(NormalParamExtractor(), ["out"], ["loc", "scale"]),
    ),
    in_keys=["loc", "scale"],
    distribution_class=TanhNormal,
    return_log_prob=True,
)
critic = ValueOperator(Network(1), keys)
env.set_seed(0)
critic(actor(env.reset()))  # gives the lazy layers their sizes
advantage = GAE(gamma=0.9, lmbda=0.9, value_network=critic, average_gae=True)
objective = ClipPPOLoss(actor, critic, entropy_bonus=False)
optimizer = torch.optim.Adam(objective.parameters(), 3e-4)

frames = 16 * args.worlds
for batch in Collector(env, actor, frames_per_batch=frames, total_frames=args.iterations * frames):
    with torch.no_grad():
        samples = advantage(batch).reshape(-1)
    for _ in range(4):
        for rows in torch.randperm(frames).chunk(4):
            losses = objective(samples[rows])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            optimizer.step()
    print(f"mean reward {batch['next', 'reward'].mean():.3f}, loss {losses['loss_critic']:.3f}")
