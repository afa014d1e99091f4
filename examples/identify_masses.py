"""Recover a robot's link masses from noisy joint torques, and say which the data cannot give.

Usage: python examples/identify_masses.py xarm7.urdf
"""

import argparse

import torch

from so101_envs import dynamics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("robot", help="a URDF or an MJCF with a fixed base")
parser.add_argument("--samples", type=int, default=4096)
parser.add_argument("--noise", type=float, default=0.05, help="of each joint's rms torque")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

torch.manual_seed(args.seed)
truth = dynamics.load(args.robot).to("cuda" if torch.cuda.is_available() else "cpu")
q, qd, qdd = (2 * torch.rand(3, args.samples, truth.nv).to(truth.mass) - 1).unbind()
q, qd, qdd = 3 * q, 2 * qd, 5 * qdd
exact = dynamics.rnea(truth, q, qd, qdd)
sigma = args.noise * exact.square().mean(0).sqrt()
measured = exact + sigma * torch.randn_like(exact)

# A guess that is out by up to a half. Centres of mass, and inertias about them, are known.
guess = truth.mass * (0.5 + torch.rand_like(truth.mass))

# With a row of masses for each sample, one backward pass gives every sample's own gradient.
masses = guess.repeat(args.samples, 1).requires_grad_()
misses = (dynamics.rnea(truth.replace(mass=masses), q, qd, qdd) - measured) / sigma
slopes = [torch.autograd.grad(miss.sum(), masses, retain_graph=True)[0] for miss in misses.T]
slopes = torch.stack(slopes, 1).flatten(0, 1) * guess  # for a relative change

# Torque is linear in mass, so one Gauss-Newton step is exact. A loose prior holds the unseen ones.
covariance = (slopes.T @ slopes + torch.diag(torch.ones_like(guess))).inverse()
fitted = guess * (1 - covariance @ slopes.T @ misses.detach().flatten())
doubts = covariance.diagonal().sqrt() * guess / fitted.abs()

errors, unseen = [], []
for name, real, found, doubt in zip(truth.body_names, truth.mass, fitted, doubts, strict=True):
    if real > 0 and doubt < 0.05:
        errors.append(abs(found / real - 1).item())
        print(
            f"{name:24} {found:7.4f} kg +-{doubt:.2%}, truly {real:7.4f}: out by {errors[-1]:.2%}"
        )
    elif real > 0:
        unseen.append(name)
print(f"mean error {sum(errors) / max(len(errors), 1):.2%} over {len(errors)} links")
print(f"the data cannot identify, to 5%: {', '.join(unseen) or 'none'}")
