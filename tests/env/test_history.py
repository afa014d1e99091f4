"""Late cameras and earlier readings, against an environment that has neither."""

import copy

import numpy as np
import pytest

import so101_envs
from helpers import assert_same, expert_states, make
from so101_envs import randomization as dr

SEEING = {"cameras": ("front", "wrist"), "resolution": 24}
SWING = np.array([[1.0, 0, 0, -0.5, 1, 0]] * 2)


def frames(env, steps, part="wrist_rgb"):
    first = env.reset(seed=0)[0]
    return np.array([first[part], *(env.step(SWING)[0][part] for _ in range(steps))])


def assert_alike(found, expected):
    """The past is kept in float32, which may tip a pixel at an edge."""
    assert (np.abs(found.astype(int) - expected) > 1).mean() < 0.001


def test_a_frame_shows_the_past_but_never_the_last_episode(backend):
    keywords = SEEING | backend | {"max_episode_steps": 14}
    prompt = frames(make(**keywords), 28)
    assert (prompt[14] != prompt[11]).mean() > 0.05
    # The second episode starts at step 15.
    shown = [max(step - 3, 0 if step < 15 else 15) for step in range(29)]
    assert_alike(frames(make(camera_delay_s=0.06, **keywords), 28), prompt[shown])


def test_a_slow_camera_repeats_its_frames():
    prompt = frames(make(**SEEING), 25)
    late = frames(make(camera_delay_s=0.04, camera_fps=10, **SEEING), 25)
    assert_alike(late, prompt[[max((step - 2) // 5 * 5, 0) for step in range(26)]])


def test_the_delay_is_in_seconds_whatever_the_rate_of_actions():
    prompt = frames(make(**SEEING), 20)
    late = frames(make(camera_delay_s=0.06, action_repeat=5, **SEEING), 4)
    assert_alike(late, prompt[[0, 2, 7, 12, 17]])


def test_each_world_is_as_late_as_drawn_says():
    tracking = {"cameras": "front", "resolution": 8, "track": "gripper"}
    delay = dr.CameraDelay(fps=240)
    env, prompt = make(2, randomization=delay, **tracking), make(2, **tracking)
    seen, path = frames(env, 30, "front_tracks")[-1], frames(prompt, 30, "front_tracks")
    delays = env.drawn()["camera_delay/delay_s"]
    assert np.ptp(delays) > 0.02
    for world, delay_s in enumerate(delays):
        nearest = np.abs(path[:, world] - seen[world]).sum(axis=(1, 2)).argmin()
        assert nearest == pytest.approx(30 - 50 * delay_s, abs=0.75)


def test_sim2real_has_delays_of_up_to_150_ms():
    env = make(300, cameras="wrist", resolution=2, randomization="sim2real")
    delays = env.drawn()["camera_delay/delay_s"]
    assert 0 <= delays.min() < 0.005 and 0.145 < delays.max() <= 0.15


def test_history_is_the_earlier_readings():
    offset = dr.CalibrationOffset(offset_rad=0.05)
    env = make(history_s=(0.04, 0.2), randomization=offset, **SEEING)
    readings, history = frames(env, 15, "proprio")[..., :6], frames(env, 15, "history")
    for step in range(16):
        expected = np.hstack([readings[max(step - age, 0)] for age in (2, 10)])
        np.testing.assert_allclose(history[step], expected, atol=1e-6)


def test_a_state_carries_its_past(backend, tmp_path):
    keywords = SEEING | backend | {"randomization": "sim2real", "history_s": 0.1}
    env = make(**keywords)
    expert_states(env, 20)
    seen = env.step(SWING)[0]
    env.get_state().save(tmp_path / "state.npz")
    other = make(**keywords)
    assert_same(other.set_state(so101_envs.State.load(tmp_path / "state.npz"))[0], seen)
    assert_same(copy.deepcopy(env).get_state(), env.get_state())
    with pytest.raises(ValueError, match="finite"):
        env.step(SWING * np.nan)
    assert_same(env.get_state(), other.get_state())


def test_a_state_with_no_past_has_always_stood_still():
    state = expert_states(make(), 30)[-1]
    late, prompt = make(camera_delay_s=0.1, **SEEING), make(**SEEING)
    frames(late, 10)
    assert_alike(late.set_state(state)[0]["wrist_rgb"], prompt.set_state(state)[0]["wrist_rgb"])


def test_the_last_observation_of_a_world_that_is_reset_at_once_is_late_too():
    keywords = SEEING | {"camera_delay_s": 0.06, "history_s": 0.04, "max_episode_steps": 12}
    envs = [make(autoreset_mode=mode, **keywords) for mode in ("SameStep", "NextStep")]
    for env in envs:
        frames(env, 11)
    first, *_, info = envs[0].step(SWING)
    assert_same(info["final_obs"][0], {n: x[0] for n, x in envs[1].step(SWING)[0].items()})
    assert_same(first, envs[1].step(SWING)[0])
