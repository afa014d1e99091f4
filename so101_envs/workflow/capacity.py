"""How much of `nconmax` and `njmax` some rollouts use, and what to set them to."""

from collections.abc import Sequence
from typing import Any

from so101_envs._support.messages import one_of
from so101_envs.bench.episodes import make_env
from so101_envs.env.memory import physics_bytes
from so101_envs.errors import CapacityError
from so101_envs.physics.capacity import with_headroom
from so101_envs.physics.registry import MJWARP
from so101_envs.workflow.rollouts import ROLLOUTS, actions_of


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
                for actions in actions_of(env, kind, steps, seed):
                    env.step(actions)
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
            scene, engine = env.simulation.scene, env.simulation.engine
            env.close()
    nconmax, njmax = (
        with_headroom(max(p[key] for p in peaks.values())) for key in ("peak_contacts", "peak_rows")
    )
    memory = worlds * physics_bytes(scene, MJWARP, nconmax, njmax)
    defaults = worlds * physics_bytes(scene, MJWARP, *scene.default_capacity)
    lines += [
        "contacts are the average over the worlds, which share one budget on MJWarp"
        if engine.pools_contacts
        else "contacts are those of the heaviest single world",
        f"recommended: nconmax={nconmax}, njmax={njmax}; about {memory / 2**20:,.1f} MiB for "
        f"{worlds} MJWarp worlds, against {defaults / 2**20:,.1f} MiB at the defaults",
    ]
    return {
        "passed": not overflows,
        "backend": engine.name,
        "rollouts": peaks,
        "recommended": {"nconmax": nconmax, "njmax": njmax},
        "memory_bytes": memory,
        "lines": lines,
    }
