"""The contacts that a task asks about. Each has a bit, in the order in which they are listed."""

from collections.abc import Sequence

import mujoco
import numpy as np

from so101_envs.robots.profiles import Robot

Pair = tuple[str, str]

# What an object can touch, besides another object.
ARM, FIRST_PAD, SECOND_PAD, TABLE = PARTS = ("arm", "first_pad", "second_pad", "table")
PADS = "pads"  # short for both
TABLE_GEOM = "table_surface"
MAX_CONTACTS = 31

_O = mujoco.mjtObj


def expand(contacts: Sequence[Pair]) -> tuple[Pair, ...]:
    """Spell out "pads", and list each pair once, with any part of the arm or the table first."""
    pairs = {
        frozenset((a, b)): (b, a) if b in PARTS else (a, b)
        for pair in contacts
        for a in ((FIRST_PAD, SECOND_PAD) if pair[0] == PADS else pair[:1])
        for b in ((FIRST_PAD, SECOND_PAD) if pair[1] == PADS else pair[1:])
    }
    return tuple(pairs.values())


def _element(robot: Robot, name: str) -> tuple[mujoco.mjtObj, str]:
    (first, _), (second, _) = robot.gripper.pads
    return {
        ARM: (_O.mjOBJ_XBODY, robot.base),
        FIRST_PAD: (_O.mjOBJ_BODY, first),
        SECOND_PAD: (_O.mjOBJ_BODY, second),
        TABLE: (_O.mjOBJ_GEOM, TABLE_GEOM),
    }.get(name, (_O.mjOBJ_BODY, name))


def sensor_name(pair: Pair) -> str:
    return " on ".join(pair)


def add_sensors(spec: mujoco.MjSpec, robot: Robot, pairs: Sequence[Pair]) -> None:
    """Add a contact sensor for each pair, since mujoco.batch has no contact list."""
    for pair in pairs:
        (kind, name), (other_kind, other) = (_element(robot, side) for side in pair)
        spec.add_sensor(
            name=sensor_name(pair),
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=kind,
            objname=name,
            reftype=other_kind,
            refname=other,
            intprm=(1, 0, 1),  # report only "found", unreduced, in one slot
        )


def bits_by_geoms(model: mujoco.MjModel, robot: Robot, pairs: Sequence[Pair]) -> np.ndarray:
    """Make the (ngeom, ngeom) int32 table of the bits that a contact between two geoms sets."""
    owners = {
        _O.mjOBJ_XBODY: model.body_rootid[model.geom_bodyid],
        _O.mjOBJ_BODY: model.geom_bodyid,
        _O.mjOBJ_GEOM: np.arange(model.ngeom),
    }
    bits = np.zeros((model.ngeom, model.ngeom), np.int32)
    for bit, pair in enumerate(pairs):
        sides = (_element(robot, side) for side in pair)
        members = (owners[kind] == mujoco.mj_name2id(model, kind, name) for kind, name in sides)
        bits[np.ix_(*members)] |= 1 << bit
    return bits | bits.T
