import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from helpers import ENV_ID, assert_same, idle, make
from so101_envs import Camera, Intrinsics


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"camera": "front"}, "unknown keyword 'camera' .*'cameras'"),
        ({"cameras": ("fromt",)}, "unknown camera 'fromt' .*'front'"),
        ({"cameras": ("front", "front")}, "twice"),
        ({"cameras": [Camera("side", (1, 0, 0), look_at=(0, 0, 0), body="griper")]}, "'gripper'"),
        ({"cameras": ("front",), "resolution": {"wrist": 8}}, "resolution: 'wrist'"),
        ({"resolution": (64, 0)}, "resolution must be"),
        ({"resolution": 6.5}, "resolution must be"),
        ({"modalities": ("colour",)}, "unknown modality"),
        ({"worlds": 0}, "num_envs must be at least 1"),
        ({"worlds": 10**10}, "num_envs=10000000000 does not fit"),
        ({"worlds": 10**5, "cameras": ("front",), "resolution": 4096}, "GiB is free"),
        ({"action_repeat": True}, "action_repeat must be"),
        ({"action_repeat": 10**12}, "action_repeat must be .* to 1000"),
        (
            {"worlds": 2048, "render_mode": "rgb_array", "render_resolution": 4096},
            "is for video.*Lower render_worlds or render_resolution",
        ),
        ({"njmax": -1}, "njmax must be"),
        ({"detail_m": -1}, "detail_m must be"),
        ({"autoreset_mode": "next_step"}, "'NextStep'"),
        ({"terminate_on_success": "no"}, "True or False"),
        ({"robot": "so100"}, "unknown robot .*'so101'"),
        ({"model": "menagery"}, "unknown model .*'menagerie'"),
        ({"model": "no/arm.xml"}, "no file no/arm.xml"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "cuda:99' is not there"),
        ({"backend": "mujoco", "device": "cuda:0"}, "runs on the CPU"),
    ],
)
def test_a_bad_keyword_is_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        make(**keywords)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: Camera("a", (0, 0, 1)), "exactly one of quat and look_at"),
        (lambda: Camera("a", (0, 1), look_at=(0, 0, 0)), "pos must be 3 numbers"),
        (lambda: Camera("a", (0, 0, 1), look_at=(0, 0, 1)), "own position"),
        (lambda: Camera("a", (0, 0, 1), quat=(0, 0, 0, 0)), "quat is zero"),
        (lambda: Camera("a", (0, 0, 1), quat=(1, 0, 0, 0), fovy_deg=180), "fovy_deg"),
        (lambda: Camera("a", (0, 0, 1), quat=(1, 0, 0, 0), fovy_deg="45"), "fovy_deg"),
        (lambda: Camera("a", (0, 0, 1), quat=(1, 0, 0, 0), intrinsics=(1, 1)), "Intrinsics"),
        (lambda: Intrinsics(0, 1, 1, 1, 64, 64), "focal lengths"),
    ],
)
def test_a_bad_camera_is_named(define, message):
    with pytest.raises(ValueError, match=message):
        define()


def test_a_bad_action_or_reset_changes_nothing(backend):
    env = make(3, **backend)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(idle(env))
    env.reset(seed=0)
    before, poisoned = env.get_state(), idle(env) + 1
    poisoned[2, 4] = np.nan
    cases = {
        "NaN or infinite for world 2": lambda: env.step(poisoned),
        r"shape \(3, 6\).*not \(6,\)": lambda: env.step(np.zeros(6)),
        "real numbers": lambda: env.step([["up"] * 6] * 3),
        "2 seeds for num_envs=3": lambda: env.reset(seed=[1, 2]),
        "seed must be": lambda: env.reset(seed=[1, 2, -3]),
        "reset_mask must be 3 booleans": lambda: env.reset(options={"reset_mask": [0, 1, 0]}),
        "options must be a dict": lambda: env.reset(options=5),
        "did you mean 'reset_mask'": lambda: env.reset(options={"resetmask": None}),
    }
    for message, call in cases.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert_same(env.get_state(), before)
    env.close()
    with pytest.raises(gym.error.ClosedEnvironmentError):
        env.step(idle(env))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_human_mode_with_no_display_says_so(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ValueError, match="needs a display"):
        gym.make(ENV_ID, render_mode="human")


def test_heavy_packages_load_only_when_used():
    code = f"""
import sys, gymnasium, so101_envs
assert not {{"mujoco", "warp", "torch"}} & sys.modules.keys()
env = gymnasium.make_vec({ENV_ID!r}, backend="mujoco")
env.reset()
env.step(so101_envs.Expert(env).act())
assert not {{"mujoco_warp", "torch"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
