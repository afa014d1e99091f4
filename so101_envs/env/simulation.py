"""The batch of worlds on its device: what a step launches, in what order, into which buffers."""

from collections.abc import Callable, Sequence

import numpy as np
import warp as wp
from gymnasium.vector import AutoresetMode

from so101_envs._support import graphs
from so101_envs._support.messages import name_worlds
from so101_envs.config import Config
from so101_envs.control import hand_actions
from so101_envs.control.params import make_params
from so101_envs.control.worlds import columns, make_worlds
from so101_envs.env import devices
from so101_envs.env import step as kernels
from so101_envs.env.observation import Readings, make_readings
from so101_envs.env.state import State, arrays_of
from so101_envs.physics.backend import Backend, copy_with_own_ctrl, zeroed
from so101_envs.randomization import parameters
from so101_envs.randomization.rng import keys_for
from so101_envs.randomization.visual.plan import SeedState
from so101_envs.rendering.rig import CameraRig, observation_render_config
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.robots.sources import MODELS
from so101_envs.scene.build import build_scene
from so101_envs.scene.constants import SETTLED_STEPS


class Simulation:
    """Owns every buffer, and overwrites each at every step. It knows nothing of NumPy or torch
    output, and launches on the device's current stream."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.scene = build_scene(config.robot, config.model, config.cameras)
        self.nconmax = config.nconmax or self.scene.robot.nconmax
        self.njmax = config.njmax or self.scene.robot.njmax
        self.same_step = config.autoreset_mode == AutoresetMode.SAME_STEP
        backend, self.device = devices.choose(config)
        devices.check_memory(config, self.scene, backend, self.device, self.nconmax, self.njmax)
        try:
            with wp.ScopedDevice(self.device):
                self._allocate()
                self.backend = self._make_backend(backend)
                self._stages = self._record_step()
                self._warm_up()
        except RuntimeError as error:
            if not any(words in str(error) for words in ("Failed to allocate", "out of memory")):
                raise
            raise devices.too_large(config, self.device, str(error)) from error

    def _make_backend(self, name: str) -> Backend:
        config = self.config
        physics = self.worlds.physics if self.params.randomized else None
        sizes = (self.scene, config.num_envs, self.nconmax, self.njmax, physics)
        if name == "warp":
            from so101_envs.physics.mjwarp import WarpBackend

            return WarpBackend(*sizes, deterministic=bool(config.deterministic))
        from so101_envs.physics.cpu import MujocoBackend

        if config.model not in MODELS:
            from so101_envs.physics.mjwarp import put_model

            put_model(self.scene.model)  # what is proven on the CPU must also run on a GPU
        return MujocoBackend(*sizes)

    def _allocate(self) -> None:
        config, model, count = self.config, self.scene.model, self.config.num_envs
        servos = len(self.scene.robot.servos)
        self.params = make_params(self.scene, config)
        self.worlds, self.before = make_worlds(self.scene, count), make_worlds(self.scene, count)
        self._driven = copy_with_own_ctrl(self.worlds.motion)
        self.poses = wp.zeros((count, model.nbody), dtype=wp.transform)
        self.actions = self._joint_actions = wp.zeros((count, servos), dtype=float)
        if self.params.hand_actions:
            self.actions = wp.zeros((count, hand_actions.HAND_ACTIONS), dtype=float)
        self._due = wp.zeros(count, dtype=bool)
        self.outcome, self.usage = kernels.make_outcome(count), zeroed(kernels.Usage, count)
        self.readings = make_readings(servos, count)
        self.final_readings = make_readings(servos, count)
        self.rig = (
            self.make_rig(observation_render_config(config), count) if config.cameras else None
        )
        self.final_buffers = (
            self.rig.scene_renderer.new_buffers() if self.rig and self.same_step else None
        )

    def make_rig(self, render_config: RenderConfig, count: int) -> CameraRig:
        """Cameras on the first `count` worlds."""
        seed_state = SeedState()
        for name in SeedState.vars:
            setattr(seed_state, name, getattr(self.worlds, name))
        return CameraRig(
            self.scene.model, render_config, self.poses[:count], seed_state, self.worlds.physics
        )

    def _record_step(self) -> list[Callable[[], None]]:
        """One graph for the whole step, or, around an engine that cannot be recorded, several."""

        def advance() -> None:
            self.backend.advance(self._driven)

        control_step = [self._apply_actions, advance, self._evaluate_step]
        stages = [self._begin, *control_step * self.config.action_repeat, self._end]

        def whole() -> None:
            for stage in stages:
                stage()

        # Running once compiles every kernel and sizes every scratch buffer, outside any graph.
        self.reset()
        whole()
        if self.backend.capturable:
            return [graphs.capture(whole, self.device)]
        recorded = {s: graphs.capture(s, self.device) for s in set(stages) - {advance}}
        return [recorded.get(stage, stage) for stage in stages]

    def _warm_up(self) -> None:
        self.step()  # the first replay takes the graph's own memory, which may not fit either
        for name in kernels.Usage.vars:
            getattr(self.usage, name).zero_()
        self.reset(keys=list(keys_for(None, self.config.num_envs)))
        wp.synchronize_device(self.device)

    def _launch(self, kernel: wp.Kernel, *inputs: object) -> None:
        wp.launch(kernel, self.config.num_envs, inputs, device=self.device, block_dim=32)

    def _begin(self) -> None:
        self._launch(
            kernels.begin, self.params, self.worlds, self.before, self._autoreset, self.outcome
        )

    def _apply_actions(self) -> None:
        actions = self._joint_actions
        if self.params.hand_actions:
            state = (self.worlds.motion, self.poses)
            self._launch(hand_actions.to_joint_actions, self.params, *state, self.actions, actions)
        inputs = [self.params, actions, self.worlds, self.outcome, self._driven.ctrl]
        wp.launch(kernels.apply_actions, actions.shape, inputs, block_dim=32)

    def _evaluate_step(self) -> None:
        physics = (self.backend.result, self.backend.report)
        outputs = (self.worlds, self.poses, self.outcome, self.usage)
        self._launch(kernels.evaluate_step, self.params, *physics, *outputs)

    def _end(self) -> None:
        options = (self._autoreset, self.config.action_repeat)
        outputs = (self.worlds, self.poses, self.outcome, self.usage)
        self._launch(kernels.conclude, self.params, self.before, *options, *outputs)
        if self.same_step:
            self._read(self.final_readings)
            if self.rig is not None:
                self.rig.render(self.outcome.restart, self.final_buffers)
        self._read(self.readings, self.outcome.restart, restart=True)
        if self.rig is not None:
            raises = kernels.Status.FAILED if self.config.on_failure == "raise" else 0
            options = (self.config.camera_period, int(kernels.Status.BAD_ACTION | raises))
            self._launch(kernels.choose_frames, self.worlds, self.outcome, *options, self._due)
            self.rig.render(self._due)

    @property
    def _autoreset(self) -> int:
        return int(kernels.Autoreset[self.config.autoreset_mode.name])

    def _read(self, into: Readings, changed: wp.array | None = None, restart: bool = False) -> None:
        self._launch(kernels.observe, self.params, changed, restart, self.worlds, self.poses, into)

    def _observe(self, changed: np.ndarray, restart: bool = False) -> None:
        """Refresh what is observed, outside a step. Only the changed worlds get a new frame."""
        self._due.assign(np.ascontiguousarray(changed))
        self._read(self.readings, self._due, restart)
        if self.rig is not None:
            self.rig.render(self._due)

    def images(self, final: bool) -> dict[str, wp.array]:
        """The cameras' outputs by name: the latest, or the last of episodes that were reset."""
        if self.rig is None:
            return {}
        return ((final and self.final_buffers) or self.rig.scene_renderer.buffers).arrays

    def step(self) -> None:
        """Launch one step with `actions`. It does not wait for the device."""
        for stage in self._stages:
            stage()

    def undo_step(self) -> None:
        for now, before in zip(
            *(columns(w).values() for w in (self.worlds, self.before)), strict=True
        ):
            wp.copy(now, before)
        self._due.fill_(True)
        self._read(self.readings, self._due)  # such a step has drawn no frame

    def reset(self, mask: np.ndarray | None = None, keys: Sequence[int | None] = ()) -> None:
        """Begin an episode in the masked worlds. Each of those that is given a key starts over."""
        if mask is None:
            mask = np.ones(self.config.num_envs, dtype=bool)
        seeded = [world for world, key in enumerate(keys) if key is not None and mask[world]]
        if seeded:
            _write_rows(self.worlds.key, seeded, np.array([keys[w] for w in seeded], np.uint64))
            _write_rows(self.worlds.episode, seeded, -1)
        self.outcome.failed.zero_()
        self._observe(mask, restart=True)

    def get_state(self, rows: slice = slice(None), before: bool = False) -> State:
        """Of those worlds, now or as they were before the last step."""
        source = columns(self.before if before else self.worlds)
        arrays = {name: array[rows].numpy().copy() for name, array in source.items()}
        arrays["physics"] = parameters.as_records(arrays["physics"], len(self.scene.robot.servos))
        if not self.params.randomized:  # nothing has kept them
            arrays["earlier_ctrl"][:] = arrays["ctrl"][:, None]
        return State(robot=self.scene.robot.name, **arrays)

    def drawn(self) -> dict[str, np.ndarray]:
        rows = parameters.as_records(self.worlds.physics.numpy(), len(self.scene.robot.servos))
        physics = {name: rows[name].copy() for name in parameters.PARAMETERS}
        return physics | (self.rig.scene_renderer.drawn() if self.rig else {})

    def set_state(self, state: State, worlds: np.ndarray) -> None:
        """Write the state's rows into the worlds of these indices."""
        arrays, targets = arrays_of(state), columns(self.worlds)
        if state.robot != self.scene.robot.name:
            raise ValueError(
                f"the state is of robot={state.robot!r}, not {self.scene.robot.name!r}"
            )
        self._check_physics(arrays["physics"])
        arrays["physics"] = parameters.as_matrix(arrays["physics"])
        for name, rows in arrays.items():
            if rows.shape[1:] != targets[name].shape[1:]:
                raise ValueError(
                    f"state.{name} has {rows.shape[-1]} columns, and this model "
                    f"{targets[name].shape[-1]}"
                )
            if not np.isfinite(rows).all():
                bad = ~np.isfinite(rows).reshape(len(rows), -1).all(axis=1)
                raise ValueError(
                    f"state.{name} is not finite for {name_worlds(worlds[bad].tolist())}"
                )
        if min(arrays[name].min(initial=0) for name in ("steps", "settled")) < 0:
            raise ValueError("state.steps and state.settled must not be negative")
        arrays["settled"] = np.minimum(arrays["settled"], SETTLED_STEPS)
        for name, rows in arrays.items():
            _write_rows(targets[name], worlds, rows)
        self.outcome.failed.zero_()
        self._observe(np.isin(np.arange(self.config.num_envs), worlds))

    def _check_physics(self, rows: np.ndarray) -> None:
        parameters.check_limits(rows)
        changed = parameters.changed_parameters(rows)
        if changed and not self.params.randomized:
            raise ValueError(
                f"the state has its own {', '.join(changed)}, and this environment's physics is "
                "fixed; make it with randomization='physics', or any physical component"
            )


def _write_rows(array: wp.array, rows: Sequence[int] | np.ndarray, values: object) -> None:
    host = array.numpy().copy()
    host[rows] = values
    array.assign(host)
