"""`so101-envs train`, at a toy's size. docs/learning.md has what it reaches on a GPU."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import so101_envs
from helpers import DATA, EXAMPLES, make
from so101_envs import Policy, learning, objects
from so101_envs.cli import main
from so101_envs.cli.arguments import Evaluate
from so101_envs.learning import loop, parts, sac
from so101_envs.learning.checkpoint import Checkpoint
from so101_envs.learning.plan import plan
from so101_envs.policy import evaluation

TOY = {"worlds": 2, "batch": 8, "updates": 1, "layouts": 1, "device": "cpu", "task": "Reach-v1"}
PIXELS = {"cameras": ["wrist"], "resolution": (8, 12)}
KINDS = {
    "sac": TOY | {"width": 8},
    "sac-pixels": TOY | PIXELS | {"width": 8},
    "dagger": TOY | PIXELS | {"algorithm": "dagger", "width": 1, "randomization": None},
    "sac-goal": TOY | PIXELS | {"width": 8, "task": "PickNamed-v1", "camera_delay_s": 0.04},
}


@pytest.fixture
def no_export(monkeypatch):
    """Exporting takes seconds, so these tests note what would have been exported."""
    exported = []
    monkeypatch.setattr(loop.Policy, "export", lambda module, *_: exported.append(module))
    return exported


def logged(folder, tag):
    events = EventAccumulator(str(folder)).Reload().Scalars(tag)
    return {event.step: event.value for event in events}


def success_of(policy, episodes=32):
    envs = policy.make_envs(episodes, **evaluation.KEYWORDS)
    return np.mean([each.success for each in evaluation.play(policy, envs, range(episodes))])


@pytest.mark.slow
def test_sac_learns_at_another_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(so101_envs.Expert, "act", None)
    keywords = {"task": "Reach-v1", "control_hz": 30, "device": "cpu"}
    result = learning.train(out=tmp_path, iterations=600, goal=0.8, **keywords)
    policy = Policy.load(result.policy)
    assert policy.keyword("action_repeat") == 3 and success_of(policy) > 0.6


@pytest.mark.slow
def test_dagger_learns(tmp_path):
    seen = {"cameras": ["front", "wrist"], "resolution": 32, "randomization": None}
    options = {"iterations": 300, "every": 300, "layouts": 32, "device": "cpu", "memory": 300}
    result = learning.train(algorithm="dagger", task="Lift-v1", out=tmp_path, **seen, **options)
    assert success_of(Policy.load(result.policy)) > 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_it_logs_resumes_and_exports(kind, device, tmp_path, capsys):
    options = KINDS[kind] | {"out": tmp_path, "every": 12, "device": device}
    learning.train(**options, iterations=12)
    first, before = (
        Policy.load(tmp_path / "policy.onnx"),
        Checkpoint.load(tmp_path / "checkpoint.pt"),
    )
    assert (
        main(["train", f"--out={tmp_path}", f"--device={device}", "--resume", "--iterations=24"])
        == 0
    )
    assert "after 12 of 24 iterations" in capsys.readouterr().out
    second, after = (
        Policy.load(tmp_path / "policy.onnx"),
        Checkpoint.load(tmp_path / "checkpoint.pt"),
    )
    more = ("history", "goal") * (kind == "sac-goal")
    assert second.inputs == (("state",) if kind == "sac" else ("proprio", *more, "wrist_rgb"))
    seen = second.make_envs(2).reset(seed=0)[0]
    assert np.abs(first(seen) - second(seen)).max() > 1e-4
    assert logged(tmp_path, "success").keys() == {12, 24}
    assert after.done == 24 and after.seconds > before.seconds
    for name, adam in after.optimizers.items():
        assert adam["state"][0]["step"] > before.optimizers[name]["state"][0]["step"] > 0


def test_it_takes_any_keyword_and_a_task_from_a_file(tmp_path):
    options = KINDS["sac"] | {"iterations": 1}
    keywords = {"task": "Lift-v1", "objects": {"item": objects.Sphere(0.03)}, "reward": "sparse"}
    result = learning.train(
        **options | keywords, out=tmp_path / "a", setup=DATA / "setup-v1.toml", cameras=[]
    )
    envs = Policy.load(result.policy).make_envs()
    assert envs.task.sentence == "Pick up the red ball." and envs.config.table_height_m == -0.02

    shutil.copy(EXAMPLES / "custom_task_torch.py", tmp_path / "mine.py")
    flags = ["train", f"--out={tmp_path / 'b'}", f"--task={tmp_path}/mine.py:TASK"]
    assert main([*flags, "--worlds=2", "--layouts=1", "--iterations=1"]) == 0
    command = [sys.executable, "-m", "so101_envs", *flags[:2], "--resume"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and flags[2].replace("=", " ") in refused.stderr


def test_another_run_is_never_replaced(tmp_path, no_export):
    options = KINDS["sac"] | {"out": tmp_path / "run", "iterations": 1}
    learning.train(**options)
    saved = (tmp_path / "run/checkpoint.pt").read_bytes()
    for change, message in [
        ({}, "holds another run"),
        ({"seed": 1}, "holds another run"),
        ({"resume": True, "seed": 1}, "has another seed"),
        ({"resume": True, "servo": "sts3215_12v"}, "has another servo"),
        ({"resume": True, "task": "Lift-v1", "width": 9}, "has another width, task"),
        ({"resume": True, "out": tmp_path}, "cannot read the checkpoint"),
    ]:
        with pytest.raises(ValueError, match=message):
            learning.train(**options | change)
    assert (tmp_path / "run/checkpoint.pt").read_bytes() == saved and len(no_export) == 1

    start = {"start_from": tmp_path / "run/checkpoint.pt", "out": tmp_path / "new", "seed": 1}
    learning.train(**options | start | {"servo": "sts3215_12v"})
    old, new = (Checkpoint.load(tmp_path / run / "checkpoint.pt") for run in ("run", "new"))
    assert torch.equal(old.network["critic.1.weight"], new.network["critic.1.weight"])
    with pytest.raises(ValueError, match="another shape"):
        learning.train(**options | start | {"out": tmp_path / "wide", "width": 16})


@pytest.mark.parametrize(("goal", "iterations"), [(0.7, 12), (0.99, 36)])
def test_it_keeps_the_best_policy_and_stops_at_its_goal(
    goal, iterations, tmp_path, monkeypatch, no_export
):
    scores, weights, used = iter([3, 1, 2]), [], set()

    def play(policy, envs, seeds):
        used.update(seeds)
        weights.append(policy(envs.reset(seed=0)[0]))
        score = next(scores)
        return [evaluation.Episode(seed, i < score, 1.0, False) for i, seed in enumerate(seeds)]

    monkeypatch.setattr(evaluation, "play", play)
    options = KINDS["sac"] | {"layouts": 4, "every": 12, "iterations": 36, "goal": goal}
    result = learning.train(**options, out=tmp_path)
    assert (result.success, result.best_iteration, result.iterations) == (0.75, 12, iterations)
    state = torch.tensor(make(4, "Reach-v1").reset(seed=0)[0])
    assert [torch.allclose(no_export[-1](state), x) for x in weights] == [True, False, False][
        : len(weights)
    ]
    assert min(used) > Evaluate.seed + 2**24


def warmed_up(kind, device, success, tmp_path):
    """Give a learner whose updates have begun. On CUDA they are graphs by then."""
    options = KINDS[kind] | {"worlds": 8, "device": device, "out": tmp_path}
    torch.manual_seed(0)
    learner = sac.Sac(*plan(options)[:2], seed=0)
    for iteration in range(1, sac._WARM_UP + 1):
        learner.iterate(iteration, success)
    return learner


@pytest.mark.parametrize(
    ("kind", "success", "driven"),
    [("sac", 0.5, 0), ("sac", 0.75, 2), ("sac", 0.95, 4), ("sac-pixels", 0.95, 6)],
)
def test_a_policy_that_succeeds_drives_more_worlds_with_no_noise(kind, success, driven, tmp_path):
    learner = warmed_up(kind, "cpu", success, tmp_path)
    first, second = next(learner._samples), next(learner._samples)
    own = learner.policy(*map(second.get, learner.inputs))
    assert (second["action"] == own).all(1).tolist() == [True] * driven + [False] * (8 - driven)
    assert torch.equal(first["next_action"], own)


def test_a_policy_that_succeeds_takes_smaller_steps(device, tmp_path):
    steps = []
    for success in (0.5, 0.95):
        learner = warmed_up("sac", device, 0.0, tmp_path)
        before = learner._live.critic[1].weight.detach().clone()
        learner.iterate(sac._WARM_UP + 1, success)
        steps.append((learner._live.critic[1].weight - before).abs().max().item())
    assert steps == pytest.approx([1e-3, 2e-4], rel=0.05)  # Adam's first steps are its rate


@pytest.mark.parametrize(("success", "is_read"), [(0.5, False), (0.95, True)])
def test_the_critic_comes_to_judge_the_pixel_policy(success, is_read, device, tmp_path):
    learner, judged = warmed_up("sac-pixels", device, success, tmp_path), []
    learner._states._parts["next_action"].fill_(7)
    probs = learner.network.probs
    learner.network.probs = lambda x, action: judged.append(action) or probs(x, action)
    learner._update_critic()
    assert (judged[0] == 7).unique().tolist() == [is_read]


def test_ctrl_c_leaves_the_best_policy(tmp_path, monkeypatch, no_export):
    iterate = sac.Sac.iterate

    def interrupted(self, iteration, success):
        if iteration == 3:
            raise KeyboardInterrupt
        return iterate(self, iteration, success)

    monkeypatch.setattr(sac.Sac, "iterate", interrupted)
    assert (
        main(
            [
                "train",
                f"--out={tmp_path}",
                "--task=Reach-v1",
                "--worlds=2",
                "--layouts=1",
                "--every=2",
            ]
        )
        == 130
    )
    assert len(no_export) == 1 and Checkpoint.load(tmp_path / "checkpoint.pt").done == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--entropy 0.7", "entropy must be between 0 and 0.69"),
        ("--cameras wrist --resolution 33", "even width and height"),
        (f"--algorithm dagger --task {EXAMPLES}/custom_task_torch.py:TASK", "no expert"),
        ("--max-episode-steps -1", "cannot be -1"),
    ],
)
def test_wrong_use_is_refused_and_writes_nothing(flags, message, tmp_path, capsys):
    assert main(["train", f"--out={tmp_path / 'run'}", "--json", *flags.split()]) == 2
    assert message in json.loads(capsys.readouterr().out)["error"] and not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["sac-v1", "dagger-v1", "dagger-v2", "checkpoint-v3"])
def test_a_stored_checkpoint_resumes_and_a_damaged_one_is_refused(name, tmp_path, no_export):
    whole, path = (DATA / f"{name}.pt").read_bytes(), tmp_path / "checkpoint.pt"
    options = {"out": tmp_path, "resume": True, "worlds": 2, "layouts": 1, "batch": 8, "memory": 3}
    half = len(whole) // 2
    for damaged in (whole[:half], whole[:half] + bytes(64) + whole[half + 64 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cannot read the checkpoint"):
            learning.train(**options)
    path.write_bytes(whole)
    stored = torch.load(path)
    learning.train(**options, device="cpu", iterations=stored["done"])
    if name.startswith("dagger"):
        seen = np.load(DATA / "checkpoints-observations.npz")
        actions = no_export[0](
            *(torch.tensor(seen[n]) for n in ("proprio", "front_rgb", "wrist_rgb"))
        )
        np.testing.assert_allclose(actions.detach(), np.loadtxt(DATA / f"{name}.txt"), atol=2e-3)
        assert Checkpoint.load(path).environment["keywords"]["servo"] == "ideal"
    kept = Checkpoint.load(path).network.values()
    assert all(map(torch.equal, kept, stored["network"].values()))
    assert (
        learning.train(**options, device="cpu", iterations=stored["done"] + 1).iterations
        > stored["done"]
    )


# Runs the command, and saves this rank's layouts and final weights.
WATCHED = """
import os, sys, torch
from so101_envs.cli import main
from so101_envs.env.vector import TaskVectorEnv as Env
layouts, weights, reset, step = [], [], Env.reset, torch.optim.Adam.step
def noting(self, **keywords):
    result = reset(self, **keywords)
    if "seed" in keywords:
        layouts.extend(self.get_state().qpos[:, 6:8].tolist())
    return result
