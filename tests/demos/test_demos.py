"""Carrying demonstrations over to new layouts, and learning from them."""

import io

import numpy as np
import pytest
import warp as wp

import so101_envs
from helpers import make
from recordings import FPS, teleoperate, write_dataset
from so101_envs import objects, tasks
from so101_envs.collect.job import Job
from so101_envs.collect.recorder import Recorder
from so101_envs.config import Config
from so101_envs.control.pace import Pace
from so101_envs.demos.study import study
from so101_envs.learning import train
from so101_envs.real.dataset import Dataset
from so101_envs.real.follower import Follower


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Gives a few slow episodes of any task."""
    folder = tmp_path_factory.mktemp("demos")

    def of(task):
        root = folder / task
        return Dataset(root if root.exists() else teleoperate(root, task, 4), "degrees")

    return of


def multiply(dataset, task, layouts, worlds=None, **keywords):
    keywords = {"task": task, "cameras": (), "control_hz": FPS, "device": "cpu"} | keywords
    job = Job.checked(keywords, None, demos=dataset)
    return job.demos, dict(
        np.load(io.BytesIO(Recorder(job, worlds or layouts).record(range(layouts))))
    )


@pytest.mark.parametrize(
    ("task", "plan", "least"),
    [
        ("PickAndPlace-v1", "take item to container", 0.85),
        ("StackThree-v1", "take red_cube to blue_cube, and then take green_cube to red_cube", 0.7),
        ("Push-v1", "push item to goal", 0.6),
        ("PickNamed-v1", "take the named item", 0.85),
    ],
)
def test_it_works_out_what_was_done_and_does_it_elsewhere(recorded, device, task, plan, least):
    lesson, shard = multiply(recorded(task), task, 24, device=device)
    assert lesson.said[0].endswith(plan)
    assert shard["successes"].all() and len(shard["kept"]) >= 23 and 24 / shard["tries"] >= least


@pytest.mark.slow
def test_four_things_that_went_into_one_box_all_go_there(recorded):
    lesson = study(recorded("Tidy-v1"), Config(task="Tidy-v1", control_hz=FPS, device="cpu"))
    assert lesson.said[0].count("to container") == 4


def test_the_pace_is_the_persons_and_the_objects_may_differ(recorded):
    dataset, can = recorded("PickAndPlace-v1"), {"item": objects.Cylinder(0.033, 0.05)}
    _, shard = multiply(dataset, "PickAndPlace-v1", 16, objects=can, randomization="physics")
    theirs = [episode.reading for episode in dataset.log.episodes]
    ours = np.split(
        Follower().to_radians(shard["frames/observation.state"]), shard["lengths"].cumsum()[:-1]
    )
    assert len(ours) == 16 and np.mean(shard["lengths"]) == pytest.approx(
        np.mean([*map(len, theirs)]), rel=0.25
    )
    assert Pace.of(ours, FPS).arm_rad_s == pytest.approx(Pace.of(theirs, FPS).arm_rad_s, rel=0.35)


def test_a_layout_gets_the_same_tries_in_any_batch(recorded):
    few, many = (multiply(recorded("Push-v1"), "Push-v1", 12, worlds)[1] for worlds in (12, 100))
    assert few["tries"] == many["tries"] > 12
    np.testing.assert_array_equal(few["frames/action"], many["frames/action"])


def test_an_arm_whose_table_is_lower_and_whose_cube_is_smaller_teaches_too(tmp_path):
    theirs = {"table_height_m": -0.03, "held_width_m": 0.022, "servo": "sts3215_12v"}
    theirs["home_rad"] = (0.0, -1.65, 1.55, 1.1, -1.5, 0.0)
    dataset = Dataset(teleoperate(tmp_path, "PickAndStack-v1", 3, **theirs), "degrees")
    _, shard = multiply(dataset, "PickAndStack-v1", 16, control_hz=50)
    assert len(shard["kept"]) == 16 and shard["tries"] < 20


def test_episodes_that_cannot_be_used_are_named(recorded, tmp_path):
    once, twice = (recorded(task).log.episodes for task in ("PickAndPlace-v1", "StackThree-v1"))
    episodes = [once[0], once[1].between(0, 0.8), twice[0], once[2]]
    rows = (
        [Follower().from_radians(getattr(e, x)) for e in episodes] for x in ("reading", "command")
    )
    dataset = Dataset(write_dataset(tmp_path, *rows), "degrees")
    lesson = study(dataset, Config(task="PickAndPlace-v1", control_hz=FPS, device="cpu"))
    assert [each.number for each in lesson.demonstrations] == [0, 3]
    assert lesson.said[1:] == [
        "episode 1 is left out: it moves nothing",
        "episode 2 is left out: it has 2 grasps, and most have 1",
    ]


@pytest.mark.parametrize(
    ("done", "task", "why"),
    [
        ("StackThree-v1", "PickAndPlace-v1", "have 2 grasp"),
        ("Lift-v1", "PickAndStack-v1", "never succeed"),
        ("Push-v1", "Lift-v1", "never holds anything"),
    ],
)
def test_a_dataset_of_another_task_is_refused(recorded, done, task, why):
    with pytest.raises(ValueError, match=f"does not fit.*{why}"):
        study(recorded(done), Config(task=task, control_hz=FPS, device="cpu"))


@wp.struct
class Raised:
    height_m: tasks.Condition


@wp.func
def raised(world: tasks.World) -> Raised:
    return Raised(tasks.at_least(tasks.bottom(world, 0), 0.05))


def test_a_task_may_be_only_its_objects_and_its_rule():
    things = {"brick": objects.Box(0.03), "ball": objects.Sphere(0.02)}
    rules = {
        "warp": raised,
        "torch": lambda worlds: {"height_m": (worlds.bottom("brick"), 0.05, 1)},
    }
    seen = []
    for name, rule in rules.items():
        task = tasks.Task(name=f"tests/Bare{name}-v0", objects=things, success=rule, hold_s=0)
        env = make(2, tasks.register(task).name)
        observation, _ = env.reset(seed=0)
        part = {key: observation[:, at] for key, at in env.observation_layout.items()}
        np.testing.assert_allclose(
            part["brick_to_ball"], part["ball_pos"] - part["brick_pos"], atol=1e-6
        )
        np.testing.assert_allclose(
            part["grasp_to_ball"], part["ball_pos"] - part["grasp_pos"], atol=1e-6
        )
        state = env.get_state()
        state.qpos[1, 6:9] = (0.3, 0.3, 0.2)
        env.set_state(state)
        assert env.step(np.zeros((2, 6)))[1].tolist() == [0, 1]
        seen.append(observation)
    np.testing.assert_allclose(*seen, atol=1e-6)
    with pytest.raises(so101_envs.TaskError, match="needs a reset, to place the marker 'goal'"):
        tasks.Task(
            name="Bare-v0", objects={"goal": objects.Sphere(0.02, marker=True)}, success=raised
        )


@pytest.mark.slow
@pytest.mark.parametrize("has_demos", [True, False])
def test_success_alone_teaches_only_with_demonstrations(recorded, tmp_path, has_demos):
    demos = {"demos": recorded("Lift-v1").root, "units": "degrees"} if has_demos else {}
    options = {"task": "Lift-v1", "reward": "sparse", "control_hz": FPS, "device": "cpu"}
    result = train(out=tmp_path, iterations=800, goal=0.3, layouts=64, **options, **demos)
    assert result.success >= 0.3 if has_demos else result.success < 0.05
