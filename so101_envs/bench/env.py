"""`bench env`: the real `step` over whole episodes, beside the bare engine on the same controls."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

from so101_envs._support.messages import one_of
from so101_envs.bench import episodes, recipe, results
from so101_envs.bench.episodes import Recording
from so101_envs.bench.settings import Env
from so101_envs.config import Config
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.errors import StepError
from so101_envs.keywords import combine
from so101_envs.objects import OneOf
from so101_envs.randomization import Randomization
from so101_envs.scene.build import Scene
from so101_envs.scene.config import BUILTIN_CAMERAS
from so101_envs.tasks import registry
from so101_envs.tasks.scenes import scene_of

NOTE = (
    "The bare engine is fed the controls that the environment applied, and does nothing else. "
    "Where the two rows name different models, their collision models differ."
)


def run(settings: Env) -> results.Results:
    for policy in settings.policies:
        one_of("policy", policy, episodes.POLICIES)
    keywords = combine(settings.keywords, {"cameras": (), "track": ()})
    config = Config(**keywords)
    if config.action_repeat != 1:
        raise ValueError(
            "the bare engine takes each control step's targets, so action_repeat must be 1"
        )
    is_randomized = bool(config.randomization.components)
    objects = (*registry.task_of(config).objects.values(), *config.clutter)
    has_choices = any(isinstance(each, OneOf) for each in objects)
    if has_choices and settings.baselines:
        raise ValueError(
            "a bare engine has the same objects in all worlds, so it cannot play OneOf"
        )
    models = settings.baselines or (() if is_randomized or has_choices else (config.model,))
    scenes = [(model, scene_of(replace(config, model=model))) for model in models]
    has_expert = registry.get(config.task).expert is not None
    policies = settings.policies or (episodes.POLICIES if has_expert else ("random",))
    variants = [(Randomization(), scenes), *[(config.randomization, [])] * is_randomized]
    rows = []
    for worlds, side in itertools.product(settings.worlds, settings.resolutions):
        cameras = {"cameras": BUILTIN_CAMERAS, "resolution": side} if side else {}
        for randomization, baselines in variants:
            env = episodes.make_env(worlds, **keywords | cameras | {"randomization": randomization})
            for policy in policies:
                rows += _compare(settings, env, baselines, policy, side)
            env.close()
    note = NOTE if scenes else "The same environment, without and with any randomization."
    return results.collect("env", "control steps/s", settings.entries(config), rows, note)


def _compare(
    settings: Env,
    env: TaskVectorEnv,
    scenes: list[tuple[str, Scene]],
    policy: str,
    side: int,
) -> list[results.Row]:
    worlds, steps = env.num_envs, settings.steps
    case = f"{worlds} worlds, {policy}, " + (f"two {side}x{side} cameras" if side else "state only")
    ours = f"so101_envs on {env.config.model}"
    if env.config.randomization.components:
        ours += f", {settings.keywords.get('randomization', 'randomized')}"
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
