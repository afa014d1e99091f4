import errno

import numpy as np
import pytest

import so101_envs
from helpers import DATA, assert_same, expert_states, idle, make, stacked
from so101_envs import State


def assert_same_physics(backend, first, second):
    """A GPU orders its atomic additions differently from run to run."""
    if "cuda" in backend.get("device", ""):
        np.testing.assert_allclose(first, second, atol=5e-3)
    else:
        assert_same(first, second)


def test_a_saved_state_carries_on_exactly_through_a_reset(backend, tmp_path):
    keywords = backend | {"max_episode_steps": 48}
    env = make(2, **keywords)
    expert_states(env, 40)
    env.get_state().save(tmp_path / "grasp")
    other = make(2, **keywords)
    other.set_state(State.load(tmp_path / "grasp"))
    assert_same(other.get_state(), env.get_state())
    for _ in range(12):
        first, second = (
            each.step(np.tile([0, -0.2, 0, 0, 0, -1], (2, 1))) for each in (env, other)
        )
        assert_same_physics(backend, first[0][:, :12], second[0][:, :12])
        assert_same(first[2:4], second[2:4])
    assert_same_physics(backend, env.get_state().qpos, other.get_state().qpos)
    assert other.get_state().episode.tolist() == [1, 1]


def test_a_reset_leaks_nothing(backend):
    used, fresh = make(2, **backend), make(2, **backend)
    expert_states(used, 45)
    assert_same(used.reset(seed=8), fresh.reset(seed=8))
    assert_same(used.get_state(), fresh.get_state())
    for _ in range(3):
        assert_same_physics(backend, *(env.step(idle(env) + 0.3)[0] for env in (used, fresh)))


def test_the_first_image_shows_the_new_state(backend):
    env = make(2, cameras=("front",), resolution=32, **backend)
    first, _ = env.reset(seed=0)
    state = env.get_state()
    second, _ = env.reset(seed=1)
    assert np.any(first["front_rgb"] != second["front_rgb"])
    mixed, _ = env.set_state(state, mask=np.array([True, False]))
    assert_same(mixed["front_rgb"], np.stack([first["front_rgb"][0], second["front_rgb"][1]]))


def test_set_state_takes_one_row_or_a_row_for_each_masked_world():
    env = make(3)
    env.reset(seed=0)
    state = env.get_state()
    env.set_state(state[[1, 0]], mask=np.array([True, False, True]))
    assert_same(env.get_state(), state[[1, 1, 0]])
    env.set_state(state[2])
    assert_same(env.get_state(), state[[2, 2, 2]])


def test_a_bad_state_changes_nothing():
    env, rebot = make(3), make(3, robot="rebot")
    env.reset(seed=0)
    before, poisoned, narrow, degrees, target, zero, words = (env.get_state() for _ in range(7))
    degrees.qpos[2, 1], target.ctrl[0, 5], zero.qpos[1, 9:13], words.steps = 80, 45, 0, [{}] * 3
    poisoned.qpos[0, 0], poisoned.qvel[1, 3] = 0.5, np.nan
    narrow.qvel = narrow.qvel[:, :5]
    cases = {
        "qvel is not finite for world 1": poisoned,
        "qvel has 5 columns": narrow,
        "qpos has joint 'shoulder_lift' at 80 for world 2; .* in radians": degrees,
        "ctrl has joint 'gripper' at 45 for world 0": target,
        "zero quaternion for 'red_cube' in world 1": zero,
        "steps has the wrong type": words,
        "holds 2 worlds": before[:2],
        "robot='rebot'": rebot.get_state(),
        "must be a so101_envs.State": {"qpos": before.qpos},
    }
    for message, state in cases.items():
        with pytest.raises(ValueError, match=message):
            env.set_state(state)
    assert_same(env.get_state(), before)


def test_a_quaternion_of_any_length_is_the_same_turn():
    env = make()
    env.reset(seed=0)
    state = env.get_state()
    state.qpos[:, 9:13] = [(1, 0, 0, 1), (0.5**0.5, 0, 0, 0.5**0.5)]
    env.set_state(state)
    np.testing.assert_allclose(*env.get_state().qpos[:, 9:13])
    assert state.qpos[0, 9] == 1


def test_the_sample_of_format_1_opens_whole():
    state = State.load(DATA / "state-v1.npz")
    assert (state.robot, state.qpos.shape, state.steps.tolist()) == ("so101", (2, 20), [45, 45])
    env = make(2, servo="ideal")
    env.set_state(state)
    assert_same(env.get_state(), state)


def test_the_sample_of_format_2_opens_whole():
    state = State.load(DATA / "state-v2.npz")
    stored = np.load(DATA / "state-v2.npz")
    assert state.physics.tobytes() == stored["physics"].tobytes()
    assert_same(state.physics["object_mass_kg"], stored["physics"]["cube_mass_kg"])
    assert (state.earlier_ctrl[:, 0] != state.earlier_ctrl[:, 4]).any()
    env = make(2, servo="ideal", randomization="physics")
    env.set_state(state)
    assert_same(env.get_state(), state)


def test_the_sample_of_format_4_opens_whole():
    state = State.load(DATA / "state-v4.npz")
    assert state.touches.any() and np.load(DATA / "state-v4.npz")["version"] == 4
    env = make(2, randomization="physics")
    env.set_state(state)
    assert_same(env.get_state(), state)


def test_the_sample_of_format_3_opens_whole():
    state, stored = State.load(DATA / "state-v3.npz"), np.load(DATA / "state-v3.npz")
    assert state.task.tolist() == ["so101_envs/Push-v1"] * 2 and state.touches.any()
    assert state.memory.any() and state.setpoint_vel.any() and stored["version"] == 3
    env = make(2, task="Push-v1", randomization="physics")
    env.set_state(state)
    assert_same(env.get_state(), state)


def test_a_state_fits_any_servo_and_no_other_task():
    state = State.load(DATA / "state-v2.npz")
    later = make(2, randomization="physics")
    later.set_state(state)
    assert_same(later.get_state().qpos, state.qpos)
    with pytest.raises(ValueError, match=r"of the task so101_envs/PickAndStack-v1, not .*Place"):
        make(2, task="PickAndPlace-v1", randomization="physics").set_state(state)


def test_a_damaged_or_foreign_file_gets_a_clear_error(tmp_path):
    whole, path = (DATA / "state-v1.npz").read_bytes(), tmp_path / "state.npz"
    flipped = bytearray(whole)
    flipped[len(whole) // 3] ^= 0xFF
    for content in (b"", b"hello", whole[:-40], flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cannot load a State"):
            State.load(path)
    entries = dict(np.load(DATA / "state-v1.npz"))
    cases = {
        "version 99.*upgrade": entries | {"version": 99},
        "not written by State.save": {"qpos": entries["qpos"]},
        "lacks 'ctrl'": {key: value for key, value in entries.items() if key != "ctrl"},
        "pickle": entries | {"qpos": np.array([{}])},
    }
    for message, content in cases.items():
        np.savez(path, **content)
        with pytest.raises(ValueError, match=message):
            State.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    state, path = so101_envs.State.load(DATA / "state-v1.npz"), tmp_path / "state.npz"
    state.save(path)

    def fill_the_disk(file, **entries):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "no space left")

    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match=r"no space left: .*/state.npz.$"):
        state[0].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(State.load(path), state)


def test_success_does_not_survive_moving_the_cube_away():
    env = make(2)
    env.reset(seed=0)
    state = stacked(env, 0)
    state.settled[:] = 10
    assert env.set_state(state)[1]["is_success"].tolist() == [True, False]
