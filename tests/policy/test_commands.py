"""`evaluate`, and a policy file in the other commands."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageSequence

from helpers import DATA, make
from so101_envs import Policy
from so101_envs.cli import main, view
from so101_envs.policy.evaluation import Episode, summarise

REACH = DATA / "policy-v1.onnx"  # cloned from Reach's expert, at 10 actions a second


def evaluate(capsys, *flags, policy=REACH):
    capsys.readouterr()
    status = main(["evaluate", str(policy), *map(str, flags), "--json"])
    return status, json.loads(capsys.readouterr().out)


def steps_to_succeed(seed):
    env, policy = make(1, "Reach-v1", action_repeat=5), Policy.load(REACH)
    state, _ = env.reset(seed=seed)
    for step in range(1, 41):
        state, _, terminated, _, _ = env.step(policy(state))
        if terminated[0]:
            return step


def test_it_counts_what_a_plain_loop_does_and_films_it(tmp_path, capsys):
    steps = np.array([steps_to_succeed(seed) for seed in range(3, 10)])
    limit = steps[:4].max() - 1
    assert steps[:4].min() <= limit
    flags = ["--episodes=7", "--seed=3", "--worlds=3", "--backend=mujoco"]
    policy = shutil.copy(REACH, tmp_path / "mine.onnx")
    status, report = evaluate(capsys, *flags, "--max-episode-steps", limit, policy=policy)
    assert status == 0 and report["success"] == (steps <= limit).mean()
    assert report["unsuccessful_seeds"] == (3 + np.flatnonzero(steps > limit)).tolist()
    assert report["seconds_to_succeed"] == pytest.approx(0.1 * steps[steps <= limit].mean())

    video = Image.open(tmp_path / "mine.webp")
    frames = [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(video)]
    assert len(frames) == limit + 2 and np.abs(frames[0] - frames[limit])[20:170, 20:230].max() > 99
    borders = frames[-1][[1, 1, 231, 231], [100, 350, 100, 350]]
    assert (borders[:, 1] > borders[:, 0]).tolist() == (steps[:4] <= limit).tolist()


@pytest.mark.parametrize(("successes", "total"), [(81, 263), (0, 20), (20, 20)])
def test_the_interval_ends_where_the_score_is_1_96_deviations(successes, total):
    share, spread = successes / total, 1.96**2 / total
    ends = np.roots([1 + spread, -2 * share - spread, share**2])
    episodes = [Episode(i, i < successes, 1.0, False) for i in range(total)]
    assert summarise(episodes)["interval"] == pytest.approx(sorted(ends), abs=1e-4)


def test_overrides_change_the_world_and_a_mismatch_is_refused(tmp_path, capsys):
    flags = ["--episodes=8", "--backend=mujoco", "--no-video"]
    (slow := tmp_path / "slow.toml").write_text(
        'version = 1\npreset = "sts3215"\nmax_speed_rad_s = 0.5'
    )
    usual, slowed = (evaluate(capsys, *flags, *more)[1] for more in ([], ["--servo", slow]))
    assert usual["success"] == 1 and usual["video"] is None
    assert slowed["seconds_to_succeed"] > 1.3 * usual["seconds_to_succeed"]
    for wrong, message in [
        ([*flags, "--task=Lift-v1"], "takes state of shape (34,)"),
        ([*flags, "--servo=sts3216"], "did you mean 'sts3215'"),
        (["--video", tmp_path / "a.mp4"], "must end in .webp"),
    ]:
        status, report = evaluate(capsys, *wrong)
        assert status == 2 and message in report["error"]


@pytest.mark.parametrize(("flags", "repeat"), [([], 5), (["--action-repeat=1"], 1)])
def test_view_takes_the_policys_keywords_unless_told_otherwise(monkeypatch, flags, repeat):
    def play(env, start, world, policy):
        assert env.task.name == "so101_envs/Reach-v1" and env.config.action_repeat == repeat
        observation, _ = env.reset(seed=start)
        assert observation["wrist_rgb"].shape == (1, 16, 16, 3)
        for _ in range(100 // repeat):
            observation, _, terminated, _, _ = env.step(policy(observation))
            successes.extend(np.flatnonzero(terminated))

    successes = []
    monkeypatch.setattr(view, "run_native", play)
    monkeypatch.setattr(view.Window, "check_display", lambda *_: None)
    flags = [*flags, "--native", "--worlds=1", "--backend=mujoco", "--resolution=16"]
    assert main(["view", "--policy", str(REACH), "--modalities=rgb", *flags]) == 0 and successes
