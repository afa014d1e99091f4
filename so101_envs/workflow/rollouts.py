"""Three kinds of rollout that between them try the physics: expert, random and crowded."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from so101_envs._support.progress import counted
from so101_envs.bench.episodes import best_policy, make_policy
from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import TaskVectorEnv

ROLLOUTS = ("expert", "random", "crowded")
_CROWDED_STEPS, _JAM_STEP = 90, 40


def _crowd(env: TaskVectorEnv) -> None:
    """Put the free objects in a row, each face to face with the one before."""
    state, scene = env.get_state(), env.simulation.scene
    qpos, starts = state.qpos, scene.position_columns(scene.free_objects)[:, 0]
    lengths = [scene.shapes[name].size_m[0] for name in scene.free_objects]
    for i in range(1, len(starts)):
        before, at = starts[i - 1], starts[i]
        yaw = 2 * np.arctan2(qpos[:, before + 6], qpos[:, before + 3])
        step = (lengths[i - 1] + lengths[i]) / 2 * np.column_stack([np.cos(yaw), np.sin(yaw)])
        qpos[:, at : at + 2] = qpos[:, before : before + 2] + step
        qpos[:, at + 3 : at + 7] = qpos[:, before + 3 : before + 7]
    env.set_state(state)


def _jam(env: TaskVectorEnv) -> None:
    """Force two objects into the jaws at once, overlapping, as a careless `set_state` might."""
    state, layout, scene = env.get_state(), env.simulation.runner.layout.state, env.simulation.scene
    observation = env.simulation.readings.state.numpy()
    middle, across = (observation[:, layout[part]] for part in ("grasp_pos", "grasp_opening"))
    sizes = {name: scene.shapes[name].size_m.max() for name in scene.free_objects}
    small = [name for name, size in sizes.items() if size <= scene.robot.gripper.widest_m]
    for name, side in zip(small, (-0.4, 0.4), strict=False):
        state.qpos[:, scene.position_columns([name])[0]] = middle + side * sizes[name] * across
    env.set_state(state)


def actions_of(env: TaskVectorEnv, kind: str, steps: int, seed: int) -> Iterator[Any]:
    """Yield each step's actions, which the caller must take. In between, it may move objects."""
    random = np.random.default_rng(seed)
    act = make_policy(env, best_policy(env) if kind == "crowded" else kind, seed)
    env.reset(seed=seed)
    for step in counted(range(steps), f"{kind} steps"):
        if kind != "crowded":
            yield act()
            continue
        # Each world follows the expert for a while, then shoves one way with its jaws closing.
        if step % _CROWDED_STEPS == 0:
            env.reset()
            _crowd(env)
            shoves = random.random(env.simulation.actions.shape, np.float32) * 2 - 1
            begins = random.integers(15, 60, (env.num_envs, 1))
            shoves[:, -1] = -1
        elif step % _CROWDED_STEPS == _JAM_STEP:
            _jam(env)
        yield np.where(step % _CROWDED_STEPS < begins, to_numpy(act()), shoves)
