"""Reading a URDF's links and joints. Nothing else in it is looked at, so no mesh need exist."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
from scipy.spatial.transform import Rotation

from so101_envs.dynamics.description import (
    FIXED,
    FREE,
    HINGE,
    SLIDE,
    Body,
    Description,
    Joint,
    pose,
)

_KINDS = {
    "fixed": FIXED,
    "revolute": HINGE,
    "continuous": HINGE,
    "prismatic": SLIDE,
    "floating": FREE,
}
_ENTRIES = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")


def parse_xml(content: bytes) -> Element:
    """Without namespaces, since URDFs often use other tools' prefixes and never declare them."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(content.lstrip(), True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not well-formed XML: {error}") from error
    return builder.close()


def describe_urdf(robot: Element) -> Description:
    """Depth first, with siblings in the order of their joints, as MuJoCo has them."""
    if any("xacro" in element.tag for element in robot.iter()):
        raise ValueError("it has xacro macros; expand them first")
    links, joints = _by_name(robot, "link"), {}
    for name, joint in _by_name(robot, "joint").items():
        parent, child = (_text(joint, end, "link") for end in ("parent", "child"))
        for link in (parent, child):
            if link not in links:
                raise ValueError(f"joint {name!r} names the link {link!r}, which does not exist")
        if child in joints:
            raise ValueError(f"joint {name!r} closes a loop: link {child!r} has a parent already")
        joints[child] = (parent, joint)
    roots = [name for name in links if name not in joints]
    if len(roots) != 1:
        raise ValueError(f"it must have one root link, and has {len(roots)}: {', '.join(roots)}")

    bodies, waiting = [Body(name="world", parent=0)], [(roots[0], 0)]
    while waiting:
        name, parent_index = waiting.pop()
        below = [child for child, (parent, _) in joints.items() if parent == name]
        floats = any(joints[child][1].get("type") == "floating" for child in below)
        if name != roots[0] or not (floats or name == "world"):
            body = Body(name=name, parent=parent_index)
            _read_inertial(links[name], body)
            if name in joints:
                _read_joint(joints[name][1], body)
            bodies.append(body)
        elif name != "world":
            bodies[0].sites[name] = pose()
        waiting += [(child, len(bodies) - 1) for child in reversed(below)]
        del links[name]
    if links:
        raise ValueError(f"the links {', '.join(links)} form a loop")
    return Description(bodies)


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    found = {}
    for element in robot.findall(tag):
        if not (name := element.get("name")) or name in found:
            raise ValueError(f"each <{tag}> needs a name of its own, and one has {name!r}")
        found[name] = element
    return found


def _text(owner: Element, path: str, attribute: str, default: str | None = None) -> str:
    element = owner.find(path)
    text = default if element is None else element.get(attribute, default)
    if text is None:
        raise ValueError(f"{owner.tag} {owner.get('name')!r} lacks the {attribute} of its <{path}>")
    return text


def _numbers(owner: Element, path: str, attribute: str, default: str | None = None) -> np.ndarray:
    """As many as `default` has, or one."""
    text, count = _text(owner, path, attribute, default), len((default or "0").split())
    try:
        values = np.array(text.split(), dtype=float)
    except ValueError:
        values = np.empty(0)
    if len(values) != count or not np.isfinite(values).all():
        raise ValueError(
            f"{owner.tag} {owner.get('name')!r}: the {attribute} of its <{path}> must be "
            f"{count} number(s), not {text!r}"
        )
    return values


def _origin(owner: Element, path: str) -> np.ndarray:
    place, angles = (_numbers(owner, path, attribute, "0 0 0") for attribute in ("xyz", "rpy"))
    return pose(place, Rotation.from_euler("xyz", angles))


def _read_inertial(link: Element, body: Body) -> None:
    if link.find("inertial") is None:
        return
    frame = _origin(link, "inertial/origin")
    inertia = np.reshape([_numbers(link, "inertial/inertia", e, "0") for e in _ENTRIES], (3, 3))
    body.mass, body.com = _numbers(link, "inertial/mass", "value").item(), frame[:3, 3]
    body.inertia = frame[:3, :3] @ inertia @ frame[:3, :3].T
    if body.mass < 0:
        raise ValueError(f"link {body.name!r} has a negative mass")


def _read_joint(joint: Element, body: Body) -> None:
    """A <mimic> is left out, as Pinocchio does by default, so that joint moves by itself."""
    name, kind = str(joint.get("name")), _KINDS.get(joint.get("type", ""))
    body.parent_from_body = _origin(joint, "origin")
    if kind is None:
        body.refusals.append(f"the {joint.get('type')} joint {name!r}")
    elif kind == FREE:
        body.joints.append(Joint(name=name, kind=FREE))
    elif kind != FIXED:
        axis = _numbers(joint, "axis", "xyz", "1 0 0")
        if not axis.any():
            raise ValueError(f"joint {name!r} has an axis of zero length")
        body.joints.append(Joint(name=name, kind=kind, axis=axis / np.linalg.norm(axis)))
