"""States from all along imitated demonstrations, for a learner's episodes to start from."""

import contextlib

import numpy as np

from so101_envs.config import Config
from so101_envs.demos.imitator import Imitator
from so101_envs.demos.study import Lesson, plain_envs
from so101_envs.env.state import State, concatenate

_PERIOD_S = 0.1


def start_states(lesson: Lesson, config: Config, layouts: int, seed: int) -> State:
    """Imitate on that many layouts, and keep the states of the episodes that succeed."""
    stride, worlds = max(round(_PERIOD_S * config.control_hz), 1), np.arange(layouts)
    states, owners = [], []
    won, over = np.zeros((2, layouts), bool)
    with contextlib.closing(plain_envs(config, layouts, lesson.steps)) as envs:
        imitator = Imitator(envs, lesson.demonstrations)
        envs.reset(seed=seed)
        imitator.begin(worlds % len(lesson.demonstrations), [lesson.plan] * layouts, 0 * worlds)
        for step in range(lesson.steps):
            if step % stride == 0 and not over.all():
                states.append(envs.get_state()[~over])
                owners.append(worlds[~over])
            _, _, success, timeout, _ = envs.step(imitator.act())
            won |= success & ~over
            over |= success | timeout
            if over.all():
                break
    if not won.any():
        raise ValueError("the demonstrations never succeed under this randomization")
    return concatenate(states)[won[np.concatenate(owners)]]
