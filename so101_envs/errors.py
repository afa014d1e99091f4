"""The errors of a step that fails, and of a task that is written wrongly."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from so101_envs.env.state import State


class StepError(RuntimeError):
    """The physics of a step cannot be trusted. Every world is back where it was before the step.

    Attributes:
        worlds: The indices of the worlds that failed.
        state: The `State` of those worlds from before the step, in the same order.
    """

    def __init__(self, message: str, worlds: tuple[int, ...], state: State) -> None:
        super().__init__(message)
        self.worlds = worlds
        self.state = state

    def __reduce__(self) -> tuple[object, ...]:
        # Errors cross process boundaries in AsyncVectorEnv and most trainers.
        return type(self), (str(self), self.worlds, self.state), self.__dict__


class CapacityError(StepError):
    """A buffer overflowed, so contacts or constraints were lost. The step has been undone.

    Attributes:
        worlds: The indices of the worlds that failed.
        state: The `State` of those worlds from before the step, in the same order.
        suggested: Keywords and values to try, such as `{"njmax": 352}`.
    """

    suggested: dict[str, int]


class DivergenceError(StepError):
    """A world's state became NaN or infinite. The step has been undone.

    Attributes:
        worlds: The indices of the worlds that failed.
        state: The `State` of those worlds from before the step, in the same order.
    """


class TaskError(ValueError):
    """A task's definition or its functions are wrong. A step that raises it has been undone."""

    def __init__(self, task: object, cause: str) -> None:
        super().__init__(task, cause)

    def __str__(self) -> str:
        return "task {}: {}".format(*self.args)
