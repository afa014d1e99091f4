"""`bench dynamics`: each algorithm in float32, from positions to result, library by library."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from so101_envs import dynamics
from so101_envs._support.messages import one_of
from so101_envs._support.progress import waiting
from so101_envs.bench import results
from so101_envs.bench.libraries import ALGORITHMS, LIBRARIES, OURS, Call, Robot
from so101_envs.bench.settings import Dynamics
from so101_envs.physics.registry import device_for
from so101_envs.robots.sources import ASSETS

NOTE = (
    "Calls are queued back to back, and the device is waited for at the end of each repeat. "
    "'With backward' adds the gradient for q, qd and qdd or tau."
)


def _robot(path: str, floating: bool, device: str, batch: int) -> Robot:
    model = dynamics.load(path, floating).to(device, torch.float32)
    links, frames = model.links, model.nodes.frames
    deepest = max(model.body_names, key=lambda n: len(links.paths[links.node_links[frames[n]]]))
    return Robot(path, floating, model, deepest, batch)


def _state(robot: Robot) -> list[Tensor]:
    model, random = robot.model, torch.Generator().manual_seed(0)
    widths = (model.nq, model.nv, model.nv)
    q, qd, given = (torch.randn(robot.batch, width, generator=random) for width in widths)
    if robot.floating:
        q[:, 3:7] /= q[:, 3:7].norm(dim=1, keepdim=True)
    return [part.to(model.device) for part in (q, qd, given)]


def _seconds(settings: Dynamics, work: Callable[[], object], device: torch.device) -> list[float]:
    """For one call, in each repeat."""

    def timed(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - began) / calls

    timed(2)
    calls = max(int(settings.milliseconds / 1000 / timed(2)), 1)
    return [timed(calls) for _ in range(settings.repeats)]


def _work(call: Call, state: list[Tensor], backward: bool) -> Callable[[], object]:
    if not backward:
        return lambda: call(*state)
    inputs = [part.clone().requires_grad_() for part in state]
    weights = torch.ones_like(call(*inputs))
    return lambda: torch.autograd.grad(call(*inputs), inputs, weights, allow_unused=True)


def _time_library(settings: Dynamics, robot: Robot, name: str) -> Iterator[results.Row]:
    calls, failure, state = {}, None, _state(robot)
    try:
        if name not in OURS and Path(robot.path).suffix.lower() != ".urdf":
            raise ImportError("it is given URDFs only")
        calls = LIBRARIES[name](robot)
    except ImportError as error:
        failure = ("missing", str(error))
    except Exception as error:
        failure = ("crashed", repr(error)[:200])
    for backward in (which == "backward" for which in settings.passes):
        for algorithm in () if backward and name == "pinocchio" else settings.algorithms:
            case = f"{Path(robot.path).stem} {algorithm}" + (", with backward" if backward else "")
            if failure:
                yield results.failed_row(case, name, robot.batch, *failure)
            elif algorithm in calls:
                yield _row(settings, case, name, calls[algorithm], state, backward)


def _row(
    settings: Dynamics,
    case: str,
    name: str,
    call: Call,
    state: list[Tensor],
    backward: bool,
) -> results.Row:
    try:
        seconds = _seconds(settings, _work(call, state, backward), state[0].device)
    except Exception as error:
        return results.failed_row(case, name, settings.batch, "crashed", repr(error)[:120])
    detail = f"{1000 * sum(seconds) / len(seconds):.3f} ms"
    return results.timed_row(case, name, settings.batch, 1, seconds, detail=detail)


def run(settings: Dynamics) -> results.Results:
    for what, chosen, choices in (
        ("algorithm", settings.algorithms, ALGORITHMS),
        ("library", settings.libraries, LIBRARIES),
        ("pass", settings.passes, Dynamics.passes),
    ):
        for name in chosen:
            one_of(what, name, choices)
    device = str(device_for("auto", settings.device))
    files = [(path, False) for path in settings.fixed] + [(p, True) for p in settings.floating]
    files = files or [(str(ASSETS / "so101.xml"), False)]
    rows: list[results.Row] = []
    for robot in [_robot(path, floating, device, settings.batch) for path, floating in files]:
        for name in settings.libraries or [each for each in LIBRARIES if each != "torch-compiled"]:
            torch.compiler.reset()
            with waiting(f"{Path(robot.path).stem}: {name}"):
                rows += _time_library(settings, robot, name)
    if not rows:
        raise ValueError("those libraries have none of those algorithms and passes to time")
    return results.collect("dynamics", "rows/s", settings.entries(), rows, NOTE)
