"""Working out what a dataset's episodes do, by trying each reading of them in the simulator."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from so101_envs.config import Config
from so101_envs.demos import segments
from so101_envs.demos.imitator import FIRST_PART, Imitator, Plan
from so101_envs.demos.segments import Demonstration
from so101_envs.env.vector import TaskVectorEnv, make_envs
from so101_envs.randomization import Randomization
from so101_envs.real.dataset import Dataset
from so101_envs.real.follower import Follower
from so101_envs.real.logs import Episode
from so101_envs.scene import contacts
from so101_envs.scene.build import Scene
from so101_envs.tasks import registry
from so101_envs.tasks.scenes import scene_of
from so101_envs.tasks.task import Task

_MOST_RANKED, _MOST_PLANS, _PLANS_AT_ONCE = 2**15, 256, 16
_MOST_DEMONSTRATIONS, _MOST_GRASPS = 100, 4
_LAYOUTS_FOR_A_PLAN, _LAYOUTS_FOR_AN_EPISODE = 4, 6
_SEEDS = 2**31 - 2**16  # clear of those of evaluations and of datasets
_LEAST_PUSH_M = 0.02
_SPARE_S, _SPARE_SHARE = 3.0, 1.2  # an imitation waits here and there, so it takes longer
_PLAIN = {"cameras": (), "track": (), "resolution": 1, "history_s": (), "output": "numpy"}
_PLAIN |= {"autoreset_mode": "Disabled", "on_failure": "truncate", "terminate_on_success": True}


@dataclass(frozen=True)
class Lesson:
    """The demonstrations that can be used, and what they do.

    Attributes:
        said: That plan in words, and why each other episode was left out.
        steps: The control steps that an imitation may take.
    """

    demonstrations: list[Demonstration]
    plan: Plan
    steps: int
    said: list[str]

    @property
    def fingerprint(self) -> str:
        """It names the demonstrations by their contents, to the millimetre."""
        paths = b"".join(d.frames["pad"].round(3).tobytes() for d in self.demonstrations)
        return f"{len(self.demonstrations)} episodes@{hashlib.sha256(paths).hexdigest()[:12]}"


def _plain_envs(config: Config, worlds: int, steps: int) -> TaskVectorEnv:
    """Make worlds with no cameras, in which an action is a control step."""
    keywords = _PLAIN | {"action_mode": "joint_position", "action_repeat": 1}
    return make_envs(config, num_envs=worlds, max_episode_steps=steps, **keywords)


def _pushed_paths(
    dataset: Dataset, config: Config, episodes: Sequence[Episode]
) -> dict[int, np.ndarray]:
    """Replay simulated episodes from their seeds. Each that succeeds gives an object's path."""
    record = dataset.root / "meta" / "so101_envs.json"
    seeds = json.loads(record.read_bytes()).get("seeds", ()) if record.is_file() else ()
    steps = max(len(episode.time_s) for episode in episodes)
    with contextlib.closing(_plain_envs(config, len(episodes), steps + 1)) as envs:
        envs.reset(seed=[dict(enumerate(seeds)).get(e.number, e.number) for e in episodes])
        scene, follower, places = envs.simulation.scene, Follower(envs), []
        columns, won = scene.position_columns(scene.free_objects), np.zeros(len(episodes), bool)
        for step in range(steps + round(0.5 * config.control_hz)):
            places.append(envs.get_state().qpos[:, columns])
            targets = np.array([e.command[min(step, len(e.command) - 1)] for e in episodes])
            targets = follower.from_radians(targets + scene.desk.zero_offsets_rad)
            won |= envs.step(follower.to_actions(targets))[2]
    paths = {}
    for episode, own in itertools.compress(
        zip(episodes, np.swapaxes(places, 0, 1), strict=True), won
    ):
        travels = np.linalg.norm(own[-1] - own[0], axis=1)
        if travels.max(initial=0) > _LEAST_PUSH_M:
            paths[episode.number] = own[: len(episode.time_s), travels.argmax()]
    return paths


def _subjects(task: Task) -> dict[int, tuple[str, Sequence[str]]]:
    """Give what a plan can speak of, by its index: its name, and the objects that it may be."""
    parts = {
        FIRST_PART + index: (f"the named {part}", options)
        for index, (part, options) in enumerate(task.goal.items())
        if set(options) <= set(task.objects)
    }
    chosen = {name for _, options in parts.values() for name in options}
    return parts | {i: (name, [name]) for i, name in enumerate(task.objects) if name not in chosen}


def _plans(scene: Scene, task: Task, count: int, is_push: bool) -> list[Plan]:
    """List what that many segments could do, the likeliest first. No object is handled twice."""
    movable = {name for side, name in scene.contacts if side == contacts.FIRST_PAD}
    movable, subjects = set(scene.free_objects) if is_push else movable, _subjects(task)
    items = [index for index, (_, names) in subjects.items() if set(names) <= movable]
    anchors = [*subjects, *[-1] * (not is_push)]
    plans = (
        tuple(zip(order, places, strict=True))
        for order in itertools.permutations(items, count)
        for places in itertools.product(anchors, repeat=count)
    )
    sound = (
        p for p in plans if all(to not in [i for i, _ in p[k:]] for k, (_, to) in enumerate(p))
    )
    return sorted(itertools.islice(sound, _MOST_RANKED), key=_oddness)[:_MOST_PLANS]


