"""A task's Warp functions, compiled into the step's kernels."""

import functools
import inspect
from typing import Any

import warp as wp

from so101_envs.env.observation import Layout, Readings, complete_readings
from so101_envs.env.reset import refresh
from so101_envs.env.step import Evaluation, accept_physics, count_settled, pay
from so101_envs.errors import TaskError
from so101_envs.scene.build import Scene
from so101_envs.tasks import defaults
from so101_envs.tasks.clutter import scatter
from so101_envs.tasks.conditions import Condition
from so101_envs.tasks.layout_checks import check_layout
from so101_envs.tasks.layouts import spawn
from so101_envs.tasks.scenes import Context, settled_share, world_at
from so101_envs.tasks.task import Task

_BLOCK = 8  # worlds that share a CUDA warp take each other's branches, so fewer finish sooner
_WIDTHS = {float: 1, wp.float32: 1, wp.vec2: 2, wp.vec3: 3, wp.vec4: 4}
task_kernel = functools.partial(wp.kernel, module="unique", enable_backward=False)


def _returned_by(function: wp.Function) -> Any:
    return inspect.get_annotations(function.func, eval_str=True).get("return")


def _fields(what: str, struct: Any) -> dict[str, Any]:
    if not getattr(struct, "vars", None):
        raise ValueError(f"{what} must be annotated as returning a @wp.struct that has fields")
    return {name: variable.type for name, variable in struct.vars.items()}


def _widths(struct: Any, prefix: str = "") -> dict[str, int]:
    """Each part's width. A struct within the struct gives its parts under its own name."""
    widths: dict[str, int] = {}
    for name, kind in _fields("observe", struct).items():
        if hasattr(kind, "vars"):
            widths |= _widths(kind, f"{prefix}{name}_")
        elif kind in _WIDTHS:
            widths[prefix + name] = _WIDTHS[kind]
        else:
            raise ValueError(
                f"the field {prefix + name!r} that observe returns must be a float, a wp.vec2, "
                f"vec3 or vec4, or a struct of those, not {kind.__name__}"
            )
    return widths


def _condition_names(struct: Any) -> list[str]:
    for name, kind in (fields := _fields("success", struct)).items():
        if kind is not Condition:
            raise ValueError(f"the field {name!r} that success returns must be a tasks.Condition")
    return list(fields)


@functools.cache
def _evaluate_kernel(success: wp.Function, reward: wp.Function) -> wp.Kernel:
    Rule: Any = _returned_by(success)

    @task_kernel
    def evaluate_step(context: Context, evaluation: Evaluation, rules: wp.array[Rule]) -> None:
        index = wp.tid()
        if accept_physics(context, evaluation, index):
            world = world_at(context, index)
            rules[index] = success(world)
            count_settled(context, evaluation, index)
            world.settled = settled_share(context, index)
            pay(context, evaluation, index, reward(world))

    return evaluate_step


@functools.cache
def _observe_kernel(reset: wp.Function, observe: wp.Function, success: wp.Function) -> wp.Kernel:
    Parts: Any = _returned_by(observe)
    Rule: Any = _returned_by(success)

    @task_kernel
    def reset_and_observe(
        context: Context,
        changed: wp.array[bool],
        restart: bool,
        readings: Readings,
        status: wp.array[int],
        parts: wp.array[Parts],
        rules: wp.array[Rule],
    ) -> None:
        index = wp.tid()
        is_new = refresh(context, changed, restart, index)
        world = world_at(context, index)
        if is_new:
            reset(world)
            check_layout(world)
            scatter(world)
        parts[index] = observe(world)
        rules[index] = success(world)
        complete_readings(context, world.hand, index, readings, status)

    return reset_and_observe


@functools.cache
def _reward_kernel(reward: wp.Function) -> wp.Kernel:
    @task_kernel
    def dense_reward(context: Context, out: wp.array[float]) -> None:
        index = wp.tid()
        out[index] = reward(world_at(context, index))

    return dense_reward


def compile_kernel(task: Task, what: str, kernel: wp.Kernel, device: wp.Device) -> wp.Kernel:
    """Compile a kernel that calls a task's functions. Raises TaskError if they are at fault."""
    try:
        wp.load_module(kernel.module, device, block_dim=_BLOCK)
    except Exception as error:  # Warp raises the class of whatever its parser ran into
        raise TaskError(task.name, f"Warp cannot compile its {what}: {error}") from error
    return kernel


def _as_structs(rows: wp.array, struct: Any, first_column: int = 0) -> wp.array:
    """View each row, from a column on, as one struct, so that a kernel stores it in one go."""
    start = rows.ptr + first_column * rows.strides[1]
    return wp.array(
        ptr=start, dtype=struct, shape=len(rows), strides=rows.strides[:1], device=rows.device
    )


class WarpRunner:
    """The `Runner` of a task that is written in Warp."""

    capturable = True

    def __init__(self, task: Task, scene: Scene, context: Context) -> None:
        self._context, self._device = context, context.poses.device
        observe = task.observe or defaults.warp_observe(len(task.objects))
        self._parts, self._rule = _returned_by(observe), _returned_by(task.success)
        self._reward = task.reward or defaults.warp_reward
        try:
            widths = (
                _widths(self._parts) if task.observe else defaults.observed_widths([*task.objects])
            )
            self.layout = Layout(
                task, len(scene.robot.servos), widths, _condition_names(self._rule)
            )
            if _returned_by(self._reward) not in (None, float, wp.float32):
                raise ValueError("reward must return one float")
        except ValueError as error:
            raise TaskError(task.name, str(error)) from None
        kernel = _observe_kernel(task.reset or spawn, observe, task.success)
        self._observe = compile_kernel(task, "reset, observe or success", kernel, self._device)
        kernel = _evaluate_kernel(task.success, self._reward)
        self._evaluate = compile_kernel(task, "reward", kernel, self._device)

    def _launch(self, kernel: wp.Kernel, *inputs: object) -> None:
        worlds, arguments = len(self._context.poses), [self._context, *inputs]
        wp.launch(kernel, worlds, arguments, device=self._device, block_dim=_BLOCK)

    def evaluate(self, evaluation: Evaluation) -> None:
        self._launch(self._evaluate, evaluation, _as_structs(evaluation.conditions, self._rule))

    def observe(
        self, into: Readings, status: wp.array, changed: wp.array | None, restart: bool
    ) -> None:
        parts = _as_structs(into.state, self._parts, self.layout.own.start)
        rules = _as_structs(into.conditions, self._rule)
        self._launch(self._observe, changed, restart, into, status, parts, rules)

    def dense_reward(self, into: wp.array) -> None:
        self._launch(_reward_kernel(self._reward), into)
