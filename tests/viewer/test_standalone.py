"""The controls that the viewer has only with an environment of its own."""

import html

import numpy as np
import pytest

import so101_envs
from helpers import assert_same, expert_states, make
from so101_envs.viewer import action_log, driving
from so101_envs.viewer.playback import Playback
from so101_envs.viewer.standalone import Standalone


@pytest.fixture
def viewing(watched):
    envs = []

    def standalone(env, start=0, world=1, policy=None):
        envs.append(env)
        viewer = Standalone(env, start, world, policy, "127.0.0.1", 0)
        viewer.playback.page.speed.value = "Unlimited"
        return viewer

    yield standalone
    for env in envs:
        env.close()


def shown(viewer):
    return viewer.playback.timeline.snapshots[-1]


def run(viewer, steps):
    """The state on show after each of that many steps or resets."""
    return tuple(viewer._advance() or shown(viewer).state for _ in range(steps))


def next_failure(viewer):
    viewer.playback._seek()
    for _ in range(100):
        if viewer.playback.paused:
            return shown(viewer)
        viewer._advance()
    raise AssertionError("no episode failed")


def noisy_policy(observation):
    return np.random.default_rng().uniform(-1, 1, (len(observation), 6))


@pytest.mark.parametrize("mode", [driving.EXPERT, driving.RANDOM, driving.POLICY])
def test_a_failure_replays_to_the_same_last_state(viewing, mode):
    viewer = viewing(make(3, max_episode_steps=6, randomization="physics"), policy=noisy_policy)
    viewer._driver.mode.value, viewer._seed.value = mode, "7"
    viewer._ask_to_reset()
    assert next_failure(viewer).world == 1
    failure = next_failure(viewer)  # of a world that has not been on show
    for _ in range(2):  # the second time, other worlds fail first
        viewer._ask_to_replay()
        assert run(viewer, 1)[0].steps[0] == 0
        again = next_failure(viewer)
        assert again.world == failure.world == 0
        assert_same(again.state, failure.state)


@pytest.mark.parametrize("start", ["seed", "state"])
def test_replay_takes_the_episode_that_rewind_shows(viewing, start):
    env = make(2, max_episode_steps=6)
    viewer = viewing(env, expert_states(env, 3)[-1] if start == "state" else 0)
    viewer._driver.mode.value = driving.RANDOM
    first = shown(viewer).state
    episode = (first, *run(viewer, 6 - first.steps[0]))
    run(viewer, 2)
    viewer._ask_to_reset()  # the same seed, and so the same key and episode number
    viewer._driver.mode.value = driving.EXPERT
    run(viewer, 3)
    viewer.playback.page.rewind.value = -7
    viewer._ask_to_replay()
    assert_same(run(viewer, len(episode)), episode)


def test_an_episode_that_is_no_longer_kept_is_not_replayed(viewing, monkeypatch):
    monkeypatch.setattr(action_log, "_KEPT_MOMENTS", 3)
    viewer = viewing(make())
    run(viewer, 4)
    viewer._ask_to_replay()
    assert run(viewer, 1)[0].steps[0] == 4
    assert "before the 3 steps that are kept" in viewer.playback.page._notice.content


def test_a_pose_outlasts_the_time_limit_and_replays(viewing):
    viewer = viewing(make(2, max_episode_steps=8))
    viewer._driver.mode.value = driving.SLIDERS
    run(viewer, 1)
    viewer._driver._sliders[0].value = -0.75
    last = run(viewer, 30)[-1]
    assert last.episode[0] == 0 and last.qpos[0, 0] == pytest.approx(-0.75, abs=0.03)
    assert viewer._env.get_state().episode[0] == 3
    viewer._ask_to_replay()
    assert_same(run(viewer, 32)[-1], last)
    assert run(viewer, 5)[-1].qpos[0, 0] == pytest.approx(-0.75, abs=0.03)


def test_a_slider_moves_the_arm_while_paused(viewing, monkeypatch):
    monkeypatch.setattr(Playback, "hold", lambda playback: playback.on_poll())
    viewer = viewing(make())
    playback, viewer._driver.mode.value = viewer.playback, driving.SLIDERS
    playback.paused = True
    playback.hold()
    assert not playback._one_step
    viewer._driver._sliders[0].value = 1.0
    playback.hold()
    while playback._one_step:
        playback._one_step = False
        viewer._advance()
    state = shown(viewer).state
    assert playback.paused and state.steps[0] < 100
    assert state.qpos[0, 0] == pytest.approx(1.0, abs=0.01)


