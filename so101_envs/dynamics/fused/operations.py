"""The kernels as torch operations, which autograd and `torch.compile` both understand."""

from typing import Any

import torch
from torch import Tensor

from so101_envs.dynamics.fused.launching import INPUTS, SHARED_DIMENSIONS, launcher

_ARMATURE, _GIVEN = INPUTS.index("armature"), INPUTS.index("given")


def run(name: str, table: Tensor, node: int, nv: int, inputs: list[Tensor]) -> Tensor:
    """`inputs` are the first so many of INPUTS."""
    recorded = torch.compiler.is_compiling()
    for tensor in inputs if torch.is_grad_enabled() else ():
        recorded |= tensor.requires_grad
    # With nothing to record, the dispatcher would only add its own time.
    return (_operation if recorded else _forward)(name, table, node, nv, inputs)


def _new_result(name: str, table: Tensor, node: int, nv: int, inputs: list[Tensor]) -> Tensor:
    q = inputs[0]
    if name == "forward_kinematics":
        return q.new_empty(q.shape[0], 4, 4)
    if name == "jacobian":
        return q.new_empty(q.shape[0], 6, nv)
    return q.new_zeros(q.shape[0], nv, nv) if name == "crba" else q.new_empty(q.shape[0], nv)


def _forward(name: str, table: Tensor, node: int, nv: int, inputs: list[Tensor]) -> Tensor:
    result = _new_result(name, table, node, nv, inputs)
    launcher(name, result.dtype, result.device)(table, node, nv, result, inputs)
    return result


def _new_gradients(inputs: list[Tensor], wanted: list[bool]) -> list[Tensor | None]:
    """Each with a batch axis, whether its input has one or not."""
    batch = inputs[0].shape[0]
    return [
        tensor.new_zeros((batch, *tensor.shape[tensor.ndim != shared :])) if want else None
        for tensor, shared, want in zip(inputs, SHARED_DIMENSIONS, wanted, strict=False)
    ]


def _backward(
    name: str,
    table: Tensor,
    node: int,
    nv: int,
    inputs: list[Tensor],
    result: Tensor,
    gradient: Tensor,
    wanted: list[bool],
) -> list[Tensor]:
    """The wanted inputs' gradients."""
    gradients, gradient = _new_gradients(inputs, wanted), gradient.contiguous()

    def launch(kernel: str, *tensors: Any) -> None:
        launcher(kernel, gradient.dtype, gradient.device)(table, node, nv, *tensors)

    if name != "aba":
        launch(f"{name}_backward", gradient, inputs, gradients)
    else:
        # rnea(aba(tau)) is tau whatever else changes, so rnea's gradient gives aba's.
        solved = torch.empty_like(gradient)
        launch("aba", solved, [*inputs[: _ARMATURE + 1], None, None, gradient])
        at_result = [*inputs[:_GIVEN], result, *inputs[_GIVEN + 1 :]]
        launch("rnea_backward", -solved, at_result, gradients)
        gradients[_GIVEN] = solved if wanted[_GIVEN] else None
    pairs = zip(gradients, inputs, strict=True)
    return [
        found if found.ndim == x.ndim else found.sum(0) for found, x in pairs if found is not None
    ]


_operation = torch.library.custom_op("so101_envs::dynamics", _forward, mutates_args=())
_operation.register_fake(_new_result)
_backward_operation = torch.library.custom_op(
    "so101_envs::dynamics_backward", _backward, mutates_args=()
)


@_backward_operation.register_fake
def _(*arguments: Any) -> list[Tensor]:
    inputs, wanted = arguments[4], arguments[7]
    return [x.new_empty(x.shape) for x, want in zip(inputs, wanted, strict=True) if want]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.name, table, ctx.node, ctx.nv, tensors = inputs
    ctx.wanted = [tensor.requires_grad for tensor in tensors]
    # Only aba needs its result, and a copy leaves the caller free to change that in place.
    ctx.save_for_backward(table, output.detach().clone() if ctx.name == "aba" else table, *tensors)


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    table, result, *inputs = ctx.saved_tensors
    arguments = (ctx.name, table, ctx.node, ctx.nv, inputs, result, gradient, ctx.wanted)
    found = iter(_backward_operation(*arguments))
    return None, None, None, None, [next(found) if want else None for want in ctx.wanted]


def _refuse(ctx: Any, *gradients: object) -> None:
    raise RuntimeError("the fused kernels have first derivatives only; pass backend='torch'")


_operation.register_autograd(_differentiate, setup_context=_remember)
_backward_operation.register_autograd(_refuse)