def stepping(self):
    weights[:] = self.param_groups[0]["params"]
    step(self)
Env.reset, torch.optim.Adam.step = noting, stepping
assert main(sys.argv[1:]) == 0
torch.save((layouts, [x.detach() for x in weights]), f"rank{os.environ['RANK']}.pt")
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--width=8", "--algorithm=dagger --width=1 --resolution=8"])
def test_two_ranks_share_their_weights_and_no_layout(flags, tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--standalone", "--local-addr=127.0.0.1", "watched.py", "train", *flags.split()]
    toy = (
        "--task=Reach-v1 --worlds=2 --batch=8 --updates=1 --layouts=3 --iterations=12 --device=cpu"
    )
    output = subprocess.check_output([*torchrun, *toy.split()], cwd=tmp_path, text=True)
    assert output.count("12: seconds") == output.count("saved") == 1
    (ours, weights), (theirs, their_weights) = (torch.load(tmp_path / f"rank{r}.pt") for r in "01")
    assert len(ours + theirs) == len(np.unique(ours + theirs, axis=0)) == 2 * 2 + 3
    assert weights and all(map(torch.equal, weights, their_weights))


def test_an_encoder_learns_where_each_named_thing_is():
    """Three coloured dots, of which each of two queries names one. Autocast is as on a GPU."""
    torch.manual_seed(0)
    encoder, words = parts.Encoder((32, 32), 64, queries=2), torch.nn.Embedding(3, 8)
    adam, each = torch.optim.Adam([*encoder.parameters(), *words.parameters()], 0.02), range(32)
    for _ in range(150):
        places, named = torch.randint(8, (32, 3, 2)), torch.randint(3, (32, 2))
        images = torch.zeros(32, 8, 8, 3, dtype=torch.uint8)
        for color in range(3):
            images[each, places[:, color, 0], places[:, color, 1], color] = 255
        images = images.repeat_interleave(4, 1).repeat_interleave(4, 2)
        with torch.autocast("cpu", torch.bfloat16):
            found = encoder(images, words(named))[:, 64:68].view(32, 2, 2).mT
        wanted = places.gather(1, named[..., None].expand(-1, -1, 2)) / 7 * 4 - 2
        error = (found - wanted).abs().mean()
        adam.zero_grad()
        error.backward()
        adam.step()
    assert error < 0.2  # a guess that ignored the queries would be off by about 0.8
