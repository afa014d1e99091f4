"""The start pose, the spawn area and the table."""

import mujoco
import numpy as np
import pytest

from helpers import BLUE, RED, TASKS, edited_arm, idle, make, posed, stacked, success_rate
from so101_envs import Camera, TaskError

FOLDED = (0.0, -1.7, 1.6, 1.0, -1.5, 0.0)


@pytest.mark.parametrize("task", TASKS)
def test_the_expert_succeeds_from_folded_over_a_lower_table(task):
    env = make(24, task, home_rad=FOLDED, table_height_m=-0.03, autoreset_mode="Disabled")
    env.reset(seed=0)
    assert success_rate(env, env.max_episode_steps) >= 23 / 24


def test_every_episode_starts_at_home_clear_of_its_objects(backend):
    low = (0.3, -0.3, 0.6, 1.1, 0.0, 1.0)  # with the hand down among the cubes
    env = make(64, home_rad=low, max_episode_steps=1, **backend)
    env.reset(seed=0)
    for _ in range(2):
        env.step(idle(env) + 1)
    state = env.get_state()
    assert state.episode.min() == 1
    np.testing.assert_allclose(state.ctrl, [low] * 64)
    model, arm = env.mj_model, env.mj_model.body("base").id
    assert posed(model, state.qpos[0]).body("gripper").xpos[2] < 0.14
    for qpos in state.qpos:
        assert not (
            model.body_rootid[model.geom_bodyid[posed(model, qpos).contact.geom]] == arm
        ).any()


@pytest.mark.parametrize("task", ["PickAndStack-v1", "Push-v1", "Reach-v1"])
def test_objects_start_in_the_part_of_the_spawn_area_that_is_on_the_table(task):
    area = {"spawn_distance_m": (0.17, 0.3), "spawn_bearing_rad": (-0.2, 1.2)}
    env = make(256, task, table_y_m=(-0.3, 0.2), **area)
    x, y = env.get_state().qpos[:, 6:8].T
    assert np.hypot(x, y).min() >= 0.17 and 0.29 < np.hypot(x, y).max() <= 0.3
    assert -0.2 <= np.arctan2(y, x).min() < -0.1 and 0.15 < y.max() < 0.18
    with pytest.raises(TaskError, match="do not fit in the spawn area"):
        make(1, task, table_x_m=(0.27, 0.3))


def test_a_stack_beyond_the_edge_is_no_success(backend):
    env = make(3, table_x_m=(0.0, 0.35), autoreset_mode="Disabled", **backend)
    env.reset(seed=0)
    state = stacked(env)
    for cube in (RED, BLUE):
        state.qpos[:, cube][:, :2] = [(0.34, 0.1), (0.36, 0.1), (0.2, 0.56)]
    env.set_state(state)
    infos = [env.step(idle(env))[4] for _ in range(15)]
    assert np.any([info["is_success"] for info in infos], axis=0).tolist() == [True, False, False]


def test_what_was_measured_from_the_base_stays_with_it(tmp_path):
    """The table drops away from the arm, its cameras and its MJCF, and is still at z = 0."""
    prop = '<geom name="prop" pos="0 0.4 0.2" size="0.01"/><geom type="plane" size="1 1 1"/>'
    down = Camera("down", (0.3, 0.4, 0.5), quat=(1, 0, 0, 0))
    keywords = {"cameras": [down], "modalities": "depth", "resolution": 3}
    keywords["model"] = edited_arm(tmp_path, "<worldbody>", "<worldbody>" + prop)
    for height in (0.0, -0.03, 0.01):
        with pytest.warns(UserWarning, match="is left out") as said:
            env = make(1, table_height_m=height, **keywords)
        assert "\n- " not in str(said[0].message).partition("\n- ")[2]
        assert env.reset(seed=0)[0]["down_depth"][0, 1, 1, 0] == pytest.approx(0.5 - height)
        data = posed(env.mj_model, env.get_state().qpos[0])
        assert data.body("base").xpos[2] == pytest.approx(-height)
        assert data.geom("prop").xpos[2] == pytest.approx(0.2 - height)
        assert data.body("red_cube").xpos[2] == pytest.approx(0.022)
        assert (mujoco.mj_name2id(env.mj_model, mujoco.mjtObj.mjOBJ_GEOM, "riser") >= 0) == (
            height < 0
        )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"home_rad": (0, -1.9, 1.6, 1, 0, 0)}, "shoulder_lift at -1.9, and it goes from -1.833"),
        ({"home_rad": (0, 1.2, 0, 0.4, 0, 0)}, "mm inside the table"),
        ({"home_rad": FOLDED, "table_height_m": 0.06}, "mm inside the table"),
    ],
)
def test_an_impossible_start_pose_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        make(**keywords)


def test_joint_limits_are_the_ends_of_joint_position():
    limits = [(-1.0, 0.5), (-1, 0), (-1, 0.4), (0, 1.6), (-2, 2), (0, 1)]
    env = make(1, joint_limits_rad=limits, action_mode="joint_position")
    env.reset(seed=0)
    np.testing.assert_allclose(
        env.step(idle(env) + 1)[0][0, 6:12], np.array(limits)[:, 1], atol=1e-6
    )
