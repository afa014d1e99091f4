"""Stage 3: many worlds, each with its own layout and both cameras, under any expert."""

import gc
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import warp as wp

from so101_envs._support.progress import counted
from so101_envs.bench.episodes import best_policy, make_env, make_policy, timed_step
from so101_envs.config import BUILTIN_CAMERAS, BUILTIN_TASKS
from so101_envs.env.transfer import to_numpy
from so101_envs.workflow import pictures

GPU_WORLDS, CPU_WORLDS = 2048, 8
PICTURES = {"contact_sheet": "contact_sheet.png", "animation": "stack.gif"}
_SHOWN_WORLDS = 8


def _memory_in_use(device: str) -> int:
    """Bytes: on a GPU, all that is taken there; on the CPU, this process's."""
    gc.collect()
    found = wp.get_device(device)
    if not found.is_cuda:
        return psutil.Process().memory_info().rss
    wp.synchronize_device(found)
    return found.total_memory - found.free_memory


def run(
    task: str, worlds: int | None, seed: int, out: Path | None, device: str, **keywords: Any
) -> dict[str, Any]:
    """Until every world has finished its first episode, which is the one that counts.

    The pictures go into `out`, if it is given.
    """
    on_gpu = wp.get_device(device).is_cuda
    worlds = worlds or (GPU_WORLDS if on_gpu else CPU_WORLDS)
    shown, taken = min(worlds, _SHOWN_WORLDS), _memory_in_use(device)
    env = make_env(task, worlds, device=device, cameras=BUILTIN_CAMERAS, **keywords)
    policy, frames, qpos = best_policy(env), [], []
    act, limit = make_policy(env, policy, seed), env.config.max_episode_steps or 0

    def keep(observation: dict[str, Any]) -> None:
        images = [to_numpy(observation[f"{camera}_rgb"][:shown]) for camera in BUILTIN_CAMERAS]
        frames.append(np.stack(images, axis=1))
        qpos.append(env.simulation.worlds.motion.qpos[:shown].numpy().copy())

    keep(env.reset(seed=seed)[0])
    lengths, succeeded, seconds = np.zeros(worlds, int), np.zeros(worlds, bool), []
    for step in counted(range(1, limit + 1), "stepping"):
        (observation, _, terminated, truncated, _), took = timed_step(env, act())
        seconds.append(took)
        keep(observation)
        first_end = to_numpy(terminated | truncated) & (lengths == 0)
        lengths[first_end], succeeded[first_end] = step, to_numpy(terminated)[first_end]
        if lengths.all():
            break
    memory = max(_memory_in_use(device) - taken, 0)

    saved = []
    if out is not None:
        sheet, animation = (out / name for name in PICTURES.values())
        saved = [f"saved {sheet} and {animation}"]
        pictures.save_contact_sheet(np.array(frames), lengths[:shown], sheet)
        pictures.save_animation(
            env.simulation.scene, np.array(qpos), lengths[:shown], device, animation
        )
    is_reference = keywords["robot"] == "so101" and keywords["model"] in ("builtin", "cad")
    required = 0.99 if is_reference and env.task.name in BUILTIN_TASKS else 0.95
    required, rate = required * (policy == "expert"), worlds * len(seconds) / sum(seconds)
    frame_rate, passed = rate * len(BUILTIN_CAMERAS), bool(succeeded.mean() >= required)
    where = f"{wp.get_device(device).name}" if on_gpu else "Warp's CPU device"
    # On the CPU, what an earlier stage frees can hide the little that these few worlds take.
    used = f", {memory / 2**20:,.0f} MiB" if on_gpu else ""
    lines = [
        f"{worlds} worlds of {env.simulation.engine.title} on {where}, {policy} actions, front "
        "and wrist cameras at 64x64",
        f"success rate {succeeded.mean():.2%} ({succeeded.sum()} of {worlds}; {required:.0%} "
        f"needed), median {np.median(lengths):.0f} control steps",
        f"{rate:,.0f} control steps/s, {frame_rate:,.0f} frames/s{used}",
        *saved,
    ]
    if not on_gpu:
        lines.insert(
            1, f"no GPU is in use, so these are not the speeds of {GPU_WORLDS} worlds on one"
        )
    return {
        "passed": passed,
        "worlds": worlds,
        "device": where,
        "success_rate": float(succeeded.mean()),
        "control_steps_per_s": rate,
        "frames_per_s": frame_rate,
        "memory_bytes": memory,
        "lines": lines + ([] if passed else ["FAILED: too few worlds succeeded"]),
    }
