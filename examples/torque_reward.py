"""Add a penalty on the servos' torque to the reward, with nothing copied to the host."""

import argparse
import time

import gymnasium as gym
import torch

import so101_envs
from so101_envs import dynamics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--worlds", type=int, default=2048)
parser.add_argument("--steps", type=int, default=200)
args = parser.parse_args()

envs = gym.make_vec("so101_envs/PickAndStack-v1", num_envs=args.worlds, output="torch")
expert, layout, rate_hz = (
    so101_envs.Expert(envs),
    envs.observation_layout,
    envs.metadata["render_fps"],
)
arm = dynamics.load(envs.mj_model, root="base").to(envs.device, torch.float32)


def effort(before, after, was_reset):
    """The squared torque that moves the arm's own mass as it moved in this step."""
    q, qd = after[:, layout["joint_pos"]], after[:, layout["joint_vel"]]
    qdd = (qd - before[:, layout["joint_vel"]]) * rate_hz
    return dynamics.rnea(arm, q, qd, qdd).square().sum(1).masked_fill(was_reset, 0.0)


def rollout(weight):
    """The mean reward, and the seconds that a step took."""
    observation, total = envs.reset(seed=0)[0], 0.0
    was_reset = torch.zeros(args.worlds, dtype=torch.bool, device=envs.device)
    began = time.perf_counter()
    for _ in range(args.steps):
        before = observation
        observation, reward, terminated, truncated, _ = envs.step(expert.act())
        if weight:
            reward = reward - weight * effort(before, observation, was_reset)
        total, was_reset = total + reward.mean(), terminated | truncated
    return total.item() / args.steps, (time.perf_counter() - began) / args.steps


rollout(0.01)  # compiles the kernels
for name, weight in (("plain", 0.0), ("with the torque term", 0.1)):
    reward, seconds = rollout(weight)
    print(f"{name}: mean reward {reward:.4f}, {1000 * seconds:.3f} ms a step")
