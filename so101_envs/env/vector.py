"""The Gymnasium vector environment."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import mujoco
import numpy as np
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv

from so101_envs._support.messages import one_of, whole_number
from so101_envs._support.runtime import locked
from so101_envs.camera import Camera
from so101_envs.config import NO_LIMIT, Config
from so101_envs.env import failures, spaces
from so101_envs.env.cameras import make_rig
from so101_envs.env.model_guard import ModelGuard
from so101_envs.env.observation import PROPRIO_PARTS
from so101_envs.env.simulation import Simulation
from so101_envs.env.state import State
from so101_envs.env.state_access import read_state, write_state
from so101_envs.env.step import Status
from so101_envs.env.transfer import NumpyTransfer, TorchTransfer, check_finite, is_tensor, to_numpy
from so101_envs.errors import StepError
from so101_envs.keywords import keywords_of, make_config
from so101_envs.randomization.rng import keys_for
from so101_envs.rendering.rig import CameraRig, video_render_config
from so101_envs.scene.naming import geom_names
from so101_envs.scene.timing import CONTROL_HZ
from so101_envs.tasks import registry
from so101_envs.tasks.task import Task

Info = dict[str, Any]
_COPIED = ("spec", "metadata", "_np_random", "_np_random_seed")  # Gymnasium's own attributes


class Watcher(Protocol):
    """Hears of each change to the worlds, in the thread and on the stream that made it."""

    def after_step(self) -> None: ...
    def after_reset(self, mask: np.ndarray) -> None: ...
    def after_failure(self, error: StepError) -> None: ...
    def close(self) -> None: ...


class TaskVectorEnv(VectorEnv):
    """A batch of N worlds, each with an arm doing the same task. `gym.make_vec` returns this.

    N is `num_envs`, and docs/environment.md lists the other keywords. A bad one raises ValueError,
    as does a batch that would not fit in memory.

    Attributes:
        backend: "mujoco", "warp" or "fused".
        device: "cpu" or "cuda:N".
        renderer: "btrace" or "brast", or None without cameras.
        task: The `Task`, with any replaced objects.
        max_episode_steps: The time limit, in calls to `step`, or None if there is none.
        observation_layout: Each part's slice of the state vector, which begins with `proprio`.
        goal_names: For each part of the task's goal, the words that the observed `goal` can mark.
        segment_names: The name of each id in a segmentation image.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 (Gymnasium reads it from the class)
        "render_modes": ["rgb_array"],
        "render_fps": CONTROL_HZ,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(self, num_envs: int | None = None, **keywords: Any) -> None:
        config = make_config(keywords, {} if num_envs is None else {"num_envs": num_envs})
        self._build(config, registry.task_of(config), registry.time_limit(config))

    @locked
    def _build(self, config: Config, task: Task, time_limit: int) -> None:
        for camera in config.cameras:
            if isinstance(camera, Camera):
                camera.warn_if_squashed(config.image_sizes[camera.name])
        self.config = config
        self.max_episode_steps = None if time_limit == NO_LIMIT else time_limit
        simulation = Simulation(config, task, self.max_episode_steps)
        self._open: Simulation | None = simulation
        transfer = TorchTransfer if config.output == "torch" else NumpyTransfer
        self.transfer = transfer(simulation.device)
        self._info_rows = {
            final: {
                "is_success": readings.is_success,
                **{name: readings.info[row] for row, name in enumerate(simulation.task.info)},
                "failed": simulation.outcome.failed,
            }
            for final, readings in ((False, simulation.readings), (True, simulation.final_readings))
        }
        self._statuses_to_handle = int(
            Status.MISTAKE
            | Status.BAD_ACTION
            | Status.FAILED * (config.on_failure == "raise")
            | Status.FINISHED * simulation.same_step
        )
        self._started = False
        self.watcher: Watcher | None = None

        self.num_envs = config.num_envs
        self.autoreset_mode = config.autoreset_mode
        self.render_mode = config.render_mode
        self.metadata = self.metadata | {
            "autoreset_mode": config.autoreset_mode,
            "render_fps": config.control_hz / config.action_repeat,
        }
        self.single_action_space = spaces.action_space(simulation)
        self.single_observation_space = spaces.observation_space(simulation)
        self.action_space = spaces.batched(self.single_action_space, self.num_envs)
        self.observation_space = spaces.batched(self.single_observation_space, self.num_envs)
        self.task = simulation.task
        self.goal_names = simulation.wording.choices
        self.backend = simulation.engine.name
        self.device = str(simulation.device)
        self._model_guard = ModelGuard(simulation.scene.model)
        self.observation_layout = dict(simulation.runner.layout.state)
        if config.cameras and not config.include_state:
            self.observation_layout = {n: self.observation_layout[n] for n in PROPRIO_PARTS}
        cameras = simulation.cameras
        self.renderer = cameras.renderer.renderer_name if cameras else None
        self.segment_names = (
            cameras.renderer.segment_names if cameras else geom_names(self.mj_model)
        )

    @property
    def mj_model(self) -> mujoco.MjModel:
        """The scene's MuJoCo model. An edit is undone, and raises ValueError at a step or reset."""
        return self._model_guard.lend()

    def __getstate__(self) -> dict[str, Any]:
        """Give the keywords and the worlds, from which a copy is made anew. It has no viewer."""
        return {
            "config": self.config,
            "task": registry.lend(self.task),
            "time_limit": self.max_episode_steps or NO_LIMIT,
            "state": self.get_state() if self._started else None,
            "attributes": {name: getattr(self, name) for name in _COPIED},
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        task = registry.borrow(saved["task"]) or registry.task_of(saved["config"])
        self._build(saved["config"], task, saved["time_limit"])
        vars(self).update(saved["attributes"])
        if saved["state"] is not None:
            self.set_state(saved["state"])

    @property
    def simulation(self) -> Simulation:
        if self._open is None:
            raise ClosedEnvironmentError("the environment has been closed")
        return self._open

    @locked
    def reset(
        self, *, seed: int | list[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """Begin new episodes, and return the observation and `info` of all N worlds.

        Args:
            seed: One whole number for the batch, or a list of N with one for each world. With None,
                the worlds go on to their next layouts.
            options: `{"reset_mask": mask}` resets only the worlds where the (N,) booleans are true.

        Raises:
            ValueError: The seed, the mask or an option is wrong.
            TaskError: The task could not lay the episode out.
        """
        if not isinstance(options, Mapping | None):
            raise ValueError(f"options must be a dict or None, not {options!r}")
        for option in options or {}:
            one_of("reset option", option, ("reset_mask",))
        mask = self._mask((options or {}).get("reset_mask"), "reset_mask")
        keys = self._keys(seed)
        self._model_guard.check()
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        with self.transfer.stream():
            self.simulation.reset(mask, keys)
            return self._begun(mask)

    @locked
    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        """Advance every world by `action_repeat` control steps. An error leaves them as they were.

        Args:
            actions: (N, servos), or (N, 7) for `ee_delta`. Values are clipped to [-1, 1].

        Returns:
            The observation, the (N,) rewards, the (N,) booleans `terminated` and `truncated`, and
                `info`.

        Raises:
            ValueError: The actions have the wrong shape, or are not finite.
            CapacityError: A buffer overflowed, and `on_failure` is "raise".
            DivergenceError: A state stopped being finite, and `on_failure` is "raise".
            TaskError: One of the task's functions made a mistake.
        """
        simulation, transfer = self.simulation, self.transfer
        if not self._started:
            raise ResetNeeded("call reset before step")
        self._model_guard.before_step()
        outcome = simulation.outcome
        with transfer.stream():
            transfer.put(actions, simulation.actions)
            simulation.step()
            # These are queued while the device is still busy, and dropped if the step has failed.
            observation = self._observation()
            results = [
                transfer.take(r) for r in (outcome.reward, outcome.terminated, outcome.truncated)
            ]
            masks = transfer.all_true(len(self._info_rows[False]), self.num_envs)
            info = self._info(lambda: next(masks))
        status = transfer.read_word(outcome.status) & self._statuses_to_handle
        if status or self.watcher:
            with transfer.stream():
                info |= self._after_step(status)
        return observation, results[0], results[1], results[2], info

    def _after_step(self, status: int) -> Info:
        """Undo the step and raise, or give the entries of `info` for episodes that it ended."""
        simulation = self.simulation
        if status & Status.MISTAKE:
            simulation.undo_step()
            simulation.raise_any_mistake()
        if status & Status.BAD_ACTION:
            simulation.undo_step()
            check_finite(simulation.actions.numpy())
        if status & Status.FAILED:
            simulation.undo_step()
            error = failures.explain(simulation)
            if self.watcher:
                self.watcher.after_failure(error)
            raise error
        entries = self._final_entries() if status & Status.FINISHED else {}
        if self.watcher:
            self.watcher.after_step()
        return entries

    @locked
    def get_state(self) -> State:
        """Return a copy of every world's state, as a `State` of N rows."""
        with self.transfer.stream():
            return read_state(self.simulation)

    @locked
    def set_state(self, state: State, mask: Any = None) -> tuple[Any, Info]:
        """Put worlds into a saved state, and return what `reset` does.

        Args:
            state: It has a row for every world, a row for each masked world, or one row for all.
            mask: (N,) booleans that choose the worlds. The default is all of them.

        Raises:
            ValueError: The state is of another task or robot, is not finite, or has a joint far
                past its limit. No world is changed.
        """
        if not isinstance(state, State):
            raise ValueError(f"state must be a so101_envs.State, not a {type(state).__name__}")
        mask = self._mask(mask, "mask")
        self._model_guard.check()
        worlds = np.flatnonzero(mask)
        if len(state) == self.num_envs:
            state = state[worlds]
        elif len(state) == 1:
            state = state[np.zeros_like(worlds)]
        elif len(state) != len(worlds):
            raise ValueError(
                f"the state holds {len(state)} worlds; it needs 1, or one for each of the "
                f"{len(worlds)} worlds to be set, or all {self.num_envs}"
            )
        with self.transfer.stream():
            write_state(self.simulation, state, worlds)
            return self._begun(mask)

    @locked
    def instructions(self) -> list[str]:
        """Return each world's sentence, for its present episode.

        Raises:
            TaskError: Two objects answer to a name that a sentence needs.
        """
        return self.simulation.sentences(self.get_state())

    @locked
    def drawn(self) -> dict[str, np.ndarray]:
        """Return the values that the randomization has sampled, by name, as arrays of N rows.

        They are every physical parameter, and the visual components' values in the latest frame.
        """
        simulation = self.simulation
        with self.transfer.stream():
            rows = simulation.parameters.as_records(simulation.worlds.physics.numpy())
            looks = simulation.cameras.renderer.drawn() if simulation.cameras else {}
        return {name: rows[name].copy() for name in rows.dtype.names or ()} | looks

    @locked
    def diagnostics(self) -> dict[str, int]:
        """Return totals and peaks since the environment was made.

        `failures` counts each time that a world failed a step. `unconverged` counts each control
        step in which a world's solver reached an iteration limit. `peak_contacts` and `peak_rows`
        are the most that any sound step used, and `nconmax` and `njmax` are their limits.
        """
        simulation = self.simulation
        usage = simulation.usage
        with self.transfer.stream():
            return {
                "failures": int(usage.failures.numpy().sum()),
                "unconverged": int(usage.unconverged.numpy().sum()),
                "peak_contacts": int(usage.contacts.numpy().max()),
                "nconmax": simulation.nconmax,
                "peak_rows": int(usage.rows.numpy().max()),
                "njmax": simulation.njmax,
            }

    @locked
    def render(self) -> tuple[np.ndarray, ...] | None:
        """Render each world through the front camera, for a video.

        It returns N uint8 images of shape (height, width, 3), or None unless `render_mode` is
        "rgb_array". Only the first `render_worlds` are rendered, and the rest are black.
        """
        if self.render_mode is None:
            return None
        with self.transfer.stream():
            self._video_rig.render()
            drawn = self._video_rig.scene_renderer.buffers.arrays["front_rgb"].numpy().copy()
        black = np.broadcast_to(np.uint8(0), drawn.shape[1:])
        return (*drawn, *[black] * (self.num_envs - len(drawn)))

    @functools.cached_property
    def _video_rig(self) -> CameraRig:
        count = min(self.num_envs, self.config.render_worlds)
        simulation, render_config = self.simulation, video_render_config(self.config)
        return make_rig(
            simulation.scene, simulation.worlds, simulation.context.poses[:count], render_config
        )

    @locked
    def close_extras(self, **kwargs: Any) -> None:
        """Let go of everything that holds device memory."""
        if self.watcher:
            self.watcher.close()
        if self._open:
            self._open.close()
        self._open, self._info_rows = None, {}
        self.transfer = NumpyTransfer(None)
        self.__dict__.pop("_video_rig", None)

    def _begun(self, mask: np.ndarray) -> tuple[Any, Info]:
        self._started = True
        if self.watcher:
            self.watcher.after_reset(mask)
        return self._observation(), self._info(lambda: self.transfer.flags(mask))

    def _mask(self, mask: Any, what: str) -> np.ndarray:
        if mask is None:
            return np.ones(self.num_envs, dtype=bool)
        mask = to_numpy(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(
                f"{what} must be {self.num_envs} booleans, not {mask.dtype} of shape {mask.shape}"
            )
        return mask

    def _keys(self, seed: Any) -> list[int | None]:
        if seed is None:
            return []
        if is_tensor(seed) or isinstance(seed, np.ndarray):
            seed = seed.tolist()
        if not isinstance(seed, list | tuple | range):
            return keys_for(whole_number("seed", seed, low=0), self.num_envs).tolist()
        if len(seed) != self.num_envs:
            raise ValueError(f"got {len(seed)} seeds for num_envs={self.num_envs}")
        return [s if s is None else int(keys_for(whole_number("seed", s, 0), 1)[0]) for s in seed]

    def _observation(self, final: bool = False) -> Any:
        simulation, take = self.simulation, self.transfer.take
        readings = simulation.final_readings if final else simulation.readings
        if simulation.cameras is None:
            return take(readings.state)
        parts = {"proprio": readings.proprio}
        if self.task.goal:
            parts["goal"] = readings.goal
        if self.config.include_state:
            parts["state"] = readings.state
        parts |= simulation.cameras.parts(final)
        return {name: take(parts[name]) for name in sorted(parts)}

    def _info(self, new_mask: Callable[[], Any], final: bool = False) -> Info:
        info = {}
        for name, buffer in self._info_rows[final].items():
            info[name], info[f"_{name}"] = self.transfer.take(buffer), new_mask()
        return info

    def _final_entries(self) -> Info:
        simulation = self.simulation
        finished = functools.partial(self.transfer.take, simulation.outcome.restart)
        final = self._observation(final=True)
        if self.config.output == "numpy":
            final = _one_object_each(final, finished())
        return {
            "final_obs": final,
            "_final_obs": finished(),
            "final_info": self._info(finished, final=True),
            "_final_info": finished(),
        }


def make_envs(config: Config, **changes: Any) -> TaskVectorEnv:
    """Make the environment of some keywords that are checked already, with a few others."""
    return TaskVectorEnv(**keywords_of(config) | changes)


def _one_object_each(batch: Any, mask: np.ndarray) -> np.ndarray:
    """Gymnasium's form of `final_obs`: each masked world's own observation, and None elsewhere."""
    objects = np.full(len(mask), None, dtype=object)
    for world in np.flatnonzero(mask):
        if isinstance(batch, dict):
            objects[world] = {name: part[world].copy() for name, part in batch.items()}
        else:
            objects[world] = batch[world].copy()
    return objects
