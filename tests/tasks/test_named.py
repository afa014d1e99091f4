"""The tasks that have a goal, and Tidy: their rules, read from their sentences alone."""

import re

import numpy as np
import pytest

import so101_envs
from helpers import at, idle, make, success_rate
from so101_envs import objects

SLOTS = {"red cube": "first", "green cube": "second", "blue cube": "third"}
SLOTS |= {"turquoise bin": "container", "purple bin": "other_container"}
# As the arm sees them, which looks along x.
SIDES = {"to the left of": (0, 1), "to the right of": (0, -1), "in front of": (-1, 0)}
SIDES |= {"behind": (1, 0), "in": (0, 0)}
WORLDS = 48


def begun(task, **keywords):
    env = make(WORLDS, task, autoreset_mode="Disabled", **keywords)
    env.reset(seed=1)
    return env


def succeeds(env, state):
    env.set_state(state)
    return np.any([env.step(idle(env))[4]["is_success"] for _ in range(25)], axis=0)


def meant(env):
    """Give each world's item, relation and anchor."""
    pattern = f"the ({'|'.join(SLOTS)}).*? ({'|'.join(SIDES)}) the ({'|'.join(SLOTS)})"
    found = (re.search(pattern, each).groups() for each in env.instructions())
    return [(SLOTS[item], relation, SLOTS[anchor]) for item, relation, anchor in found]


def test_the_expert_leaves_the_item_where_the_sentence_says():
    env = begun("PlaceNamed-v1")
    goals = meant(env)
    assert success_rate(env) == 1 and {relation for _, relation, _ in goals} == set(SIDES)
    for qpos, (item, relation, anchor) in zip(env.get_state().qpos, goals, strict=True):
        offset = (qpos[at(env, item)[0]] - qpos[at(env, anchor)[0]])[:2]
        if relation == "in":
            assert anchor.endswith("container") and np.linalg.norm(offset) < 0.03
        else:
            assert offset @ SIDES[relation] > 0.9 * np.linalg.norm(offset) > 0.04


@pytest.mark.parametrize("task", ["PickNamed-v1", "PlaceNamed-v1"])
def test_doing_another_worlds_goal_is_no_success(task):
    judged, driven = begun(task), begun(task)
    state = driven.get_state()
    state.goal[::2, 0] = (state.goal[::2, 0] + 1) % 3
    driven.set_state(state)
    expert, won = so101_envs.Expert(driven), np.zeros(WORLDS, bool)
    for _ in range(200):
        driven.step(actions := expert.act())
        won |= judged.step(actions)[4]["is_success"]
    assert won[1::2].all() and not won[::2].any()


def test_the_right_place_counts_only_if_nothing_else_has_ever_moved():
    env = begun("PlaceNamed-v1")
    start, goals = env.get_state(), meant(env)
    assert not succeeds(env, start).any()
    env.set_state(start)
    success_rate(env)
    done = start[:]
    done.qpos[:, 6:] = env.get_state().qpos[:, 6:]
    assert succeeds(env, done).all()
    lifted = done[:]
    for qpos, (item, *_) in zip(lifted.qpos, goals, strict=True):
        qpos[at(env, "first" if item == "third" else "third")[0]][2] += 0.04  # it falls back
    assert not succeeds(env, lifted).any()


def test_tidy_needs_all_four_inside_and_no_clutter_with_them():
    env = begun("Tidy-v1", clutter=[objects.Sphere(0.02)], backend="mujoco")
    state, box = env.get_state(), at(env, "container")
    state.qpos[:, box[1]] = (1, 0, 0, 0)
    corners = [(-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0)]
    counts = np.arange(WORLDS) % 3 + 3
    for rank, name in enumerate([*list(env.task.objects)[:4], "clutter_0"]):
        place = state.qpos[:, box[0]] + (*np.multiply(corners[rank], 0.035), 0)
        state.qpos[counts > rank, at(env, name)[0]] = place[counts > rank]
    assert succeeds(env, state).tolist() == (counts == 4).tolist()


@pytest.mark.parametrize("task", ["PickNamed-v1", "PlaceNamed-v1", "Tidy-v1"])
def test_other_objects_stay_on_the_fused_kernel(task):
    shapes = [objects.Cylinder(0.03, 0.035), objects.Box((0.045, 0.02, 0.02)), objects.Box(0.025)]
    own = so101_envs.tasks.get(task).objects
    given = {name: objects.OneOf(shapes) for name in own if not own[name].fixed}
    given |= {"container": objects.Bin((0.16, 0.14, 0.04))} if "container" in own else {}
    env = make(12, task, objects=given, autoreset_mode="Disabled")
    env.reset(seed=0)
    assert env.backend == "fused" and success_rate(env, env.max_episode_steps) > 0.9


def test_a_container_must_be_hollow():
    with pytest.raises(so101_envs.TaskError, match="has no hollow"):
        make(1, "Tidy-v1", objects={"container": objects.Box((0.1, 0.1, 0.01))})
