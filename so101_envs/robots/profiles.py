"""What tasks need to know about each robot beyond its MJCF."""

import math
from dataclasses import dataclass, field

import numpy as np

from so101_envs.camera import Camera
from so101_envs.robots.servos import IDEAL

Vec3 = tuple[float, float, float]
MODELS = ("builtin", "cad", "menagerie")


@dataclass(frozen=True, kw_only=True)
class Desk:
    """Where an episode begins. `SceneConfig` explains its fields, which are keywords."""

    home_rad: tuple[float, ...]
    zero_offsets_rad: tuple[float, ...] | float = 0.0
    table_height_m: float = 0.0
    table_x_m: tuple[float, float]
    table_y_m: tuple[float, float]
    spawn_distance_m: tuple[float, float]
    spawn_bearing_rad: tuple[float, float]

    def spawn_spots(self) -> np.ndarray:
        """Give (spots, 2) points that cover the part of the spawn area that is on the table."""
        bearings = np.linspace(*self.spawn_bearing_rad, 80)
        spots = np.outer(np.linspace(*self.spawn_distance_m, 20), np.exp(1j * bearings)).ravel()
        points = np.column_stack([spots.real, spots.imag])
        return points[self.is_over_table(points)]

    def is_over_table(self, points: np.ndarray) -> np.ndarray:
        """Tell, for (..., 2) points, whether each is within the table's edges."""
        low, high = np.transpose([self.table_x_m, self.table_y_m])
        return ((low <= points) & (points <= high)).all(axis=-1)


@dataclass(frozen=True, kw_only=True)
class Gripper:
    """A two-fingered gripper, driven by the robot's last servo.

    Attributes:
        body: The body that the arm's last joint moves.
        grasp_point: Where the centre of a held 44 mm cube should be, in that body's frame.
        approach_axis: From the wrist towards the fingertips, in that frame.
        opening_axis: From the first pad towards the second, in that frame.
        pads: Each finger's body, and the point on it that meets an object.
        tip_m: How far the fingertips reach beyond those points.
        open: The servo's position with room for that cube between the pads.
        open_gap_m: The gap between the pads there.
        widest_m: The widest object that it can be relied on to grasp.
        closed: Its position with the pads together.
        level_gap_m, tip_rise_per_m: A hinged finger's tip is higher than the other's at any wider
            gap than the first, by the second times the square of the excess.
    """

    body: str
    grasp_point: Vec3
    approach_axis: Vec3
    opening_axis: Vec3
    pads: tuple[tuple[str, Vec3], tuple[str, Vec3]]
    tip_m: float
    open: float
    open_gap_m: float
    widest_m: float
    closed: float
    level_gap_m: float = 0.0
    tip_rise_per_m: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Robot:
    """A robot's profile. Its base stands over the origin, facing +x.

    Attributes:
        mjcf: The built-in model's file in `assets/`.
        menagerie: The model's path within MuJoCo Menagerie, if `cad` and `menagerie` exist.
        base: The root body.
        servos: Position actuators, each named as its joint: base to wrist, then the gripper.
        max_move: How far `joint_delta` moves each servo's target in a control step at 50 Hz.
        max_lead: How far it lets each target get ahead of its joint, with the MJCF's actuators.
        servo: The default of `servo=`. If it is "ideal", the robot has no other.
        real_servo_lead: The lead with any other servo.
        real_limits: Where real arms' joints stop, if that is beyond the MJCF's limits.
        zeros: Each servo's position where the real arm reads 0, whatever the MJCF's limits.
        ready: Each joint's position when the hand is poised over the spawn area.
        posture: Ranges of the arm's joints within which the expert works, clear of singular poses
            and of second solutions. From outside them it first heads for `ready`.
        desk: The defaults of the start pose, the table and the spawn area.
        base_radius_m: How far from the origin the base keeps objects.
        landmarks: Points that are easy to find in a photograph: a body, and a place in its frame.
    """

    name: str
    mjcf: str
    menagerie: str | None
    base: str
    servos: tuple[str, ...]
    max_move: tuple[float, ...]
    max_lead: tuple[float, ...]
    servo: str = IDEAL
    real_servo_lead: tuple[float, ...] = ()
    real_limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    zeros: tuple[float, ...] = ()
    ready: dict[str, float]
    posture: dict[str, tuple[float, float]]
    gripper: Gripper
    desk: Desk
    base_radius_m: float
    landmarks: dict[str, tuple[str, Vec3]]
    cameras: tuple[Camera, ...]
    nconmax: int
    njmax: int


_SO101_READY = {
    "shoulder_pan": 0.0,
    "shoulder_lift": -0.6,
    "elbow_flex": 0.3,
    "wrist_flex": 1.55,
    "wrist_roll": -1.52,
    "gripper": 0.6,
}
_WRIST_TILT_RAD = -0.57  # of the printed camera mount
_CLOSED_RAD = -0.17453  # the gripper's stop


def _either_way(degrees: float) -> tuple[float, float]:
    return -math.radians(degrees), math.radians(degrees)


