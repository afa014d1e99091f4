"""What a step returns, as NumPy arrays and as torch tensors."""

import copy

import numpy as np
import pytest
import torch

import so101_envs
from helpers import assert_same, idle, make

PIXELS = {"cameras": ("front",), "resolution": 16, "autoreset_mode": "SameStep"}


def on_host(value):
    if isinstance(value, dict):
        return {key: on_host(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(on_host, value))
    return value.cpu().numpy() if torch.is_tensor(value) else value


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_the_next_step_overwrites_nothing(backend, output):
    env = make(2, output=output, max_episode_steps=1, **PIXELS, **backend)
    expert = so101_envs.Expert(env)
    kept = (env.reset(seed=0), expert.act(), env.step(expert.act()))
    copies = copy.deepcopy(on_host(kept))
    for _ in range(3):
        env.step(expert.act())
    assert "final_obs" in kept[2][4]
    assert_same(on_host(kept), copies)


def test_large_images_use_memory_again_only_when_nothing_refers_to_it(backend):
    env = make(2, cameras="wrist", resolution=(480, 640), **backend)
    env.reset(seed=0)

    def image():
        return env.step(np.ones((2, 6)))[0]["wrist_rgb"]

    addresses = {image().ctypes.data for _ in range(3)}
    assert len(addresses) == 1
    kept = [(view := torch.from_numpy(image()[1, ::8]), view.clone()) for _ in range(7)]
    env.close()
    assert all(torch.equal(*pair) for pair in kept)
    assert not torch.equal(kept[0][0], kept[-1][0])


def test_torch_gives_what_numpy_does_on_the_device(backend):
    envs = [make(2, output=o, max_episode_steps=1, **PIXELS, **backend) for o in ("numpy", "torch")]
    for env in envs:
        env.reset(seed=0)
    actions = torch.full((2, 6), 0.5, dtype=torch.float64, requires_grad=True)
    arrays, tensors = (env.step(actions) for env in envs)
    assert str(tensors[0]["front_rgb"].device) == str(tensors[4]["_dz"].device) == envs[1].device
    assert_same(arrays[0], on_host(tensors[0]))
    assert_same(arrays[2:4], on_host(tensors[2:4]))
    for world in range(2):
        final = tensors[4]["final_obs"]["proprio"][world].cpu()
        np.testing.assert_allclose(arrays[4]["final_obs"][world]["proprio"], final, atol=1e-5)


def test_a_nan_tensor_is_found_on_the_device_and_the_step_undone(backend):
    env = make(3, output="torch", on_failure="truncate", max_episode_steps=1, **PIXELS, **backend)
    env.reset(seed=0)
    before, actions = env.get_state(), torch.ones(3, 6, device=env.device)
    actions[1, 0] = torch.nan
    with pytest.raises(ValueError, match="NaN or infinite for world 1"):
        env.step(actions)
    assert_same(env.get_state(), before)


def test_inference_mode_may_come_and_go(backend):
    with torch.inference_mode():
        env = make(2, output="torch", **backend)
        env.reset(seed=0)
        first = env.step(torch.ones(2, 6))[0]
    assert env.step(torch.ones(2, 6))[0][0, 0] > first[0, 0]


@pytest.mark.gpu
def test_it_is_safe_on_any_stream():
    env, reference = (make(256, backend="warp", device="cuda:0", output="torch") for _ in range(2))
    for each in (env, reference):
        each.reset(seed=0)
    streams = [torch.cuda.Stream() for _ in range(2)]
    for step in range(8):
        with torch.cuda.stream(streams[step % 2]):
            actions = torch.zeros(256, 6, device="cuda")
            torch.cuda._sleep(20_000_000)  # a step that ran ahead would still see the zeros
            actions += (-1) ** (step // 3)
            observation = env.step(actions)[0][:, :12].cpu()
        expected = reference.step(idle(reference) + (-1) ** (step // 3))[0][:, :12].cpu()
        torch.testing.assert_close(observation, expected, atol=1e-4, rtol=0)


@pytest.mark.gpu
def test_a_step_is_one_graph_and_one_word_to_the_host():
    env = make(64, backend="warp", device="cuda:0", output="torch", max_episode_steps=2, **PIXELS)
    expert = so101_envs.Expert(env)
    env.reset(seed=0)
    env.step(expert.act())
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(4):
            env.step(expert.act())
    names = [event.name for event in profile.events()]
    assert sum("DtoH" in name for name in names) == 4
    assert sum("HtoD" in name for name in names) == 0
    assert sum("GraphLaunch" in name for name in names) == 4


def test_an_undone_step_leaves_a_slow_cameras_frame_alone(backend):
    env = make(1, output="torch", camera_period=2, cameras="wrist", resolution=24, **backend)
    env.reset(seed=0)
    env.step(torch.ones(1, 6))
    held = env.simulation.cameras.renderer.buffers.arrays["wrist_rgb"].numpy().copy()
    with pytest.raises(ValueError, match="NaN"):
        env.step(torch.full((1, 6), torch.nan))
    assert_same(env.simulation.cameras.renderer.buffers.arrays["wrist_rgb"].numpy(), held)
    fresh = env.step(torch.full((1, 6), 1e300, dtype=torch.float64))[0]["wrist_rgb"]
    assert np.any(fresh.cpu().numpy() != held)