def test_a_seed_is_any_whole_number(viewing):
    viewer = viewing(make(), 10**22)
    viewer._seed.value = f" {10**22 + 1} "
    viewer._ask_to_reset()
    viewer._advance()
    assert_same(viewer._observation, make().reset(seed=10**22 + 1)[0])
    viewer._seed.value = "-1"
    viewer._ask_to_reset()
    assert viewer._restarting is None and "whole number" in viewer.playback.page._notice.content


@pytest.mark.parametrize(
    ("worlds", "keywords"),
    [
        (20, {"backend": "mujoco"}),
        pytest.param(2048, {"backend": "fused", "device": "cuda:0"}, marks=pytest.mark.gpu),
        pytest.param(2048, {"backend": "warp", "device": "cuda:0"}, marks=pytest.mark.gpu),
    ],
)
def test_a_large_batch_is_shown_searched_replayed_and_steered(viewing, worlds, keywords):
    keywords |= {"cameras": "wrist", "resolution": 80, "output": "torch", "max_episode_steps": 5}
    env, world = make(worlds, task="PickAndStack-v1", **keywords), worlds - 2
    viewer = viewing(env, world=world)
    page, viewer._driver.mode.value = viewer.playback.page, driving.RANDOM
    page.backends_tab.wanted.value = env.backend != "mujoco"
    failure = next_failure(viewer)
    assert failure.world == world and f"1 of {worlds}" in page._notice.content
    assert_same(failure.state, env.get_state()[world])
    images = viewer._observation["wrist_rgb"].cpu().numpy()
    assert_same(failure.images["wrist_rgb"], images[world])
    assert_same(failure.grid["wrist_rgb"], images[world // 16 * 16 :, ::2, ::2])
    assert env.backend == "mujoco" or page.backends_tab.differences(failure)[0] < 1
    viewer._ask_to_replay()
    viewer._advance()
    np.testing.assert_allclose(next_failure(viewer).state.qpos, failure.state.qpos, atol=1e-4)
    viewer._driver.mode.value = driving.SLIDERS
    run(viewer, 1)
    viewer._driver._sliders[0].value = 1.0
    assert run(viewer, 10)[-1].ctrl[0, 0] > failure.state.ctrl[0, 0] + 0.15
    assert not page._errors


@pytest.mark.parametrize("mode", [driving.SLIDERS, driving.TARGET])
def test_a_reset_with_the_same_seed_brings_the_controls_home(viewing, mode):
    viewer = viewing(make())
    viewer._driver.mode.value = mode
    home = run(viewer, 1)[0].qpos[0, 0]
    viewer._driver._sliders[0].value, viewer._driver._target.position = -0.75, (0.15, 0.15, 0.1)
    assert abs(run(viewer, 30)[-1].qpos[0, 0] - home) > 0.5
    viewer._ask_to_reset()
    assert run(viewer, 30)[-1].qpos[0, 0] == pytest.approx(home, abs=0.02)


def test_a_replay_shows_itself_outlasts_a_look_at_another_world_and_pauses_at_its_end(viewing):
    viewer = viewing(make(3, max_episode_steps=6))
    playback, viewer._driver.mode.value = viewer.playback, driving.RANDOM
    failure = next_failure(viewer)
    for seeks in (True, False):
        viewer._ask_to_replay()
        run(viewer, 2)
        assert viewer._replay_button.label == "Stop replaying world 1"
        assert viewer._driver._sliders[0]._box.disabled
        playback.page.world.value = 2
        assert run(viewer, 2) and shown(viewer).world == 2
        if seeks:
            assert_same(next_failure(viewer).state, failure.state)
    playback.page.world.value = 1
    playback._go_on(paused=False)
    assert run(viewer, 2) and not playback.paused
    assert_same(run(viewer, 1)[0], failure.state)
    assert playback.paused and "has ended" in playback.page._notice.content
    assert viewer._replay_button.label == "Replay this episode"
    assert not viewer._driver._sliders[0]._box.disabled


def test_a_world_that_is_driven_past_its_limit_fails_once(viewing):
    viewer = viewing(make(1, max_episode_steps=3), world=0)
    viewer._driver.mode.value = driving.SLIDERS
    failures = [len(run(viewer, 1) and viewer.playback.timeline.probe.failures()) for _ in range(6)]
    assert failures == [0, 0, 1, 0, 0, 0]


def test_the_page_has_the_worlds_own_sentence_as_text(viewing):
    given = {"first": so101_envs.objects.Box(0.03, label="<b>brick")}
    viewer = viewing(env := make(8, "PickNamed-v1", objects=given))
    world = next(i for i, each in enumerate(env.instructions()) if "brick" in each)
    viewer.playback.page.world.value = world
    viewer.playback.page._shown.clear()
    viewer.playback.hold()
    assert html.escape(env.instructions()[world]) in viewer.playback.page._instruction.content