SO101 = Robot(
    name="so101",
    mjcf="so101.xml",
    menagerie="robotstudio_so101/so101.xml",
    base="base",
    servos=tuple(_SO101_READY),
    max_move=(0.04,) * 6,
    max_lead=(0.08,) * 6,
    servo="sts3215",
    # At top speed a joint lags by 0.22 rad, and it sags by up to 0.08. The gripper's torque is
    # capped at 0.17.
    real_servo_lead=(0.3,) * 5 + (0.2,),
    # The widest of the public calibrations that docs/servos.md lists, rounded up.
    real_limits={
        "shoulder_pan": _either_way(119),
        "shoulder_lift": _either_way(105),
        "elbow_flex": _either_way(98),
        "wrist_flex": _either_way(102),
        "wrist_roll": _either_way(171),
        "gripper": (_CLOSED_RAD, _CLOSED_RAD + math.radians(131)),
    },
    zeros=(0.0,) * 5 + (_CLOSED_RAD,),
    ready=_SO101_READY,
    posture={
        "shoulder_pan": (-1.5, 1.5),
        "shoulder_lift": (-1.2, 1.4),
        "elbow_flex": (-0.95, 1.3),
        "wrist_flex": (0.3, 1.65),
        "wrist_roll": (-2.74, 0.7),
    },
    gripper=Gripper(
        body="gripper",
        grasp_point=(0.014, 0.0, -0.110),
        approach_axis=(0.0, 0.0, -1.0),
        opening_axis=(1.0, 0.0, 0.0),
        pads=(
            ("gripper", (-0.008, 0.0, -0.098)),
            ("moving_jaw_so101_v1", (-0.0123, -0.072, 0.0189)),
        ),
        tip_m=0.007,
        open=0.72,
        open_gap_m=0.0664,
        widest_m=0.076,
        closed=-0.17,
        level_gap_m=0.036,
        tip_rise_per_m=11.0,
    ),
    desk=Desk(
        home_rad=tuple(_SO101_READY.values()),
        table_x_m=(-0.3, 0.6),
        table_y_m=(-0.55, 0.55),
        spawn_distance_m=(0.16, 0.28),
        spawn_bearing_rad=_either_way(55),
    ),
    base_radius_m=0.1,
    landmarks={
        "fixed_tip": ("gripper", (-0.0106, 0.0, -0.1044)),
        "moving_tip": ("moving_jaw_so101_v1", (-0.0095, -0.082, 0.0189)),
    },
    cameras=(
        Camera("front", (0.55, 0.0, 0.42), look_at=(0.14, 0.0, 0.085), fovy_deg=52.0),
        Camera(
            "wrist",
            (0.0, 0.055, -0.045),
            quat=(math.cos(_WRIST_TILT_RAD / 2), math.sin(_WRIST_TILT_RAD / 2), 0.0, 0.0),
            body="gripper",
            fovy_deg=96.0,
        ),
    ),
    nconmax=128,
    njmax=300,
)

_REBOT_ARM_READY = {
    "joint1": 0.0,
    "joint2": -1.25,
    "joint3": -1.15,
    "joint4": 1.2,
    "joint5": 0.0,
    "joint6": 0.0,
}

REBOT = Robot(
    name="rebot",
    mjcf="rebot.xml",
    menagerie=None,
    base="base_link",
    servos=(*_REBOT_ARM_READY, "joint_left"),
    max_move=(0.04,) * 6 + (0.002,),
    # Its servos are heavily damped, so they need a longer lead to reach the same speed.
    max_lead=(0.2,) * 6 + (0.004,),
    ready=_REBOT_ARM_READY | {"joint_left": 0.036, "joint_right": 0.036},
    posture={
        "joint1": (-1.5, 1.5),
        "joint2": (-2.8, -0.6),
        "joint3": (-2.4, -0.3),
        "joint4": (-0.3, 1.65),
        "joint5": (-0.5, 0.5),
        "joint6": (-1.9, 1.9),
    },
    gripper=Gripper(
        body="gripper_end",
        grasp_point=(-0.01, 0.0, 0.0),
        approach_axis=(1.0, 0.0, 0.0),
        opening_axis=(0.0, 1.0, 0.0),
        pads=(("gripper_left", (0.0, -0.032, 0.0)), ("gripper_right", (0.0, 0.032, 0.0))),
        tip_m=0.01,
        open=0.036,
        open_gap_m=0.072,
        widest_m=0.075,
        closed=0.0,
    ),
    desk=Desk(
        home_rad=(*_REBOT_ARM_READY.values(), 0.036),
        table_x_m=(-0.38, 0.82),
        table_y_m=(-0.7, 0.7),
        spawn_distance_m=(0.24, 0.40),
        spawn_bearing_rad=_either_way(45),
    ),
    base_radius_m=0.13,
    landmarks={
        "left_tip": ("gripper_left", (0.0, -0.042, 0.0035)),
        "right_tip": ("gripper_right", (0.0, 0.042, 0.0035)),
    },
    cameras=(
        Camera("front", (0.85, 0.0, 0.62), look_at=(0.2, 0.0, 0.19), fovy_deg=52.0),
        Camera(
            "wrist",
            (-0.085, 0.0, 0.06),
            look_at=(0.02, 0.0, 0.0),
            body="gripper_end",
            fovy_deg=80.0,
        ),
    ),
    nconmax=256,
    njmax=500,
)

ROBOTS = {robot.name: robot for robot in (SO101, REBOT)}
