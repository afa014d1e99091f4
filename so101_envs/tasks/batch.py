"""All the worlds at once as torch tensors, for a task that is written in torch."""

import functools
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import warp as wp

from so101_envs._support.messages import one_of, whole_number
from so101_envs.scene import contacts
from so101_envs.scene.build import Scene
from so101_envs.tasks import arm, layouts
from so101_envs.tasks import world as queries
from so101_envs.tasks.scenes import Context, world_at

if TYPE_CHECKING:
    from torch import Tensor

wp.set_module_options({"enable_backward": False})


@wp.struct
class _Facts:
    """Each has a row for each world. Those of objects have a column for each object."""

    hand: wp.array2d[wp.vec3]  # the point, the approach and the opening
    gap_m: wp.array[float]
    position: wp.array2d[wp.vec3]
    orientation: wp.array2d[wp.vec4]
    velocity: wp.array2d[wp.vec3]
    angular_velocity: wp.array2d[wp.vec3]
    size: wp.array2d[wp.vec3]
    bottom: wp.array2d[float]
    is_grasped: wp.array2d[bool]


@wp.kernel
def _find_facts(context: Context, graspable: int, facts: _Facts) -> None:
    index = wp.tid()
    world = world_at(context, index)
    facts.hand[index, 0] = world.hand.point
    facts.hand[index, 1] = world.hand.approach
    facts.hand[index, 2] = world.hand.opening
    facts.gap_m[index] = world.hand.gap_m
    for item in range(world.objects.shape[0]):
        state = queries.object_state(world, item)
        facts.position[index, item] = state.pos
        facts.orientation[index, item] = state.quat
        facts.velocity[index, item] = state.linvel
        facts.angular_velocity[index, item] = state.angvel
        facts.size[index, item] = queries.size(world, item)
        facts.bottom[index, item] = queries.bottom(world, item)
        if (graspable >> item) & 1 != 0:
            facts.is_grasped[index, item] = arm.is_grasped(world, item)


@wp.kernel
def _uniform(context: Context, draw: int, out: wp.array[float]) -> None:
    index = wp.tid()
    out[index] = layouts.uniform(world_at(context, index), draw, 0.0, 1.0)


@wp.kernel
def _random_spot(context: Context, draw: int, out: wp.array[wp.vec3]) -> None:
    index = wp.tid()
    out[index] = layouts.random_spot(world_at(context, index), draw)


@wp.kernel
def _spawn(context: Context, wanted: wp.array[bool], gap_m: float, apart_m: float) -> None:
    index = wp.tid()
    if wanted[index]:
        layouts.spawn(world_at(context, index), gap_m, apart_m)


@wp.kernel
def _place(context: Context, wanted: wp.array[bool], item: int, poses: wp.array[wp.vec4]) -> None:
    index = wp.tid()
    if wanted[index]:
        at = poses[index]
        layouts.place(world_at(context, index), item, wp.vec3(at[0], at[1], at[2]), at[3])


