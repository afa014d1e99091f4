"""Timing the environment over whole episodes, and recording what it did for others to repeat."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from so101_envs._support.progress import COMPILING, counted, waiting
from so101_envs.env.expert import Expert
from so101_envs.env.vector import TaskVectorEnv, make_envs
from so101_envs.keywords import make_config
from so101_envs.physics.registry import device_for

POLICIES = ("expert", "random")


@dataclass
class Recording:
    """The controls of a rollout, and the states into which its worlds were reset."""

    start: np.ndarray  # (worlds, nq)
    ctrl: np.ndarray  # (steps, worlds, nu)
    restart: np.ndarray  # (steps, worlds): the world was reset in place of that step
    qpos: np.ndarray  # (steps, worlds, nq) after each step


def make_env(worlds: int, **keywords: Any) -> TaskVectorEnv:
    """With its results left on the GPU, if it is on one, as a trainer would have them."""
    device = device_for(keywords.get("backend", "auto"), keywords.get("device"))
    output = "torch" if device.is_cuda else "numpy"
    with waiting(COMPILING):
        return make_envs(make_config({"output": output}, keywords), num_envs=worlds)


def best_policy(env: TaskVectorEnv) -> str:
    return "random" if env.task.expert is None else "expert"


def make_policy(env: TaskVectorEnv, policy: str, seed: int) -> Callable[[], Any]:
    """Make a function that gives one of POLICIES' actions, in the environment's output form."""
    if policy == "expert":
        return Expert(env).act
    buffer, random = env.simulation.actions, np.random.default_rng(seed)

    if env.config.output == "numpy":
        return lambda: random.uniform(-1, 1, buffer.shape).astype("f")
    import torch

    generator, actions = torch.Generator(env.device).manual_seed(seed), env.transfer.take(buffer)
    return lambda: torch.empty_like(actions).uniform_(-1, 1, generator=generator)


def timed_step(env: TaskVectorEnv, actions: Any) -> tuple[Any, float]:
    """What `step` returned, and its seconds, without the wait for whatever made the actions."""
    wp.synchronize_device(env.device)
    began = time.perf_counter()
    result = env.step(actions)
    return result, time.perf_counter() - began


def time_episodes(
    env: TaskVectorEnv, policy: str, steps: int, seed: int = 0
) -> tuple[np.ndarray, Recording]:
    """The seconds that each call to `step` took, from a reset on. The policy's time is left out."""
    simulation, act = env.simulation, make_policy(env, policy, seed)
    motion = simulation.worlds.motion
    env.reset(seed=seed)
    env.step(act())  # a process's first step loads torch's kernels; the bare engines get one too
    env.reset(seed=seed)
    start = motion.qpos.numpy().astype(np.float32)
    seconds, rows = [], []
    for _ in counted(range(steps), f"{policy} steps"):
        seconds.append(timed_step(env, act())[1])
        ctrl, qpos = (array.numpy().astype(np.float32) for array in (motion.ctrl, motion.qpos))
        if simulation.scene.servo:  # a bare engine has no firmware, so it gets the mean setpoint
            ctrl[:, simulation.scene.servos] = simulation.setpoints.numpy().mean(axis=1)
        rows.append((ctrl, simulation.outcome.restart.numpy().copy(), qpos))
    return np.array(seconds), Recording(start, *map(np.stack, zip(*rows, strict=True)))