def _oddness(plan: Plan) -> tuple[int, ...]:
    """An object most often goes where the one before it went, or else onto that one."""
    steps = list(itertools.pairwise(plan))
    strays = sum(to not in before for before, (_, to) in steps)
    return strays, plan[0][1] < 0, sum(to != before[1] for before, (_, to) in steps)


def _successes(
    config: Config,
    demonstrations: Sequence[Demonstration],
    chosen: np.ndarray,
    plans: Sequence[Plan],
    steps: int,
) -> np.ndarray:
    """Play each row of `chosen` demonstrations with its plan, and count that row's successes."""
    rows, layouts = chosen.shape
    with contextlib.closing(_plain_envs(config, chosen.size, steps)) as envs:
        imitator, (won, over) = Imitator(envs, demonstrations), np.zeros((2, chosen.size), bool)
        envs.reset(seed=[*range(_SEEDS, _SEEDS + layouts)] * rows)
        each = [plan for plan in plans for _ in range(layouts)]
        imitator.begin(chosen.ravel(), each, np.zeros(chosen.size, int))
        while not over.all():
            _, _, success, timeout, _ = envs.step(imitator.act())
            won |= success & ~over
            over |= success | timeout
    return won.reshape(rows, layouts).sum(axis=1)


def _best_plan(
    config: Config, demonstrations: Sequence[Demonstration], plans: Sequence[Plan], steps: int
) -> Plan | None:
    """Try the plans in their order, until one succeeds on most of its layouts."""
    chosen, scores = np.arange(_LAYOUTS_FOR_A_PLAN) % len(demonstrations), list[int]()
    while len(scores) < len(plans) and 2 * max(scores, default=0) <= _LAYOUTS_FOR_A_PLAN:
        some = plans[len(scores) :][:_PLANS_AT_ONCE]
        rows = np.tile(chosen, (len(some), 1))
        scores.extend(_successes(config, demonstrations, rows, some, steps))
    return plans[scores.index(max(scores))] if any(scores) else None


def _in_words(plan: Plan, task: Task, is_push: bool) -> str:
    names = {index: name for index, (name, _) in _subjects(task).items()}
    verb = "push" if is_push else "take"
    parts = [f"{verb} {names[item]}" + (f" to {names[to]}" if to >= 0 else "") for item, to in plan]
    return ", and then ".join(parts)


def _alike(found: list[Demonstration], said: list[str]) -> list[Demonstration]:
    """Keep those with the most usual number of grasps, and say why the others are left out."""
    usual = Counter(len(each.segments) for each in found if len(each.segments)).most_common(1)[0][0]
    for each in found:
        if (count := len(each.segments)) != usual:
            why = f"it has {count} grasps, and most have {usual}" if count else "it moves nothing"
            said.append(f"episode {each.number} is left out: {why}")
    return [each for each in found if len(each.segments) == usual]


def study(dataset: Dataset, config: Config) -> Lesson:
    """Raises ValueError if the dataset does not do the task."""
    task = registry.task_of(config)
    scene, misfit = scene_of(config, task), f"{dataset.root} does not fit {task.name}"
    if config.robot != "so101":
        raise ValueError(f"{misfit}: demonstrations are of an SO-101, and not a {config.robot}")
    offsets, said = np.array(scene.desk.zero_offsets_rad), list[str]()
    if len(dataset.log.episodes) > _MOST_DEMONSTRATIONS:
        said.append(f"only the first {_MOST_DEMONSTRATIONS} episodes are used")
    episodes = dataset.log.episodes[:_MOST_DEMONSTRATIONS]
    episodes = [segments.resampled(each, config.control_hz, offsets) for each in episodes]
    found = [segments.parse(episode, scene) for episode in episodes]
    if is_push := not any(len(each.segments) for each in found):
        if not (paths := _pushed_paths(dataset, config, episodes)):
            raise ValueError(
                f"{misfit}: its gripper never holds anything. Pushing can be used only from "
                "simulated episodes of this task, which succeed when they are played again"
            )
        found = [segments.parse(e, scene, paths.get(e.number)) for e in episodes]
    found = _alike(found, said)
    count = len(found[0].segments)
    if count > _MOST_GRASPS or not (plans := _plans(scene, task, count, is_push)):
        grasped = sum(side == contacts.FIRST_PAD for side, _ in scene.contacts)
        raise ValueError(
            f"{misfit}: its episodes have {count} grasp(s), and the task pairs {grasped} object(s) "
            f"with the pads in its contacts. The most that can be used is {_MOST_GRASPS}"
        )
    longest = max(len(each.frames) for each in found)
    steps = math.ceil(_SPARE_SHARE * longest + _SPARE_S * count * config.control_hz)
    steady = dataclasses.replace(config, randomization=Randomization())
    if not (plan := _best_plan(steady, found, plans, steps)):
        done = "pushes" if is_push else "grasps"
        raise ValueError(f"{misfit}: its {done} never succeed, whichever object goes where")
    chosen = np.repeat(np.arange(len(found))[:, None], _LAYOUTS_FOR_AN_EPISODE, axis=1)
    works = _successes(steady, found, chosen, [plan] * len(found), steps) > 0
    for each in itertools.compress(found, ~works):
        said.append(f"episode {each.number} is left out: it fails on {chosen.shape[1]} layouts")
    said.insert(0, f"{works.sum()} demonstration(s) {_in_words(plan, task, is_push)}")
    return Lesson(list(itertools.compress(found, works)), plan, steps, said)
