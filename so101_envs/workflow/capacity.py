"""How much of `nconmax` and `njmax` some rollouts use, and what to set them to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from so101_envs._support.messages import one_of
from so101_envs._support.progress import counted
from so101_envs.bench.episodes import best_policy, make_env, make_policy
from so101_envs.env.devices import physics_bytes
from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.errors import CapacityError
from so101_envs.physics.capacity import with_headroom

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
    state, layout, scene = env.get_state(), env.observation_layout, env.simulation.scene
    observation = to_numpy(env.set_state(state)[0])
    middle, across = (observation[:, layout[part]] for part in ("grasp_pos", "grasp_opening"))
    sizes = {name: scene.shapes[name].size_m.max() for name in scene.free_objects}
    small = [name for name, size in sizes.items() if size <= scene.robot.gripper.widest_m]
    for name, side in zip(small, (-0.4, 0.4), strict=False):
        state.qpos[:, scene.position_columns([name])[0]] = middle + side * sizes[name] * across
    env.set_state(state)


def _roll(env: TaskVectorEnv, kind: str, steps: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    act = make_policy(env, "expert" if kind == "expert" else best_policy(env), seed)

    def noise() -> np.ndarray:
        return random.random((env.num_envs, len(env.simulation.scene.servos)), np.float32) * 2 - 1

    env.reset(seed=seed)
    for step in counted(range(steps), f"{kind} steps"):
        if kind != "crowded":
            env.step(act() if kind == "expert" else noise())
            continue
        # Each world follows the expert for a while, then shoves one way with its jaws closing.
        if step % _CROWDED_STEPS == 0:
            env.reset()
            _crowd(env)
            shoves, begins = noise(), random.integers(15, 60, (env.num_envs, 1))
            shoves[:, -1] = -1
        elif step % _CROWDED_STEPS == _JAM_STEP:
            _jam(env)
        env.step(np.where(step % _CROWDED_STEPS < begins, to_numpy(act()), shoves))


def measure(
    task: str, rollouts: Sequence[str], worlds: int, steps: int, seed: int, **keywords: Any
) -> dict[str, Any]:
    """A rollout that overflows is run again with more room, and the check then fails."""
    for kind in rollouts:
        one_of("rollout", kind, ROLLOUTS)
    peaks, lines, overflows = {}, [], 0
    for kind in rollouts:
        while kind not in peaks:
            env = make_env(task, worlds, **keywords)
            try:
                _roll(env, kind, steps, seed)
                peaks[kind] = usage = env.diagnostics()
                lines.append(
                    f"{kind}: {worlds * steps:,} control steps, peak contacts "
                    f"{usage['peak_contacts']} of {usage['nconmax']}, peak rows "
                    f"{usage['peak_rows']} of {usage['njmax']}, no overflow or divergence"
                )
            except CapacityError as error:
                if not error.suggested:
                    raise
                lines.append(f"{kind}: OVERFLOWED: {error}")
                keywords, overflows = keywords | error.suggested, overflows + 1
            scene, backend = env.simulation.scene, env.backend
            env.close()
    nconmax, njmax = (
        with_headroom(max(p[key] for p in peaks.values())) for key in ("peak_contacts", "peak_rows")
    )
    memory = worlds * physics_bytes(scene, "warp", nconmax, njmax)
    defaults = worlds * physics_bytes(scene, "warp", *scene.default_capacity)
    lines += [
        "contacts are the average over the worlds, which share one budget on MJWarp"
        if backend == "warp"
        else "contacts are those of the heaviest single world",
        f"recommended: nconmax={nconmax}, njmax={njmax}; about {memory / 2**20:,.1f} MiB for "
        f"{worlds} MJWarp worlds, against {defaults / 2**20:,.1f} MiB at the defaults",
    ]
    return {
        "passed": not overflows,
        "backend": backend,
        "rollouts": peaks,
        "recommended": {"nconmax": nconmax, "njmax": njmax},
        "memory_bytes": memory,
        "lines": lines,
    }
