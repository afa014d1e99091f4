"""Components for the objects, the servos and the encoders.

A range in radians is read as a share of the travel on a joint that slides, such as the reBot's
fingers: 0.015 then means 1.5% of the way from closed to open.
"""

import math
from dataclasses import dataclass

from so101_envs.randomization.component import (
    Component,
    Names,
    Range,
    choice,
    component,
    patterns,
    span,
)
from so101_envs.robots.servos import MAX_LATENCY_S

MAX_DELAY_STEPS = 5
_ENCODER_STEP_RAD = 2 * math.pi / 4096  # of the SO-101's servos


@dataclass(frozen=True, kw_only=True)
class Physical(Component):
    """A component that changes how the world moves, or what the arm knows of itself."""


@dataclass(frozen=True, kw_only=True)
class OnObjects(Physical):
    """Each of the chosen `objects` samples its own value.

    Attributes:
        objects: Their names.
        kinds: Of those, only the ones of these kinds, such as "mesh", "box" or "cube".
    """

    objects: Names = patterns("*")
    kinds: Names = patterns("*")


@dataclass(frozen=True, kw_only=True)
class OnJoints(Physical):
    """Each of the chosen `joints` samples its own value."""

    joints: Names = patterns("*")


@component
class ObjectMass(OnObjects):
    """Multiplies an object's mass by `scale`, or sets it to `mass_kg`. Its inertia follows.

    With neither, `scale` is (0.5, 1.5).
    """

    scale: Range = span(None, 0.1, 10.0)
    mass_kg: Range = span(None, 0.005, 1.0)
    either = ("scale", "mass_kg", (0.5, 1.5))


@component
class ObjectSize(OnObjects):
    """Multiplies an object's size by `scale`, or makes its longest side `size_m`. Its mass stays.

    With neither, `scale` is (0.9, 1.1). For a mesh, the factor is rounded to a multiple of 0.025.
    """

    every: str = choice("episode")
    scale: Range = span(None, 0.5, 1.5)
    size_m: Range = span(None, 0.02, 0.2)
    either = ("scale", "size_m", (0.9, 1.1))


@component
class ObjectFriction(OnObjects):
    """Multiplies an object's sliding friction by `scale`, or sets it to `friction`.

    It acts on the table and in the grasp. With neither, `scale` is (0.7, 1.3).
    """

    scale: Range = span(None, 0.1, 2.5)
    friction: Range = span(None, 0.1, 3.0)
    either = ("scale", "friction", (0.7, 1.3))


@component
class Payload(Physical):
    """Adds `mass_kg` to the gripper's body, at its centre of mass."""

    mass_kg: Range = span((0.0, 0.03), 0.0, 2.0)


@component
class ServoGain(OnJoints):
    """Multiplies a servo's stiffness by `scale`. Its torque limit stays the same."""

    scale: Range = span((0.7, 1.3), 0.01, 4.0)


@component
class Damping(OnJoints):
    """Multiplies a joint's viscous damping by `scale`."""

    scale: Range = span((0.7, 1.3), 0.0, 20.0)


@component
class JointFriction(OnJoints):
    """Multiplies a joint's dry friction by `scale`."""

    scale: Range = span((0.5, 1.5), 0.0, 20.0)


@component
class CalibrationOffset(OnJoints):
    """Makes an encoder read `offset_rad` more than it otherwise would. The servo goes by that."""

    offset_rad: Range = span((-0.015, 0.015), -0.3, 0.3)


@component
class Encoder(Physical):
    """Adds noise to `joint_pos` at every step, and then rounds it.

    Args:
        step_rad: The encoder's resolution.
        noise_rad: The noise's standard deviation.
    """

    step_rad: Range = span(_ENCODER_STEP_RAD, 0.0, 0.1)
    noise_rad: Range = span((0.0, 0.002), 0.0, 0.1)


@component
class ActionDelay(Physical):
    """Makes a target reach its servo late, by the control steps in `delay_s`, or by `steps`.

    With neither, `delay_s` is (0, 0.04). Either way, the most is five control steps.
    """

    delay_s: Range = span(None, 0.0, 0.5)
    steps: Range = span(None, 0, MAX_DELAY_STEPS, whole=True)
    either = ("delay_s", "steps", (0.0, 0.04))


@component
class ServoParameters(Physical):
    """Samples every parameter of a real servo, for the whole arm. It does nothing to "ideal".

    Args:
        cover: With "all", each parameter's range takes in the environment's `servo`, both presets
            and two real arms. With "own", it lies around the environment's alone.
        scale: Factors on the two ends of that range.
        latency_s: What is added to the ends of the latency's range, in place of those factors.
    """

    every: str = choice("episode")
    cover: str = choice("all", "own")
    scale: Range = span((0.9, 1.1), 0.25, 4.0)
    latency_s: Range = span((-0.005, 0.015), -MAX_LATENCY_S, MAX_LATENCY_S)
