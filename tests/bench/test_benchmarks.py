"""That the benchmarks measure what they say, on sizes far too small to mean anything."""

import contextlib
import errno
import importlib.util
import json
import os
import signal
import sys
import time

import numpy as np
import psutil
import pytest

from helpers import DATA, make, scene_of
from so101_envs.bench import (
    dynamics,
    env,
    episodes,
    fused,
    nexus,
    physics,
    plots,
    recipe,
    render,
    results,
    tables,
)
from so101_envs.bench import settings as bench
from so101_envs.cli import main
from so101_envs.scene.engine import lean_model

TINY = {"worlds": (2,), "steps": 3, "warmups": 1, "calls": 2}


@pytest.mark.slow
def test_physics_writes_every_figure_and_a_plot(tmp_path, capsys):
    flags = [
        "--worlds",
        "2",
        "4",
        "--steps",
        "3",
        "--engines",
        "mujoco",
        "mjwarp-eager",
        "mjwarp-graph",
        "--njmax",
        "300",
    ]
    out, plot = tmp_path / "physics.json", tmp_path / "physics.png"
    assert main(["bench", "physics", *flags, f"--out={out}", f"--plot={plot}"]) == 0
    assert "not numerically equivalent" in capsys.readouterr().out
    found = results.load(out)
    assert len(found["rows"]) == 6 and plot.stat().st_size > 5000
    assert {"mujoco-warp", "warp-lang"} <= found["versions"].keys()
    for row in found["rows"]:
        seconds = row["seconds"]
        assert seconds["min"] <= seconds["mean"] <= seconds["max"] and seconds["deviation"] >= 0
        assert row["rate"] == pytest.approx(row["worlds"] * 3 / seconds["mean"])
        assert row["rate_per_world"] == pytest.approx(row["rate"] / row["worlds"])
        assert row["qpos_error"] < 1e-5


