"""Seeded property tests of the stored formats, and of the files that users write by hand.

What is written comes back whole, and a damaged file gives a sound result or a ValueError.
"""

import dataclasses
import json
import random
import re
import shutil
from itertools import product

import numpy as np
import pytest

from helpers import DATA, assert_same
from so101_envs import Camera, Intrinsics, State, dynamics
from so101_envs.keywords import make_config
from so101_envs.randomization import Randomization
from so101_envs.randomization.component import KINDS
from so101_envs.real.logs import JOINTS, read_log
from so101_envs.real.units import calibration_named
from so101_envs.robots.servos import LIMITS, ServoModel

TRIALS = 300
VALUES = [
    *("", "0", "-1", "0.5", "1e400", "1e-400", "nan", "inf", "9" * 400, "true", "null", '""'),
    *('"a"', '"1"', '"\\u0000"', "[]", "[1]", "[[1]]", '["a"]', "[1, 2, 3]", "{}", "1979-05-27"),
]
TOKEN = re.compile(r'\[[^\[\]\n]*\]|"[^"\n]*"|-?\d[\d.]*')
HALVES = dict(zip(JOINTS, (1260, 1180, 1100, 1150, 1920, 730), strict=True))
MOTORS = {
    joint: {"drive_mode": 0, "range_min": 2047 - half, "range_max": 2047 + half}
    for joint, half in HALVES.items()
}
HEADER = ["time_s", *(f"{kind}.{joint}" for kind in ("action", "state") for joint in JOINTS)]
LOG = "\n".join([",".join(HEADER), *(f"0.{row}" + f",1{row}.5" * 12 for row in range(5))])
LINK = """<link name="{0}"><inertial><origin xyz="0 0.1 0" rpy="0 0 1"/><mass value="2"/>
<inertia ixx="1" iyy="1" izz="1"/></inertial></link>
<joint name="to_{0}" type="{2}"><parent link="{1}"/><child link="{0}"/>
<origin xyz="0 0 0.3"/><axis xyz="0 1 0"/></joint>"""
URDF = f"""<robot name="r"><link name="a"/>
{LINK.format("b", "a", "revolute")}
{LINK.format("c", "b", "prismatic")}</robot>"""


def damaged_bytes(content, rng):
    start = rng.randrange(len(content))
    stop = min(start + rng.choice([1, 1, 4, 60]), len(content))
    middle = rng.choice([b"", bytes(stop - start), rng.randbytes(stop - start)])
    return content[:start] + middle + content[stop:] * (rng.random() < 0.9)


