"""Finding the seeds whose episodes a sentence is true of."""

import numpy as np

from so101_envs.config import Config
from so101_envs.env.vector import make_envs
from so101_envs.tasks.wording import plain

_AT_ONCE, _MOST = 64, 2**14


class Seeds:
    """If a task's sentences all mean the same, then any words will do, and so will any seed."""

    def __init__(self, config: Config, sentence: str) -> None:
        self._envs, self._sentence = make_envs(config, num_envs=_AT_ONCE, resolution=1), sentence
        self._varies = self._envs.simulation.wording.varies

    def first_from(self, seed: int) -> int:
        """Raises ValueError if the sentence is none of the task's."""
        if not self._varies:
            return seed
        for first in range(seed, seed + _MOST, _AT_ONCE):
            self._envs.reset(seed=list(range(first, first + _AT_ONCE)))
            state, is_true = self._envs.get_state(), np.zeros(_AT_ONCE, bool)
            for _ in self._envs.task.wordings:  # the next episode has the next wording
                said = self._envs.simulation.sentences(state)
                is_true |= [plain(each) == plain(self._sentence) for each in said]
                state.episode += 1
            if is_true.any():
                return first + int(is_true.argmax())
        raise ValueError(
            f"this task's sentence differs between episodes, and is never {self._sentence!r}; "
            f"give one of its own, such as {said[0]!r}"
        )
