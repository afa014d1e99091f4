"""The policy file: what it computes, what it records, and what it refuses."""

import dataclasses
import json

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from helpers import DATA, assert_same, make
from policies import Function
from so101_envs import Camera, Intrinsics, Policy, objects
from so101_envs.robots.servos import PRESETS


class Eye(nn.Module):
    """Shrinks its image, and has layers that act differently while training."""

    def __init__(self):
        super().__init__()
        self.eye = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.Flatten())
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(36 + 12, 6), nn.LayerNorm(6), nn.Tanh())
        self.scale = torch.full((12,), 2.0)

    def forward(self, image, proprio):
        small = nn.functional.interpolate(image.permute(0, 3, 1, 2).float(), 8, mode="area")
        return self.head(torch.cat([self.eye(small / 255 - 0.5), proprio * self.scale], 1))


@pytest.fixture(scope="module")
def state_env():
    return make(3, "Reach-v1")


def linear(env):
    torch.manual_seed(0)
    return nn.Linear(env.single_observation_space.shape[0], env.single_action_space.shape[0])


def test_it_acts_as_the_module_and_rebuilds_its_environment(tmp_path, device):
    lens = Intrinsics(500, 510, 300, 250, 640, 480)
    keywords = {
        "cameras": ["wrist", Camera("side", (0.2, 0.4, 0.3), look_at=(0.2, 0, 0), intrinsics=lens)],
        "resolution": {"wrist": 16, "side": (12, 16)},
        "servo": dataclasses.replace(PRESETS["sts3215_12v"], latency_s=0.03),
        "objects": {"item": objects.Box((0.03, 0.02, 0.025), color="teal")},
        "control_hz": 30,
        "action_repeat": 3,
        "joint_step_rad": 0.02,
        "device": device,
        "output": "torch",
    }
    env = make(3, "Lift-v1", include_state=True, max_episode_steps=7, **keywords)
    module = Eye().to(device)
    Policy.export(module, env, tmp_path / "policy.onnx", inputs=("wrist_rgb", "proprio"))
    assert module.training and next(module.parameters()).requires_grad

    policy = Policy.load(tmp_path / "policy.onnx")
    again = policy.make_envs(3, device=device)
    assert again.config.max_episode_steps == 60  # Lift's 6 s, at 10 decisions a second
    (ours, _), (theirs, _) = env.reset(seed=4), again.reset(seed=4)
    module.eval().scale = module.scale.to(device)
    for _ in range(4):
        assert_same({k: v.cpu().numpy() for k, v in ours.items() if k != "state"}, theirs)
        actions = policy(ours)
        expected = module(ours["wrist_rgb"], ours["proprio"])
        torch.testing.assert_close(actions, expected, atol=5e-3, rtol=0)
        one = policy({name: part[1] for name, part in theirs.items()})
        np.testing.assert_allclose(one, actions[1].cpu(), atol=1e-5)
        ours, theirs = env.step(actions)[0], again.step(policy(theirs))[0]

    with pytest.raises(ValueError, match="takes wrist_rgb as uint8, not float64"):
        policy(theirs | {"wrist_rgb": theirs["wrist_rgb"] / 255})
    with pytest.raises(ValueError, match=r"wrist_rgb of shape \(16, 16, 3\), not \(3, 12, 16, 3\)"):
        policy(theirs | {"wrist_rgb": theirs["side_rgb"]})
    with pytest.raises(ValueError, match="takes wrist_rgb, which the observation lacks"):
        policy(np.zeros((3, 30)))
    with pytest.raises(ValueError, match="say which inputs"):
        Policy.export(module, env, tmp_path / "other.onnx")


@pytest.mark.parametrize(
    ("function", "inputs", "message"),
    [
        (lambda x: x[:, :6] + torch.randn_like(x[:, :6]), None, "must not sample"),
        (lambda x: x[:, :6] + torch.compiler.is_exporting(), None, "differ from the module's"),
        (lambda x: x.reshape(len(x), -1)[:, :6], None, "only one size of batch"),
        (lambda x: x[:, :5], None, r"shape \(2, 6\), not \(2, 5\)"),
        (lambda x: (x[:, :6], x), None, "not a tuple"),
        (lambda x: x[:, :6], ["propio"], "did you mean 'proprio'"),
        (lambda x: x[:, :6], [], "one or more"),
    ],
)
def test_a_bad_export_leaves_the_old_file(tmp_path, state_env, function, inputs, message):
    (path := tmp_path / "policy.onnx").write_text("old")
    with pytest.raises(ValueError, match=message):
        Policy.export(Function(function), state_env, path, inputs)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_proprio_is_cut_from_a_state_and_an_input_may_go_unused(tmp_path, state_env):
    module = Function(lambda state, proprio: proprio[:, 6:] - proprio[:, :6] + 1)
    policy = Policy.export(module, state_env, tmp_path / "policy.onnx", ["state", "proprio"])
    state = state_env.reset(seed=0)[0]
    np.testing.assert_allclose(policy(state), state[:, 6:12] - state[:, :6] + 1, atol=1e-6)


def test_other_files_are_refused_with_the_reason(tmp_path):
    def edited(**entries):
        model = onnx.load(DATA / "policy-v1.onnx")
        metadata = json.loads(model.metadata_props.pop().value) | entries
        if entries:
            onnx.helper.set_model_props(model, {"so101_envs": json.dumps(metadata)})
        return model.SerializeToString()

    path = tmp_path / "policy.onnx"
    with pytest.raises(ValueError, match="No such file"):
        Policy.load(path)
    for contents, message in [
        (b"", "not an ONNX model"),
        ((DATA / "ppo-v1.pt").read_bytes(), "not an ONNX model"),
        ((DATA / "policy-v1.onnx").read_bytes()[:-40], "not an ONNX model"),
        (edited(), "no so101_envs metadata"),
        (edited(version=3), "version 3 .* upgrade"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            Policy.load(path)