def mistypings(text, rng):
    """With a value replaced, with a line dropped or repeated, and with some bytes damaged."""
    lines, edits = text.splitlines(keepends=True), list(product(TOKEN.finditer(text), VALUES))
    for token, value in rng.sample(edits, min(len(edits), TRIALS)):
        value = '"' + value.replace('"', "") + '"' if text.startswith("<") else value
        yield (text[: token.start()] + value + text[token.end() :]).encode()
    for at, copies in product(range(len(lines)), (0, 2)):
        yield "".join(lines[:at] + [lines[at]] * copies + lines[at + 1 :]).encode()
    for _ in range(TRIALS // 4):
        yield damaged_bytes(text.encode(), rng)


def saves_whole(item, folder):
    item.save(folder / "again.toml")
    return type(item).load(folder / "again.toml") == item


def sound_camera(camera, folder):
    numbers = [*camera.pos, camera.fovy_deg]
    if lens := camera.intrinsics:
        numbers += [lens.fx, lens.fy, lens.cx, lens.cy, lens.width, lens.height]
    is_typed = isinstance(camera.body, str) and all(type(x) in (int, float) for x in numbers)
    return is_typed and saves_whole(camera, folder)


def sound_setup(config, _):
    numbers = [config.table_height_m, config.control_hz, *(config.table_x_m or ())]
    return np.isfinite(numbers).all()


def sound_log(log, _):
    return all(
        (np.diff(each.time_s) >= 0).all() and np.isfinite([each.command, each.reading]).all()
        for each in log.episodes
    )


def sound_robot(model, _):
    return dynamics.crba(model, model.q0[None], backend="torch").isfinite().all()


READERS = {
    "randomization-v1.toml": (None, Randomization.load, saves_whole),
    "randomization-v2.toml": (None, Randomization.load, saves_whole),
    "setup-v1.toml": (None, lambda path: make_config({"setup": path}), sound_setup),
    "servo-v1.toml": (None, ServoModel.load, saves_whole),
    "camera-v1.toml": (None, Camera.load, sound_camera),
    "arm.json": (
        json.dumps(MOTORS, indent=1),
        calibration_named,
        lambda arm, _: ((arm.travel_deg >= 20) & (arm.travel_deg <= 360.001)).all(),
    ),
    "log.csv": (LOG, lambda path: read_log(path, "degrees"), sound_log),
    "robot.urdf": (URDF, dynamics.load, sound_robot),
}


@pytest.mark.parametrize("name", READERS)
def test_a_mistyped_file_is_read_soundly_or_refused_by_name(tmp_path, name):
    text, read, is_sound = READERS[name]
    path, refused = tmp_path / name, 0
    shutil.copy(DATA / "servo-v1.toml", tmp_path)  # which the setup names
    contents = list(mistypings(text or (DATA / name).read_text(), random.Random(0)))
    for content in contents:
        path.write_bytes(content)
        try:
            found = read(path)
        except ValueError as error:
            assert name in str(error), content
            refused += 1
        else:
            assert is_sound(found, tmp_path), content
    assert 0 < refused < len(contents)


@pytest.mark.parametrize("version", [1, 3])
def test_a_damaged_state_is_whole_or_refused(tmp_path, version):
    sample, path, rng = DATA / f"state-v{version}.npz", tmp_path / "state.npz", random.Random(0)
    content, whole = sample.read_bytes(), State.load(sample)
    for _ in range(TRIALS):
        path.write_bytes(damaged_bytes(content, rng))
        try:
            assert_same(State.load(path), whole)
        except ValueError as error:
            assert "cannot load a State" in str(error)


def test_any_state_comes_back_to_the_bit(tmp_path):
    sample, rng = State.load(DATA / "state-v3.npz"), np.random.default_rng(0)
    for worlds in [0, 1, *rng.integers(2, 40, 20)]:
        state = sample[np.zeros(worlds, int)]
        arrays = {n: a for n, a in vars(state).items() if n not in ("robot", "task", "finished")}
        for array in arrays.values():  # any bits at all, NaN and infinity among them
            array[...] = np.frombuffer(rng.bytes(array.nbytes), array.dtype).reshape(array.shape)
        state.finished = arrays["finished"] = rng.random(worlds) < 0.5
        state.save(tmp_path / "state")
        loaded = State.load(tmp_path / "state")
        assert loaded.robot == state.robot and loaded.task.tolist() == state.task.tolist()
        for name, array in arrays.items():
            found = getattr(loaded, name)
            assert (found.dtype, found.shape) == (array.dtype, array.shape)
            assert found.tobytes() == array.tobytes()


def any_component(kind, rng):
    ranges = {
        field.name: sorted(
            (rng.randint if field.metadata["whole"] else rng.uniform)(*field.metadata["limits"])
            for _ in range(2)
        )
        for field in dataclasses.fields(kind)
        if "limits" in field.metadata and field.default is not None
    }
    has_folder = "folder" in [field.name for field in dataclasses.fields(kind)]
    return kind(**ranges, **{"folder": DATA / "pictures"} if has_folder else {})


def test_any_servo_camera_or_randomization_comes_back_whole(tmp_path):
    rng = random.Random(0)
    for _ in range(30):
        name = "".join(rng.choices("a \"'\\\n#=é字", k=6))
        pos, quat, lens = ([rng.lognormvariate(0, 3) for _ in range(n)] for n in (3, 4, 4))
        intrinsics = rng.choice([None, Intrinsics(*lens, 640, 480)])
        for item in (
            ServoModel(**{figure: rng.uniform(*limits) for figure, limits in LIMITS.items()}),
            Camera(name, pos, quat=quat, body=name, intrinsics=intrinsics),
            Randomization(any_component(kind, rng) for kind in rng.sample([*KINDS.values()], 4)),
        ):
            assert saves_whole(item, tmp_path), item


def test_a_log_reads_the_same_in_any_dialect(tmp_path):
    rng, path = random.Random(0), tmp_path / "log.csv"
    for _ in range(60):
        rows = [[row / 10, *(round(rng.uniform(0, 60), 3) for _ in range(12))] for row in range(4)]
        order, delimiter = rng.sample(range(13), 13), rng.choice(",;\t")
        mark, quote = rng.choice(".,"), rng.choice(['"', ""])
        quote = '"' if mark == delimiter else quote
        cells = [HEADER, *([str(x).replace(".", mark) for x in row] for row in rows)]
        lines = [delimiter.join(quote + row[i] + quote for i in order) for row in cells]
        lines = ["Arm 2"] * rng.randint(0, 1) + lines + [""] * rng.randint(0, 2)
        text = rng.choice(["\n", "\r\n", "\r"]).join(lines)
        path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig"])))
        (episode,) = read_log(path, "degrees").episodes
        found = np.column_stack([episode.time_s, *np.degrees([episode.command, episode.reading])])
        columns = [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11]  # the gripper is not in degrees
        np.testing.assert_allclose(found[:, columns], np.array(rows)[:, columns], atol=1e-9)
