"""Stage 3: many worlds, each with its own layout and cameras, under any expert."""

import gc
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import warp as wp

from so101_envs._support.progress import counted
from so101_envs.bench.episodes import best_policy, make_env, make_policy, timed_step
from so101_envs.config import Config, Description
from so101_envs.env.transfer import to_numpy
from so101_envs.keywords import keywords_of
from so101_envs.registration import BUILTIN_TASKS
from so101_envs.scene.config import BUILTIN_CAMERAS
from so101_envs.workflow import pictures

GPU_WORLDS, CPU_WORLDS = 2048, 8
PICTURES = {"contact_sheet": "contact_sheet.png", "animation": "episodes.gif"}
_SHOWN_WORLDS, _SHOWN_SIDE = 8, 64


def _memory_in_use(device: str) -> int:
    """Bytes: on a GPU, all that is taken there; on the CPU, this process's."""
    gc.collect()
    found = wp.get_device(device)
    if not found.is_cuda:
        return psutil.Process().memory_info().rss
    wp.synchronize_device(found)
    return found.total_memory - found.free_memory


def _thumbnails(images: np.ndarray) -> np.ndarray:
    """Sample the middle square of each of (N, height, width, 3) images."""
    side = min(images.shape[1:3])
    rows, columns = (
        (n - side) // 2 + np.arange(_SHOWN_SIDE) * side // _SHOWN_SIDE for n in images.shape[1:3]
    )
    return images[:, rows[:, None], columns]


def _is_as_shipped(config: Config, task: str) -> bool:
    """Tell whether it is a built-in task with nothing changed but, perhaps, the arm's looks."""
    plain = Description(task=config.task, model="cad" if config.model == "cad" else "builtin")
    return task in BUILTIN_TASKS and keywords_of(config, Description) == keywords_of(
        plain, Description
    )


def run(
    worlds: int | None, seed: int, out: dict[str, Path], device: str, **keywords: Any
) -> dict[str, Any]:
    """Until every world has finished its first episode, which is the one that counts.

    `out` has the path of each of `PICTURES`, or is empty. The default cameras are both of ours.
    """
    on_gpu = wp.get_device(device).is_cuda
    worlds = worlds or (GPU_WORLDS if on_gpu else CPU_WORLDS)
    shown, taken = min(worlds, _SHOWN_WORLDS), _memory_in_use(device)
    config = Config(**keywords)
    keywords |= {
        "cameras": config.cameras or BUILTIN_CAMERAS,
        "modalities": sorted({"rgb", *config.modalities}),
    }
    env = make_env(worlds, device=device, **keywords)
    sizes = env.config.image_sizes
    policy, frames, qpos = best_policy(env), [], []
    act, limit = make_policy(env, policy, seed), env.max_episode_steps or 0

    def keep(observation: dict[str, Any]) -> None:
        images = [_thumbnails(to_numpy(observation[f"{camera}_rgb"][:shown])) for camera in sizes]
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
    if out:
        sheet, animation = out.values()
        saved = [f"saved {sheet} and {animation}"]
        pictures.save_contact_sheet(np.array(frames), lengths[:shown], sheet)
        pictures.save_animation(
            env.simulation.scene, np.array(qpos), lengths[:shown], device, animation
        )
    required = 0.99 if _is_as_shipped(config, env.task.name) else 0.95
    required, rate = required * (policy == "expert"), worlds * len(seconds) / sum(seconds)
    frame_rate, passed = rate * len(sizes), bool(succeeded.mean() >= required)
    where = f"{wp.get_device(device).name}" if on_gpu else "Warp's CPU device"
    # On the CPU, what an earlier stage frees can hide the little that these few worlds take.
    used = f", {memory / 2**20:,.0f} MiB" if on_gpu else ""
    lines = [
        f"{worlds} worlds of {env.simulation.engine.title} on {where}, {policy} actions, "
        + " and ".join(f"{name} at {width}x{height}" for name, (height, width) in sizes.items()),
        f"success rate {succeeded.mean():.2%} ({succeeded.sum()} of {worlds}; {required:.0%} "
        f"needed), median {np.median(lengths):.0f} control steps",
        f"{rate * config.action_repeat:,.0f} control steps/s, {frame_rate:,.0f} frames/s{used}",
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
        "control_steps_per_s": rate * config.action_repeat,
        "frames_per_s": frame_rate,
        "memory_bytes": memory,
        "lines": lines + ([] if passed else ["FAILED: too few worlds succeeded"]),
    }
