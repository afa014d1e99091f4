"""A task's torch functions, called between the step's graphs. Nothing here waits for the device."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import warp as wp

from so101_envs.control.params import locate_hand
from so101_envs.env.observation import Layout, Readings, complete_readings
from so101_envs.env.reset import refresh
from so101_envs.env.step import Evaluation, accept_physics, count_settled, pay
from so101_envs.errors import TaskError
from so101_envs.scene.build import Scene
from so101_envs.tasks import defaults
from so101_envs.tasks.batch import Batch
from so101_envs.tasks.clutter import scatter
from so101_envs.tasks.layout_checks import check_layout
from so101_envs.tasks.scenes import Context, world_at
from so101_envs.tasks.task import Task

wp.set_module_options({"enable_backward": False})


@wp.kernel
def _accept(context: Context, evaluation: Evaluation) -> None:
    accept_physics(context, evaluation, wp.tid())


@wp.kernel
def _count(context: Context, evaluation: Evaluation) -> None:
    world = wp.tid()
    if evaluation.outcome.running[world]:
        count_settled(context, evaluation, world)


@wp.kernel
def _pay(context: Context, evaluation: Evaluation, rewards: wp.array[float]) -> None:
    world = wp.tid()
    if evaluation.outcome.running[world]:
        pay(context, evaluation, world, rewards[world])


@wp.kernel
def _refresh(context: Context, changed: wp.array[bool], restart: bool) -> None:
    refresh(context, changed, restart, wp.tid())


@wp.kernel
def _scatter(context: Context, changed: wp.array[bool]) -> None:
    if changed[wp.tid()]:
        world = world_at(context, wp.tid())
        check_layout(world)
        scatter(world)


@wp.kernel
def _complete(context: Context, readings: Readings, status: wp.array[int]) -> None:
    world = wp.tid()
    hand = locate_hand(context.params, context.poses[world])
    complete_readings(context, hand, world, readings, status)


@contextlib.contextmanager
def as_task(task: Task, device: wp.Device) -> Iterator[None]:
    """Queue torch's work on Warp's stream, and name the task in any error."""
    import torch

    stream: Any = contextlib.nullcontext()
    if device.is_cuda:
        if not torch.cuda.is_available():
            raise TaskError(task.name, f"on {device} it needs a CUDA build of torch")
        # wp.stream_to_torch would give a new stream in place of CUDA's default one.
        handle = device.stream.cuda_stream or 0
        stream = torch.cuda.stream(torch.cuda.get_stream_from_external(handle, device.ordinal))
    try:
        # Tensors that are kept must stay writable outside a caller's inference mode.
        with stream, torch.inference_mode(False), torch.no_grad():
            yield
    except ValueError as error:
        raise TaskError(task.name, str(error)) from error


def call(name: str, function: Callable[[Batch], Any], batch: Batch) -> Any:
    try:
        return function(batch)
    except Exception as error:
        raise ValueError(f"{name} raised {type(error).__name__}: {error}") from error


class TorchRunner:
    """The `Runner` of a task that is written in torch."""

    capturable = False

    def __init__(self, task: Task, scene: Scene, context: Context) -> None:
        import torch

        self._torch, self._task, self._context = torch, task, context
        self._device, self._count = context.poses.device, len(context.poses)
        self._view = functools.cache(wp.to_torch)
        self._floats = functools.cache(_as_floats)
        self._rewards = wp.zeros(self._count, dtype=float, device=self._device)
        self._batch = Batch(scene, task.goal, context)
        self._defaults: dict[str, Any] = {
            "reset": Batch.spawn,
            "observe": functools.partial(defaults.torch_observe, [*task.objects]),
            "reward": defaults.torch_reward,
        }
        # The functions are tried once, on a first layout, to learn what they return.
        everywhere = wp.ones(self._count, dtype=bool, device=self._device)
        with as_task(self._task, self._device):
            self._reset(everywhere, restart=True)
            self._widths = {name: part.shape[1] for name, part in self._parts().items()}
            names = list(self._conditions())
            self.layout = Layout(task, len(scene.robot.servos), self._widths, names)

    def _launch(self, kernel: wp.Kernel, *inputs: object) -> None:
        wp.launch(kernel, self._count, [self._context, *inputs], device=self._device, block_dim=32)

    def _call(self, name: str, writable: wp.array | None = None) -> Any:
        """Call a function. What it writes into the memory counts in the `writable` worlds."""
        memory = self._view(self._context.worlds.memory)
        self._batch.begin(memory.clone(), writable if name == "reset" else None)
        result = call(name, getattr(self._task, name) or self._defaults[name], self._batch)
        if writable is not None and memory.numel():
            written = self._checked(
                f"the memory after {name}", self._batch.memory, *memory.shape[1:]
            )
            memory.copy_(written.where(self._view(writable)[:, None], memory))
        return result

    def _checked(self, what: str, value: Any, *trailing: int) -> Any:
        shape, device = (self._count, *trailing), self._batch.device
        if not isinstance(value, self._torch.Tensor):
            raise ValueError(
                f"{what} must be a tensor of shape {shape}, not {type(value).__name__}"
            )
        if tuple(value.shape) != shape or value.device != device:
            raise ValueError(
                f"{what} must have shape {shape} on {device}, not {tuple(value.shape)} on "
                f"{value.device}"
            )
        return value

    def _entries(self, name: str) -> Mapping[str, Any]:
        entries = self._call(name)
        if not isinstance(entries, Mapping):
            raise ValueError(f"{name} must return a dict, not a {type(entries).__name__}")
        return entries

    def _parts(self) -> dict[str, Any]:
        """Each (N, width)."""
        parts = {}
        for name, part in _flattened(self._entries("observe")):
            width = getattr(part, "shape", ())[1:2]
            parts[name] = self._checked(f"observe's {name!r}", part, *width).reshape(
                self._count, -1
            )
        return parts

    def _conditions(self) -> dict[str, tuple[Any, ...]]:
        """Each (value, low, high)."""
        found = {}
        for name, given in self._entries("success").items():
            if isinstance(given, SimpleNamespace):
                given = tuple(vars(given).values())
            has_limits = isinstance(given, tuple) and len(given) == 3
            value, *limits = found[name] = given if has_limits else (given, 1.0, 1.0)
            self._checked(f"success's {name!r}", value)
            for limit in limits:
                if getattr(limit, "ndim", 0) or not hasattr(limit, "__float__"):
                    self._checked(f"a limit of success's {name!r}", limit)
            if not has_limits and value.dtype != self._torch.bool:
                raise ValueError(f"success's {name!r} must be booleans, or (value, low, high)")
        return found

    def _write_conditions(self, into: wp.array) -> None:
        rows, found = self._view(self._floats(into)), self._conditions()
        if tuple(found) != self.layout.conditions:
            raise ValueError(f"success returned {self.layout.conditions}, and now {tuple(found)}")
        for column, condition in enumerate(found.values()):
            for field, value in enumerate(condition):
                rows[:, column, field] = value

    def _reset(self, changed: wp.array | None, restart: bool) -> None:
        if changed is not None:
            self._launch(_refresh, changed, restart)
        if restart and self._call("reset", changed) is not None:
            raise ValueError("reset must return nothing; it lays out with spawn and place")
        if restart:
            self._launch(_scatter, changed)

    def _write_rewards(self, into: wp.array, writable: wp.array | None) -> None:
        self._view(into).copy_(self._checked("the reward", self._call("reward", writable)))

    def evaluate(self, evaluation: Evaluation) -> None:
        with as_task(self._task, self._device):
            self._launch(_accept, evaluation)
            self._write_conditions(evaluation.conditions)
            self._launch(_count, evaluation)
            self._write_rewards(self._rewards, evaluation.outcome.running)
            self._launch(_pay, evaluation, self._rewards)

    def observe(
        self, into: Readings, status: wp.array, changed: wp.array | None, restart: bool
    ) -> None:
        with as_task(self._task, self._device):
            self._reset(changed, restart)
            parts = self._parts()
            widths = {name: part.shape[1] for name, part in parts.items()}
            if list(widths.items()) != list(self._widths.items()):
                raise ValueError(f"observe returned the widths {self._widths}, and now {widths}")
            if parts:
                self._view(into.state)[:, self.layout.own] = self._torch.cat([*parts.values()], 1)
            self._write_conditions(into.conditions)
            self._launch(_complete, into, status)

    def dense_reward(self, into: wp.array) -> None:
        with as_task(self._task, self._device):
            self._write_rewards(into, None)


def _flattened(parts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give a struct's fields under its own name, as a Warp task does."""
    for name, part in parts.items():
        if isinstance(part, SimpleNamespace):
            yield from _flattened(vars(part), f"{prefix}{name}_")
        else:
            yield prefix + name, part


def _as_floats(conditions: wp.array) -> wp.array:
    shape = (*conditions.shape, 3)
    return wp.array(ptr=conditions.ptr, dtype=float, shape=shape, device=conditions.device)
