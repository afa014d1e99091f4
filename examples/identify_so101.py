"""Fit the SO-101's payload, damping and friction to a logged trajectory, and save them as a
randomization file. The log comes from an environment whose values the fit is not told.

This shows the gradients of `dynamics`. To fit a real arm's servos, use `so101-envs identify`.
"""

import argparse

import gymnasium as gym
import numpy as np
import torch

import so101_envs  # noqa: F401 (registers the environment)
from so101_envs import dynamics
from so101_envs import randomization as dr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="identified.toml")
parser.add_argument("--steps", type=int, default=1000, help="of the log, at 50 a second")
args = parser.parse_args()


def log(randomization):
    """Each step's targets, and the joints' positions and velocities at its end."""
    env = gym.make_vec(
        "so101_envs/PickAndStack-v1",
        backend="mujoco",
        servo="ideal",  # the MJCF's own actuators, which `misses` models
        max_episode_steps=-1,
        randomization=randomization,
    )
    layout, random, rows = env.observation_layout, np.random.default_rng(0), []
    observation = env.reset(seed=0)[0][0]
    for step in range(args.steps):
        if step % 12 == 0:  # wander about, clear of the table
            goal = random.uniform((-1, -0.9, -0.9, -0.8, -2, 0), (1, 0.2, 0.3, 0.8, 2, 1.5))
            speed = random.uniform(0.1, 1.0, 6)
        action = ((goal - observation[layout["joint_target"]]) / 0.04).clip(-speed, speed)
        observation = env.step(action[None])[0][0]
        rows.append(
            [observation[layout[part]] for part in ("joint_target", "joint_pos", "joint_vel")]
        )
    return env, torch.tensor(np.array(rows), dtype=torch.float64).unbind(1)


hidden = [
    dr.Payload(mass_kg=(0.03, 0.1)),
    dr.Damping(scale=(0.5, 2)),
    dr.JointFriction(scale=(0.5, 3)),
]
env, (targets, q, qd) = log(hidden)
scene = env.mj_model
arm = dynamics.load(scene, root="base")
hand = torch.tensor([name == "gripper" for name in arm.body_names])
stiffness, braking, limit, damping, friction = (
    torch.tensor(values[:6])
    for values in (
        scene.actuator_gainprm[:, 0],
        -scene.actuator_biasprm[:, 2],
        scene.actuator_forcerange[:, 1],
        scene.dof_damping,
        scene.dof_frictionloss,
    )
)


def misses(values):
    """How far one simulated control step from each logged state ends from the next."""
    payload, damping_scale, friction_scale = values.split([1, 6, 6], dim=1)
    position, velocity, dt = q[:-1], qd[:-1], scene.opt.timestep
    direction, sliding = velocity.sign(), torch.ones_like(velocity)
    for _ in range(10):
        drive = stiffness * (targets[1:] - position) - braking * velocity
        tau = drive.clamp(-limit, limit) - damping * damping_scale * velocity
        # Damping is integrated implicitly, as MuJoCo does it, which is extra armature.
        implicit = dt * (damping * damping_scale + braking * (drive.abs() < limit))
        model = arm.replace(mass=arm.mass + payload * hand, armature=arm.armature + implicit)
        tau = tau - friction * friction_scale * velocity.sign()
        qdd = dynamics.aba(model, position, velocity, tau, backend="warp")
        # Dry friction is that simple only in a joint that is not about to stop.
        sliding = (
            sliding * (velocity * direction > 0.05) * ((velocity + 0.015 * qdd) * direction > 0.05)
        )
        velocity = velocity + dt * qdd
        position = position + dt * velocity
    return (position - q[1:]) * sliding


# Gauss-Newton. Each step of the log has its own row of values, and so its own gradient.
values = torch.tensor([0.0] + [1.0] * 12, dtype=torch.float64)
for _ in range(20):
    rows = values.repeat(len(q) - 1, 1).requires_grad_()
    miss = misses(rows)
    slopes = [torch.autograd.grad(joint.sum(), rows, retain_graph=True)[0] for joint in miss.T]
    slopes, miss = torch.stack(slopes, 1).flatten(0, 1), miss.detach().flatten()
    # Large misses, as when another joint sticks, count for less.
    weights = (1 + (miss / miss[miss != 0].abs().median()) ** 2).rsqrt()[:, None]
    values -= torch.linalg.lstsq(weights * slopes, weights * miss[:, None]).solution[:, 0]
    values.clamp_(min=0)

payload, *scales = values.tolist()
fitted = dr.Randomization([dr.Payload(mass_kg=payload)])
for joint, damped, rubbing in zip(arm.joint_names, scales[:6], scales[6:], strict=True):
    fitted += dr.Damping(joints=joint, scale=damped)
    fitted += dr.JointFriction(joints=joint, scale=rubbing)
fitted.save(args.out)

twin, (_, twin_q, _) = log(args.out)
worst = 0.0
for name in ("payload_kg", "damping_scale", "joint_friction_scale"):
    real, found = env.drawn()[name][0], twin.drawn()[name][0]
    worst = max(worst, np.abs(found / real - 1).max())
    print(f"{name}\n  true   {np.round(real, 3)}\n  fitted {np.round(found, 3)}")
errors = [1000 * (path - q).square().mean().sqrt() for path in (log(None)[1][1], twin_q)]
print(f"a replay differs from the log by {errors[0]:.2f} mrad rms before, {errors[1]:.2f} after")
print(f"worst error {worst:.1%}; saved {args.out}, for randomization=")
