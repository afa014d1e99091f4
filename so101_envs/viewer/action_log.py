"""The actions that every world has taken lately, from which an episode can be run again."""

from dataclasses import dataclass

import numpy as np

from so101_envs.env.state import State

_KEPT_BYTES, _KEPT_MOMENTS = 2**29, 20_000


@dataclass
class Moment:
    """What one step, or one reset, did to the batch.

    Attributes:
        began: (N,) whether it began an episode in each world.
        actions: (N, actions) those of a step.
        state: The state from which those episodes began, if it was given.
    """

    began: np.ndarray
    actions: np.ndarray | None = None
    state: State | None = None


class ActionLog:
    """Moments by the timeline's numbers. `step_bytes` is the size of one step's actions."""

    def __init__(self, step_bytes: int) -> None:
        self._length = min(_KEPT_BYTES // step_bytes, _KEPT_MOMENTS)
        self._moments: dict[int, Moment] = {}

    def add(self, number: int, moment: Moment) -> None:
        self._moments[number] = moment
        if len(self._moments) > self._length:
            del self._moments[next(iter(self._moments))]

    def episode(self, world: int, number: int) -> tuple[State | None, list[np.ndarray]]:
        """Give any saved start, and all the actions, of the episode that a world was in then."""
        began, actions = None, list[np.ndarray]()
        for index, moment in self._moments.items():
            if moment.began[world]:
                if index > number:
                    break
                began, actions = moment, []
            elif moment.actions is not None:
                actions.append(moment.actions[world])
        if began is None:
            raise ValueError(f"this episode began before the {self._length:,} steps that are kept")
        return None if began.state is None else began.state[world], actions
