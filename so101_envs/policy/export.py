"""From a torch module, and the wrappers that it was trained in, to an ONNX model's bytes."""

import copy
import json
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import onnx
import torch
from gymnasium import vector, wrappers

from so101_envs.policy.metadata import KEY

OUTPUT = "actions"
_OPSET = 18
_TOLERANCE = 0.01  # of an action; far above rounding, and far below a wrong graph
_RULES = "the module must not sample, keep state, or branch on its inputs' values"
_NORMALIZERS = (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation)
_CLIPPERS = (wrappers.ClipAction, wrappers.vector.ClipAction)  # the environment clips too
_TRANSFORMERS = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    vector.VectorObservationWrapper,
    vector.VectorActionWrapper,
)


class Exported(torch.nn.Module):
    """A copy of a module on the CPU, in evaluation mode, behind any `NormalizeObservation`.

    It raises ValueError for any other wrapper that changes what the module sees or does.
    """

    def __init__(self, module: torch.nn.Module, env: Any) -> None:
        super().__init__()
        if not isinstance(module, torch.nn.Module):
            raise ValueError(f"the policy must be a torch.nn.Module, not a {type(module).__name__}")
        self.module = copy.deepcopy(module).to("cpu", torch.float32).requires_grad_(False)
        for part in self.module.modules():
            for name, value in list(vars(part).items()):
                if isinstance(value, torch.Tensor):  # neither a parameter nor a buffer
                    setattr(part, name, value.cpu())
        self.moments = [
            torch.tensor(np.array([each.obs_rms.mean, np.sqrt(each.obs_rms.var + each.epsilon)]))
            for each in _normalizers(env)
        ]
        self.eval()

    def forward(self, *parts: torch.Tensor) -> Any:
        for moments in self.moments:
            mean, deviation = moments.float()
            # Only a state vector can be normalized, and `proprio` is its beginning.
            parts = tuple((x - mean[: x.shape[1]]) / deviation[: x.shape[1]] for x in parts)
        return self.module(*parts)


def _normalizers(env: Any) -> Sequence[Any]:
    """List them from the innermost out."""
    if env is env.unwrapped:
        return []
    inner = _normalizers(env.env)
    if isinstance(env, _NORMALIZERS):
        return [*inner, env]
    spaces = [(each.observation_space, each.action_space) for each in (env, env.env)]
    changes = isinstance(env, _TRANSFORMERS) or spaces[0] != spaces[1]
    if changes and not isinstance(env, _CLIPPERS):
        raise ValueError(
            f"the wrapper {type(env).__name__} changes the observations or the actions, and a "
            "policy file cannot hold it; do its work inside the module, and pass envs.unwrapped"
        )
    return inner


def to_onnx(module: Exported, metadata: Mapping[str, Any]) -> bytes:
    example = _random_batch(metadata, 2)
    _act(module, example, metadata)
    for name in ("torch.onnx", "onnxscript"):  # they tell of each thing that they leave as it is
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                module,
                tuple(map(torch.from_numpy, example.values())),
                dynamo=True,
                verbose=False,
                opset_version=_OPSET,
                input_names=list(example),
                output_names=[OUTPUT],
                dynamic_shapes=(({0: torch.export.Dim.AUTO},) * len(example),),
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise ValueError(f"torch cannot export it ({cause}); {_RULES}") from error
    model = program.model_proto
    for node in model.graph.node:  # these notes hold the paths of the user's source files
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    onnx.helper.set_model_props(model, {KEY: json.dumps(metadata)})
    return model.SerializeToString()


def check_agreement(
    module: Exported, exported: Callable[[Any], Any], metadata: Mapping[str, Any]
) -> None:
    """Compare the two on a batch of another size than the one that was exported."""
    batch = _random_batch(metadata, 3)
    expected = _act(module, batch, metadata)
    try:
        actions = exported(batch)
    except Exception as error:  # onnxruntime's errors have no other base class
        raise ValueError(
            "the exported module takes only one size of batch; in it, write x.shape[0] and not "
            f"len(x) ({error})"
        ) from error
    if not np.allclose(actions, expected, _TOLERANCE, _TOLERANCE):
        gap = abs(actions - expected).max()
        raise ValueError(f"the exported actions differ from the module's by {gap:.3g}; {_RULES}")


def _act(
    module: torch.nn.Module, batch: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> np.ndarray:
    with torch.no_grad():
        actions = module(*map(torch.tensor, batch.values()))
    shape = (len(next(iter(batch.values()))), metadata["actions"])
    if not isinstance(actions, torch.Tensor) or actions.shape != shape:
        found = tuple(actions.shape) if torch.is_tensor(actions) else f"a {type(actions).__name__}"
        raise ValueError(f"the module must return actions of shape {shape}, not {found}")
    return actions.numpy()


def _random_batch(metadata: Mapping[str, Any], worlds: int) -> dict[str, np.ndarray]:
    rng, batch = np.random.default_rng(worlds), {}
    for name, part in metadata["inputs"].items():
        high = 256 if part["dtype"] == "uint8" else 0.5
        batch[name] = rng.uniform(0, high, (worlds, *part["shape"])).astype(part["dtype"])
    return batch
