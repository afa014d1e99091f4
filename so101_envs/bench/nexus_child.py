"""Times so101-nexus's stacking environment, in a process of its own.

That package wants MuJoCo 3, so this file is run by path, perhaps by an interpreter that lacks our
package. It imports nothing else of ours.
"""

import importlib.metadata
import importlib.util
import time
from typing import Any
from unittest import mock

Job = dict[str, Any]
ENV_ID = "WarpStackCube-v1"
_NEEDS = ("so101_nexus", "mujoco_warp", "torch")
_VERSIONED = ("so101-nexus", "mujoco-warp", "warp-lang", "torch")


def _make_env(job: Job) -> Any:
    import gymnasium as gym
    import mujoco_warp as mjw
    import so101_nexus as nexus
    import so101_nexus.warp  # it registers the environments

    # MJWarp prints a line for each world that reaches the solver's limit, which costs time. Ours
    # turns that off. Theirs records its graph as it is made, so it must be turned off before then.
    def put_quiet_model(host: Any, put_model: Any = mjw.put_model) -> Any:
        model = put_model(host)
        model.opt.warn_overflow = False
        return model

    config = nexus.StackCubeConfig()
    if side := job["resolution"]:
        cameras = [kind(side, side) for kind in (nexus.WristCamera, nexus.OverheadCamera)]
        observations = [*config.observations, *cameras]
        config = nexus.StackCubeConfig(obs_mode="visual", observations=observations)
    # That mode adds each action to the last target, as our joint_delta does.
    options = {"config": config, "control_mode": "pd_joint_target_delta_pos"}
    with mock.patch.object(mjw, "put_model", put_quiet_model):
        return gym.make_vec(ENV_ID, job["worlds"], device=job["device"], **options)


def _time_rollout(env: Any, steps: int, seed: int) -> float:
    """Give the seconds spent in `step` under random actions, waiting for the device each time."""
    import torch
    import warp as wp

    generator, seconds = torch.Generator(env.device).manual_seed(seed), 0.0
    env.reset(seed=seed)
    for _ in range(steps):
        actions = torch.empty(env.action_space.shape, device=env.device)
        actions.uniform_(-1, 1, generator=generator)
        wp.synchronize()
        began = time.perf_counter()
        env.step(actions)
        wp.synchronize()
        seconds += time.perf_counter() - began
    return seconds


def _lost(env: Any) -> str:
    import mujoco_warp as mjw
    import numpy as np

    harmless = mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS
    if bits := int(np.bitwise_or.reduce(env.data.overflow.numpy())) & ~int(harmless):
        return str(mjw.OverflowType(bits).name)
    return "" if env.qpos.isfinite().all() else "the state is not finite"


def measure(job: Job) -> Job:
    """Time `job["repeats"]` rollouts of one batch size and resolution."""
    if missing := [name for name in _NEEDS if importlib.util.find_spec(name) is None]:
        return {"status": "missing", "detail": ", ".join(missing)}
    env, seconds = _make_env(job), []
    _time_rollout(env, 2, 0)  # it loads the kernels
    for seed in range(job["repeats"]):
        seconds.append(_time_rollout(env, job["steps"], seed))
        if lost := _lost(env):
            return {"status": "overflowed", "detail": lost}
    return {
        "status": "ok",
        "seconds": seconds,
        "control_step_s": env.control_dt,
        "substeps": round(env.control_dt / env.mjm.opt.timestep),
        "versions": {name: importlib.metadata.version(name) for name in _VERSIONED},
    }
