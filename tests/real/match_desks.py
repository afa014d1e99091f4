"""Run `match` on stand-in desks and score it, or try a policy on one. It prints JSON for each.

export MUJOCO_GL=osmesa PYTHONPATH=tests
python tests/real/match_desks.py PHOTOGRAPHS 100 101 102 --out out/desks
python tests/real/match_desks.py PHOTOGRAPHS 100 --policy runs/100/policy.onnx
"""

import argparse
import contextlib
import io
import json
from pathlib import Path
from unittest import mock

import av
import cv2
import numpy as np
from standin import FPS, SIZE, Desk

import so101_envs
from recordings import encode, write_dataset
from so101_envs.cli import main
from so101_envs.keywords import make_config
from so101_envs.real.dataset import Dataset
from so101_envs.real.deploy.frames import views_of


def match(desk, folder, episodes):
    """OpenGL is slow with no GPU, so a frame is rendered and encoded only when it is read."""

    def frames(dataset, camera, moments, size):
        encode(file := io.BytesIO(), [desk.frame(camera, e.number, row) for e, row in moments])
        decoded = av.open(io.BytesIO(file.getvalue()), "r").decode(video=0)
        images = (frame.to_ndarray(format="rgb24") for frame in decoded)
        return np.array([cv2.resize(x, size[::-1], interpolation=cv2.INTER_AREA) for x in images])

    desk.teleoperate(episodes)
    blanks = dict.fromkeys(desk.webcams, np.zeros((1, *SIZE, 3), np.uint8))
    data = write_dataset(folder / "data", desk.readings, desk.targets, blanks)
    with (
        mock.patch.object(Dataset, "frames", frames),
        contextlib.redirect_stdout(io.StringIO()) as said,
    ):
        main(["match", str(data), "--out", str(folder / "desk"), "--json"])
    findings = json.loads(said.getvalue())["findings"]
    config = make_config({"setup": folder / "desk/setup.toml"})
    offsets = config.zero_offsets_rad or np.zeros(6)
    scores = {
        "verdicts": {each["what"]: each["verdict"] for each in findings},
        "zeros_deg": np.degrees(np.abs(offsets - desk.offsets_rad)[1:].max()),
        "table_mm": 1000 * (config.table_height_m - desk.keywords["table_height_m"]),
        "width_mm": 1000 * (config.held_width_m - desk.width_m),
    }
    for camera in (each for each in config.cameras if each.intrinsics):
        errors = desk.errors_px(camera.name, camera, offsets)
        delay = next(each for each in findings if each["what"] == f"delay of {camera.name}")
        late_ms = float(delay["said"].split()[0]) - 1000 * desk.webcams[camera.name].mean_delay_s
        scores[camera.name] = {"rms_px": np.sqrt(np.mean(errors**2)), "delay_ms": late_ms}
    return scores


def play(desk, policy, episodes, first):
    """The policy drives the desk's own servos, and sees only the stand-in's pictures."""
    own = {name: policy.keyword(name) for name in ("home_rad", "history_s", "action_mode")}
    envs = desk.make_envs(episodes, **own, cameras="front", resolution=1, on_failure="truncate")
    observation, _ = envs.reset(seed=list(range(first, first + episodes)))
    views, past = views_of(policy), [envs.get_state().qpos]
    won, over = np.zeros((2, episodes), bool)
    images = {
        name: np.zeros((episodes, *size, 3), np.uint8) for name, size in policy.image_sizes.items()
    }
    assert policy.keyword("control_hz") == FPS
    while not over.all():
        for name, view in views.items():
            for world in np.flatnonzero(~over):
                camera = "wrist" if name == "wrist" else "top"
                frame = desk.photograph(
                    camera, np.array([each[world] for each in past]), first + world
                )
                images[name][world] = view.image(frame)
        action = policy(observation | {f"{name}_rgb": pixels for name, pixels in images.items()})
        for _ in range(policy.keyword("action_repeat")):
            observation, _, success, timeout, _ = envs.step(action)
            won |= success & ~over
            over |= success | timeout
            past.append(envs.get_state().qpos)
    return {"successes": int(won.sum()), "episodes": episodes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", help="a folder of JPEG or PNG files")
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("out/desks"))
    parser.add_argument("--policy", type=so101_envs.Policy.load)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--first", type=int, default=10**6, help="the policy's first layout")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        with contextlib.closing(Desk(seed, arguments.photographs)) as desk:
            if arguments.policy:
                scores = play(desk, arguments.policy, arguments.episodes, arguments.first)
            else:
                scores = match(desk, arguments.out / str(seed), arguments.episodes)
        print(json.dumps({"seed": seed} | scores), flush=True)