@pytest.mark.skipif(sys.platform == "win32", reason="its interpreters are shell scripts")
def test_a_missing_crashed_or_overflowed_engine_gets_no_number(tmp_path):
    scripts = {"newton": f'exec {sys.executable} -S "$@"', "genesis": "echo broken >&2; exit 3"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    settings = bench.Physics(
        engines=("newton", "genesis", "mjwarp-eager"),
        python=tuple(f"{name}={tmp_path / name}" for name in scripts),
        nconmax=1,
        njmax=300,
        **TINY,
    )
    found = physics.run(settings)
    assert [row["status"] for row in found["rows"]] == ["missing", "crashed", "overflowed"]
    assert not any("rate" in row for row in found["rows"])
    assert "exit status 3: broken" in tables.plain(found)
    plots.save(found, tmp_path / "failures.png")


def test_sigterm_ends_the_children_too(tmp_path):
    script, noted = tmp_path / "python", tmp_path / "pid"
    script.write_text(
        f"#!/bin/sh\nsleep 60 &\necho $! > {noted}.new\nmv {noted}.new {noted}\nwait\n"
    )
    script.chmod(0o755)
    flags = ["--engines=newton", f"--python=newton={script}", "--worlds=1", "--steps=3"]
    command = [sys.executable, "-m", "so101_envs", "bench", "physics", *flags]
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with psutil.Popen(command, env=paths, cwd=tmp_path) as run:
        while not noted.exists():
            assert run.poll() is None
            time.sleep(0.05)
        grandchild = psutil.Process(int(noted.read_text()))
        run.terminate()
        assert run.wait(30) == 128 + signal.SIGTERM
    with contextlib.suppress(psutil.NoSuchProcess):
        assert grandchild.status() == psutil.STATUS_ZOMBIE


def test_a_full_disk_is_named_and_is_not_wrong_use(tmp_path, monkeypatch, capsys):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert main(["bench", "show", str(DATA / "bench-v1.json"), f"--plot={tmp_path}/a.png"]) == 1
    assert f"No space left on device: '{tmp_path}/a.png'" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_physics_takes_any_mjcf_and_keyframe(g1_scene):
    found = physics.run(
        bench.Physics(mjcf=str(g1_scene), keyframe="stand", engines=("mujoco", "fused"), **TINY)
    )
    assert [row["status"] for row in found["rows"]] == ["ok", "unsupported"]
    assert found["rows"][0]["qpos_error"] < 1e-9
    with pytest.raises(ValueError, match=r"unknown keyframe 'sit'.*stand"):
        physics.run(bench.Physics(mjcf=str(g1_scene), keyframe="sit"))


def test_the_fused_engine_takes_the_steps_that_it_is_credited_with():
    scene = scene_of()
    scene.model.key_ctrl += 0.3  # so that the arm moves
    model = lean_model(scene)
    job = TINY | {"worlds": 2, "steps": 7, "nconmax": 32, "njmax": 200}
    job |= physics._describe(model, None)
    answer = fused.measure(scene, job)
    assert answer["steps_taken"] == 21
    assert physics._error_against_mujoco(model, job, answer) < 1e-5
    assert physics._error_against_mujoco(model, job, answer | {"steps_taken": 20}) > 1e-3
    assert fused.measure(scene, job | {"njmax": 4}) == {"status": "overflowed", "detail": "ROWS"}


def test_nexus_says_how_to_install_it(capsys):
    if importlib.util.find_spec("so101_nexus"):
        pytest.skip("it is installed")
    assert main(["bench", "nexus", "--models=builtin"]) == 2
    assert "pip install 'so101-nexus[warp]'" in capsys.readouterr().err


def test_nexus_compares_simulated_time_as_well_as_steps(monkeypatch):
    theirs = {"status": "ok", "seconds": [2.0], "control_step_s": 0.05, "substeps": 4}
    theirs["versions"] = {"mujoco-warp": "3.0"}
    monkeypatch.setattr(nexus.children, "answers", lambda *_: [theirs])
    sizes = {"worlds": (2,), "resolutions": (0,), "steps": 3, "repeats": 1}
    found = nexus.run(bench.Nexus(models=("builtin",), **sizes))
    first, ours = found["rows"]
    assert (first["rate"], first["simulated_rate"]) == pytest.approx((3, 0.15))
    assert ours["simulated_rate"] == pytest.approx(ours["rate"] / 50) and ours["substeps"] == 10
    assert "| 2 worlds, state only | 0.15 | " in tables.markdown(found)


def test_show_makes_tables_and_a_plot_of_several_runs(tmp_path, capsys):
    run = results.load(DATA / "bench-v1.json")
    first = run["rows"][0]
    more = first | {"case": "128 worlds", "worlds": 128, "rate": 1234567.0}
    files = [tmp_path / f"{name}.json" for name in ("g1", "arm", "elsewhere")]
    results.save(run, files[0])
    results.save(run | {"rows": [first, more]}, files[1])
    results.save(run | {"device": run["device"] | {"cores": 64}}, files[2])
    show, plot = ["bench", "show", "--markdown"], tmp_path / "engines.png"
    assert main([*show, *map(str, files[:2]), f"--plot={plot}"]) == 0
    g1, arm = capsys.readouterr().out.split("arm:")
    assert "| mjwarp-eager | 4.2.0 | cpu | 2,010 |" in g1 and plot.stat().st_size > 5000
    assert "| mujoco | 4.2.0 | cpu | 27,500 | 1,230,000 |" in arm
    assert main([*show, *map(str, files)]) == 2
    assert "64 CPU cores" in capsys.readouterr().err


def test_the_recipe_really_repeats_the_environments_episodes(monkeypatch):
    ours = make(2, backend="warp", servo="ideal")  # MuJoCo has no model of the real one
    _, recording = episodes.time_episodes(ours, "expert", 100)
    assert recording.restart.any(axis=0).all()
    made, make_data = [], recipe.mjw.make_data
    monkeypatch.setattr(
        recipe.mjw, "make_data", lambda *a, **k: made.append(make_data(*a, **k)) or made[0]
    )
    recipe.time_mjwarp(ours.simulation.scene, recording, {}, "cpu")
    np.testing.assert_allclose(made[0].qpos.numpy(), recording.qpos[-1], atol=2e-3)


@pytest.mark.parametrize("backend", ["mujoco", "warp"])
def test_env_pairs_each_case_with_the_bare_engine(backend):
    found = env.run(
        bench.Env(
            keywords={"backend": backend}, worlds=(2,), resolutions=(0, 16), steps=3, repeats=2
        )
    )
    assert [row["name"].startswith("so101_envs") for row in found["rows"]] == [False, True] * 4
    assert all(row["rate"] > 0 for row in found["rows"])


@pytest.mark.slow
def test_render_covers_every_part():
    found = render.run(
        bench.Render(keywords={"model": "builtin"}, worlds=2, resolutions=(16,), frames=1, calls=1)
    )
    cases = " ".join(row["case"] for row in found["rows"])
    for word in ("front", "wrist", "shadows", "8 view", "top-level", "swarm", "boulders"):
        assert word in cases
    assert "brast, soft" in [row["name"] for row in found["rows"]]
    assert all(row["rate"] > 0 and row.get("moved", 0) < 0.01 for row in found["rows"])


def test_the_sample_of_format_1_opens_and_a_later_one_is_refused(tmp_path, capsys):
    assert main(["bench", "show", str(DATA / "bench-v1.json")]) == 0
    assert "mjwarp-graph" in capsys.readouterr().out
    later = json.loads((DATA / "bench-v1.json").read_text()) | {"version": 2}
    (tmp_path / "later.json").write_text(json.dumps(later))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        results.load(tmp_path / "later.json")


def test_env_times_a_randomization_beside_none():
    sizes = {"worlds": (2,), "steps": 3, "repeats": 1, "resolutions": (8,), "policies": ("expert",)}
    rows = env.run(bench.Env(keywords={"randomization": "visual"}, **sizes))["rows"]
    assert [row["name"] for row in rows] == [
        "so101_envs on builtin",
        "so101_envs on builtin, visual",
    ]
    assert rows[0]["case"] == rows[1]["case"] and rows[1]["rate"] > 0


def test_serve_counts_the_frames_that_client_processes_receive(tmp_path):
    flags = ["--resolution=8", "--batches=3", "--clients=2", "--frames=13", "--repeats=1"]
    assert main(["bench", "serve", *flags, f"--out={tmp_path / 'serve.json'}"]) == 0
    rows = results.load(tmp_path / "serve.json")["rows"]
    assert [row["name"].split()[0] for row in rows] == ["delivered", "transport", "rendering"]
    assert [round(row["rate"] * row["seconds"]["mean"]) for row in rows] == [12] * 3


def test_dynamics_times_the_same_sums_in_each_library(upstream, monkeypatch):
    monkeypatch.setitem(sys.modules, "bard", None)
    urdf, names = str(upstream("urdf/xarm7.urdf")), ("bard", "pinocchio", "torch", "fused")
    sizes = {"batch": 3, "milliseconds": 1, "repeats": 1, "device": "cpu"}
    rows = dynamics.run(bench.Dynamics(fixed=[urdf], libraries=names, **sizes))["rows"]
    assert len(rows) == 35 and all((r["status"] == "ok") == (r["name"] != "bard") for r in rows)
    robot = dynamics._robot(urdf, False, "cpu", 3)
    theirs, ours = (dynamics.LIBRARIES[name](robot) for name in ("pinocchio", "fused"))
    for algorithm in dynamics.ALGORITHMS:
        expected, found = (calls[algorithm](*dynamics._state(robot)) for calls in (theirs, ours))
        assert (found - expected).abs().max() < 1e-3 * expected.abs().max()


def test_dynamics_says_when_there_is_nothing_to_time(capsys):
    assert main(["bench", "dynamics", "--libraries=pinocchio", "--passes=backward"]) != 0
    assert "none of those algorithms and passes" in capsys.readouterr().err
