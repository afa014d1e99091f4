"""What the page's controls do, with a stand-in for a connected browser."""

import json
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import so101_envs
from helpers import ENV_ID, EXAMPLES, assert_same, idle, make, stacked
from so101_envs._support.references import load_policy
from so101_envs.camera import POSE_TAG
from so101_envs.cli import main
from so101_envs.viewer import driving, success_tab
from so101_envs.viewer import page as page_module
from so101_envs.viewer import playback as playback_module
from so101_envs.viewer.cameras_tab import sheet
from so101_envs.viewer.probe import Probe
from so101_envs.viewer.real_camera_tab import _Photo
from so101_envs.viewer.standalone import Standalone


def rollout(env, steps):
    expert, results = so101_envs.Expert(env), [env.reset(seed=0)]
    return tuple(results + [env.step(expert.act()) for _ in range(steps)])


def test_it_changes_no_result_and_shows_the_observations_own_pixels(backend, watched, attach):
    keywords = {"cameras": "wrist", "resolution": 16, "randomization": "sim2real", **backend}
    keywords |= {
        "modalities": ("rgb", "depth"),
        "max_episode_steps": 4,
        "autoreset_mode": "SameStep",
    }
    env = make(3, **keywords)
    playback = attach(env)
    playback.page.world.value, playback.page.backends_tab.wanted.value = 2, True
    playback.page.real_camera_tab._photo = _Photo(np.zeros((12, 16, 3), np.uint8))
    results = rollout(env, 7)
    plain = rollout(make(3, **keywords), 7)
    if "cuda" in env.device:  # whose physics does not repeat to the bit
        np.testing.assert_allclose(results[-1][0]["proprio"], plain[-1][0]["proprio"], atol=4e-3)
    else:
        assert_same(results, plain)
    snapshots = playback.timeline.snapshots
    assert [int(each.state.steps[0]) for each in snapshots] == [1, 2, 3, 0, 1, 2, 3]
    for snapshot, (observation, *_) in zip(snapshots, results[1:], strict=True):
        assert_same(
            snapshot.images, {name: observation[name][2] for name in ("wrist_rgb", "wrist_depth")}
        )


def test_with_no_browser_it_reads_nothing(attach, monkeypatch):
    env = make()
    playback = attach(env)
    monkeypatch.setattr(playback.timeline, "simulation", None)
    monkeypatch.setattr(playback.timeline, "probe", None)
    assert_same(rollout(env, 3), rollout(make(), 3))


