"""The loop of either algorithm: iterate, evaluate, log, save, and keep the best policy."""

import contextlib
import copy
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from so101_envs._support.progress import COMPILING, bar, waiting
from so101_envs.env.vector import TaskVectorEnv, make_envs
from so101_envs.learning import Result, ranks
from so101_envs.learning.checkpoint import Checkpoint
from so101_envs.learning.dagger import Dagger
from so101_envs.learning.parts import Learner, parts_of
from so101_envs.learning.plan import CHECKPOINT, POLICY, plan
from so101_envs.learning.sac import Sac
from so101_envs.learning.settings import Settings
from so101_envs.policy import evaluation
from so101_envs.policy.file import Policy

_LEARNERS: dict[str, Any] = {"sac": Sac, "dagger": Dagger}
_EXPORT_PERIOD_S = 300.0  # exporting takes seconds, so a long run does it only now and then


def train(options: Mapping[str, Any]) -> Result:
    settings, config, state, out = plan(options)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_tuned_torch())
        stack.enter_context(ranks.joined(config.device or "cpu"))
        # Each seed, rank and resumption has layouts of its own, far from any evaluation's.
        seed = (settings.seed + 1 << 64) + (ranks.RANK << 32) + state.done
        share = len(range(ranks.RANK, settings.layouts, ranks.RANKS))
        torch.manual_seed(settings.seed)
        with waiting(COMPILING):
            learner: Learner = _LEARNERS[settings.algorithm](settings, config, seed)
            stack.callback(learner.envs.close)
            test_envs = make_envs(config, num_envs=share)
            stack.callback(test_envs.close)
        _load(learner, state)
        torch.manual_seed(hash((settings.seed, ranks.RANK, state.done)))
        run = _Run(settings, learner, test_envs, state, out)
        if ranks.RANK == 0:
            stack.enter_context(run.writing())
        run.go()
    return Result(out / POLICY, state.success, state.best["done"], state.done, state.seconds)


@contextlib.contextmanager
def _tuned_torch() -> Iterator[None]:
    precision, benchmark = torch.get_float32_matmul_precision(), torch.backends.cudnn.benchmark
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)  # the critic's least probabilities would slow a CPU down
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(precision)
        torch.backends.cudnn.benchmark = benchmark
        torch.set_flush_denormal(False)


def _load(learner: Learner, state: Checkpoint) -> None:
    shapes = {name: x.shape for name, x in learner.network.state_dict().items()}
    if state.network and shapes != {name: x.shape for name, x in state.network.items()}:
        raise ValueError(
            "the checkpoint's networks have another shape; keep its algorithm, width, cameras and "
            "action mode, and a task with the same observation"
        )
    if state.network:
        learner.load(state.network)
    for name, saved in state.optimizers.items():  # the rest of its settings are this run's
        optimizer = learner.optimizers[name]
        optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["state"]})


class _Run:
    """Every rank learns and evaluates, and only the first one writes."""

    def __init__(
        self,
        settings: Settings,
        learner: Learner,
        tests: TaskVectorEnv,
        state: Checkpoint,
        out: Path,
    ) -> None:
        self._settings, self._learner, self._tests = settings, learner, tests
        self._state, self._out = state, out
        self._log: SummaryWriter | None = None
        self._exported_at = time.monotonic()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Claim the folder, and leave the best policy in it however the run ends."""
        self._out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._out / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise ValueError(f"another run is writing into {self._out}") from error
        if not self._state.done and (self._out / CHECKPOINT).exists():
            raise ValueError(f"another run has just written into {self._out}")
        with lock, SummaryWriter(self._out, purge_step=self._state.done + 1) as self._log:
            try:
                yield
            finally:
                self._export()

    def go(self) -> None:
        settings, state = self._settings, self._state
        began = time.monotonic() - state.seconds
        if state.done and self._log:
            print(f"resuming {self._out} after {state.done} of {settings.iterations} iterations")
        if state.network and not state.best:
            self._evaluate({}, began)
        with bar("iterations", settings.iterations, state.done, hidden=not self._log) as progress:
            while state.done < settings.iterations and state.success < settings.goal:
                state.done += 1
                figures = self._learner.iterate(state.done, state.success)
                progress.update()
                if state.done % settings.every == 0 or state.done == settings.iterations:
                    self._evaluate(figures, began)

    @torch.no_grad()
    def _evaluate(self, tensors: Mapping[str, Tensor], began: float) -> None:
        learner, tests, state = self._learner, self._tests, self._state

        def act(observation: Any) -> Tensor:
            return learner.policy(*map(parts_of(observation, tests).get, learner.inputs))

        seeds = evaluation.TRAINERS_SEEDS[ranks.RANK : self._settings.layouts : ranks.RANKS]
        times = [each.seconds for each in evaluation.play(act, tests, seeds) if each.success]
        successes, spent_s = ranks.total(
            torch.tensor([len(times), sum(times)], device=tests.device)
        )
        success = successes.item() / self._settings.layouts
        state.seconds = time.monotonic() - began
        if success >= state.success:
            weights = {
                name: x.to("cpu", copy=True) for name, x in learner.policy.state_dict().items()
            }
            state.best = {"success": success, "done": state.done, "policy": weights}
        if self._log is None:
            return
        figures = {"seconds": state.seconds, "success": success}
        figures["seconds_to_succeed"] = (spent_s / successes).item()
        figures |= {name: x.mean().item() for name, x in tensors.items()}
        figures["failures"] = learner.envs.diagnostics()["failures"]
        for name, value in figures.items():
            self._log.add_scalar(name, value, state.done)
        self._log.flush()
        tqdm.write(f"{state.done}: " + ", ".join(f"{name} {x:.4g}" for name, x in figures.items()))
        state.network = learner.network.state_dict()
        state.optimizers = {name: each.state_dict() for name, each in learner.optimizers.items()}
        state.save(self._out / CHECKPOINT)
        if time.monotonic() - self._exported_at > _EXPORT_PERIOD_S:
            self._export()

    def _export(self) -> None:
        if self._state.best:
            best = copy.deepcopy(self._learner.policy)
            best.load_state_dict(self._state.best["policy"])
            with waiting("exporting the best policy"):
                Policy.export(best, self._tests, self._out / POLICY, self._learner.inputs)
            self._exported_at = time.monotonic()
