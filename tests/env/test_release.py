"""`PickAndStack-v0` against whole episodes that release 0.1.0 played.

`data/rollouts-v0.npz` holds what `record` returned there, under each case's name. It is never
recorded again: a change that fails here belongs in a new version of the task.
"""

import numpy as np
import pytest

import so101_envs
from helpers import DATA, make

MODES = ("joint_delta", "joint_position", "ee_delta")
CASES = {
    **{f"{r}-{m}": {"robot": r, "action_mode": m} for r in ("so101", "rebot") for m in MODES},
    **{f"{r}-sim2real": {"robot": r, "randomization": "sim2real"} for r in ("so101", "rebot")},
    "same-step": {"autoreset_mode": "SameStep", "action_repeat": 3, "reward": "sparse"},
    "mjwarp": {"backend": "warp", "device": "cpu", "randomization": "physics", "action_repeat": 2},
}
CAMERAS = {"cameras": ("front", "wrist"), "resolution": 32, "include_state": True}
CAMERAS |= {"modalities": ("rgb", "segmentation"), "track": ("red_cube",)}
PICTURE_PERIOD = 24


def record(keywords, actions=None):
    """One episode and the next one's first steps, under the expert or under the given actions."""
    env = make(1, **CAMERAS, **keywords)
    expert, rows, after_end = so101_envs.Expert(env), {}, 0

    def keep(values, prefix=""):
        for name, value in values.items():
            rows.setdefault(prefix + name, []).append(value[0])

    observation, _ = env.reset(seed=7)
    keep(env.drawn(), "drawn/")
    for step in range(400):
        pictures = {k: observation.pop(k) for k in list(observation) if k.startswith(("f", "w"))}
        if step % PICTURE_PERIOD == 0:
            keep(pictures)
        keep(observation | {"expert": (label := expert.act())})
        results = env.step(label if actions is None else actions[step][None])
        observation, reward, terminated, truncated, info = results
        keep({"reward": reward, "terminated": terminated, "truncated": truncated})
        keep({k: v for k, v in info.items() if "final" not in k}, "info/")
        after_end += bool(after_end or terminated[0])
        if after_end > 3:
            break
    keep(env.drawn(), "drawn/")
    drawn = {name: rows.pop(name) for name in sorted(rows) if name.startswith("drawn/")}
    rows["drawn_names"] = list(drawn)
    rows["drawn"] = np.concatenate([np.ravel(values) for values in drawn.values()])
    return {name: np.array(values) for name, values in rows.items()}


@pytest.mark.parametrize("case", CASES)
def test_v0_plays_as_it_did_when_released(case):
    with np.load(DATA / "rollouts-v0.npz") as file:
        released = {n.partition("/")[2]: file[n] for n in file.files if n.startswith(f"{case}/")}
    played = record(CASES[case], released["expert"])
    assert played.keys() == released.keys() and released["terminated"].sum() == 1
    for name, expected in released.items():
        # The margins are for another processor's rounding.
        if name.endswith(("_rgb", "_segmentation")):
            slack = 2 if name.endswith("_rgb") else 0
            assert np.mean(np.abs(played[name].astype(int) - expected) > slack) < 0.002, name
        elif expected.dtype.kind == "f":
            margin = {"drawn": 1e-7, "expert": 2e-3}.get(name, 2e-4)
            margin = 1.0 if name.endswith("_tracks") else margin
            np.testing.assert_allclose(played[name], expected, atol=margin, err_msg=name)
        else:
            np.testing.assert_array_equal(played[name], expected, err_msg=name)
