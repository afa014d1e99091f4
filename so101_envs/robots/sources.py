"""Where an arm's MJCF comes from: the package, MuJoCo Menagerie, or the user."""

import os
from pathlib import Path

import mujoco

from so101_envs._support.downloads import Source
from so101_envs._support.messages import one_of
from so101_envs.robots.profiles import MODELS, Robot

MENAGERIE = Source(
    name="MuJoCo Menagerie's SO-101 (Apache-2.0)",
    repository="google-deepmind/mujoco_menagerie",
    commit="4c358ef9d9d7f32ca58b40b490884a0c1726a440",
    folder="",
    variable="SO101_ENVS_MENAGERIE",
)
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
    listed = Path(__file__).with_name("menagerie.sha256").read_text(encoding="utf-8")
    meshes = {file: sha256 for sha256, file in map(str.split, listed.splitlines())}
    try:
        return MENAGERIE.fetch({robot.menagerie: None} | meshes) / robot.menagerie
    except ConnectionError as error:
        raise ConnectionError(f"{error}; or use model='builtin', which needs none") from error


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