def test_it_leaves_pythons_generator_alone():
    script = """import random, gymnasium, so101_envs
env = gymnasium.make_vec("so101_envs/PickAndStack-v1", backend="mujoco")
before = random.getstate()
so101_envs.Viewer(env, port=0)
from websockets.asyncio import connection
connection.random.getrandbits(32)
assert random.getstate() == before"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_pause_outlasts_a_reload_but_not_a_new_visit(attach, monkeypatch):
    monkeypatch.setattr(playback_module, "_GRACE_S", 0.3)
    env, clients = make(), {1: None}
    playback = attach(env)
    monkeypatch.setattr(playback.page.server, "get_clients", lambda: clients)
    env.reset(seed=0)
    playback.page.rewind.value, playback.page.speed.value = -10, "0.1x"
    threading.Timer(0.2, clients.clear).start()
    began = time.monotonic()
    env.step(idle(env))
    assert time.monotonic() - began > 0.45
    env.step(idle(env))
    clients[2] = None
    threading.Timer(5, clients.clear).start()  # or a failure would hang
    env.step(idle(env))
    assert not playback.paused and playback.page.speed.value == "Unlimited"


def test_its_conditions_and_reward_are_the_environments(backend, watched, attach):
    env = make(1, randomization="physics", autoreset_mode="Disabled", **backend)
    playback, expert = attach(env), so101_envs.Expert(env)
    env.reset(seed=1)
    playback.page.refresh = lambda paused: None
    settled, stages = 0, set()
    while settled < 10:
        _, reward, _, _, info = env.step(expert.act())
        now = playback.timeline.snapshots[-1]
        *rules, success = (holds for *_, holds in success_tab.conditions(env.simulation, now))
        settled = settled + 1 if all(rules) else 0
        assert settled == now.state.settled[0] and success == info["is_success"][0]
        terms = success_tab.reward_terms(env.task.stages, [now])[0]
        assert terms.sum() - 1 == pytest.approx(reward[0], abs=1e-5)
        stages.add(np.count_nonzero(terms))
        assert now.state.steps[0] < 300
    assert stages == {1, 2, 3, 4} and now.ending == "success"


@pytest.mark.parametrize("task", ["Push-v1", f"{EXAMPLES}/custom_task_torch.py:TASK"])
def test_the_success_tab_follows_the_task(backend, watched, task):
    env = make(2, task=task, randomization="physics", **backend)
    viewer = Standalone(env, 0, 1, None, "127.0.0.1", 0)
    _, reward, _, _, info = env.step(idle(env))
    now = viewer.playback.timeline.snapshots[-1]
    rows = {name: rest for name, *rest in success_tab.conditions(env.simulation, now)}
    distance = rows["Item from the goal" if task == "Push-v1" else "Distance"]
    assert distance[0] == f"{1000 * info['distance_m'][1]:.1f} mm"
    assert not distance[2] and now.reward == pytest.approx(reward[1])
    assert (driving.EXPERT in viewer._driver.mode.options) == (task == "Push-v1")
    env.close()


def test_contact_forces_hold_the_stack_up(watched, attach):
    env = make(1, randomization="physics")
    timeline = attach(env).timeline
    env.reset(seed=0)
    env.set_state(stacked(env, offset=(0, 0, env.drawn()["object_size_m"].mean())))
    for _ in range(9):
        env.step(idle(env))
    timeline.contact_solver.solve(timeline.snapshots[-1].state)
    places, forces = timeline.contact_solver.forces()
    weight = 9.81 * env.drawn()["object_mass_kg"].sum()
    np.testing.assert_allclose(forces[places[:, 2] < 0.01].sum(0), (0, 0, weight), atol=0.02)


def test_the_ghost_follows_and_shows_where_the_back_ends_part(watched, attach):
    env = make(2, backend="warp", device="cpu", action_repeat=2, randomization="physics")
    playback = attach(env)
    assert not playback.page.backends_tab._chart._plot.visible
    playback.page.backends_tab.wanted.value, playback.page.world.value = True, 1
    rollout(env, 8)
    assert 0 < playback.page.backends_tab.differences(playback.timeline.snapshots[-1])[0] < 0.5
    plotted = playback.page.backends_tab._chart._plot
    assert plotted.visible and np.isnan(plotted.data[1][0])  # no zeros from before it began
    env.simulation.backend.model.opt.gravity.fill_((0.0, 20.0, -9.81))
    for _ in range(3):
        env.step(idle(env))
    assert playback.page.backends_tab.differences(playback.timeline.snapshots[-1])[1] > 10


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_next_failure_goes_through_the_worlds_that_failed(watched, attach, mode):
    env = make(4, max_episode_steps=10, autoreset_mode=mode)
    playback = attach(env)
    env.reset(seed=0)
    env.set_state(stacked(env, [0, 2]))
    playback.page.world.value = 3
    playback._seek()
    for _ in range(10):
        assert not playback.paused
        env.step(idle(env))
    for world in (3, 1):  # the one on show comes first, with its past
        last = playback.timeline.snapshots[-1]
        assert playback.paused and (last.world, last.ending) == (world, "time limit")
        assert last.state.episode[0] == 0 and last.state.steps[0] >= 9
        assert (len(playback.timeline.snapshots) >= 9) == (world == 3)
        playback._seek()
    assert not playback.paused


def test_a_failed_step_is_shown_and_then_raised(watched, attach):
    env = make(3)
    playback = attach(env)
    env.reset(seed=0)
    state = env.get_state()
    state.qvel[2, 0] = 1e12
    env.set_state(state)
    with pytest.raises(so101_envs.DivergenceError):
        env.step(idle(env))
    assert playback.paused and playback.timeline.world == 2
    assert "DivergenceError" in playback.page._notice.content


@pytest.mark.parametrize("mode", ["joint_delta", "joint_position", "ee_delta"])
def test_the_sliders_and_the_target_drive_the_world_on_show(backend, watched, mode):
    env = make(2, action_mode=mode, **backend)
    viewer = Standalone(env, 0, 1, None, "127.0.0.1", 0)
    driver, layout = viewer._driver, env.observation_layout
    viewer.playback.page.speed.value, driver.mode.value = "Unlimited", driving.SLIDERS
    viewer._step()
    driver._sliders[0].value, driver._sliders[-1].value = 0.4, 1.0
    for _ in range(25):
        viewer._step()
    home = env.mj_model.key_qpos[0]
    np.testing.assert_allclose(viewer._observation[1, :6], (0.4, *home[1:5], 1.0), atol=0.01)
    to_red = viewer._observation[0, layout["grasp_to_red"]]
    assert np.linalg.norm(to_red) < 0.04  # the expert has the other world
    driver.mode.value = driving.TARGET
    viewer._step()
    driver._target.position = (0.2, -0.05, 0.08)
    for _ in range(35):
        viewer._step()
    np.testing.assert_allclose(
        viewer._observation[1, layout["grasp_pos"]], (0.2, -0.05, 0.08), atol=2e-3
    )
    env.close()


def test_a_users_policy_drives_and_may_fail(tmp_path, watched, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(
        "def act(obs):\n    assert obs[0, 0] < 0.1\n    return obs[:, :6] * 0 + 1\n"
    )
    env = make()
    viewer = Standalone(env, 0, 0, load_policy(f"{tmp_path}/mine.py:act"), "127.0.0.1", 0)
    for _ in range(15):
        viewer._step()
    assert viewer.playback.paused and "AssertionError" in viewer.playback.page._notice.content
    viewer._driver.mode.value, before = driving.RANDOM, viewer._observation
    viewer._step()
    assert (viewer._observation[0, 6:12] != viewer._observation[1, 6:12]).all()
    assert (before[0, 6:12] == before[1, 6:12]).all()
    env.close()


def test_a_matched_camera_shows_what_it_saves(watched, attach, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (40, 30)).save("photo.png")
    env = make(1)
    playback = attach(env)
    env.reset(seed=0)
    real_camera_tab, now = playback.page.real_camera_tab, playback.timeline.snapshots[-1]
    real_camera_tab.load("photo.png")
    real_camera_tab._name.value = "wrist"
    real_camera_tab.show(now, "cpu")
    for slider, value in zip(
        (*real_camera_tab._shift, *real_camera_tab._turn), (5, -4, 3, 8, -6, 20), strict=True
    ):
        slider.value = value
    real_camera_tab._blend.value, real_camera_tab._fovy.value = 1.0, 70.0
    for name in ("front", "wrist"):  # each keeps its own alignment
        real_camera_tab.show(now, "cpu")
        real_camera_tab._name.value = name
        real_camera_tab.show(now, "cpu")
        assert real_camera_tab._turn[2].value == {"front": 0, "wrist": 20}[name]
    for _ in range(2):
        real_camera_tab._save()
    theirs = make(1, cameras="wrist-2.toml", resolution=(30, 40)).reset(seed=0)[0]["wrist_rgb"][0]
    assert np.abs(real_camera_tab._picture.image.astype(int) - theirs).mean() < 0.5
    for fovy, words in ((71, "are not saved"), (70, "Saved")):
        real_camera_tab._fovy.value = fovy
        real_camera_tab.show(now, "cpu")
        assert words in real_camera_tab._message.content


def test_the_camera_grid_follows_rewind(watched, attach, monkeypatch):
    monkeypatch.setattr(page_module, "_GRID_PERIOD_S", 0)
    env = make(3, cameras=("front", "wrist"), resolution=16)
    page = attach(env).page
    results, tab = rollout(env, 6), page._cameras_tab
    for back, name in ((-4, "front_rgb"), (0, "front_rgb"), (0, "wrist_rgb")):
        page.rewind.value, tab.choice.value = back, name
        page.refresh(paused=True)
        tiles = {f"world {i}": image for i, image in enumerate(results[back - 1][0][name])}
        assert_same(tab._grid.image, sheet(tiles, 4))
    page.rewind.value = -1
    page.refresh(paused=True)
    assert tab._missing.visible and not tab._grid.visible


@pytest.mark.parametrize("part", ["button", "upload", "refresh", "probe", "ghost"])
def test_no_error_of_the_page_reaches_the_loop(watched, attach, monkeypatch, capsys, part):
    def fail(*_, **__):
        raise SyntaxError("broken")

    env = make()
    playback = attach(env)
    page = playback.page
    if part == "button":
        page.press(fail)(None)
    elif part == "upload":
        monkeypatch.setattr("so101_envs.viewer.real_camera_tab.read_picture", fail)
        file = SimpleNamespace(name="a.png", content=b"")
        page.press(lambda: page.real_camera_tab._take_upload(file))(None)
    elif part == "ghost":
        monkeypatch.setattr("so101_envs.viewer.timeline.Ghost", fail)
        page.backends_tab.wanted.value = True
    else:
        monkeypatch.setattr(*{"refresh": (page, "refresh"), "probe": (Probe, "take")}[part], fail)
    assert_same(rollout(env, 3), rollout(make(), 3))
    assert "broken" in page._notice.content and not playback.paused
    assert 1 <= capsys.readouterr().err.count("Traceback") <= 2  # not at every step


def test_it_listens_on_loopback_and_stops_with_its_environment():
    env = gym.make(ENV_ID, backend="mujoco")
    viewer = so101_envs.Viewer(env, port=0)
    host, port = viewer.url.removeprefix("http://").split(":")
    assert host == viewer._playback.page.server.get_host() == "127.0.0.1"
    with pytest.raises(ValueError, match="has a viewer already"):
        so101_envs.Viewer(env, port=0)
    with pytest.raises(ValueError, match="already in use"):
        so101_envs.Viewer(make(), port=int(port))
    env.close()
    socket.create_server((host, int(port))).close()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--native"], "--native needs a display"),
        (["--state=damaged.npz"], "cannot load a State from damaged.npz"),
        (["--photo=damaged.npz"], "cannot read the picture"),
        (["--policy=mine"], "FILE.py:NAME"),
        (["--policy=math:sinn"], "did you mean 'sin'"),
        (["--worlds=4", "--world=4"], "from 0 to 3"),
    ],
)
def test_wrong_use_is_named(tmp_path, monkeypatch, capsys, flags, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "damaged.npz").write_bytes(b"PK\x03\x04 and no more")
    assert main(["view", "--port=0", *flags]) == 2
    assert words in capsys.readouterr().err


def test_a_calibrated_camera_keeps_its_lens_and_crop(watched, attach, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (40, 30)).save("photo.png")
    lens = so101_envs.Intrinsics(fx=90, fy=80, cx=30, cy=35, width=80, height=60)
    where = {"pos": (0.5, 0, 0.3), "look_at": (0.2, 0, 0)}
    env = make(1, cameras=so101_envs.Camera("desk", **where, intrinsics=lens, crop=(8, 4, 48, 48)))
    playback = attach(env)
    env.reset(seed=0)
    tab, now = playback.page.real_camera_tab, playback.timeline.snapshots[-1]
    tab.load("photo.png")
    tab._name.value = "desk"
    tab.show(now, "cpu")
    tab._blend.value, tab._turn[0].value = 1.0, 7
    tab.show(now, "cpu")
    tab._save()
    assert so101_envs.Camera.load("desk.toml").intrinsics == lens
    theirs = make(1, cameras="desk.toml", resolution=24).reset(seed=0)[0]["desk_rgb"][0]
    assert np.abs(tab._picture.image.astype(int) - theirs).mean() < 0.5


def test_a_frame_from_match_brings_its_camera_and_its_pose(attach, tmp_path):
    pose, tags = [0.5, -0.2, 0.1, 0.9, 0.0, 0.3], PngInfo()
    tags.add_text(POSE_TAG, json.dumps({"version": 1, "camera": "wrist", "joints_rad": pose}))
    Image.new("RGB", (32, 32)).save(tmp_path / "frame.png", pnginfo=tags)
    env = make(1, cameras="wrist", resolution=32, renderer="btrace")
    playback = attach(env)
    env.reset(seed=0)
    tab, now = playback.page.real_camera_tab, playback.timeline.snapshots[-1]
    state = now.state[0]
    tab.load(tmp_path / "frame.png")
    tab._blend.value = 1.0
    tab.show(now, "cpu")
    state.qpos[0, :6] = pose
    posed = env.set_state(state)[0]["wrist_rgb"][0]
    assert np.abs(tab._picture.image.astype(int) - posed).mean() < 0.5
