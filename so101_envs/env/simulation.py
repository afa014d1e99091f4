"""The batch of worlds on its device: what a step launches, in what order, into which buffers."""

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np
import warp as wp
from gymnasium.vector import AutoresetMode

from so101_envs._support import graphs, runtime
from so101_envs.config import Config
from so101_envs.control import hand_actions
from so101_envs.control.params import make_params
from so101_envs.control.worlds import Worlds, columns, make_worlds, write_rows
from so101_envs.env import memory, mistakes
from so101_envs.env import step as kernels
from so101_envs.env.cameras import Cameras
from so101_envs.env.history import ages_kept
from so101_envs.env.observation import Readings
from so101_envs.env.runner import make_runner
from so101_envs.env.state import State
from so101_envs.errors import TaskError
from so101_envs.physics.backend import Inputs, copy_with_own_ctrl, lanes_on, zeroed
from so101_envs.physics.registry import choose, device_for
from so101_envs.randomization.parameters import Parameters
from so101_envs.randomization.rng import keys_for
from so101_envs.tasks.scenes import Context, make_task_params, scene_of, wording_of
from so101_envs.tasks.task import Task


class Simulation:
    """Orders the launches of a step, on the device's current stream, and overwrites its buffers.

    Attributes:
        task, scene, parameters: What is simulated, and the columns of its physical parameters.
        wording: What its objects are called.
        context: The worlds, their poses and the constants, as kernels read them.
        before: The worlds as they were before the last step.
        engine: The kind of back end.
        runner, backend, cameras: What runs the task, the physics, and any cameras.
        actions: The input of the next step.
        setpoints: What each real servo obeyed in each substep of the last control step.
        outcome, readings, final_readings: The last step's results.
        usage: Running totals and peaks.
    """

    @runtime.locked
    def __init__(self, config: Config, task: Task, time_limit: int | None) -> None:
        self.config, self.task, self._time_limit = config, task, time_limit
        self.scene = scene_of(config, task)
        self.parameters = Parameters.of_scene(self.scene)
        self.wording = wording_of(task, self.scene, config)
        nconmax, njmax = self.scene.default_capacity
        self.nconmax, self.njmax = capacity = config.nconmax or nconmax, config.njmax or njmax
        self.same_step = config.autoreset_mode == AutoresetMode.SAME_STEP
        self.device = device_for(config.backend, config.device)
        self.engine, reason = choose(config.backend, self.device, self.scene)
        if config.backend == "auto":
            said = f"backend='auto' took {self.engine.name!r} on {self.device}, {reason}"
            print(f"so101_envs: {said}", file=sys.stderr)
        memory.check_memory(config, self.scene, self.engine, self.device, *capacity)
        with (
            memory.fitting(config, self.device),
            runtime.announcing_compiles(),
            wp.ScopedDevice(self.device),
        ):
            self._allocate()
            self.reset()  # a task's mistakes show before the engine takes its time to compile
            randomized, resized = self.context.params.randomized, config.is_physics_randomized
            inputs = Inputs(self.worlds.physics, randomized, self.setpoints, resized)
            self.backend = self.engine.make(self.scene, config, *capacity, inputs)
            self._evaluation = kernels.make_evaluation(
                self.backend, self.outcome, self.usage, len(self.runner.layout.conditions)
            )
            self._stages = self._record_step()
            self._warm_up()

    def make_context(self, count: int) -> Context:
        """Make that many worlds of this task, on the current device."""
        context = Context()
        context.params = make_params(
            self.scene, self.config, self.parameters, self._time_limit or 0
        )
        context.params.dense_reward = self.task.is_dense(self.config.reward)
        context.task = make_task_params(self.task, self.scene, self.parameters, self.wording, count)
        context.worlds = self._make_worlds(count)
        context.poses = wp.zeros((count, self.scene.model.nbody), dtype=wp.transform)
        return context

    def _make_worlds(self, count: int) -> Worlds:
        past = ages_kept(self.config)
        return make_worlds(
            self.scene, self.parameters, self.task.memory, len(self.task.goal), past, count
        )

    def _allocate(self) -> None:
        config, count = self.config, self.config.num_envs
        self.context = context = self.make_context(count)
        self.worlds = context.worlds
        self.before = self._make_worlds(count)
        self._driven = copy_with_own_ctrl(self.worlds.motion)
        self.actions = self._joint_actions = wp.zeros((count, len(self.scene.servos)), dtype=float)
        if context.params.hand_actions:
            self.actions = wp.zeros((count, hand_actions.HAND_ACTIONS), dtype=float)
        substeps = self.scene.substeps if self.scene.servo else 0
        self.setpoints = wp.zeros((count, substeps, len(self.scene.servos)), dtype=float)
        self._changed = wp.zeros(count, dtype=bool)
        self.outcome, self.usage = kernels.make_outcome(count), zeroed(kernels.Usage, count)
        self.runner = make_runner(self.task, self.scene, context)
        said = sum(map(len, self.wording.choices.values()))
        self.readings = self.runner.layout.make_readings(count, said)
        self.final_readings = self.runner.layout.make_readings(count, said)
        self.cameras = Cameras(config, self.scene, context) if config.cameras else None

    def _record_step(self) -> list[Callable[[], None]]:
        """One graph for the whole step; or several, around what a graph cannot hold."""
        outcome, in_graph = self.outcome, self.runner.capturable
        control_step: list[tuple[Callable[[], None], bool]] = [
            (self._apply_actions, True),
            (functools.partial(self.backend.advance, self._driven), self.backend.capturable),
            (self._accept_motion, True),
            (functools.partial(self.runner.evaluate, self._evaluation), in_graph),
        ]
        stages = [(self._begin, True), *control_step * self.config.action_repeat]
        stages.append((self._conclude, True))
        if self.same_step:
            stages.append((functools.partial(self._read, self.final_readings), in_graph))
            if self.cameras:
                stages.append((functools.partial(self.cameras.draw_final, outcome), True))
        stages.append((lambda: self._read(self.readings, outcome.restart, True), in_graph))
        if self.cameras:
            stages.append((functools.partial(self.cameras.draw_after_step, outcome), True))
        # Running once compiles every kernel and sizes every scratch buffer, outside any graph.
        for stage, _ in stages:
            stage()
        if all(capturable for _, capturable in stages):
            return graphs.capture_runs(stages, self.device)
        # Saving the worlds comes first and alone, so that `step` can always undo the rest.
        return [
            graphs.capture(self._begin, self.device),
            *graphs.capture_runs(stages[1:], self.device),
        ]

    def _warm_up(self) -> None:
        self.step()  # the first replay takes the graph's own memory, which may not fit either
        for name in kernels.Usage.vars:
            getattr(self.usage, name).zero_()
        self.reset(keys=list(keys_for(None, self.config.num_envs)))

    def _launch(self, kernel: wp.Kernel, *inputs: object) -> None:
        wp.launch(kernel, self.config.num_envs, inputs, device=self.device, block_dim=32)

    @property
    def _autoreset(self) -> int:
        return int(kernels.Autoreset[self.config.autoreset_mode.name])

    def _begin(self) -> None:
        self._copy(kernels.begin, self.context, self.before, self._autoreset, self.outcome)

    def _copy(self, kernel: wp.Kernel, *inputs: object) -> None:
        lanes = lanes_on(self.device)
        shape = (self.config.num_envs, lanes)
        wp.launch(kernel, shape, [*inputs, lanes], device=self.device, block_dim=32)

    def _accept_motion(self) -> None:
        self._copy(kernels.accept_motion, self.worlds, self._evaluation)

    def _apply_actions(self) -> None:
        params, actions = self.context.params, self._joint_actions
        if params.hand_actions:
            state = (self.worlds.motion, self.context.poses)
            self._launch(hand_actions.to_joint_actions, params, *state, self.actions, actions)
        inputs = [params, actions, self.worlds, self.outcome, self._driven.ctrl, self.setpoints]
        wp.launch(kernels.apply_actions, actions.shape, inputs, block_dim=32)

    def _conclude(self) -> None:
        options = (self._autoreset, self.config.action_repeat)
        self._launch(
            kernels.conclude, self.context, self.before, *options, self.outcome, self.usage
        )

    def _read(self, into: Readings, changed: wp.array | None = None, restart: bool = False) -> None:
        self.runner.observe(into, self.outcome.status, changed, restart)

    def step(self) -> None:
        """Launch one step with `actions`. It does not wait for the device.

        An exception between two stages, be it a task's or Ctrl-C, undoes the step.
        """
        first, *rest = self._stages
        first()
        try:
            for stage in rest:
                stage()
        except BaseException:
            self.undo_step()
            raise

    def sentences(self, state: State) -> list[str]:
        """Give each world's instruction. Raises TaskError if one would be ambiguous."""
        wordings = ((state.key >> 32).astype(int) + state.episode) % len(self.wording.wordings)
        choices = self.parameters.choices(state.physics)
        rows = np.column_stack([wordings, state.goal, choices]).tolist()
        parts = 1 + len(self.task.goal)
        say = functools.cache(lambda row: self.wording.sentence(row[0], row[1:parts], row[parts:]))
        try:
            return [say(tuple(row)) for row in rows]
        except ValueError as error:
            raise TaskError(self.task.name, str(error)) from None

    def caption(self, state: State) -> str:
        """Give one world's instruction to be shown, or nothing if it would be ambiguous."""
        try:
            return self.sentences(state)[0]
        except TaskError:
            return ""

    def close(self) -> None:
        """Drop the stages, which refer back to this and would keep it alive."""
        self._stages = []

    def undo_step(self) -> None:
        for now, before in zip(
            *(columns(w).values() for w in (self.worlds, self.before)), strict=True
        ):
            wp.copy(now, before)
        self._changed.fill_(True)
        self._read(self.readings, self._changed)  # such a step has drawn no frame

    def raise_any_mistake(self) -> None:
        """Wait for the device. Raise TaskError for what the task did wrong, and forget it."""
        notes = self.context.task.notes.numpy().copy()
        self.context.task.notes.zero_()
        if (
            error := mistakes.explain(self.task, self.scene, self.runner.layout, notes)
        ) is not None:
            raise error

    def reset(self, mask: np.ndarray | None = None, keys: Sequence[int | None] = ()) -> None:
        """Begin an episode in the masked worlds. Each of those that is given a key starts over."""
        if mask is None:
            mask = np.ones(self.config.num_envs, dtype=bool)
        seeded = [world for world, key in enumerate(keys) if key is not None and mask[world]]
        if seeded:
            write_rows(self.worlds.key, seeded, np.array([keys[w] for w in seeded], np.uint64))
            write_rows(self.worlds.episode, seeded, -1)
        self.observe(mask, restart=True)

    def observe(self, changed: np.ndarray, restart: bool = False) -> None:
        """Refresh what is observed, outside a step. Only the changed worlds get a new frame."""
        self.outcome.failed.zero_()
        self._changed.assign(np.ascontiguousarray(changed))
        self._read(self.readings, self._changed, restart)
        if self.cameras:
            self.cameras.draw(self._changed)
        self.raise_any_mistake()
