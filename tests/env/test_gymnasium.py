"""Gymnasium's contract, with its own checker and its own vector environment as references."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space

import so101_envs
from helpers import ENV_ID, assert_same, idle, make, stacked

CAMERAS = {"cameras": ("front", "wrist"), "resolution": 16, "modalities": ("rgb", "depth")}


@pytest.mark.parametrize("keywords", [{}, CAMERAS], ids=["state", "pixels"])
def test_check_env(keywords):
    env = gym.make(ENV_ID, backend="mujoco", render_mode="rgb_array", **keywords)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    assert env.render().shape == (480, 640, 3)


@pytest.mark.parametrize("keywords", [{}, CAMERAS], ids=["state", "pixels"])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_it_behaves_as_gymnasiums_own_vector_of_single_environments(mode, keywords):
    keywords = keywords | {"backend": "mujoco", "max_episode_steps": 14, "action_repeat": 5}
    ours = make(3, autoreset_mode=mode, **keywords)
    theirs = SyncVectorEnv([lambda: gym.make(ENV_ID, **keywords)] * 3, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert ours.observation_space == theirs.observation_space
    assert_same(*(env.reset(seed=[4, 0, 9]) for env in (ours, theirs)))
    head_start = stacked(ours, 1)
    ours.set_state(head_start)
    theirs.envs[1].unwrapped.set_state(head_start[1])
    expert, ends = so101_envs.Expert(ours), np.zeros(2)
    for _ in range(35):
        actions = expert.act()
        result, expected = ours.step(actions), theirs.step(actions)
        if "final_info" in expected[4]:  # Gymnasium fills the unfinished worlds' with zeros
            info = result[4]["final_info"]
            info.update({key: value * result[4]["_final_info"] for key, value in info.items()})
        assert_same(result, expected)
        ends += result[2].sum(), result[3].sum()
        if mode == AutoresetMode.DISABLED and (done := result[2] | result[3]).any():
            (first, info), (second, _) = (
                e.reset(options={"reset_mask": done}) for e in (ours, theirs)
            )
            assert_same(first, second)
            assert_same(info["_is_success"], done)
    assert ends.min() > 0


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_autoreset_gives_the_same_results_on_every_back_end(backend, mode):
    results = []
    for keywords in ({"backend": "mujoco"}, backend):
        env = make(2, autoreset_mode=mode, max_episode_steps=12, **keywords, **CAMERAS)
        env.reset(seed=0)
        env.set_state(stacked(env, 0))
        results.append([env.step(idle(env)) for _ in range(14)])
    for first, second in zip(*results, strict=True):
        assert_same(first[2:4], second[2:4])
        np.testing.assert_allclose(first[1], second[1], atol=1e-4)
        pairs = [(first[0], second[0])]
        pairs += zip(first[4].get("final_obs", ()), second[4].get("final_obs", ()), strict=True)
        for a, b in pairs:
            assert a is b or np.mean(np.abs(a["front_depth"] - b["front_depth"]) > 1e-3) < 0.01
    assert [step[2][0] for step in results[1]].index(True) == 9
    assert [step[3][1] for step in results[1]].index(True) == 11


def test_disabled_mode_goes_on_stepping_a_finished_world(backend):
    env = make(1, autoreset_mode="Disabled", max_episode_steps=2, **backend)
    env.reset(seed=0)
    steps = [env.step(idle(env) + 1) for _ in range(4)]
    assert [bool(step[3][0]) for step in steps] == [False, True, True, True]
    assert steps[3][0][0, 0] > steps[2][0][0, 0]


def test_the_registered_time_limit_counts_calls_to_step():
    env = make(1, action_repeat=2)
    env.reset(seed=0)
    assert [env.step(idle(env))[3][0] for _ in range(401)].index(True) == 399


def test_action_repeat_is_that_many_steps():
    once, thrice = make(2), make(2, action_repeat=3)
    for env in (once, thrice):
        env.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (2, 6))
    steps, repeated = [once.step(actions) for _ in range(3)], thrice.step(actions)
    assert_same(steps[-1][0], repeated[0])
    np.testing.assert_allclose(sum(step[1] for step in steps), repeated[1], rtol=1e-6)


def test_success_ends_a_repeated_action(backend):
    env = make(1, action_repeat=7, reward="sparse", **backend)
    env.reset(seed=0)
    env.set_state(stacked(env))
    steps = [env.step(idle(env)) for _ in range(2)]
    assert [(step[1][0], step[2][0]) for step in steps] == [(0, False), (1, True)]


def test_reset_mask_leaves_the_options_and_the_other_worlds_alone(backend):
    env = make(3, **backend, **CAMERAS)
    env.reset(seed=0)
    before, state = env.step(idle(env) + 1)[0], env.get_state()
    options = {"reset_mask": np.array([False, True, False])}
    after, _ = env.reset(seed=[1, 2, 3], options=options)
    assert "reset_mask" in options
    assert_same(env.get_state()[[0, 2]], state[[0, 2]])
    alone, _ = make(1, **backend, **CAMERAS).reset(seed=2)
    for key in after:
        assert_same(after[key], np.stack([before[key][0], alone[key][0], before[key][2]]))


def test_spaces_hold_the_observations_and_take_little_memory():
    sizes = {"front": (24, 32), "wrist": 16}
    every = ("rgb", "depth", "segmentation", "normals")
    env = make(
        3, cameras=("front", "wrist"), resolution=sizes, modalities=every, include_state=True
    )
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    assert env.observation_space == batch_space(env.single_observation_space, 3)
    assert env.observation_space.sample() in env.observation_space
    assert env.observation_space["front_rgb"].low.strides[0] == 0
    assert observation["front_normals"].shape == (3, 24, 32, 3)
    assert observation["wrist_segmentation"].shape == (3, 16, 16, 1)
    assert_same(observation["proprio"], observation["state"][:, :12])
    assert list(make(1, cameras="wrist").observation_layout) == ["joint_pos", "joint_target"]


@pytest.mark.parametrize("worlds", [None, 2, 200])
def test_gymnasiums_video_wrappers(tmp_path, worlds):
    from moviepy import VideoFileClip

    keywords = {"render_mode": "rgb_array", "backend": "mujoco", "render_worlds": 3}
    if worlds is None:
        env = gym.wrappers.RecordVideo(gym.make(ENV_ID, **keywords), tmp_path / "videos")
    else:
        env = gym.wrappers.vector.RecordVideo(make(worlds, **keywords), tmp_path / "videos")
    env.reset(seed=0)
    for _ in range(2):
        env.step(np.ones(env.action_space.shape))
    frames = env.render()
    env.close()
    with VideoFileClip(next((tmp_path / "videos").glob("*.mp4"))) as clip:
        assert clip.n_frames == 3 and clip.get_frame(0)[:100, :100].mean() > 50
        assert clip.w * clip.h <= min(worlds or 1, 16) * 480 * 640
    if worlds == 200:
        assert [frame.any() for frame in frames] == [True] * 3 + [False] * 197


def test_vector_render_draws_each_world():
    env = make(2, render_mode="rgb_array")
    env.reset(seed=0)
    first, second = env.render()
    assert first.shape == (480, 640, 3) and np.any(first != second)
