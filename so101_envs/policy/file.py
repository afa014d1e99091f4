"""Writing, opening and running a policy file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from so101_envs._support.checked import check_field, field_names
from so101_envs._support.files import write_atomically
from so101_envs.config import Config, Description, names_in
from so101_envs.env.single import batch_of
from so101_envs.env.transfer import is_tensor, to_numpy
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.keywords import Keywords, combine
from so101_envs.policy import environment
from so101_envs.policy import metadata as schema
from so101_envs.policy.metadata import PROPRIO, STATE
from so101_envs.registration import DEFAULT_TASK
from so101_envs.tasks import registry
from so101_envs.tasks.wording import goal_said


class Policy:
    """A trained policy, as one ONNX file that also says how to run it. See docs/policies.md.

    Make one with `Policy.export` or `Policy.load`, and call it with an observation.

    Attributes:
        path: Its file.
        metadata: What the file records, as a dict of JSON values.
        inputs: The names of the parts of the observation that it takes.
        image_sizes: The (height, width) in pixels of each camera that it uses.
    """

    def __init__(self, model: bytes, path: str | os.PathLike[str]) -> None:
        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take the cores that the simulator or the cameras need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # its errors are raised, and need not be printed too
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no other base class
            raise ValueError(f"it is not an ONNX model that can be run: {error}") from error
        text = self._session.get_modelmeta().custom_metadata_map.get(schema.KEY)
        if text is None:
            raise ValueError("it has no so101_envs metadata; write it with Policy.export")
        self.path, self.metadata = Path(path).resolve(), schema.parse(text)
        self.inputs = tuple(self.metadata["inputs"])
        seen = {name.rpartition("_")[0] for name in self.inputs}
        sizes = self.metadata["keywords"]["resolution"]
        self.image_sizes = {name: tuple(size) for name, size in sizes.items() if name in seen}
        self._used = [given.name for given in self._session.get_inputs()]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """Open a policy file.

        Raises:
            ValueError: The file is missing or damaged, or `Policy.export` did not write it.
        """
        path = Path(path).expanduser()
        try:
            return cls(path.read_bytes(), path)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise ValueError(f"cannot load a policy from {path}: {reason}") from error

    @classmethod
    def export(
        cls,
        module: Any,
        env: Any,
        path: str | os.PathLike[str],
        inputs: Sequence[str] | None = None,
    ) -> "Policy":
        """Write a torch module as a policy file, atomically, and return it opened.

        Args:
            module: Maps a batch of `env`'s observations to a batch of actions. It may be on any
                device, and is left as it is.
            env: The environment that it was trained in, whose keywords are recorded. The file
                takes in a `NormalizeObservation`, as it is now.
            path: The file to write, usually "policy.onnx".
            inputs: The parts of the observation that `module` takes, in the order of its arguments,
                such as ("proprio", "wrist_rgb"). Without cameras the default is "state", the whole
                vector.

        Raises:
            ValueError: The file would not act as the module does. Nothing is written.
        """
        from so101_envs.policy import export

        batch, path = batch_of(env, "Policy.export"), Path(path).expanduser().resolve()
        if inputs is None and batch.config.cameras:
            parts = ", ".join(schema.observed_parts(batch))
            raise ValueError(f"with cameras, say which inputs the module takes, of {parts}")
        names = (STATE,) if inputs is None else names_in("inputs", inputs)
        if not names or len(set(names)) < len(names):
            raise ValueError(f"inputs must name one or more parts, once each, not {inputs!r}")
        metadata, module = schema.describe(batch, names, path.parent), export.Exported(module, env)
        policy = cls(model := export.to_onnx(module, metadata), path)
        export.check_agreement(module, policy, metadata)
        with write_atomically(path) as file:
            file.write(model)
        return policy

    def __call__(self, observation: Any) -> Any:
        """Compute actions, on the CPU.

        Args:
            observation: A batch of N observations or a single one, in NumPy or torch, as the
                environment gives it. An `rgb` image must be uint8.

        Returns:
            float32 actions of shape (N, actions) or (actions,). Given tensors, it returns a tensor
                on their device.

        Raises:
            ValueError: A part is missing, or has the wrong shape or type.
        """
        if not isinstance(observation, Mapping):
            width = self.metadata["layout"]["joint_target"][1]
            observation = {STATE: observation, PROPRIO: observation[..., :width]}
        if missing := [name for name in self.inputs if name not in observation]:
            raise ValueError(f"the policy takes {', '.join(missing)}, which the observation lacks")
        feed, batches = {}, set()
        for name, part in self.metadata["inputs"].items():
            given, shape = to_numpy(observation[name]), tuple(part["shape"])
            if shape not in (given.shape, given.shape[1:]):
                raise ValueError(f"the policy takes {name} of shape {shape}, not {given.shape}")
            if part["dtype"] == "uint8" and given.dtype != np.uint8:
                raise ValueError(f"the policy takes {name} as uint8, not {given.dtype}")
            feed[name] = np.ascontiguousarray(given, part["dtype"]).reshape(-1, *shape)
            batches.add(given.shape[: -len(shape)])
        if len(batches) > 1:
            raise ValueError("the parts of the observation are of different numbers of worlds")
        (actions,) = self._session.run(None, {name: feed[name] for name in self._used})
        actions = actions.astype(np.float32).reshape(*batches.pop(), self.metadata["actions"])
        if is_tensor(first := observation[self.inputs[0]]):
            import torch

            return torch.from_numpy(actions).to(first.device)
        return actions

    def goal_for(self, sentence: str) -> np.ndarray:
        """Give the observation's `goal` for one of the sentences that the policy was trained on.

        Raises:
            ValueError: It is no such sentence, or the policy takes no goal. The message says what
                it understands.
        """
        if not (goal := self.metadata["goal"]):
            only = self.metadata["task"].get("instruction")
            raise ValueError(f"this policy takes no goal, and always does the same: {only!r}")
        return goal_said(sentence, goal["wordings"], goal["names"])

    def keyword(self, name: str) -> Any:
        """Give one of the keywords that it was trained with, such as "task" or "servo"."""
        stored = environment.restore(self.metadata, self.path.parent, [name])
        return check_field(Config, name, stored[name]) if stored else getattr(Config(), name)

    def keywords(self, **overrides: Any) -> Keywords:
        """Give the keywords of its environment, with these in place of the recorded ones.

        The time limit is the task's own in seconds, whatever the trainer used. At another
        `control_hz`, the joints' top speed stays the same.

        Raises:
            ValueError: Its task is in a Python file that has not been imported, and there is no
                `task`. Or a mesh or an MJCF that it was trained with is missing, or has changed.
        """
        given = combine(overrides)
        names = [
            name for name in field_names(Description) if name not in given.keys() - {"cameras"}
        ]
        try:
            stored = environment.restore(self.metadata, self.path.parent, names)
        except ValueError as error:
            raise ValueError(f"cannot make the environment of {self.path}: {error}") from error
        if "control_hz" in given and "joint_step_rad" in stored:
            step = np.array(stored["joint_step_rad"])
            scaled = (
                step
                * self.keyword("control_hz")
                / check_field(Config, "control_hz", given["control_hz"])
            )
            stored["joint_step_rad"] = scaled
            if "joint_lead_rad" in stored:
                stored["joint_lead_rad"] = stored["joint_lead_rad"] + (scaled - step)
        config = Config(**(keywords := combine(stored, overrides)))
        limit = registry.time_limit(config, in_actions=True)
        return {name: getattr(config, name) for name in keywords} | {"max_episode_steps": limit}

    def arm_config(self, **overrides: Any) -> Config:
        """Give its keywords less the task, objects and randomization, which a real arm has not."""
        keywords: Keywords = {
            "task": DEFAULT_TASK,
            "objects": None,
            "clutter": (),
            "randomization": None,
        }
        keywords |= {"instruction": ()}
        return Config(**self.keywords(**overrides | keywords))

    def make_envs(self, num_envs: int = 1, **overrides: Any) -> TaskVectorEnv:
        """Make the vector environment that it was trained in.

        Args:
            num_envs: The number of worlds.
            **overrides: Keywords of the environment, in place of the recorded ones.

        Raises:
            ValueError: The overrides change the policy's inputs or its action mode.
        """
        self.check_keywords(Config(**(keywords := self.keywords(**overrides))))
        envs = TaskVectorEnv(num_envs, **keywords)
        try:
            self.check(envs)
        except ValueError:
            envs.close()
            raise
        return envs

    def check_keywords(self, config: Config) -> None:
        """Raise ValueError for what `check` would, as far as the keywords alone can show it."""
        if (mode := self.keyword("action_mode")) != config.action_mode:
            raise ValueError(f"the policy's actions are {mode}, not {config.action_mode}")
        if schema.HISTORY in self.inputs and config.history_s != self.keyword("history_s"):
            raise ValueError(f"the policy needs history_s={self.keyword('history_s')}")
        for camera, size in self.image_sizes.items():
            if config.image_sizes.get(camera) != size:
                raise ValueError(
                    f"the policy needs a camera {camera!r} of {size[1]}x{size[0]} pixels, so "
                    "leave the cameras and their resolution as it was trained with"
                )

    def check(self, env: Any) -> None:
        """Raise ValueError unless the policy's inputs and actions fit this environment."""
        batch = batch_of(env, "Policy.check")
        self.check_keywords(batch.config)
        if (goal := self.metadata["goal"]) and goal["names"] != batch.goal_names:
            raise ValueError(
                f"the policy knows the goals {goal['names']}, and this environment has "
                f"{batch.goal_names}"
            )
        parts = schema.observed_parts(batch)
        for name, part in self.metadata["inputs"].items():
            found = parts[name].shape if name in parts else "none"
            if found != (shape := tuple(part["shape"])):
                raise ValueError(
                    f"the policy takes {name} of shape {shape}, and this environment has {found}"
                )
        if (layout := schema.layout_of(batch, self.inputs)) != self.metadata["layout"]:
            raise ValueError(
                f"the policy's state is {', '.join(self.metadata['layout'])}, and this "
                f"environment's is {', '.join(layout)}"
            )
