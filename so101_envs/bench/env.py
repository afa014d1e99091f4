"""`bench env`: the real `step` over whole episodes, beside the bare engine on the same controls."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from so101_envs._support.messages import one_of
from so101_envs.bench import episodes, recipe, results
from so101_envs.bench.episodes import Recording
from so101_envs.config import BUILTIN_CAMERAS, ENV_ID, MAX_EPISODE_STEPS, Config
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.errors import StepError
from so101_envs.scene.build import Scene
from so101_envs.scene.timing import CONTROL_HZ
from so101_envs.tasks import registry
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "The bare engine is fed the controls that the environment applied, and does nothing else. "
    "Where the two rows name different models, their collision models differ."
)


@dataclass(frozen=True)
class EnvSettings:
    task: str = ENV_ID
    robot: str = "so101"
    model: str = "builtin"
    servo: str | None = None
    control_hz: float = CONTROL_HZ
    baselines: Sequence[str] = ()  # the models for the bare engine; by default `model` itself
    backend: str = "auto"
    worlds: Sequence[int] = (2048,)
    policies: Sequence[str] = ()  # by default, random actions and any expert
    resolutions: Sequence[int] = (0, 64)  # of both cameras; 0 for none
    renderer: str | None = None  # by default, the task's
    randomization: str | None = None  # if given, the baseline is the environment without it
    action_mode: str = "joint_delta"
    deterministic: bool = False
    steps: int = MAX_EPISODE_STEPS
    repeats: int = 3


def run(settings: EnvSettings) -> results.Results:
    for policy in settings.policies:
        one_of("policy", policy, episodes.POLICIES)
    models = settings.baselines or (() if settings.randomization else (settings.model,))
    arm: dict[str, Any] = {"servo": settings.servo, "control_hz": settings.control_hz}
    Config(**arm)  # it raises for a bad one
    scenes = [(model, scene_of(settings.task, settings.robot, model, **arm)) for model in models]
    has_expert = registry.get(settings.task).expert is not None
    policies = settings.policies or (episodes.POLICIES if has_expert else ("random",))
    rows = []
    for worlds in settings.worlds:
        for side in settings.resolutions:
            cameras = {"cameras": BUILTIN_CAMERAS, "resolution": side} if side else {}
            keywords = ("robot", "model", "backend", "renderer", "action_mode", "deterministic")
            options = {keyword: getattr(settings, keyword) for keyword in keywords} | arm
            variants = [
                (None, scenes),
                *([(settings.randomization, [])] if settings.randomization else []),
            ]
            for randomization, baselines in variants:
                env = episodes.make_env(
                    settings.task, worlds, randomization=randomization, **options, **cameras
                )
                for policy in policies:
                    rows += _compare(settings, env, baselines, policy, side)
                env.close()
    note = NOTE if scenes else "The same environment, without and with the randomization."
    return results.collect("env", "control steps/s", asdict(settings), rows, note)


def _compare(
    settings: EnvSettings,
    env: TaskVectorEnv,
    scenes: list[tuple[str, Scene]],
    policy: str,
    side: int,
) -> list[results.Row]:
    worlds, steps = env.num_envs, settings.steps
    case = f"{worlds} worlds, {policy}, " + (f"two {side}x{side} cameras" if side else "state only")
    ours = f"so101_envs on {settings.model}"
    if env.config.randomization.components:
        ours += f", {settings.randomization}"
    try:
        runs = [
            episodes.time_episodes(env, policy, steps, seed) for seed in range(settings.repeats)
        ]
    except StepError as error:
        return [results.failed_row(case, ours, worlds, "overflowed", str(error))]
    rows = []
    for model, scene in scenes:
        replay: Callable[[Recording], float]
        if env.simulation.device.is_cuda or env.simulation.engine.pools_contacts:
            name = f"mjw.step{' + mjw.render' if side else ''} on {model}"
            sizes = dict.fromkeys(BUILTIN_CAMERAS if side else (), (side, side))
            replay = functools.partial(recipe.time_mjwarp, scene, cameras=sizes, device=env.device)
        else:
            name = f"mujoco.batch{', no images,' if side else ''} on {model}"
            replay = functools.partial(recipe.time_mujoco, scene)
        try:
            rows.append(results.timed_row(case, name, worlds, steps, [replay(r) for _, r in runs]))
        except recipe.Overflowed as error:
            rows.append(results.failed_row(case, name, worlds, "overflowed", str(error)))
    seconds = [float(each.sum()) for each, _ in runs]
    row = results.timed_row(case, ours, worlds, steps, seconds, device=env.device)
    return [*rows, row | ({"detail": f"rendered by {env.renderer}"} if side else {})]
