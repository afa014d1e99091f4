"""All the worlds at once as torch tensors, for a task that is written in torch."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.control.params import Hand
from so101_envs.scene import contacts
from so101_envs.scene.build import Scene
from so101_envs.tasks import goals, layouts, tensors
from so101_envs.tasks.scenes import Context, world_at
from so101_envs.tasks.world import World

if TYPE_CHECKING:
    from torch import Tensor

wp.set_module_options({"enable_backward": False})


@wp.kernel
def _make_worlds(context: Context, worlds: wp.array[World]) -> None:
    worlds[wp.tid()] = world_at(context, wp.tid())


@wp.func
def _hand(world: World) -> Hand:
    return world.hand


@wp.func
def _squeeze(world: World) -> float:
    return world.squeeze


@wp.func
def _stalled(world: World) -> bool:
    return world.stalled


@wp.func
def _spawn(world: World, wanted: bool, gap_m: float, apart_m: float) -> bool:
    if wanted:
        layouts.spawn(world, gap_m, apart_m)
    return wanted


@wp.func
def _place(world: World, wanted: bool, item: int, base: wp.vec3, yaw_rad: float) -> bool:
    if wanted:
        layouts.place(world, item, base, yaw_rad)
    return wanted


@wp.func
def _set_goal(world: World, wanted: bool, part: int, option: int) -> bool:
    if wanted:
        goals.set_goal(world, part, option)
    return wanted


@functools.cache
def _kernel_of(function: wp.Function) -> tuple[wp.Kernel, Any]:
    """Give the kernel that calls a function for each row of its arguments, and what it returns."""
    returned = inspect.get_annotations(function.func, eval_str=True)["return"]
    kinds = {f"each_{name}": kind for name, kind in function.input_types.items()}
    # Warp has no variable arguments, and its `map` cannot take another module's structs.
    source = (
        f"def call({', '.join(kinds)}, results):\n"
        f"    results[wp.tid()] = function({', '.join(f'{name}[wp.tid()]' for name in kinds)})\n"
    )
    exec(source, names := {"wp": wp, "function": function})
    call: Any = names["call"]
    call.__annotations__ = {n: wp.array[x] for n, x in (kinds | {"results": returned}).items()}
    module = wp.get_module(f"{__name__}.{function.func.__name__}")
    wp.set_module_options({"enable_backward": False}, module)
    return wp.Kernel(call, "call", module, source=source), returned


class Batch:
    """All N worlds, as the one argument of a task's torch functions.

    Each Warp function of `so101_envs.tasks` is a method here, without its `world`. So
    `tasks.bottom(world, ITEM)` is `worlds.bottom("item")`. An argument is one value for all worlds
    or a tensor with a row for each, and objects and the goal's parts may go by their names. A
    result has a row for each world, and a struct comes as a namespace of such tensors.

    `reset` computes for all the worlds, and only those that restart are changed.

    Attributes:
        num_envs: N, the number of worlds.
        device: The torch device.
        memory: (N, memory) the task's own numbers, which `reset` and `reward` may write in place.
        arm: The robot's constants, as `World.arm` has them.
    """

    memory: "Tensor"

    def __init__(self, scene: Scene, goal: Mapping[str, Any], context: Context) -> None:
        import torch

        self._torch, self._scene, self._context, self._goal = torch, scene, context, goal
        self.num_envs, self._warp_device = len(context.poses), context.poses.device
        self.device = torch.device(wp.device_to_torch(self._warp_device))
        self.arm = context.params.arm
        self._worlds = wp.empty(self.num_envs, dtype=World, device=self._warp_device)
        self._restarting: wp.array | None = None
        self._stale = True
        self._view = functools.cache(wp.to_torch)

    def begin(self, memory: "Tensor", restarting: wp.array | None) -> None:
        """The environment calls this before each function, when the worlds may have changed."""
        self.memory, self._restarting, self._stale = memory, restarting, True

    def __getattr__(self, name: str) -> Callable[..., Any]:
        from so101_envs import tasks

        parts = [each for each in tasks.__all__ if isinstance(getattr(tasks, each), wp.Function)]
        try:
            one_of("part", name, parts)
        except ValueError as error:
            raise AttributeError(str(error)) from None
        setattr(self, name, method := functools.partial(self._call, getattr(tasks, name)))
        return method

    def _launch(self, kernel: wp.Kernel, *inputs: Any) -> None:
        wp.launch(kernel, self.num_envs, inputs, device=self._warp_device, block_dim=32)

    def _call(self, function: wp.Function, *args: Any, **kwargs: Any) -> Any:
        kinds, title = function.input_types, function.func.__name__.lstrip("_")
        bound = function.signature.bind(*[None] * ("world" in kinds), *args, **kwargs)
        bound.apply_defaults()
        if self._stale:
            self._launch(_make_worlds, self._context, self._worlds)
            self._stale = False
        rows = [
            self._worlds
            if name == "world"
            else tensors.to_warp(
                f"{title} takes a {name}",
                self._index(name, x),
                kinds[name],
                self.num_envs,
                self.device,
            )
            for name, x in bound.arguments.items()
        ]
        kernel, returned = _kernel_of(function)
        results, values = tensors.empty(returned, self.num_envs, self.device)
        self._launch(kernel, *rows, results)
        return values

    def _index(self, argument: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if argument == "part":
            one_of("part of the goal", value, self._goal)
            return list(self._goal).index(value)
        one_of("object", value, sides := [*contacts.PARTS, *self._scene.shapes])
        return sides.index(value) - len(contacts.PARTS)

    @property
    def hand(self) -> SimpleNamespace:
        """The gripper, with the fields of `World.hand`."""
        return self._call(_hand)

    @property
    def squeeze(self) -> "Tensor":
        """(N,) how hard the gripper is told to close, from 0 to 1."""
        return self._call(_squeeze)

    @property
    def stalled(self) -> "Tensor":
        """(N,) whether the gripper is closing, and something has stopped it."""
        return self._call(_stalled)

    @property
    def settled(self) -> "Tensor":
        """(N,) the share of `hold_s` for which the conditions have held. 1 is a success."""
        return self._view(self._context.worlds.settled) / self._context.task.hold_steps

    @property
    def joint_position(self) -> "Tensor":
        """(N, servos) the joints' true positions."""
        columns = self._scene.model.jnt_qposadr[self._scene.servo_joints]
        return self._columns(self._context.worlds.motion.qpos, columns)

    @property
    def joint_velocity(self) -> "Tensor":
        """(N, servos) the joints' velocities."""
        columns = self._scene.model.jnt_dofadr[self._scene.servo_joints]
        return self._columns(self._context.worlds.motion.qvel, columns)

    def _columns(self, array: wp.array, columns: Any) -> "Tensor":
        return self._torch.stack([self._view(array)[:, at] for at in columns.tolist()], 1).float()

    def where(self, condition: "Tensor", chosen: Any, otherwise: Any) -> Any:
        """Take each world's row from one of two tensors or structs, such as two commands."""
        if isinstance(chosen, SimpleNamespace):
            fields = vars(chosen).items()
            return SimpleNamespace(
                **{name: self.where(condition, x, getattr(otherwise, name)) for name, x in fields}
            )
        return chosen.where(condition.view(-1, *[1] * (chosen.ndim - 1)), otherwise)

    def spawn(self, gap_m: Any = 0.035, apart_m: Any = 0.0) -> None:
        """Stand every object that is not yet placed in the spawn area. Only `reset` may call it."""
        self._call(_spawn, self._wanted(), gap_m, apart_m)

    def place(self, name: Any, base: Any, yaw_rad: Any = 0.0) -> None:
        """Stand an object upright, with the middle of its base there. Only `reset` may call it."""
        self._call(_place, self._wanted(), name, base, yaw_rad)

    def set_goal(self, part: str, option: Any) -> None:
        """Choose a part's option, by its name or its index. Only `reset` may call it."""
        if isinstance(option, str):
            one_of("part of the goal", part, self._goal)
            one_of(f"option of {part}:", option, self._goal[part])
            option = list(self._goal[part]).index(option)
        self._call(_set_goal, self._wanted(), part, option)

    def _wanted(self) -> "Tensor":
        if self._restarting is None:
            raise ValueError("only reset may spawn or place objects, or set the goal")
        return self._view(self._restarting)
