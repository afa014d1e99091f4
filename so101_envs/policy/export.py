"""From a torch module to the bytes of an ONNX model."""

import copy
import io
import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
import torch

from so101_envs.policy.metadata import KEY

OUTPUT = "actions"
_OPSET = 18
_TOLERANCE = 0.01  # of an action; far above rounding, and far below a wrong graph


def on_the_cpu(module: torch.nn.Module) -> torch.nn.Module:
    """Copy the module in float32 and in evaluation mode, so that training goes on undisturbed."""
    if not isinstance(module, torch.nn.Module):
        raise ValueError(f"the policy must be a torch.nn.Module, not a {type(module).__name__}")
    copied = copy.deepcopy(module).to("cpu", torch.float32).eval().requires_grad_(False)
    for part in copied.modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, torch.Tensor):  # neither a parameter nor a buffer
                setattr(part, name, value.cpu())
    return copied


def to_onnx(module: torch.nn.Module, metadata: Mapping[str, Any]) -> bytes:
    names, example, file = list(metadata["inputs"]), _random_batch(metadata, 2), io.BytesIO()
    _act(module, example, metadata)
    # Tracing needs no package but onnx. What it can get wrong, `check_agreement` finds.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=_OPSET,
            input_names=names,
            output_names=[OUTPUT],
            dynamic_axes={name: {0: "worlds"} for name in (*names, OUTPUT)},
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, {KEY: json.dumps(metadata, default=np.generic.item)})
    return model.SerializeToString()


def check_agreement(
    module: torch.nn.Module, exported: Callable[[Any], Any], metadata: Mapping[str, Any]
) -> None:
    """Compare the two on a batch of another size than the one that was traced."""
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
        raise ValueError(
            f"the exported actions differ from the module's by {abs(actions - expected).max():.3g}"
            "; the module must not sample, keep state, or branch on its inputs' values"
        )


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
