"""A kernel's one argument: plain addresses, since filling in Warp arrays would take the host
longer than the kernel takes the device."""

import warp as wp

from . import Real
from .spatial import Pose, Vec3


@wp.struct
class Node:
    offset: Pose
    axis: Vec3
    parent: int
    kind: int
    qposadr: int
    dofadr: int
    body: int


@wp.struct
class Rows:
    """A contiguous tensor with a row for each thread. An address of 0 means there is none."""

    address: wp.uint64
    stride: wp.uint64  # in bytes; 0 if all threads share one row


@wp.struct
class Inputs:
    q: Rows
    mass: Rows
    com: Rows
    inertia: Rows
    armature: Rows
    gravity: Rows
    qd: Rows
    given: Rows  # qdd for rnea, tau for aba
    external: Rows


@wp.struct
class Call:
    table: wp.uint64
    node: int  # a frame's; or for the dynamics, how many there are
    nv: int
    result: Rows  # in a backward pass, its gradient
    scratch: Rows
    inputs: Inputs
    gradients: Inputs  # they start at zero


@wp.func
def has(rows: Rows) -> bool:
    return rows.address != wp.uint64(0)


@wp.func
def start(rows: Rows, row: int) -> wp.uint64:
    return rows.address + rows.stride * wp.uint64(row)


@wp.func_native("return reinterpret_cast<const decltype(like)*>(address)[index];")
def _peek(address: wp.uint64, index: int, like: Real) -> Real: ...


@wp.func_native("reinterpret_cast<decltype(value)*>(address)[index] = value;")
def _poke(address: wp.uint64, index: int, value: Real) -> None: ...


@wp.func
def get(rows: Rows, row: int, index: int) -> Real:
    return _peek(start(rows, row), index, Real(0.0))


@wp.func
def get3(rows: Rows, row: int, index: int) -> Vec3:
    return Vec3(get(rows, row, index), get(rows, row, index + 1), get(rows, row, index + 2))


@wp.func
def put(rows: Rows, row: int, index: int, value: Real) -> None:
    if has(rows):
        _poke(start(rows, row), index, value)


@wp.func
def put3(rows: Rows, row: int, index: int, value: Vec3) -> None:
    for i in range(3):
        put(rows, row, index + i, value[i])


@wp.func
def node_at(call: Call, index: int) -> Node:
    return wp.array(ptr=call.table, shape=(index + 1,), dtype=Node)[index]
