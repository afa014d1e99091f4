"""Gymnasium's stock vector wrappers, and our own episode statistics against theirs."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

import so101_envs
from helpers import ENV_ID, assert_same, make, stacked
from so101_envs.env.transfer import to_numpy

PIXELS = {"cameras": ("front",), "resolution": 16}


def image_only(envs):
    space = envs.single_observation_space["front_rgb"]
    return vector.TransformObservation(
        envs, lambda o: o["front_rgb"], single_observation_space=space
    )


STOCK = {
    "DictInfoToList": ({}, vector.DictInfoToList),
    "FilterObservation": (PIXELS, lambda e: vector.FilterObservation(e, ["proprio"])),
    "FlattenObservation": (PIXELS, vector.FlattenObservation),
    "GrayscaleObservation": (PIXELS, lambda e: vector.GrayscaleObservation(image_only(e))),
    "ResizeObservation": (PIXELS, lambda e: vector.ResizeObservation(image_only(e), (8, 8))),
    "RescaleObservation": (
        PIXELS,
        lambda e: vector.RescaleObservation(
            vector.DtypeObservation(image_only(e), np.float32), 0, 1
        ),
    ),
    "ReshapeObservation": ({}, lambda e: vector.ReshapeObservation(e, (6, 10))),
    "NormalizeObservation": ({}, vector.NormalizeObservation),
    "TransformAction": ({}, lambda e: vector.TransformAction(e, np.negative)),
    "ClipAction": ({}, vector.ClipAction),
    "RescaleAction": ({}, lambda e: vector.RescaleAction(e, 0, 1)),
    "TransformReward": ({}, lambda e: vector.TransformReward(e, np.exp)),
    "ClipReward": ({}, lambda e: vector.ClipReward(e, -0.5, 0)),
    "NormalizeReward": ({}, vector.NormalizeReward),
    "VectorizeTransformReward": (
        {},
        lambda e: vector.VectorizeTransformReward(e, wrappers.ClipReward, min_reward=-0.5),
    ),
    "NumpyToTorch": (PIXELS, vector.NumpyToTorch),
}


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_wrapper_gives_what_it_does_on_gymnasiums_own_vector(name):
    keywords, wrap = STOCK[name]
    keywords = keywords | {"backend": "mujoco", "max_episode_steps": 3}
    theirs = gym.vector.SyncVectorEnv([lambda: gym.make(ENV_ID, **keywords)] * 2)
    results = []
    for envs in (wrap(make(2, **keywords)), wrap(theirs)):
        actions = np.random.default_rng(0).uniform(0, 1, (6, 2, 6)).astype(np.float32)
        envs.reset(seed=[3, 4])
        as_given = torch.tensor if name == "NumpyToTorch" else np.asarray
        results.append([envs.step(as_given(action)) for action in actions])
    for ours, expected in zip(*results, strict=True):
        assert_same((ours[0], *ours[2:4]), (expected[0], *expected[2:4]))
        np.testing.assert_allclose(ours[1], expected[1], rtol=1e-4)  # theirs is float64
        assert len(ours[4]) == len(expected[4])
    assert results[0][2][3].all()


@pytest.mark.parametrize("output", ["numpy", "torch"])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_episode_statistics_match_gymnasiums(mode, output, device):
    keywords = {"autoreset_mode": mode, "max_episode_steps": 14, "device": device}
    ours = so101_envs.EpisodeStatistics(make(3, output=output, **keywords))
    theirs, episodes = vector.RecordEpisodeStatistics(make(3, **keywords)), []
    for envs in (ours, theirs):
        envs.reset(seed=0)
        envs.step(np.zeros((3, 6)))  # a reset must forget this
        envs.reset(seed=0)
        envs.unwrapped.set_state(stacked(envs.unwrapped, 1))
    for _ in range(32):
        info, (_, _, terminated, truncated, expected) = (
            ours.step(np.zeros((3, 6)))[4],
            theirs.step(np.zeros((3, 6))),
        )
        done = terminated | truncated
        assert_same(to_numpy(info["_episode"]), done)
        assert_same(to_numpy(info["episode"]["success"]), terminated)
        for name in "rl":
            reference = expected["episode"][name] if done.any() else 0
            np.testing.assert_allclose(to_numpy(info["episode"][name]), reference, atol=1e-3)
        episodes += to_numpy(info["episode"]["l"])[done].tolist()
        if mode == AutoresetMode.DISABLED and done.any():
            for envs in (ours, theirs):
                envs.reset(options={"reset_mask": done})
    assert episodes == [10, 14, 14, 14, 14, 14]
    assert output == "numpy" or info["episode"]["r"].device == torch.device(device)


def test_a_world_that_is_left_unreset_reports_its_episode_once():
    envs = so101_envs.EpisodeStatistics(make(1, autoreset_mode="Disabled", max_episode_steps=2))
    envs.reset(seed=0)
    assert [envs.step(np.zeros((1, 6)))[4]["episode"]["l"][0] for _ in range(5)] == [0, 2, 0, 0, 0]


def test_an_unbounded_observation_is_not_rescaled_to_a_constant():
    with pytest.raises(ValueError, match="unbounded"):
        gym.wrappers.RescaleObservation(gym.make(ENV_ID, backend="mujoco"), -1.0, 1.0)


def test_the_spaces_equal_those_that_models_were_saved_with():
    most, space = np.finfo(np.float32).max, make().single_observation_space
    released = gym.spaces.Box(-most, most, space.shape)
    assert released == space and gym.spaces.Dict(a=released) == gym.spaces.Dict(a=space)
    assert space != gym.spaces.Box(-1, most, space.shape) and space != gym.spaces.Box(-most, most)
