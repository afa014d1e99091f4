"""From a file or an `MjModel` to a `Model`."""

import dataclasses
import os
from pathlib import Path

import mujoco

from so101_envs._support.messages import one_of
from so101_envs.dynamics.description import FREE, Description, Joint
from so101_envs.dynamics.mjcf import describe_mujoco
from so101_envs.dynamics.model import Model, make_model
from so101_envs.dynamics.urdf import describe_urdf, parse_xml


def load(
    source: str | os.PathLike[str] | mujoco.MjModel,
    floating_base: bool = False,
    *,
    root: str | None = None,
) -> Model:
    """Load a robot, as a `Model` in float64 on the CPU.

    Args:
        source: The path of a URDF or an MJCF, or an `MjModel`.
        floating_base: Give the base a free joint, if it has none.
        root: Keep only this child of the world and all that it carries, such as an arm in a scene.

    Raises:
        ValueError: The file cannot be read, or has something that a `Model` cannot represent.
    """
    if not isinstance(source, str | os.PathLike | mujoco.MjModel):
        raise ValueError(f"source must be a path or an MjModel, not a {type(source).__name__}")
    try:
        description = _describe(source)
        if root is not None:
            description = _subtree(description, root)
        _check(description)
        if floating_base:
            _set_afloat(description)
        return make_model(description)
    except ValueError as error:
        name = "this MjModel" if isinstance(source, mujoco.MjModel) else source
        raise ValueError(f"cannot load {name}: {error}") from error


def _describe(source: str | os.PathLike[str] | mujoco.MjModel) -> Description:
    if isinstance(source, mujoco.MjModel):
        return describe_mujoco(source)
    try:
        content = Path(source).read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from error
    # MuJoCo's parser is the more lenient, so ours does not see what is plainly an MJCF.
    plainly_mjcf = b"<mujoco" in content and b"<robot" not in content
    if plainly_mjcf or (document := parse_xml(content)).tag == "mujoco":
        return describe_mujoco(mujoco.MjModel.from_xml_path(os.fspath(source)))
    if document.tag != "robot":
        raise ValueError(
            f"it is a <{document.tag}>, and not a URDF's <robot> or an MJCF's <mujoco>"
        )
    return describe_urdf(document)


def _subtree(description: Description, root: str) -> Description:
    world, *others = description.bodies
    one_of("root", root, [body.name for body in others if body.parent == 0])
    places, kept = {0: 0}, [world]
    for index, body in enumerate(others, 1):
        if body.parent in places and (body.parent > 0 or body.name == root):
            places[index] = len(kept)
            kept.append(dataclasses.replace(body, parent=places[body.parent]))
    return Description(kept, description.gravity)


def _check(description: Description) -> None:
    refused = [refusal for body in description.bodies for refusal in body.refusals]
    refused += [
        f"the floating joint {joint.name!r}, which does not hang from the world"
        for body in description.bodies
        for joint in body.joints
        if joint.kind == FREE and body.parent > 0
    ]
    if refused:
        raise ValueError(f"dynamics cannot represent {', '.join(dict.fromkeys(refused))}")


def _set_afloat(description: Description) -> None:
    bases = [body for body in description.bodies[1:] if body.parent == 0]
    if len(bases) != 1:
        names = ", ".join(body.name for body in bases)
        raise ValueError(f"floating_base needs one base, so choose a root from: {names}")
    if not bases[0].joints:
        bases[0].joints.append(Joint(name="floating_base", kind=FREE))
    elif bases[0].joints[0].kind != FREE:
        raise ValueError(f"the base {bases[0].name!r} cannot float: it has a joint already")
