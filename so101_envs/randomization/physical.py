"""Components for the objects, the servos and the encoders.

On a sliding joint, a radian stands for its whole travel.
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
class OnCubes(Physical):
    """Each of the chosen `cubes` draws its own value.

    The default range, which the presets use, is for a cube of 44 mm, 80 g and friction 1.2. Any
    other object then varies about its own value in the same proportions.
    """

    cubes: Names = patterns("*")


@dataclass(frozen=True, kw_only=True)
class OnObjects(Physical):
    """Each of the chosen `objects` draws its own value."""

    objects: Names = patterns("*")


@dataclass(frozen=True, kw_only=True)
class OnJoints(Physical):
    """Each of the chosen `joints` draws its own value."""

    joints: Names = patterns("*")


@component
class ObjectMass(OnObjects):
    """A factor on the object's mass. Its inertia follows."""

    scale: Range = span((0.5, 1.5), 0.1, 10.0)


@component
class ObjectSize(OnObjects):
    """A factor on the object's size, which leaves its mass alone. A mesh's is rounded to 0.025."""

    every: str = choice("episode")
    scale: Range = span((0.9, 1.1), 0.5, 1.5)


@component
class ObjectFriction(OnObjects):
    """A factor on the object's sliding friction, on the table and in the grasp."""

    scale: Range = span((0.7, 1.3), 0.1, 2.5)


@component
class CubeMass(OnCubes):
    """The cube's mass. Its inertia follows."""

    mass_kg: Range = span((0.04, 0.12), 0.005, 1.0)


@component
class CubeSize(OnCubes):
    """The cube's edge. The success check, the reward, the expert and the cameras follow it."""

    every: str = choice("episode")
    edge_m: Range = span((0.04, 0.048), 0.02, 0.06)


@component
class CubeFriction(OnCubes):
    """The cube's sliding friction, on the table and in the grasp."""

    friction: Range = span((0.8, 1.5), 0.1, 3.0)


@component
class Payload(Physical):
    """Mass that is added to the gripper's body, at its centre of mass."""

    mass_kg: Range = span((0.0, 0.03), 0.0, 2.0)


@component
class ServoGain(OnJoints):
    """A factor on the servo's stiffness. Its torque limit stays."""

    scale: Range = span((0.7, 1.3), 0.01, 4.0)


@component
class Damping(OnJoints):
    """A factor on the joint's viscous damping."""

    scale: Range = span((0.7, 1.3), 0.0, 20.0)


@component
class JointFriction(OnJoints):
    """A factor on the joint's dry friction."""

    scale: Range = span((0.5, 1.5), 0.0, 20.0)


@component
class CalibrationOffset(OnJoints):
    """The encoder reads this much more than the joint's true position, and the servo obeys it."""

    offset_rad: Range = span((-0.015, 0.015), -0.3, 0.3)


@component
class Encoder(Physical):
    """`joint_pos` has fresh noise of this deviation at every step, and is then rounded."""

    step_rad: Range = span(_ENCODER_STEP_RAD, 0.0, 0.1)
    noise_rad: Range = span((0.0, 0.002), 0.0, 0.1)


@component
class ActionDelay(Physical):
    """A target reaches its servo this many control steps late.

    The default range is for 50 Hz. At another `control_hz` it is the steps that fit into 40 ms.
    """

    steps: Range = span((0, 2), 0, MAX_DELAY_STEPS, whole=True)


@component
class ServoParameters(Physical):
    """Every figure of a real servo, for all of an arm's joints at once. "ideal" has none to draw.

    Attributes:
        cover: With "all", each figure's range takes in the environment's `servo`, both presets
            and two real arms. With "own", it lies about the environment's alone.
        scale: Factors on the two ends of that range.
        latency_s: What is added to the ends of the latency's range, in place of those factors.
    """

    every: str = choice("episode")
    cover: str = choice("all", "own")
    scale: Range = span((0.9, 1.1), 0.25, 4.0)
    latency_s: Range = span((-0.005, 0.015), -MAX_LATENCY_S, MAX_LATENCY_S)
