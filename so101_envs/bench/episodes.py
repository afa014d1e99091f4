"""Timing the environment over whole episodes, and recording what it did for others to repeat."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from so101_envs._support.progress import COMPILING, counted, waiting
from so101_envs.env.expert import Expert
from so101_envs.env.vector import PickAndStackVectorEnv

POLICIES = ("expert", "random")


@dataclass
class Recording:
    """The controls of a rollout, and the states into which its worlds were reset."""

    start: np.ndarray  # (worlds, nq)
    ctrl: np.ndarray  # (steps, worlds, nu)
    restart: np.ndarray  # (steps, worlds): the world was reset in place of that step
    qpos: np.ndarray  # (steps, worlds, nq) after each step


def make_env(worlds: int, **keywords: Any) -> PickAndStackVectorEnv:
    """With its results left on the GPU, if it is on one, as a trainer would have them."""
    on_cpu = keywords.get("backend") == "mujoco" or keywords.get("device") == "cpu"
    output = "torch" if wp.is_cuda_available() and not on_cpu else "numpy"
    with waiting(COMPILING):
        return PickAndStackVectorEnv(worlds, **{"output": output} | keywords)


def timed_step(env: PickAndStackVectorEnv, actions: Any) -> tuple[Any, float]:
    """What `step` returned, and its seconds, without the wait for whatever made the actions."""
    wp.synchronize_device(env.device)
    began = time.perf_counter()
    result = env.step(actions)
    return result, time.perf_counter() - began


def time_episodes(
    env: PickAndStackVectorEnv, policy: str, steps: int, seed: int = 0
) -> tuple[np.ndarray, Recording]:
    """The seconds that each call to `step` took, from a reset on. The policy's time is left out."""
    simulation, expert, random = env.simulation, Expert(env), np.random.default_rng(seed)
    motion = simulation.worlds.motion
    env.reset(seed=seed)
    start = motion.qpos.numpy().astype(np.float32)
    seconds, rows = [], []
    for _ in counted(range(steps), f"{policy} steps"):
        if policy == "expert":
            actions = expert.act()
        else:
            simulation.actions.assign(random.uniform(-1, 1, env.action_space.shape).astype("f"))
            actions = env.transfer.take(simulation.actions)
        seconds.append(timed_step(env, actions)[1])
        ctrl, qpos = (array.numpy().astype(np.float32) for array in (motion.ctrl, motion.qpos))
        rows.append((ctrl, simulation.outcome.restart.numpy().copy(), qpos))
    return np.array(seconds), Recording(start, *map(np.stack, zip(*rows, strict=True)))
