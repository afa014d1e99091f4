"""Where an arm's MJCF comes from: the package, MuJoCo Menagerie, or the user."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import mujoco

from so101_envs._support.messages import one_of
from so101_envs.robots.profiles import MODELS, Robot

MENAGERIE_VARIABLE = "SO101_ENVS_MENAGERIE"
MENAGERIE_COMMIT = "feadf76d42f8a2162426f7d226a3b539556b3bf5"
VISUAL_GROUP = 2

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the assets inside the package; a checkout has them beside it.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"


def load_arm(robot: Robot, model: str | os.PathLike[str]) -> mujoco.MjSpec:
    """The arm alone, for the `model` keyword."""
    if model == "builtin":
        return read_mjcf(ASSETS / robot.mjcf)
    if model == "menagerie":
        return read_mjcf(_menagerie_file(robot, "menagerie"))
    if model == "cad":
        return _wear_meshes(read_mjcf(ASSETS / robot.mjcf), _menagerie_file(robot, "cad"))
    path = Path(model).expanduser()
    if not path.is_file():
        if isinstance(model, str) and not path.suffix and len(path.parts) <= 1:
            one_of("model", model, (*MODELS, "or the path of an MJCF"))
        raise ValueError(f"model: there is no file {path}")
    if path.suffix.lower() in (".urdf", ".xacro") or b"<mujoco" not in path.read_bytes():
        raise ValueError(
            f"model: {path} is not an MJCF. It must be one, with a position actuator for each of "
            f"{', '.join(robot.servos)}. A URDF has no actuators, so convert it and add them."
        )
    return read_mjcf(path)


def read_mjcf(path: Path) -> mujoco.MjSpec:
    if path.suffix != ".xml":
        raise ValueError(f"cannot read the model {path}: MuJoCo needs its name to end in .xml")
    try:
        return mujoco.MjSpec.from_file(str(path.resolve()))
    except ValueError as error:
        raise ValueError(f"cannot read the model {path}: {error}") from error


def _menagerie_file(robot: Robot, model: str) -> Path:
    if robot.menagerie is None:
        raise ValueError(
            f"robot={robot.name!r} has no model={model!r}; use 'builtin' or the path of an MJCF"
        )
    named = os.environ.get(MENAGERIE_VARIABLE)
    checkout = Path(named).expanduser() if named else _fetch_menagerie(model)
    path = checkout / robot.menagerie
    if not path.is_file():
        origin = f"{MENAGERIE_VARIABLE} names" if named else "robot_descriptions gave"
        raise ValueError(
            f"{origin} {checkout}, which has no {robot.menagerie}; "
            f"set {MENAGERIE_VARIABLE} to the root of a MuJoCo Menagerie checkout"
        )
    return path


def _fetch_menagerie(model: str) -> Path:
    if (other := os.environ.get("ROBOT_DESCRIPTION_COMMIT", MENAGERIE_COMMIT)) != MENAGERIE_COMMIT:
        warnings.warn(
            f"ROBOT_DESCRIPTION_COMMIT is set, so model={model!r} comes from Menagerie at {other} "
            f"and not at {MENAGERIE_COMMIT[:8]}, which this package is made for",
            stacklevel=2,
        )
    defaults = {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_HTTP_LOW_SPEED_LIMIT": "1",
        "GIT_HTTP_LOW_SPEED_TIME": "20",
    }
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("fetch_menagerie.py"), MENAGERIE_COMMIT],
        env=defaults | dict(os.environ),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            out, err = child.communicate(timeout=3)
        except subprocess.TimeoutExpired:
            print("so101_envs: downloading MuJoCo Menagerie, once...", file=sys.stderr)
            out, err = child.communicate()
    answer = (out.strip().splitlines() or err.strip().splitlines() or ["no message"])[-1]
    if child.returncode:
        raise ConnectionError(
            f"model={model!r} needs MuJoCo Menagerie, which git could not download ({answer}). "
            f"Mend that, or set {MENAGERIE_VARIABLE} to a checkout of it at commit "
            f"{MENAGERIE_COMMIT[:8]}, or use model='builtin', which needs no download."
        )
    return Path(answer)


def _wear_meshes(arm: mujoco.MjSpec, donor_path: Path) -> mujoco.MjSpec:
    """Swap the arm's visual geoms for the donor's. Every body states its inertia, which stays."""
    donor = read_mjcf(donor_path)
    for element in [geom for geom in arm.geoms if geom.group == VISUAL_GROUP] + arm.meshes:
        arm.delete(element)
    for geom in donor.geoms:
        if geom.group != VISUAL_GROUP or not geom.meshname:
            continue
        body = arm.body(geom.parent.name)
        if body is None:
            raise ValueError(f"{donor_path} has a body {geom.parent.name!r} that the arm lacks")
        if arm.mesh(geom.meshname) is None:
            mesh = donor.mesh(geom.meshname)
            file = donor_path.parent.resolve() / donor.meshdir / mesh.file
            arm.add_mesh(name=geom.meshname, file=str(file), scale=mesh.scale)
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH,
            meshname=geom.meshname,
            pos=geom.pos,
            quat=geom.quat,
            rgba=donor.material(geom.material).rgba if geom.material else geom.rgba,
            contype=0,
            conaffinity=0,
            group=VISUAL_GROUP,
        )
    return arm
