"""One control step's error against CPU MuJoCo, for each other back end, on the same states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from so101_envs._support.messages import one_of
from so101_envs.bench.episodes import make_env
from so101_envs.physics.registry import MJWARP, MUJOCO, batched_engines
from so101_envs.workflow.parity import differences
from so101_envs.workflow.rollouts import ROLLOUTS, actions_of

PERCENTILES = (99, 99.9, 100)
# At the first two, a back end may be this many times MJWarp's error, or this many mrad or mm.
MOST_RATIO, LEAST_LIMIT = 2.0, 0.01


def measure(
    rollouts: Sequence[str], worlds: int, steps: int, seed: int, **keywords: Any
) -> dict[str, Any]:
    """CPU MuJoCo plays the rollouts, and the others take each step from its state."""
    for kind in rollouts:
        one_of("rollout", kind, ROLLOUTS)
    keywords |= {"output": "numpy"}
    cpu = make_env(worlds, backend=MUJOCO.name, **keywords | {"device": None})
    scene = cpu.simulation.scene
    engines, lines = batched_engines(scene)
    envs = {engine: make_env(worlds, backend=engine.name, **keywords) for engine in engines}
    errors: dict[Any, list[np.ndarray]] = {engine: [] for engine in engines}
    for kind in rollouts:
        for actions in actions_of(cpu, kind, steps, seed):
            state = cpu.get_state()
            cpu.step(actions)
            expected = cpu.get_state().qpos
            for engine, env in envs.items():
                env.set_state(state)
                env.step(actions)
                both = np.column_stack(differences(scene, env.get_state().qpos, expected))
                errors[engine].append(1000 * both[~state.finished])  # those were only reset
    found = {e: np.percentile(np.vstack(rows), PERCENTILES, axis=0) for e, rows in errors.items()}
    states = sum(map(len, errors[MJWARP]))
    limits = np.maximum(MOST_RATIO * found[MJWARP], LEAST_LIMIT)
    beyond = [engine.title for engine in engines if (found[engine] > limits)[:-1].any()]
    lines.append(f"error in one step from {states:,} states, at 99%, at 99.9% and at worst")
    for engine, table in found.items():
        joints, objects = (", ".join(f"{x:.2g}" for x in column) for column in table.T)
        lines.append(f"{engine.title}: joints {joints} mrad; objects {objects} mm")
    return {
        "passed": not beyond,
        "states": states,
        "percentiles": PERCENTILES,
        "joints_mrad": {engine.name: table[:, 0].tolist() for engine, table in found.items()},
        "objects_mm": {engine.name: table[:, 1].tolist() for engine, table in found.items()},
        "lines": lines + [f"FAILED: {title} has over twice MJWarp's error" for title in beyond],
    }
