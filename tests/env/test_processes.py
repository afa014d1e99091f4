"""An environment among threads, signals and copies, and on machines whose GPU is of no use."""

import copy
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gymnasium as gym
import pytest
import warp as wp

import so101_envs
from helpers import ENV_ID, assert_same, expert_states, idle, make
from so101_envs._support import runtime
from so101_envs.physics import gpus
from so101_envs.physics.registry import device_for

COPIERS = [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]


def test_making_an_environment_leaves_another_threads_steps_alone(device):
    keywords = {"backend": "fused", "device": device}
    env, alone, done = make(**keywords), make(**keywords), threading.Event()

    def step_on():
        expert, steps = so101_envs.Expert(env), 0
        env.reset(seed=0)
        while not done.is_set():
            env.step(expert.act())
            steps += 1
        return steps

    with ThreadPoolExecutor() as pool:
        stepping = pool.submit(step_on)
        try:
            for _ in range(3):
                make(**keywords)
        finally:
            done.set()
    assert stepping.result() > 0
    assert_same(env.get_state(), expert_states(alone, stepping.result() + 1)[-1])


def test_ctrl_c_at_any_stage_leaves_the_worlds_as_they_were():
    env, plain = (
        make(backend="mujoco", action_repeat=8, randomization="physics") for _ in range(2)
    )
    for each in (env, plain):
        expert_states(each, 2)
    stages = env.simulation._stages
    assert len(stages) > 16

    def interrupt():
        raise KeyboardInterrupt

    for at in range(len(stages) + 1):
        stages.insert(at, interrupt)
        with pytest.raises(KeyboardInterrupt):
            env.step(idle(env) + 1)
        stages.remove(interrupt)
        assert_same(env.get_state(), plain.get_state())
    assert_same(env.step(idle(env) - 1), plain.step(idle(env) - 1))


@pytest.mark.parametrize("copier", COPIERS, ids=["deepcopy", "pickle"])
@pytest.mark.parametrize("single", [False, True])
def test_a_copy_carries_on_by_itself(copier, single):
    keywords = {"backend": "mujoco", "cameras": "wrist", "resolution": 8, "max_episode_steps": 3}
    keywords |= {"randomization": "physics", "control_hz": 25}
    env = gym.make(ENV_ID, **keywords) if single else make(**keywords)
    with pytest.raises(gym.error.ResetNeeded):
        copier(env).step(idle(env))
    env.reset(seed=0)
    env.step(idle(env) + 0.5)
    twin = copier(env)
    theirs, ours = (tuple(each.step(idle(env) - 0.5) for _ in range(4)) for each in (twin, env))
    assert_same(theirs, ours)
    assert twin.spec.id == env.spec.id and twin.np_random.random() == env.np_random.random()


def test_an_edit_to_mj_model_is_put_back_and_explained():
    env, plain = make(), make()
    env.reset(seed=0)
    env.step(idle(env))
    env.mj_model.body("red_cube").mass, env.mj_model.opt.gravity[2] = 5, 0
    with pytest.raises(ValueError, match=r"body_mass, opt.gravity was edited.*objects="):
        env.step(idle(env))
    assert (env.mj_model.body("red_cube").mass, env.mj_model.opt.gravity[2]) == (0.08, -9.81)
    kept = env.mj_model
    kept.vis.global_.offwidth = 1280  # for the user's own renderer
    assert_same(env.reset(seed=0), plain.reset(seed=0))
    kept.opt.timestep = 0.01
    with pytest.raises(ValueError, match=r"opt\.timestep"):
        env.reset()
    env.step(idle(env))
    kept.geom_friction[:] = 0
    with pytest.raises(ValueError, match="geom_friction"):
        for _ in range(101):
            env.step(idle(env))
    with pytest.raises(ValueError, match="read-only"):
        kept.mesh_vert[0] = 0
    copy.copy(kept).mesh_vert[0] = 0


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives a machine on which Warp finds no GPU a card, and what its nvidia-smi prints."""
    monkeypatch.setattr(gpus, "count", lambda: 0)
    monkeypatch.setattr(gpus, "_PCI", tmp_path / "pci")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for cached in (gpus.why_unusable, gpus.can_use_first):
        monkeypatch.setattr(gpus, cached.__name__, cached.__wrapped__)

    def install(script):
        (card := tmp_path / "pci" / "card").mkdir(parents=True)
        (card / "vendor").write_text("0x10de\n")
        (card / "class").write_text("0x030200\n")
        if script:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo NVIDIA A100, 535.104.05, 8.0", "A100, with driver 535.104.05"),
        ("echo Driver/library version mismatch; exit 18", "version mismatch"),
        (None, "no driver"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_explained(machine, capsys, monkeypatch, script, words):
    assert device_for("auto", None).is_cpu and not capsys.readouterr().err
    machine(script)
    assert device_for("auto", None).is_cpu
    said = capsys.readouterr().err
    assert words in said and "R580" in said and "ON THE CPU" in said
    with pytest.raises(ValueError, match=f"{words}.*R580"):
        device_for("auto", "cuda")
    device_for("auto", "cpu"), device_for("mujoco", None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device_for("auto", None).is_cpu and not capsys.readouterr().err


def test_a_gpu_that_is_too_old_is_passed_over(machine, capsys, monkeypatch):
    monkeypatch.setattr(gpus, "count", lambda: 1)
    monkeypatch.setattr(wp, "get_cuda_device", lambda _: SimpleNamespace(name="V100", arch=70))
    assert device_for("auto", None).is_cpu
    assert "V100, with compute capability 7.0" in capsys.readouterr().err


def test_it_says_when_it_compiles_and_only_then(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wp.config, "log_level", wp.LOG_INFO)
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path))
    monkeypatch.setattr(runtime, "_POLL_S", 0.005)

    @wp.kernel(module="unique", enable_backward=False)
    def double(values: wp.array[float]):
        values[wp.tid()] = 2.0

    for compiles in (True, False):
        with runtime.announcing_compiles():
            wp.launch(double, 1, [wp.zeros(1, device="cpu")], device="cpu")
            time.sleep(0.05)
        double.module.unload()
        said = capsys.readouterr()
        assert ("compiling kernels" in said.err) == compiles and not said.out


@pytest.mark.skipif(wp.is_cuda_available() or bool(gpus.why_unusable()), reason="has a GPU")
def test_a_machine_with_no_gpu_hears_nothing_from_warp():
    code = f"""import gymnasium, so101_envs
env = gymnasium.make_vec({ENV_ID!r})
env.reset(seed=0)
env.step(so101_envs.Expert(env).act())"""
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=paths)
    assert run.returncode == 0 and not run.stdout and "Warp" not in run.stderr