class Batch:
    """All N worlds, as the one argument of a task's torch functions. Objects go by their names.

    Every tensor has a row for each world and is on `device`. Vectors are in the world's axes, and
    units are metres, radians and seconds. `reset` computes for all the worlds, and only those that
    restart are changed. An unknown name or an unlisted contact makes the step raise `TaskError`.

    Attributes:
        num_envs: N, the number of worlds.
        device: The torch device.
        memory: (N, memory) the task's own numbers, which `reset` and `reward` may write in place.
    """

    memory: "Tensor"

    def __init__(self, scene: Scene, context: Context) -> None:
        import torch

        self._torch, self._scene, self._context = torch, scene, context
        self.num_envs, self._warp_device = len(context.poses), context.poses.device
        self.device = torch.device(wp.device_to_torch(self._warp_device))
        self._names = list(scene.shapes)
        self._facts = facts = _Facts()
        for name, variable in _Facts.vars.items():
            shape = (self.num_envs, 3 if name == "hand" else len(self._names))[: variable.type.ndim]
            setattr(facts, name, wp.zeros(shape, variable.type.dtype, device=self._warp_device))
        self._graspable = sum(
            1 << item
            for item, name in enumerate(self._names)
            if {(contacts.FIRST_PAD, name), (contacts.SECOND_PAD, name)} <= set(scene.contacts)
        )
        self._restarting: wp.array | None = None
        self._stale = True
        self._view = functools.cache(wp.to_torch)

    def begin(self, memory: "Tensor", restarting: wp.array | None) -> None:
        """The environment calls this before each function, when the worlds may have changed."""
        self.memory, self._restarting, self._stale = memory, restarting, True

    def _launch(self, kernel: wp.Kernel, *inputs: Any) -> None:
        arguments = [self._context, *inputs]
        wp.launch(kernel, self.num_envs, arguments, device=self._warp_device, block_dim=32)

    def _fact(self, name: str) -> "Tensor":
        if self._stale:
            self._launch(_find_facts, self._graspable, self._facts)
            self._stale = False
        return self._view(getattr(self._facts, name))

    def _index(self, name: str) -> int:
        one_of("object", name, self._names)
        return self._names.index(name)

    def _of_object(self, fact: str, name: str) -> "Tensor":
        return self._fact(fact)[:, self._index(name)].clone()

    @property
    def hand(self) -> SimpleNamespace:
        """The gripper's `point`, `approach` and `opening`, each (N, 3), and its `gap_m`, (N,)."""
        point, approach, opening = self._fact("hand").clone().unbind(1)
        gap = self._fact("gap_m").clone()
        return SimpleNamespace(point=point, approach=approach, opening=opening, gap_m=gap)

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

    def position(self, name: str) -> "Tensor":
        """Give the (N, 3) position of an object's middle."""
        return self._of_object("position", name)

    def orientation(self, name: str) -> "Tensor":
        """Give an object's (N, 4) quaternion (w, x, y, z), with w >= 0."""
        return self._of_object("orientation", name)

    def velocity(self, name: str) -> "Tensor":
        """Give an object's (N, 3) linear velocity."""
        return self._of_object("velocity", name)

    def angular_velocity(self, name: str) -> "Tensor":
        """Give an object's (N, 3) angular velocity."""
        return self._of_object("angular_velocity", name)

    def size(self, name: str) -> "Tensor":
        """Give an object's (N, 3) length, width and height."""
        return self._of_object("size", name)

    def bottom(self, name: str) -> "Tensor":
        """Give the (N,) height of an object's lowest point above the table."""
        return self._of_object("bottom", name)

    def is_grasped(self, name: str) -> "Tensor":
        """Tell, as (N,) booleans, whether both pads touch an object from either side."""
        if not self._graspable >> self._index(name) & 1:
            raise ValueError(f"to ask if {name!r} is grasped, add ('pads', {name!r}) to contacts")
        return self._of_object("is_grasped", name)

    def touching(self, first: str, second: str) -> "Tensor":
        """Tell, as (N,) booleans, whether two things that `Task.contacts` lists touch."""
        for side in (first, second):
            one_of("object", side, [*self._names, *contacts.PARTS])
        for bit, pair in enumerate(self._scene.contacts):
            if set(pair) == {first, second}:
                return self._view(self._context.worlds.touches) & 1 << bit != 0
        raise ValueError(f"to ask about it, add {(first, second)} to contacts")

    def uniform(self, index: int, low: Any, high: Any) -> "Tensor":
        """Sample (N,) numbers from `low` to `high`. Each `index` gives others.

        They depend only on the seed, the world, the episode and `index`.
        """
        shares = self._torch.empty(self.num_envs, dtype=self._torch.float32, device=self.device)
        self._launch(_uniform, whole_number("index", index, 0, 2**30), wp.from_torch(shares))
        return low + (high - low) * shares

    def random_spot(self, index: int) -> "Tensor":
        """Sample (N, 3) points on the table within the spawn area. Each `index` gives others."""
        spots = self._torch.empty(self.num_envs, 3, dtype=self._torch.float32, device=self.device)
        draw = whole_number("index", index, 0, 2**30)
        self._launch(_random_spot, draw, wp.from_torch(spots, wp.vec3))
        return spots

    def spawn(self, gap_m: float = 0.035, apart_m: float = 0.0) -> None:
        """Stand every object that is not yet placed in the spawn area, as `tasks.spawn` does."""
        self._change_layout(_spawn, gap_m, apart_m)

    def place(self, name: str, base: Any, yaw_rad: Any = 0.0) -> None:
        """Stand an object upright. Only `reset` may call it.

        Args:
            name: The object's name.
            base: (N, 3) or (3,): where the middle of its base goes. A z of 0 is on the table.
            yaw_rad: (N,) or one number: its turn about the vertical.
        """
        poses = self._torch.empty(self.num_envs, 4, dtype=self._torch.float32, device=self.device)
        for what, value, target in (
            ("base", base, poses[:, :3]),
            ("yaw_rad", yaw_rad, poses[:, 3]),
        ):
            given = self._torch.as_tensor(value)
            if given.shape not in (target.shape, target.shape[1:]):
                raise ValueError(
                    f"place takes a {what} of shape {tuple(target.shape)} or "
                    f"{tuple(target.shape[1:])}, not {tuple(given.shape)}"
                )
            target.copy_(given)
        self._change_layout(_place, self._index(name), wp.from_torch(poses, wp.vec4))

    def _change_layout(self, kernel: wp.Kernel, *inputs: Any) -> None:
        if self._restarting is None:
            raise ValueError("only reset may spawn or place objects")
        self._launch(kernel, self._restarting, *inputs)
        self._stale = True
