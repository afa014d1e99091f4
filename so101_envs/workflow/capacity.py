"""How much of `nconmax` and `njmax` some rollouts use, and what to set them to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from so101_envs._support.messages import one_of
from so101_envs._support.progress import counted
from so101_envs.bench.episodes import make_env
from so101_envs.env.devices import physics_bytes
from so101_envs.env.expert import Expert
from so101_envs.env.transfer import to_numpy
from so101_envs.env.vector import PickAndStackVectorEnv
from so101_envs.errors import CapacityError
from so101_envs.physics.capacity import with_headroom
from so101_envs.scene.build import BLUE, RED
from so101_envs.scene.constants import CUBE_EDGE_M

ROLLOUTS = ("expert", "random", "crowded")
_CROWDED_STEPS, _JAM_STEP = 90, 40


def _crowd(env: PickAndStackVectorEnv) -> None:
    """Put blue face to face with red."""
    state, (red, blue) = env.get_state(), _cube_addresses(env)
    qpos = state.qpos
    yaw = 2 * np.arctan2(qpos[:, red + 6], qpos[:, red + 3])
    qpos[:, blue : blue + 7] = qpos[:, red : red + 7]
    qpos[:, blue : blue + 2] += CUBE_EDGE_M * np.column_stack([np.cos(yaw), np.sin(yaw)])
    env.set_state(state)


def _jam(env: PickAndStackVectorEnv) -> None:
    """Force both cubes into the jaws at once, overlapping, as a careless `set_state` might."""
    state, layout = env.get_state(), env.observation_layout
    observation = to_numpy(env.set_state(state)[0])
    middle, across = (observation[:, layout[part]] for part in ("grasp_pos", "grasp_opening"))
    for at, side in zip(_cube_addresses(env), (-0.4, 0.4), strict=True):
        state.qpos[:, at : at + 3] = middle + side * CUBE_EDGE_M * across
    env.set_state(state)


def _cube_addresses(env: PickAndStackVectorEnv) -> list[int]:
    return [env.mj_model.joint(name).qposadr[0] for name in (RED, BLUE)]


def _roll(env: PickAndStackVectorEnv, kind: str, steps: int, seed: int) -> None:
    expert, random = Expert(env), np.random.default_rng(seed)

    def noise() -> np.ndarray:
        return random.random((env.num_envs, len(env.simulation.scene.servos)), np.float32) * 2 - 1

    env.reset(seed=seed)
    for step in counted(range(steps), f"{kind} steps"):
        if kind != "crowded":
            env.step(expert.act() if kind == "expert" else noise())
            continue
        # Each world follows the expert for a while, then shoves one way with its jaws closing.
        if step % _CROWDED_STEPS == 0:
            env.reset()
            _crowd(env)
            shoves, begins = noise(), random.integers(15, 60, (env.num_envs, 1))
            shoves[:, -1] = -1
        elif step % _CROWDED_STEPS == _JAM_STEP:
            _jam(env)
        env.step(np.where(step % _CROWDED_STEPS < begins, to_numpy(expert.act()), shoves))


def measure(
    rollouts: Sequence[str], worlds: int, steps: int, seed: int, **keywords: Any
) -> dict[str, Any]:
    """A rollout that overflows is run again with more room, and the check then fails."""
    for kind in rollouts:
        one_of("rollout", kind, ROLLOUTS)
    peaks, lines, overflows = {}, [], 0
    for kind in rollouts:
        while kind not in peaks:
            env = make_env(worlds, **keywords)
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
    defaults = worlds * physics_bytes(scene, "warp", scene.robot.nconmax, scene.robot.njmax)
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
