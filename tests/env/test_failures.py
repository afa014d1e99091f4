"""Overflow and divergence are errors, raised by the step in which they happen."""

import pickle

import numpy as np
import pytest

import so101_envs
from helpers import RED, assert_same, edited_arm, expert_states, idle, make
from so101_envs import CapacityError, DivergenceError

# Both cubes at rest take 8 contacts and 38 rows; a gripper closed on red takes more.


@pytest.fixture(scope="module")
def one_grasping():
    """Three worlds, of which world 1 has its jaws on red while red is still on the table."""
    states = expert_states(make(3), 60)
    lifted = next(step for step, state in enumerate(states) if state.qpos[1, 8] > 0.0225)
    mixed = make(3)
    mixed.set_state(states[0])
    mixed.set_state(states[lifted - 1], mask=np.array([False, True, False]))
    return mixed.get_state()


def test_too_many_rows_names_the_world_and_a_value_that_works(backend, one_grasping, tmp_path):
    env = make(3, njmax=44, **backend)
    env.set_state(one_grasping)
    with pytest.raises(
        CapacityError, match=r"world 1 needed .* njmax is 44; pass njmax="
    ) as raised:
        env.step(idle(env))
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.worlds == (1,)
    assert_same(env.get_state(), one_grasping)
    error.state.save(tmp_path / "overflow.npz")
    assert_same(so101_envs.State.load(tmp_path / "overflow.npz"), one_grasping[1])
    assert error.suggested["njmax"] >= 58
    roomy = make(1, **error.suggested)
    roomy.set_state(error.state)
    roomy.step(idle(roomy))
    env.reset(seed=0)
    assert not env.step(idle(env))[4]["failed"].any()


def test_too_many_contacts(backend, one_grasping):
    env = make(3, nconmax=8, **backend)
    env.set_state(one_grasping)
    pooled = backend["backend"] == "warp"
    message = (
        r"pooled over all 3 .*every world.*heaviest: world 1 with" if pooled else "world 1 needed"
    )
    with pytest.raises(CapacityError, match=message) as raised:
        env.step(idle(env))
    assert raised.value.worlds == ((0, 1, 2) if pooled else (1,))
    roomy = make(3, **backend, **raised.value.suggested)
    roomy.set_state(one_grasping)
    roomy.step(idle(roomy))


def test_an_overflow_in_one_substep_alone_is_caught(backend):
    env = make(1, nconmax=6, **backend)
    env.reset(seed=0)
    state = env.get_state()
    state.qpos[0, [8, 15]] -= 1e-4
    state.qvel[0, 8] = 1.0  # red is gone from the table after the first substep
    env.set_state(state)
    with pytest.raises(CapacityError, match="nconmax"):
        env.step(idle(env))
    state.qpos[0, 8] += 0.003
    env.set_state(state)
    env.step(idle(env))


def test_a_full_arena_on_the_cpu_is_an_overflow(tmp_path, one_grasping):
    env = make(
        3,
        backend="mujoco",
        model=edited_arm(tmp_path, "<default>", '<size memory="24K"/><default>'),
    )
    env.set_state(one_grasping)
    with pytest.raises(CapacityError, match="arena"):
        env.step(idle(env))


def exploding(env):
    env.reset(seed=0)
    state = env.get_state()
    state.qvel[1, :6] = 1e30
    return state


def test_divergence_carries_the_state_before_it(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = make(3, **backend)
    env.set_state(state := exploding(env))
    with pytest.raises(DivergenceError, match="world 1 stopped being finite") as raised:
        env.step(idle(env))
    assert_same(raised.value.state, state[1])
    env.reset(seed=0)
    assert np.isfinite(env.step(idle(env))[0]).all()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("cause", ["overflow", "divergence"])
def test_truncate_ends_only_the_failed_world(backend, one_grasping, cause, mode):
    options = {"on_failure": "truncate", "autoreset_mode": mode, "njmax": 44}
    env, reference = make(3, **options, **backend), make(3, **backend)
    state = one_grasping[:] if cause == "overflow" else exploding(env)
    state.settled[1] = 10
    env.set_state(state)
    reference.set_state(state[[0, 0, 2]])
    actions = idle(env) + np.array([0.5, 0, 0, 0, 0, -1])
    observation, reward, terminated, truncated, info = env.step(actions)
    assert info["failed"].tolist() == truncated.tolist() == [False, True, False]
    assert not terminated.any() and not info.get("final_info", info)["is_success"].any()
    assert reward[1] == -1 and np.isfinite(observation).all()
    np.testing.assert_allclose(observation[::2], reference.step(actions)[0][::2], atol=1e-4)
    assert not env.step(idle(env))[4]["failed"].any()
    assert env.get_state().episode.tolist() == [0, 1, 0]
    assert env.get_state().qpos[1, RED][2] == pytest.approx(0.022, abs=1e-3)
    assert env.diagnostics()["failures"] == 1


def test_the_solvers_iteration_limit_is_counted_not_failed(backend, tmp_path):
    env = make(2, model=edited_arm(tmp_path, ' iterations="20"', ' iterations="1"'), **backend)
    expert_states(env, 5)
    assert env.diagnostics()["unconverged"] > 0 == env.diagnostics()["failures"]
