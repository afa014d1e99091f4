"""Grasps, experts and success rules that follow an object's shape."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from helpers import at, idle, make, open_box, scene_of, success_rate
from so101_envs import objects
from so101_envs.robots.profiles import SO101
from so101_envs.scene.shapes import measure
from so101_envs.tasks.grasp_search import find_grasps

FREE = {"terminate_on_success": False, "autoreset_mode": "Disabled", "max_episode_steps": -1}


def started(task, worlds, **given):
    env = make(worlds, task, objects=given, **FREE)
    env.reset(seed=0)
    return env


def mesh(shape, folder):
    shape.export(folder / "item.stl")
    return objects.Mesh(folder / "item.stl")


def test_a_bar_is_grasped_across_its_width_at_its_middle_however_it_lies():
    grasps = find_grasps(measure(objects.Box((0.12, 0.03, 0.02))), SO101.gripper)
    firsts = np.cumsum(grasps.counts) - grasps.counts
    assert len(firsts) == 6 and grasps.flat.sum() == 4  # on end, it would tip
    for up, first in zip(grasps.ups, firsts, strict=True):
        assert abs(grasps.axes[first, 0]) < 1e-6 and abs(grasps.axes[first] @ up) < 1e-6
        assert grasps.widths_m[first] == pytest.approx(0.03 if abs(up[2]) > 0.5 else 0.02)
        assert np.linalg.norm(np.cross(grasps.middles[first], up)) < 1e-4


def test_a_wide_bin_is_grasped_only_by_a_wall():
    grasps = find_grasps(measure(objects.Bin((0.1, 0.1, 0.04), 0.005)), SO101.gripper)
    upright = slice(grasps.counts[0])
    np.testing.assert_allclose(grasps.widths_m[upright], 0.005, atol=1e-4)
    np.testing.assert_allclose(np.abs(grasps.middles[upright, :2]).max(1), 0.0475, atol=1e-4)


@pytest.mark.parametrize(
    "make_item",
    [
        pytest.param(lambda _: objects.Box((0.052, 0.052, 0.008)), id="token"),
        pytest.param(lambda _: objects.Box((0.03, 0.03, 0.007)), id="thinnest"),
        pytest.param(lambda _: objects.Bin((0.1, 0.1, 0.04), 0.003), id="by its wall"),
        pytest.param(lambda at: mesh(trimesh.creation.icosphere(3, 0.0225), at), id="ball"),
        pytest.param(lambda at: mesh(trimesh.creation.cylinder(0.028, 0.025, 3), at), id="wedge"),
        pytest.param(lambda _: objects.ycb("strawberry"), id="strawberry"),
        pytest.param(lambda _: objects.ycb("banana"), id="banana"),
    ],
)
def test_the_expert_lifts_an_awkward_object(make_item, tmp_path, real_objects):
    assert success_rate(started("Lift-v1", 16, item=make_item(tmp_path)), 300) >= 15 / 16


def test_a_long_object_is_laid_out_clear_of_the_arm():
    env = started("Lift-v1", 64, item=objects.Box((0.4, 0.02, 0.02)))
    before = env.get_state().qpos[:, 6:]
    for _ in range(5):
        env.step(idle(env))
    np.testing.assert_allclose(env.get_state().qpos[:, 6:], before, atol=1e-3)


def test_the_expert_lifts_an_object_that_has_fallen_over():
    env = started("Lift-v1", 16, item=objects.Box((0.03, 0.04, 0.1)))
    state, (pos, quat) = env.get_state(), at(env, "item")
    fallen = Rotation.from_quat(state.qpos[:, quat], scalar_first=True) * Rotation.from_rotvec(
        (np.pi / 2, 0, 0)
    )
    state.qpos[:, quat], state.qpos[:, pos.stop - 1] = fallen.as_quat(scalar_first=True), 0.02
    env.set_state(state)
    assert success_rate(env, 300) >= 15 / 16


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mesh", "ball"])
def test_a_held_object_hardly_creeps_in_30_s(kind, tmp_path):
    """The jaws are a wedge, so a ball slides down them until it meets the edge of a pad."""
    cube = mesh(trimesh.creation.box((0.03,) * 3), tmp_path)
    env = started(
        "Lift-v1", 2, item=cube if kind == "mesh" else objects.Sphere(0.04, mass_kg=0.0027)
    )
    assert success_rate(env, 150) == 1
    squeeze, offset = idle(env) - np.eye(6, dtype=np.float32)[5], env.observation_layout
    track = [env.step(squeeze)[0][:, offset["grasp_to_item"]] for _ in range(1550)]
    assert np.linalg.norm(track[-1] - track[49], axis=1).max() < (
        0.001 if kind == "mesh" else 0.008
    )


def test_fingertips_on_a_cups_floor_are_no_grasp():
    cup = objects.Bin((0.12, 0.12, 0.03), 0.003)
    env = make(1, "Lift-v1", objects={"item": cup}, action_mode="ee_delta", **FREE)
    env.reset(seed=0)
    state = env.get_state()
    state.qpos[0, 6:8] = env.step(idle(env))[0][0, env.observation_layout["grasp_pos"]][:2]
    state.qpos[0, 9:13] = (1, 0, 0, 0)
    env.set_state(state)
    down, rewards, touches = np.array([[0, 0, -0.4, 0, 0, 0, -1]], np.float32), [], []
    for _ in range(100):
        rewards.append(env.step(down)[1][0])
        touches.append(env.get_state().touches[0])
    assert 3 in touches and max(rewards) < -0.7


@pytest.mark.parametrize(
    ("item", "container"),
    [
        (objects.Box((0.1, 0.012, 0.012)), objects.Bin((0.15, 0.06, 0.03))),
        (objects.Box(0.03), objects.Bin((0.048, 0.048, 0.03))),
    ],
    ids=("pen", "snug"),
)
def test_the_expert_turns_an_item_to_fit(item, container):
    assert success_rate(started("PickAndPlace-v1", 16, item=item, container=container)) >= 15 / 16


def test_the_expert_fills_a_thin_printed_box(tmp_path):
    box = mesh(open_box((100, 100, 30), 1.2, 1.2).apply_scale(0.001), tmp_path)
    assert success_rate(started("PickAndPlace-v1", 8, container=box)) == 1


def test_an_item_that_goes_in_only_on_end_makes_a_task_with_a_warning():
    given = {"item": objects.Box((0.12, 0.02, 0.02)), "container": objects.Bin((0.07, 0.07, 0.08))}
    with pytest.warns(UserWarning, match="only on end, which the expert cannot do"):
        assert scene_of("PickAndPlace-v1", objects=given).shapes["item"].size_m[0] == 0.12


def stack_counts(env, height, aside=0.0, spin=0.0):
    """Whether red, put over blue, counts as a stack at any step of the next 0.3 s."""
    state, red, blue = env.get_state(), at(env, "red_cube"), at(env, "blue_cube")
    state.qpos[:, red[1]] = state.qpos[:, blue[1]] = (1, 0, 0, 0)
    state.qpos[:, red[0]] = state.qpos[:, blue[0]] + (aside, 0, height)
    state.qvel[:, 6:], state.settled[:] = 0, 0
    state.qvel[:, 11] = spin
    env.set_state(state)
    return any(env.step(idle(env))[4]["is_success"][0] for _ in range(15))


def test_a_stack_that_must_topple_is_not_a_stack():
    with pytest.warns(UserWarning, match="round on top"):
        env = started("PickAndStack-v1", 1, blue_cube=objects.Sphere(0.044))
    assert not stack_counts(env, 0.044)
    assert abs(env.get_state().qpos[0, at(env, "red_cube")[0]][2] - 0.066) < 0.002  # not yet fallen


def test_a_ball_on_a_cube_is_a_stack_unless_it_spins():
    env = started("PickAndStack-v1", 1, red_cube=objects.Sphere(0.04))
    assert stack_counts(env, 0.042, aside=0.01) and not stack_counts(env, 0.042, spin=100.0)
